#pragma once

#include <cstdint>
#include <vector>

#include "slicefit/replay/workload.hpp"

// The built-in cluster and workload of the demo.
namespace slicefit::replay {

/// Twelve nodes: NVSwitch and bridged cards, dynamic MIG, shared cards, and the stock plugin.
[[nodiscard]] std::vector<cluster::NodePtr> sample_cluster(const hardware::Catalogue& catalogue);

/// A seeded mix of training, inference and notebook pods, which asks for `load` times the nodes'
/// capacity. Each pod is named for its kind, in the namespace "default", and is a row of its own.
[[nodiscard]] Workload sample_workload(const std::vector<cluster::NodePtr>& nodes, double load,
                                       std::uint64_t seed);

}  // namespace slicefit::replay
