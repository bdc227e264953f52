#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "reservations/reservation.hpp"
#include "state/freed.hpp"

namespace slicefit::engine {

/// All the room that is kept for someone, and how long it lasts.
class Reservations {
 public:
  /// A pod that is in a reservation's way.
  struct Blocker {
    Instant ends = Instant::min();  ///< When it should end, as it looks now.
    /// If it has a known end: from when on it is overdue.
    std::optional<Instant> overdue_at{};
    /// It came onto the room in the belief that it would be gone in time. So that one late pod
    /// does not let in the next, its end gives others no more time.
    bool has_backfilled = false;
  };
  using Blockers = std::map<std::string, Blocker>;  ///< By UID.

  struct Status {
    ReservationPtr reservation{};
    Blockers blockers{};
    /// Blockers that have outlasted its patience. Its owner is not to count on their end.
    std::set<std::string> stuck{};
    Instant planned_at{};
    Instant progress_at{};  ///< When it was made, a blocker left, or it lapsed.
    bool has_progressed = false;
    bool stale = false;  ///< It has to be planned again. Until then it holds.
    Instant deadline = kNever;
  };

  Reservations(const Context& context, Freed& freed) : context_(context), freed_(freed) {}

  /// From now on each node whose reservations change is entered in `changed`.
  void subscribe(cluster::NodeSet& changed) { subscribers_.push_back(&changed); }

  /// Replaces its owner's last one, whose patience it carries on unless that had lapsed.
  void put(Reservation reservation, Blockers blockers = {});
  void remove(const std::string& owner);
  void mark_stale(const std::string& owner);
  /// Planning it again has found nothing better. `blockers` are its own, with their ends renewed.
  void confirm(const std::string& owner, Blockers blockers);

  /// The node has changed, or with null has gone. Rooms on cards that are no more are dropped.
  void node_changed(std::size_t order, const cluster::NodePtr& node);
  /// The pod has gone. Unless it had backfilled, that renews the patience of those that it blocked,
  /// lapsed ones too.
  void pod_left(const std::string& uid);
  /// Its eviction has failed, so those who counted on that have to plan again.
  void pod_stays(const std::string& uid);
  /// The settings have changed. Jobs plan again, and with other teams guarantees go.
  void apply_settings(bool has_other_teams);
  /// Ends the moves whose time is up, and lets those lapse whose patience has run out.
  void expire();
  [[nodiscard]] Instant next_deadline() const {
    return deadlines_.empty() ? kNever : deadlines_.begin()->first;
  }

  [[nodiscard]] bool empty() const { return all_.empty(); }
  [[nodiscard]] const Status* find(const std::string& owner) const;
  [[nodiscard]] const std::map<std::string, Status>& all() const { return all_; }
  [[nodiscard]] std::span<const Reserved> on(std::size_t order) const {
    return order < by_node_.size() ? by_node_[order] : std::span<const Reserved>();
  }
  /// The owners of those with this reason that have not lapsed.
  [[nodiscard]] const std::set<std::string>& owners(Reservation::Reason reason) const {
    return owners_.at(static_cast<std::size_t>(reason));
  }
  /// The jobs whose reservation has changed or gone, or has to be planned again.
  [[nodiscard]] std::set<std::string> take_changed_owners() {
    return std::exchange(changed_owners_, {});
  }
  /// Null unless the pod could replace one that has been moved.
  [[nodiscard]] ReservationPtr move_for(const cluster::Pod& pod,
                                        const tenancy::PodPolicy& policy) const;
  /// Adds what is kept for the team's preemptions and moves, but for that of one owner.
  void add_charges(const tenancy::Team& team, const std::string& but_job,
                   cluster::TeamUse& use) const;

  /// The key of the reservation for the replacement of the pod `uid`.
  [[nodiscard]] static std::string move_key(const std::string& uid) { return "\nmove\n" + uid; }

 private:
  /// Enters the status in every index with +1, or takes it out with -1.
  void index(const std::string& owner, Status& status, int sign);
  template <class Change>
  void update(const std::string& owner, Change change);
  void renew_backfill(const std::string& owner);
  [[nodiscard]] Instant deadline_of(const Status& status) const;
  void set_deadline(const std::string& owner, Status& status, Instant deadline);

  const Context& context_;
  Freed& freed_;
  std::vector<cluster::NodeSet*> subscribers_;
  std::map<std::string, Status> all_;
  std::vector<std::vector<Reserved>> by_node_;
  std::array<std::set<std::string>, 4> owners_;
  std::set<std::pair<std::string, std::string>> blocked_;  ///< A blocker's UID, and an owner.
  std::set<std::pair<Instant, std::string>> deadlines_;
  std::set<std::string> changed_owners_;
  std::unordered_map<std::string, cluster::TeamUse> charges_;
};

}  // namespace slicefit::engine
