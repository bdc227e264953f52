#pragma once

#include <functional>

#include "slicefit/cluster/grant.hpp"

namespace slicefit::placement {

/// What a placement costs, in cards, by cause. Weights are already applied. Lower is better.
struct Terms {
  double fragmentation = 0;  ///< Worth of the node's cards that is lost, the pod's own included.
  double scarcity = 0;       ///< Room lost for shapes that few nodes can take.
  double whole_node = 0;     ///< Breaking into an empty node.
  double topology = 0;       ///< Slow links for this pod, and good sets broken for later ones.
  double isolation = 0;      ///< Getting an isolation that is not the pod's first choice.
  double load = 0;           ///< How full the node ends up, for policies that go by that alone.

  [[nodiscard]] double total() const {
    return fragmentation + scarcity + whole_node + topology + isolation + load;
  }
};

/// Says which of the legal placements is best. It has no say in what is legal.
class Objective {
 public:
  /// The cost of a finished draft. `link_quality` is that of the pod's worst link, 1 if it has
  /// none.
  using Appraiser = std::function<Terms(const cluster::Draft& draft, double link_quality)>;

  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  /// Prepares to cost drafts on one node. The result must not outlive `state`.
  [[nodiscard]] virtual Appraiser appraise(const cluster::NodeState& state) const = 0;

  /// If false, cards are chosen without a look at their links.
  [[nodiscard]] virtual bool weighs_links() const = 0;
};

}  // namespace slicefit::placement
