#include "slicefit/insight/slowdown.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace slicefit::insight {
namespace {

using Column = std::vector<double>;

/// The odds, as a natural logarithm, from which a cause is named: 5 to 1.
constexpr double kLeastLogOdds = 1.61;
/// On each side of a cue, at loads that the other side has too.
constexpr double kLeastCueSamples = 4;
constexpr std::size_t kSamplesPerBand = 40;
constexpr std::size_t kMostBands = 8;
constexpr int kRounds = 12;
constexpr double kMaxRatio = 50;
constexpr std::size_t kMostLags = 30;
constexpr std::size_t kMostCauses = 4;
/// Cues whose log odds lie this close cannot be told apart.
constexpr double kAlike = 1;

// These are of the logarithm of latency, so 0.01 is 1%.
constexpr double kGrain = 0.01;
constexpr double kNarrowKernel = 0.045;
constexpr double kWideKernel = 0.4;
constexpr double kTypicalSlowdown = 0.25;

double dot(const Column& a, const Column& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void subtract(Column& from, double times, const Column& other) {
  for (std::size_t at = 0; at < from.size(); ++at) from[at] -= times * other[at];
}

/// What a service's own load explains: a straight line in each band of like load.
class Explained {
 public:
  explicit Explained(std::span<const Observation> observations)
      : band_(observations.size()), load_(observations.size()) {
    std::vector<std::size_t> order(observations.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t at) { return observations[at].load; });
    const std::size_t least = std::max(kSamplesPerBand, order.size() / kMostBands);
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      const double load = load_[order[rank]] = observations[order[rank]].load;
      const bool full = !sizes_.empty() && sizes_.back() >= static_cast<double>(least) &&
                        order.size() - rank >= least / 2 &&
                        load > observations[order[rank - 1]].load;
      if (sizes_.empty() || full) sizes_.push_back(0);
      band_[order[rank]] = sizes_.size() - 1;
      ++sizes_.back();
    }
    remove_means(load_);
  }

  /// Leaves of `values` what that does not account for.
  void remove_from(Column& values) const {
    remove_means(values);
    Column along(sizes_.size());
    Column spread(sizes_.size());
    for (std::size_t at = 0; at < values.size(); ++at) {
      along[band_[at]] += values[at] * load_[at];
      spread[band_[at]] += load_[at] * load_[at];
    }
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (spread[band_[at]] > 0) values[at] -= along[band_[at]] / spread[band_[at]] * load_[at];
    }
  }

 private:
  void remove_means(Column& values) const {
    Column sums(sizes_.size());
    for (std::size_t at = 0; at < values.size(); ++at) sums[band_[at]] += values[at];
    for (std::size_t at = 0; at < values.size(); ++at) {
      const double mean = sums[band_[at]] / sizes_[band_[at]];
      // Equal values must come out as 0 exactly, or their rounding would pass for a trend.
      values[at] = std::abs(values[at] - mean) <= 1e-9 * std::abs(mean) ? 0 : values[at] - mean;
    }
  }

  std::vector<std::size_t> band_;
  Column sizes_;
  Column load_;  ///< From its band's mean.
};

double median_size(Column values) {
  for (double& value : values) value = std::abs(value);
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// How much less a run of samples says than as many independent ones would: latency drifts, and a
/// neighbour stays for a while (Newey and West).
double inflation(const Column& residuals, const Column& cue) {
  const std::size_t lags = std::min(kMostLags, cue.size() / 8);
  const auto correlation = [](const Column& values, std::size_t lag) {
    const double variance = dot(values, values);
    return variance > 0 ? std::inner_product(values.begin() + static_cast<std::ptrdiff_t>(lag),
                                             values.end(), values.begin(), 0.0) /
                              variance
                        : 0;
  };
  double factor = 1;
  for (std::size_t lag = 1; lag <= lags; ++lag) {
    factor += 2 * (1 - static_cast<double>(lag) / static_cast<double>(lags + 1)) *
              correlation(residuals, lag) * correlation(cue, lag);
  }
  // Chance alone moves the factor by about a half.
  return std::max(1.0, factor - 0.5);
}

/// Latency with what load explains taken out, fitted together with the cue so that load is not
/// given the cue's effect. Residuals past the median count by their sign alone (Huber).
struct Adjusted {
  Column latency;
  Column clipped_residuals;
};

Adjusted adjust(const Explained& explained, Column residuals, const Cue& cue,
                const Column& own_part) {
  double effect = 0;
  double clip = HUGE_VAL;
  Column clipped(cue.size());
  for (int round = 0; round < kRounds; ++round) {
    std::ranges::transform(residuals, clipped.begin(),
                           [&](double each) { return std::clamp(each, -clip, clip); });
    subtract(residuals, 1, clipped);
    explained.remove_from(clipped);
    const double step = dot(clipped, own_part) / dot(own_part, own_part);
    subtract(clipped, step, own_part);
    subtract(residuals, -1, clipped);
    effect += step;
    clip = std::max(kGrain, median_size(residuals));
  }
  for (std::size_t at = 0; at < cue.size(); ++at) residuals[at] += cue[at] ? effect : 0;
  return {std::move(residuals), std::move(clipped)};
}

/// How likely each latency is without the cause. Real services have a few sharp peaks, one for each
/// kind of request, and a mean would waste what those say.
class Density {
 public:
  Density(const Column& latency, const Cue& cue) : log_(2 * kReach + 1) {
    Column counts(log_.size());
    const auto samples = static_cast<double>(std::ranges::count(cue, false));
    for (std::size_t at = 0; at < cue.size(); ++at)
      counts[cell(latency[at])] += cue[at] ? 0 : 1 / samples;
    for (std::size_t from = 0; from < counts.size(); ++from) {
      if (counts[from] == 0) continue;
      for (std::size_t to = 0; to < log_.size(); ++to)
        log_[to] += counts[from] * kernel()[std::max(from, to) - std::min(from, to)];
    }
    // The floor bounds what one wild sample can say.
    for (double& each : log_) each = std::log(each + 1e-3);
  }

  [[nodiscard]] double log_at(double latency) const { return log_[cell(latency)]; }

 private:
  static constexpr std::size_t kReach = 500;

  static std::size_t cell(double latency) {
    return static_cast<std::size_t>(
        std::lround(std::clamp(latency / kGrain + kReach, 0.0, 2.0 * kReach)));
  }

  static const Column& kernel() {
    static const Column kByDistance = [] {
      Column weights(2 * kReach + 1);
      for (std::size_t at = 0; at < weights.size(); ++at) {
        const auto bell = [&](double width) {
          return std::exp(-0.5 * std::pow(static_cast<double>(at) * kGrain / width, 2)) / width;
        };
        weights[at] = 0.9 * bell(kNarrowKernel) + 0.1 * bell(kWideKernel);
      }
      return weights;
    }();
    return kByDistance;
  }

  Column log_;
};

/// Nothing if there are too few samples to compare.
std::optional<Slowdown> weigh(const Explained& explained, const Column& latency, const Cue& cue,
                              double least_ratio) {
  const auto held = static_cast<double>(std::ranges::count(cue, true));
  if (std::min(held, static_cast<double>(cue.size()) - held) < kLeastCueSamples)
    return std::nullopt;
  Column own_part(cue.begin(), cue.end());
  explained.remove_from(own_part);
  if (dot(own_part, own_part) < kLeastCueSamples / 2) return std::nullopt;

  const Adjusted adjusted = adjust(explained, latency, cue, own_part);
  const Density usual(adjusted.latency, cue);
  // A sample says less where load could stand in for the cue, and where latency drifts.
  const double worth =
      dot(own_part, own_part) / held / inflation(adjusted.clipped_residuals, own_part);
  Column slowed;
  for (std::size_t at = 0; at < cue.size(); ++at) {
    if (cue[at]) slowed.push_back(adjusted.latency[at]);
  }
  Column log_odds;
  for (int grains = 0; grains * kGrain < std::log(kMaxRatio); ++grains) {
    double sum = 0;
    for (const double each : slowed)
      sum += usual.log_at(each - grains * kGrain) - usual.log_at(each);
    log_odds.push_back(worth * sum);
  }

  // The odds are the mean over all slowdowns that matter, the small ones counting most.
  const auto best = std::ranges::max_element(log_odds);
  double sum = 0;
  for (auto grains = static_cast<std::size_t>(std::log(least_ratio) / kGrain);
       grains < log_odds.size(); ++grains) {
    const double beyond = static_cast<double>(grains) * kGrain - std::log(least_ratio);
    sum +=
        std::exp(log_odds[grains] - *best - beyond / kTypicalSlowdown) * kGrain / kTypicalSlowdown;
  }
  return Slowdown{.ratio = std::exp(static_cast<double>(best - log_odds.begin()) * kGrain),
                  .log_odds = *best + std::log(sum)};
}

}  // namespace

std::vector<Slowdown> find_slowdowns(std::span<const Observation> observations,
                                     std::span<const Cue> cues, double least_ratio) {
  Column latency;
  std::ranges::transform(observations, std::back_inserter(latency),
                         [](const Observation& each) { return std::log(each.latency); });
  const Explained explained(observations);
  std::vector<Slowdown> found;
  while (found.size() < kMostCauses) {
    std::vector<Slowdown> likely;
    for (std::size_t at = 0; at < cues.size(); ++at) {
      auto each = std::ranges::count(found, at, &Slowdown::cue) == 0
                      ? weigh(explained, latency, cues[at], least_ratio)
                      : std::nullopt;
      if (!each || each->ratio < least_ratio || each->log_odds < kLeastLogOdds) continue;
      each->cue = at;
      likely.push_back(std::move(*each));
    }
    if (likely.empty()) break;
    Slowdown& best = found.emplace_back(std::ranges::max(likely, {}, &Slowdown::log_odds));
    for (const Slowdown& other : likely) {
      if (other.cue != best.cue && other.log_odds > best.log_odds - kAlike)
        best.alike.push_back(other.cue);
    }
    subtract(latency, std::log(best.ratio), Column(cues[best.cue].begin(), cues[best.cue].end()));
  }
  return found;
}

}  // namespace slicefit::insight
