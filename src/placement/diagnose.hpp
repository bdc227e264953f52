#pragma once

#include "slicefit/cluster/grant.hpp"
#include "slicefit/placement/refusal.hpp"

namespace slicefit::placement {

/// Why a request that was found not to fit on the node's cards does not.
[[nodiscard]] Refusal diagnose(const cluster::NodeState& state, const cluster::Request& request);

}  // namespace slicefit::placement
