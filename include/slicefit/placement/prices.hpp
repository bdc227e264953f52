#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "slicefit/cluster/usage.hpp"
#include "slicefit/placement/demand.hpp"

namespace slicefit::placement {

/// What free capacity is worth to the work that has been coming. Immutable once learned.
class Prices {
 public:
  /// With nothing learned, a card is worth its free part.
  Prices();

  /// Solves one small LP for each kind of card, so call it off the request path.
  Prices(const std::vector<Shape>& demand, std::span<const cluster::NodeState> nodes);

  Prices(const Prices&) = delete;
  Prices& operator=(const Prices&) = delete;
  ~Prices();

  /// How many cards' worth of demand the rest of this card can hold: 1 for an empty one.
  [[nodiscard]] double card_worth(const cluster::Card& card, const cluster::CardUse& use) const;

  /// The node's room for each shape, priced by how rare that room is. Over the cluster as it was
  /// when the prices were learned, this sums to its free cards.
  [[nodiscard]] double scarcity(const cluster::Node& node, const cluster::Usage& usage) const;

  /// The CPU and memory that GPU pods ask for with each card.
  struct Appetite {
    double cpu_milli = 0;
    double memory_bytes = 0;
    double spread = 0;  ///< How much CPU per card varies among pods: deviation over mean.
  };
  [[nodiscard]] const Appetite& appetite() const;

  /// How many pods have lately asked for at least this many cards.
  [[nodiscard]] double pods_needing(std::size_t cards) const;

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

using PricesPtr = std::shared_ptr<const Prices>;

}  // namespace slicefit::placement
