#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/cluster/pod.hpp"

namespace slicefit::cluster {

/// A moment on the caller's clock. Nothing below the server reads a clock itself.
using Instant = std::chrono::steady_clock::time_point;

enum class HoldState : std::uint8_t {
  tentative,  ///< Filter expects the pod to be bound here. It steers other pods, but yields.
  reserved,   ///< Room kept for a pod that waits.
  allocated,  ///< Its DRA claims have their devices, and it has yet to be bound.
  binding,    ///< The Binding is on its way.
  unknown,    ///< The Binding may or may not have been written.
  bound,
  releasing,  ///< The pod is terminating. Its devices stay taken until it is gone.
};

[[nodiscard]] std::string_view to_string(HoldState state);

/// One version of a service. During a rollout it has two.
struct Revision {
  std::string service{};
  std::string controller{};

  auto operator<=>(const Revision&) const = default;
};

/// What one pod takes of one node.
struct Holding {
  PodRef owner{};
  std::string node{};
  HoldState state = HoldState::bound;
  std::optional<Instant> expires{};
  Request request{};
  std::vector<Device> record{};  ///< Empty if someone else placed the pod.
  std::string team{};
  std::int64_t priority = 0;
  std::string workload{};  ///< Set only if the pod's replicas are to span nodes.
  std::string shape{};     ///< The shape of its team's guarantee that it has, if any.
  bool pinned = false;     ///< It cannot be preempted.
  bool evicted = false;    ///< slicefit has asked for its eviction, which may not show yet.
  /// Kept by the ledger for a pod with no usable record, so that its guessed cards stay put.
  std::vector<Device> estimate{};
  std::vector<std::string> departments{};  ///< Those above its team, which are charged too.
  base::Shared<Revision> revision{};       ///< Set only for a service's pod that is `pinned`.
  const void* context = nullptr;  ///< For whoever enters it. The ledger does not look at it.

  [[nodiscard]] bool is_leaving() const { return evicted || state == HoldState::releasing; }
  bool operator==(const Holding&) const = default;
};

/// How far a holding's devices can be trusted.
enum class Accuracy : std::uint8_t {
  enforced,   ///< The node follows the record.
  observed,   ///< The plugin picked, and the node's agent saw which.
  estimated,  ///< The count is right; which card is a guess.
  card_lost,  ///< A recorded card is unhealthy or no longer reported. The pod stays charged.
  unplaced,   ///< The node's cards have no room for what the pod claims.
};

[[nodiscard]] std::string_view to_string(Accuracy accuracy);

/// Where a holding lies on the node as it is now.
struct Seat {
  std::vector<Device> devices{};
  std::int64_t charge_micro = 0;
  Accuracy accuracy = Accuracy::enforced;
  /// It lies where its record says, so it would lie there whoever else came or went.
  bool as_recorded = false;
  CardUses uses{};
};

/// What the seat counts as. `node` is null if the ledger does not know it.
[[nodiscard]] Charges charges_of(const NodePtr& node, const Seat& seat);

struct Seating {
  NodeState state;
  std::vector<Seat> seats;  ///< One for each holding, in their order.
};

/// Lays holdings onto a node. What the node has seen comes first, then records; other pods are
/// estimated around them. Sizes come from the pod's request, so a record cannot claim less.
[[nodiscard]] Seating seat(const NodePtr& node, std::span<const Holding* const> holdings);

/// The seat of one more holding on the node, if it lies there as recorded.
[[nodiscard]] std::optional<Seat> seat_beside(const NodeState& state, const Holding& holding);

void add_to(Usage& usage, const Holding& holding, const Seat& seat);

/// The sum of what the holdings take from their seats.
[[nodiscard]] Usage usage_of(const Node& node, std::span<const Holding* const> holdings,
                             std::span<const Seat> seats);

}  // namespace slicefit::cluster
