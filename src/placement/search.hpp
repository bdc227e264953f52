#pragma once

#include <optional>

#include "slicefit/placement/place.hpp"

namespace slicefit::placement {

/// The best way to lay the request's devices on the node's cards, if there is one.
[[nodiscard]] std::optional<Placement> search(const cluster::NodeState& state,
                                              const cluster::Request& request,
                                              const Objective& objective);

}  // namespace slicefit::placement
