#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "slicefit/base/hash.hpp"
#include "slicefit/hardware/card_set.hpp"
#include "slicefit/hardware/topology.hpp"

namespace slicefit::hardware {

/// The quality that stands in for a link nobody has told us about: a plain host bridge.
inline constexpr double kUnknownLinkQuality = 0.2;

/// `topo -m` shows neither a PCIe path's generation nor its width, so each counts as Gen3 x16.
inline constexpr double kPcieGbPerS = 16;
/// Sets of cards are chosen exactly on machines with up to this many, and greedily above.
inline constexpr std::size_t kMostCardsExact = 16;

/// A link as a number between 0 and 1. It keeps the order of `Link`, ranks NVLink by bandwidth
/// across card generations, and puts a wide gap between any NVLink and any PCIe path.
[[nodiscard]] double link_quality(Link link, int nvlink_gb_per_s);

/// The links between the cards of one machine, prepared for choosing sets of them. Immutable.

class Fabric {
 public:
  Fabric(Topology topology, int nvlink_gb_per_s);

  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] base::Fingerprint fingerprint() const { return fingerprint_; }

  /// The worst link between any two of `cards`, of which there are at least two.
  [[nodiscard]] Link bottleneck(CardSet cards) const;
  [[nodiscard]] double quality(Link link) const { return link_quality(link, nvlink_gb_per_s_); }

  /// How well `idle` could still serve pods of 2, 4 and 8 cards: for each size, the best split into
  /// such sets, counting every card at its set's bottleneck quality; then the mean of the three.
  [[nodiscard]] double set_worth(CardSet idle) const;

  /// Up to `limit` sets of `count` cards from `eligible`, best first: by bottleneck, then by what
  /// they leave of `idle`, then by nearness on PCIe, then by lowest indices.
  [[nodiscard]] std::vector<CardSet> best_sets(CardSet eligible, CardSet idle, std::size_t count,
                                               std::size_t limit) const;

  /// The `count` cards of `free` that NVIDIA's device plugin would hand out: it splits them into
  /// groups of that size with the highest total link score, and takes the best group. Nothing if
  /// there are too few.
  [[nodiscard]] std::optional<CardSet> plugin_set(CardSet free, std::size_t count) const;

  /// What a link carries in one direction.
  [[nodiscard]] double gb_per_s(Link link) const {
    return link.path == Path::nvlink ? link.nvlinks * nvlink_gb_per_s_ : kPcieGbPerS;
  }

 private:
  [[nodiscard]] double pair_quality(std::size_t a, std::size_t b) const;
  [[nodiscard]] double worst_pair(CardSet cards) const;
  [[nodiscard]] double nearness(CardSet cards) const;
  [[nodiscard]] CardSet grow(std::size_t seed, CardSet from, std::size_t count) const;
  [[nodiscard]] std::vector<CardSet> candidates(CardSet eligible, std::size_t count) const;
  void tabulate();

  Topology topology_;
  int nvlink_gb_per_s_;
  base::Fingerprint fingerprint_ = 0;
  std::vector<double> pair_quality_;
  std::vector<double> pcie_quality_;
  std::vector<int> plugin_score_;
  std::vector<double> set_worth_;  ///< By card set; empty above 16 cards.
};

using FabricPtr = std::shared_ptr<const Fabric>;

/// Shares one Fabric among the machines that are built alike. Not thread-safe.
class FabricCache {
 public:
  [[nodiscard]] FabricPtr get(const Topology& topology, int nvlink_gb_per_s);

 private:
  std::map<std::pair<Topology, int>, FabricPtr> known_;
};

/// Up to `limit` of the subsets of `from` that have `count` members, those of low cards first.
[[nodiscard]] std::vector<CardSet> subsets(CardSet from, std::size_t count, std::size_t limit);

}  // namespace slicefit::hardware
