#pragma once

#include "slicefit/agent/checkpoint.hpp"
#include "slicefit/agent/journal.hpp"
#include "slicefit/cluster/node.hpp"

// A machine as the node that the extender is told of. Cards are in the machine's order.
namespace slicefit::agent {

/// With what the stock plugin offers of each card, and who holds it.
[[nodiscard]] cluster::Node reported_node(const Machine& machine, const Checkpoint& checkpoint);

/// A card in MIG mode is cut up for each pod, unless someone else has made instances on it. Those
/// are then its static layout.
[[nodiscard]] cluster::Node enforced_node(const Machine& machine, const Journal& journal);

}  // namespace slicefit::agent
