#pragma once

#include <optional>

#include "slicefit/cluster/grant.hpp"
#include "slicefit/placement/refusal.hpp"

namespace slicefit::placement {

/// Why one of the request's asks does not fit on the node's cards even alone, if one does not.
[[nodiscard]] std::optional<Refusal> diagnose(const cluster::NodeState& state,
                                              const cluster::Request& request);

}  // namespace slicefit::placement
