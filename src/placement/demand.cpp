#include "slicefit/placement/demand.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "slicefit/cluster/device_request.hpp"

namespace slicefit::placement {
namespace {

constexpr std::size_t kMaxShapes = 2'048;

/// Fewer pods than this say nothing about a shift in demand.
constexpr std::size_t kLeastSample = 100;
/// Steady demand fades by half over a pod for each card, and no sooner than over this many.
constexpr double kLeastHalfLifePods = 5'000;
/// A size's share has shifted only by what lies beyond this many standard deviations.
constexpr double kNoiseDeviations = 2.5;
/// A shift of a tenth of the demand about halves the past, and a whole shift wipes it out.
constexpr double kFadePerSurprise = 8;

/// Shapes whose CPU and memory agree in their leading bits count as one, so that requests which a
/// program works out to the last digit do not crowd the rest out.
base::Fingerprint key_of(cluster::Request shape) {
  constexpr int kLeadingBits = 5;
  for (std::int64_t* amount : {&shape.host.cpu_milli, &shape.host.memory_bytes}) {
    const int width = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(*amount)));
    *amount &= -(std::int64_t{1} << std::max(0, width - kLeadingBits));
  }
  return fingerprint(shape);
}

}  // namespace

base::Fingerprint device_type(cluster::Request request) {
  request.host = {};
  request.asks.front().count = 1;
  return fingerprint(request);
}

void Demand::observe(const cluster::Request& request) {
  if (request.asks.empty()) return;
  const int last = request.last_phase();
  const auto running = std::ranges::count(request.asks, last, &cluster::Ask::last_phase);
  for (cluster::Ask ask : request.asks) {
    if (ask.last_phase != last) continue;
    ask.container.clear();
    if (ask.is_claim()) {
      ask.claim.resize(1);
      ask.count = std::max(1, ask.claim.front()->count);
    }
    ask.first_phase = ask.last_phase = 0;
    cluster::Request shape{
        .host = {request.host.cpu_milli / running, request.host.memory_bytes / running},
        .asks = {std::move(ask)},
        .filter = request.filter};
    // Prices are kept by kind of card, which says nothing of UUIDs.
    if (shape.filter->names_cards()) {
      cluster::CardFilter& filter = shape.filter.edit();
      filter.use_uuids = filter.avoid_uuids = {};
    }
    const auto [slot, added] = tallies_.try_emplace(key_of(shape));
    if (added) {
      slot->second.shape = {std::make_shared<const cluster::Request>(shape), device_type(shape), 0,
                            next_order_++};
    }
    slot->second.shape.weight += 1;
    slot->second.fresh += 1;
  }
  ++pods_;
  arrivals_ += 1;
  if (tallies_.size() <= kMaxShapes) return;
  const std::vector<Shape> shapes = ranked();
  for (std::size_t at = kMaxShapes / 2; at < shapes.size(); ++at) {
    tallies_.erase(key_of(*shapes[at].request));
  }
}

void Demand::observe_departure(const cluster::Request& request) {
  departures_ += request.asks.empty() ? 0 : 1;
}

double Demand::surprise() const {
  struct Counts {
    double past = 0;
    double fresh = 0;
  };
  std::map<base::Fingerprint, Counts> by_size;
  Counts all;
  for (const auto& [key, tally] : tallies_) {
    const int count = tally.shape.request->asks.front().count;
    for (Counts* counts : {&by_size[base::Hasher().add(tally.shape.type, count).value()], &all}) {
      counts->past += tally.shape.weight - tally.fresh;
      counts->fresh += tally.fresh;
    }
  }
  if (all.past < kLeastSample || all.fresh == 0) return 0;
  // How far the two mixes lie apart, beyond what two samples of one mix would.
  double distance = 0;
  for (const auto& [size, counts] : by_size) {
    const double share = (counts.past + counts.fresh) / (all.past + all.fresh);
    const double deviation = std::sqrt(share * (1 - share) * (1 / all.past + 1 / all.fresh));
    distance += std::max(0.0, std::abs(counts.fresh / all.fresh - counts.past / all.past) -
                                  kNoiseDeviations * deviation);
  }
  return distance / 2;
}

void Demand::age(std::size_t cards) {
  const std::size_t fresh = pods_ - pods_when_aged_;
  if (fresh < kLeastSample) return;
  pods_when_aged_ = pods_;
  const double half_life = std::max(kLeastHalfLifePods, static_cast<double>(cards));
  const double kept =
      std::exp2(-static_cast<double>(fresh) / half_life) * std::exp(-kFadePerSurprise * surprise());
  for (auto& [key, tally] : tallies_) {
    tally.shape.weight = (tally.shape.weight - tally.fresh) * kept + tally.fresh;
    tally.fresh = 0;
  }
  std::erase_if(tallies_, [](const auto& entry) { return entry.second.shape.weight < 0.01; });
  arrivals_ *= kept;
  departures_ *= kept;
}

std::vector<Shape> Demand::ranked() const {
  std::vector<Shape> shapes;
  shapes.reserve(tallies_.size());
  for (const auto& [key, tally] : tallies_) shapes.push_back(tally.shape);
  std::ranges::sort(shapes, [](const Shape& a, const Shape& b) {
    return std::tie(a.weight, a.order) > std::tie(b.weight, b.order);
  });
  return shapes;
}

Forecast Demand::forecast() const {
  return {ranked(), std::min(1.0, departures_ / std::max(1.0, arrivals_))};
}

}  // namespace slicefit::placement
