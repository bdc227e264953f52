#pragma once

#include <span>
#include <vector>

#include "market.hpp"

namespace slicefit::placement {

/// Prices the room for pods that need several devices on one node, which the worth of single cards
/// cannot see. It keeps a reference to the market.
class Scarcity {
 public:
  Scarcity(const Market& market, std::span<const cluster::NodeState> nodes);

  /// The copies of each such shape that the node could still take, times their price.
  [[nodiscard]] double of(const cluster::Node& node, const cluster::Usage& usage) const;

 private:
  struct Priced {
    Market::Want want;
    double price = 0;
  };

  /// Calls `visit(shape, copies)` for each shape of which the node has room for some.
  template <class Visit>
  void count_copies(const cluster::Node& node, const cluster::Usage& usage, Visit visit) const;
  [[nodiscard]] int room_for(std::size_t type, const cluster::Node& node,
                             const cluster::Usage& usage) const;

  const Market& market_;
  std::vector<Priced> shapes_;  ///< By type.
};

/// By kind of card: how much more demand there is for each of its free cards than for those of the
/// least wanted kind, as a part of the cluster's mean, and at most 1.
[[nodiscard]] std::vector<double> contention(const Market& market);

}  // namespace slicefit::placement
