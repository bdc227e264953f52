#pragma once

#include <memory>
#include <set>

#include "context.hpp"
#include "reservations/room.hpp"
#include "state/job.hpp"

namespace slicefit::engine {

/// Room that is kept for someone. It is no part of the ledger, so losing it in a restart gives no
/// card out twice.
struct Reservation {
  enum class Reason : std::uint8_t {
    guarantee,   ///< For a guaranteed shape that no pod has now. Others may borrow it.
    waiting,     ///< For a job that has waited long. It gets the room as others end.
    preemption,  ///< For a job whose victims are leaving. It counts against the job's quota.
    move,        ///< For the replacement of a pod that is moved. It keeps that pod's quota.
  };

  Reason reason = Reason::waiting;
  Requester owner{};  ///< Its `job` is the key; where no job owns it, that is a name that none has.
  std::vector<Room> rooms{};
  std::string purpose{};      ///< For people.
  bool lapsed = false;        ///< Its patience has run out, so it keeps nobody out.
  bool is_gathering = false;  ///< Its room comes free bit by bit, and so stands idle in part.
  Instant backfill_until = Instant::min();  ///< Its job should not need the room before this.

  std::string shape{};         ///< Of a guarantee.
  cluster::Tally charges{};    ///< Of a preemption or a move.
  bool pinned = false;         ///< Its owner cannot be preempted.
  std::string workload{};      ///< Of a move: the controller that makes the replacement,
  cluster::Request request{};  ///< and what that will ask for.

  [[nodiscard]] bool is_for_job() const {
    return reason == Reason::waiting || reason == Reason::preemption;
  }
};

using ReservationPtr = std::shared_ptr<const Reservation>;

/// One room of a reservation.
struct Reserved {
  ReservationPtr reservation;
  const Room* room = nullptr;
};

enum class Access : std::uint8_t {
  open,
  borrowed,  ///< Only if the pod fits nowhere else; it may be evicted from there.
  barred,
};

/// For a job that is ahead of the owner in the queue. False if that is only for being shorter, and
/// it would take the bits of room as they gather.
[[nodiscard]] bool may_overtake(const Requester& requester, const Reservation& reservation);

/// Who may use reserved room meanwhile. This is the one rule for filter, admission and plans.
[[nodiscard]] Access access_to(const Reserved& reserved, const Requester& requester,
                               const tenancy::PodPolicy& policy);

}  // namespace slicefit::engine
