#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "slicefit/cluster/ledger.hpp"
#include "slicefit/placement/scorer.hpp"

namespace slicefit::engine {

/// One node, as it stands for one pod.
struct Candidate {
  /// Null for a node that we do not know, and in a plan.
  const cluster::Ledger::Entry* entry = nullptr;
  std::uint32_t order = std::numeric_limits<std::uint32_t>::max();  ///< The node's, in the ledger.
  bool contested = false;      ///< It fits only if a tentative hold gives way.
  bool crowded = false;        ///< The pod's workload spans too few nodes, and this is one of them.
  bool borrowed = false;       ///< It fits only in the place of a guaranteed shape.
  bool hot = false;            ///< It fits only on a card that measures hot.
  bool is_chosen = false;      ///< It is the best of the first few, once pods' ends are counted.
  std::uint8_t leaf_rank = 0;  ///< As `LeafRanks::rank_of`.
  placement::Verdict verdict{};
};

/// Lower is better. Its lowest `kSpareBits` are 0.
using RankKey = __uint128_t;
inline constexpr int kSpareBits = 18;
/// Costs are told apart up to this many cards, and down to a billionth of one.
inline constexpr double kLargestCost = 2e5;

/// The one order of ranking: fitting, uncontested, not borrowed, not crowded, not hot, chosen,
/// cheaper, fuller, in a fuller domain, seen earlier. It is packed into a number, which can be
/// sorted without branches.
[[nodiscard, gnu::always_inline]] inline RankKey rank_key(const Candidate& each) {
  const auto field = [](std::int64_t value, int bits) {
    return static_cast<std::uint64_t>(
        std::clamp<std::int64_t>(value, 0, (std::int64_t{1} << bits) - 1));
  };
  const std::uint64_t drawbacks = (each.verdict.refusal ? 32U : 0U) | (each.contested ? 16U : 0U) |
                                  (each.borrowed ? 8U : 0U) | (each.crowded ? 4U : 0U) |
                                  (each.hot ? 2U : 0U) | (each.is_chosen ? 0U : 1U);
  const double nano_cards = std::clamp(each.verdict.cost, -kLargestCost, kLargestCost) * 1e9;
  const auto cost = static_cast<std::uint64_t>(
      static_cast<std::int64_t>(nano_cards + std::copysign(0.5, nano_cards)) +
      (std::int64_t{1} << 48));
  const std::uint64_t ties = field(each.verdict.left_micro, 27) << 28 |
                             std::uint64_t{each.leaf_rank} << 20 | field(each.order, 20);
  return (RankKey{drawbacks << 49 | cost} << 55 | ties) << kSpareBits;
}

/// Null if none fits.
[[nodiscard]] const Candidate* best_of(std::span<const Candidate> candidates);
/// The positions of those that fit, best first.
[[nodiscard]] std::vector<std::size_t> best_first(std::span<const Candidate> candidates);

}  // namespace slicefit::engine
