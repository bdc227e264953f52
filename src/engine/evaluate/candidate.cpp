#include "evaluate/candidate.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace slicefit::engine {

const Candidate* best_of(std::span<const Candidate> candidates) {
  const Candidate* best = nullptr;
  RankKey least = ~RankKey{0};
  double dearest = HUGE_VAL;  // Most nodes are ruled out by their cost alone, which is far quicker.
  for (const Candidate& each : candidates) {
    if (each.verdict.refusal || (each.verdict.cost > dearest && !each.is_chosen)) continue;
    const RankKey key = rank_key(each);
    if (key >= least) continue;
    best = &each;
    least = key;
    if (!each.contested && !each.borrowed && !each.crowded && !each.hot)
      dearest = each.verdict.cost < kLargestCost ? std::max(each.verdict.cost, -kLargestCost) + 2e-9
                                                 : HUGE_VAL;
  }
  return best;
}

std::vector<std::size_t> best_first(std::span<const Candidate> candidates) {
  constexpr std::size_t kPositions = std::size_t{1} << kSpareBits;
  std::vector<RankKey> keys;
  keys.reserve(candidates.size());
  for (std::size_t at = 0; at < std::min(candidates.size(), kPositions); ++at) {
    if (!candidates[at].verdict.refusal) keys.push_back(rank_key(candidates[at]) | at);
  }
  boost::sort::pdqsort_branchless(keys.begin(), keys.end());
  std::vector<std::size_t> positions;
  positions.reserve(keys.size());
  for (const RankKey key : keys) positions.push_back(static_cast<std::size_t>(key) % kPositions);
  return positions;
}

}  // namespace slicefit::engine
