#include "gap_worth.hpp"

#include <cmath>

namespace slicefit::placement {
namespace {

constexpr std::size_t kMaxSizes = 64;
/// Where the sizes can fill every card, the LP prices each at its size and all gaps tie. So a part
/// of a gap's worth is a convex curve of its width, which sends a pod to the tightest gap.
constexpr double kConvexPart = 0.1;
constexpr double kConvexity = 0.3;
/// The sum of the differences in share up to which two mixes count as one.
constexpr double kSameShareMix = 0.04;

SizeMix shares_of(const SizeMix& mix) {
  SizeMix shares = coarsened(mix, kMaxSizes);
  double total = 0;
  for (const auto& [size, count] : shares) total += count;
  for (auto& [size, count] : shares) count /= total;
  return shares;
}

}  // namespace

GapWorth::GapWorth(const SizeMix& mix)
    : shares_(shares_of(mix)), usable_(solve_cutting_stock(shares_).gap_worth) {}

double GapWorth::worth(int free_milli) const {
  const double free = free_milli / 1000.0;
  return std::lerp(usable(free_milli), free * (1 - kConvexity * (1 - free)), kConvexPart);
}

bool GapWorth::suits(const SizeMix& mix) const {
  double distance = 0;
  for (const auto& [size, share] : shares_of(mix)) {
    const auto known = shares_.find(size);
    if (known == shares_.end()) return false;
    distance += std::abs(share - known->second);
  }
  return distance < kSameShareMix;
}

}  // namespace slicefit::placement
