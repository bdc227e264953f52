#include "gap_worth.hpp"

#include <algorithm>
#include <cmath>

namespace slicefit::placement {
namespace {

constexpr std::size_t kMaxSizes = 64;
/// Where the sizes can fill every card, the LP prices each at its size and all gaps tie. But a gap
/// that only a rare size fills stays open for long. So a part of its worth fades over so many pods.
constexpr double kFadingPart = 0.5;
constexpr double kFadingPods = 100;
/// Another part is a convex curve of its width, which settles ties for the tightest gap.
constexpr double kConvexPart = 0.05;
constexpr double kConvexity = 0.3;
/// The sum of the differences in share up to which two mixes count as one.
constexpr double kSameShareMix = 0.04;

double pods_in(const SizeMix& mix) {
  double total = 0;
  for (const auto& [size, count] : mix) total += count;
  return total;
}

SizeMix shares_of(const SizeMix& mix) {
  SizeMix shares = coarsened(mix, kMaxSizes);
  const double total = pods_in(shares);
  for (auto& [size, count] : shares) count /= total;
  return shares;
}

/// The LP's prices jump where one size comes to be in surplus, and a sample cannot tell on which
/// side the demand lies. So this is the mean for two mixes, in which each count is off by one
/// standard deviation: up and down in turn, and the other way round.
std::vector<double> hedged_worth(const SizeMix& shares, double pods) {
  std::vector<double> mean;
  for (double sign : {1, -1}) {
    SizeMix shifted = shares;
    for (auto& [size, share] : shifted) {
      share *= std::exp(sign / std::sqrt(share * pods + 1));
      sign = -sign;
    }
    const std::vector<double> worth = solve_cutting_stock(shifted).gap_worth;
    mean.resize(worth.size());
    for (std::size_t gap = 0; gap < worth.size(); ++gap) mean[gap] += worth[gap] / 2;
  }
  return mean;
}

/// By free thousandths: what a gap can expect to hold, as a part of an empty card's, if it takes
/// only the pods that are better for it than waiting. A size brings its price in the LP.
std::vector<double> worth_of_waiting(const SizeMix& shares, const std::vector<double>& prices) {
  std::vector<double> worth(prices.size());
  std::vector<std::pair<double, double>> offers;
  for (std::size_t gap = 1; gap < worth.size(); ++gap) {
    offers.clear();
    for (const auto& [milli, share] : shares) {
      const auto size = static_cast<std::size_t>(milli);
      if (size <= gap) offers.emplace_back(prices[size] + worth[gap - size], share);
    }
    std::ranges::sort(offers, std::greater());
    double gained = 0;
    double chance = 1 / kFadingPods;
    for (const auto& [value, share] : offers) {
      if (value <= worth[gap]) break;
      gained += share * value;
      chance += share;
      worth[gap] = gained / chance;
    }
  }
  const double empty_card = worth.back();
  for (double& each : worth) each /= empty_card;
  return worth;
}

}  // namespace

GapWorth::GapWorth(const SizeMix& mix)
    : shares_(shares_of(mix)),
      pods_(pods_in(mix)),
      usable_(hedged_worth(shares_, pods_)),
      worth_(worth_of_waiting(shares_, usable_)) {
  for (std::size_t gap = 0; gap < worth_.size(); ++gap) {
    const double free = static_cast<double>(gap) / 1000;
    worth_[gap] = std::lerp(std::lerp(usable_[gap], worth_[gap], kFadingPart),
                            free * (1 - kConvexity * (1 - free)), kConvexPart);
  }
}

bool GapWorth::suits(const SizeMix& mix) const {
  if (pods_in(mix) > 4 * pods_) return false;
  double distance = 0;
  for (const auto& [size, share] : shares_of(mix)) {
    const auto known = shares_.find(size);
    if (known == shares_.end()) return false;
    distance += std::abs(share - known->second);
  }
  return distance < kSameShareMix;
}

}  // namespace slicefit::placement
