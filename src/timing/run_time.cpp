#include "slicefit/timing/run_time.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace slicefit::timing {
namespace {

/// With this shape for each unit of sigma, it is closest to a log-normal distribution.
constexpr double kShape = 1.7;
/// Past this, the mean would rest on runs far longer than any that has been seen.
constexpr double kWidestSigma = 2.5;
constexpr double kNear = 0.15;

/// The inverse of the chance to reach this age. It is bounded, so that it stays finite.
double rarity(const RunTime& run, double age) {
  constexpr double kMost = 1e300;
  return 1 + std::min(kMost, std::pow(std::max(0.0, age) / run.median, kShape / run.sigma));
}

}  // namespace

std::string_view to_string(Basis basis) {
  constexpr std::array<std::string_view, 5> kNames{"nothing", "service", "limit", "hint",
                                                   "history"};
  return kNames.at(static_cast<std::size_t>(basis));
}

double RunTime::mean() const {
  return std::min(limit, median * std::exp(std::pow(std::min(sigma, kWidestSigma), 2) / 2));
}

double RunTime::left(double age, double chance) const {
  const double end = median * std::pow(rarity(*this, age) / (1 - chance) - 1, sigma / kShape);
  return std::max(0.0, std::min(end, limit) - age);
}

double RunTime::chance_to_end(double age, double within) const {
  return age + within >= limit ? 1 : 1 - rarity(*this, age) / rarity(*this, age + within);
}

bool RunTime::is_near(const RunTime& other) const {
  return basis == other.basis && limit == other.limit && std::abs(sigma - other.sigma) < kNear &&
         (median == other.median || std::abs(std::log(median / other.median)) < kNear);
}

}  // namespace slicefit::timing
