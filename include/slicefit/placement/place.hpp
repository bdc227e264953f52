#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "slicefit/cluster/grant.hpp"
#include "slicefit/placement/objective.hpp"
#include "slicefit/placement/refusal.hpp"

namespace slicefit::placement {

struct Placement {
  std::vector<cluster::Grant> grants{};
  Terms cost{};
  std::int64_t charge_micro = 0;
  std::int64_t left_micro = 0;  ///< What stays free on the node.
  /// The worst link among the cards that work together, if there are several and links are known.
  std::optional<hardware::Link> bottleneck{};
};

using Outcome = std::variant<Placement, Refusal>;

/// How many legal placements are compared. Both efforts agree on whether there is one, and on the
/// best for a single device or any number of whole cards.
enum class Effort : std::uint8_t { quick, full };

/// The best legal placement of `request` on one node, or why there is none. Pure.
///
/// Among legal placements the best bottleneck link wins, then the lowest cost, then fuller cards.
/// A request without GPUs is never refused. The search has a fixed bound on its steps, which only
/// pods with dozens of separate devices reach; then it keeps the best found so far.
[[nodiscard]] Outcome place(const cluster::NodeState& state, const cluster::Request& request,
                            const Objective& objective, Effort effort = Effort::full);

/// As `place`, without the work of finding out why there is none.
[[nodiscard]] std::optional<Placement> try_place(const cluster::NodeState& state,
                                                 const cluster::Request& request,
                                                 const Objective& objective, Effort effort);

/// Which of CPU and memory the node lacks for the request, if either.
[[nodiscard]] std::optional<Refusal> host_shortage(const cluster::NodeState& state,
                                                   const cluster::Request& request);

}  // namespace slicefit::placement
