#pragma once

#include "slicefit/placement/objective.hpp"
#include "slicefit/placement/prices.hpp"

namespace slicefit::placement {

/// docs/placement.md explains each.
struct Weights {
  double fragmentation = 1.0;
  double topology = 0.3;
  double scarcity = 0.05;
  double whole_card = 0.02;
  double whole_node = 0.05;
  double host = 0.3;
  double isolation = 2.0;

  bool operator==(const Weights&) const = default;
};

/// slicefit's own objective: a placement costs the worth that it destroys. A pod whose policy is
/// `spread` pays for the load of the node and card instead.
class WorthObjective final : public Objective {
 public:
  WorthObjective(const Weights& weights, PricesPtr prices)
      : weights_(weights), prices_(std::move(prices)) {}

  [[nodiscard]] Appraiser appraise(const cluster::NodeState& state) const override;
  [[nodiscard]] bool weighs_links() const override { return weights_.topology > 0; }

 private:
  [[nodiscard]] Terms worth(const cluster::Node& node, const cluster::Usage& usage) const;
  [[nodiscard]] double usable_part(const cluster::Host& free, double free_cards) const;
  [[nodiscard]] double whole_node_worth(const cluster::Node& node, const cluster::Host& free) const;

  Weights weights_;
  PricesPtr prices_;
};

/// A node's free capacity, and the part of it that the work seen so far cannot use, in cards.
struct Stranded {
  double free = 0;
  double by_fragments = 0;  ///< Gaps and MIG slices that suit no mix of the sizes asked for.
  double by_host = 0;       ///< Cards with too little CPU or memory left beside them.

  Stranded& operator+=(const Stranded& other) {
    free += other.free;
    by_fragments += other.by_fragments;
    by_host += other.by_host;
    return *this;
  }
};

[[nodiscard]] Stranded stranded(const cluster::NodeState& state, const Prices& prices);

}  // namespace slicefit::placement
