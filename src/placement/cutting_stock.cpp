#include "slicefit/placement/cutting_stock.hpp"

#include <algorithm>
#include <numeric>

#include <ClpSimplex.hpp>

namespace slicefit::placement {
namespace {

constexpr std::size_t kCard = 1000;
constexpr int kMaxColumns = 2'000;
constexpr double kTolerance = 1e-7;

struct Knapsack {
  std::vector<double> worth = std::vector<double>(kCard + 1);
  /// By gap: a size that its best filling contains, or none if the gap one smaller does as well.
  std::vector<int> last = std::vector<int>(kCard + 1, -1);
};

Knapsack fill_gaps(const std::vector<std::size_t>& sizes, const double* prices) {
  Knapsack best;
  for (std::size_t gap = 1; gap <= kCard; ++gap) {
    best.worth[gap] = best.worth[gap - 1];
    for (std::size_t at = 0; at < sizes.size() && sizes[at] <= gap; ++at) {
      const double worth = best.worth[gap - sizes[at]] + prices[at];
      if (worth <= best.worth[gap] + 1e-12) continue;
      best.worth[gap] = worth;
      best.last[gap] = static_cast<int>(at);
    }
  }
  return best;
}

/// How many of each size the best filling of a whole card holds.
std::vector<double> best_layout(const std::vector<std::size_t>& sizes, const Knapsack& knapsack) {
  std::vector<double> counts(sizes.size());
  for (std::size_t gap = kCard; gap > 0;) {
    if (knapsack.last[gap] < 0) {
      --gap;
      continue;
    }
    const auto at = static_cast<std::size_t>(knapsack.last[gap]);
    counts[at] += 1;
    gap -= sizes[at];
  }
  return counts;
}

void add_layout(ClpSimplex& lp, const std::vector<double>& counts) {
  std::vector<int> rows;
  std::vector<double> values;
  for (std::size_t at = 0; at < counts.size(); ++at) {
    if (counts[at] == 0) continue;
    rows.push_back(static_cast<int>(at));
    values.push_back(counts[at]);
  }
  lp.addColumn(static_cast<int>(rows.size()), rows.data(), values.data(), 0, COIN_DBL_MAX, 1);
}

}  // namespace

SizeMix coarsened(SizeMix mix, std::size_t sizes) {
  const SizeMix exact = mix;
  for (int step = 2; mix.size() > sizes; ++step) {
    mix.clear();
    for (auto first = exact.begin(); first != exact.end();) {
      const auto last = exact.upper_bound((first->first + step - 1) / step * step);
      const int size =
          std::ranges::max_element(first, last, {}, &SizeMix::value_type::second)->first;
      for (; first != last; ++first) mix[size] += first->second;
    }
  }
  return mix;
}

CuttingStock solve_cutting_stock(const SizeMix& mix) {
  if (mix.empty()) return {0, std::vector<double>(kCard + 1)};
  ClpSimplex lp;
  lp.setLogLevel(0);
  lp.resize(static_cast<int>(mix.size()), 0);
  std::vector<std::size_t> sizes;
  for (const auto& [size, count] : mix) {
    lp.setRowBounds(static_cast<int>(sizes.size()), count, COIN_DBL_MAX);
    std::vector<double> alone(mix.size());
    const std::size_t per_card = kCard / static_cast<std::size_t>(size);
    alone[sizes.size()] = static_cast<double>(per_card);
    add_layout(lp, alone);
    sizes.push_back(static_cast<std::size_t>(size));
  }
  for (;;) {
    lp.primal();
    Knapsack knapsack = fill_gaps(sizes, lp.dualRowSolution());
    const double best = knapsack.worth[kCard];
    if (best > 1 + kTolerance && lp.numberColumns() < kMaxColumns) {
      add_layout(lp, best_layout(sizes, knapsack));
      continue;
    }
    for (double& worth : knapsack.worth) worth /= std::max(1.0, best);
    return {lp.objectiveValue(), std::move(knapsack.worth)};
  }
}

}  // namespace slicefit::placement
