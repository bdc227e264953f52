#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "slicefit/replay/simulation.hpp"

// Plans static MIG layouts. With fixed layouts each profile is a pool of its own, so the layouts
// decide what is refused, and placement can do little.
namespace slicefit::replay {

struct LayoutLimits {
  std::size_t most_nodes = std::numeric_limits<std::size_t>::max();
  /// No further node is changed once the loss is within this many points of the least possible.
  double tolerance_points = 0.1;
};

/// The nodes that should change, as they should be, in the order of the scenario's nodes. Any card
/// that has MIG may be cut up or made whole. Cards in dynamic MIG are always given a layout.
/// Throws InputError if no pod asks for a profile that some card has.
[[nodiscard]] std::vector<cluster::NodePtr> plan_layouts(const Scenario& scenario,
                                                         const LayoutLimits& limits);

/// `nodes`, with those of the same name as one of `changed` replaced.
[[nodiscard]] std::vector<cluster::NodePtr> with_changes(
    std::vector<cluster::NodePtr> nodes, const std::vector<cluster::NodePtr>& changed);

struct MigConfigs {
  std::string yaml;                           ///< For NVIDIA's MIG Manager.
  std::map<std::string, std::string> labels;  ///< By node, its `nvidia.com/mig.config`.
};

/// A config is named for its content, as MIG Manager acts only when a node's label changes.
[[nodiscard]] MigConfigs mig_configs(const std::vector<cluster::NodePtr>& nodes);

}  // namespace slicefit::replay
