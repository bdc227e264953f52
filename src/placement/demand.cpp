#include "slicefit/placement/demand.hpp"

#include <algorithm>

namespace slicefit::placement {
namespace {

/// Weights halve each time this many GPU pods have arrived.
constexpr std::size_t kHalfLifePods = 20'000;
constexpr std::size_t kMaxShapes = 2'048;

}  // namespace

void Demand::observe(const cluster::Request& request) {
  if (request.asks.empty()) return;
  const int last = std::ranges::max(request.asks, {}, &cluster::Ask::last_phase).last_phase;
  const auto running = std::ranges::count(request.asks, last, &cluster::Ask::last_phase);
  for (cluster::Ask ask : request.asks) {
    if (ask.last_phase != last) continue;
    ask.container.clear();
    ask.first_phase = ask.last_phase = 0;
    cluster::Request shape{
        .host = {request.host.cpu_milli / running, request.host.memory_bytes / running},
        .asks = {std::move(ask)},
        .filter = request.filter};
    // Prices are kept by kind of card, which says nothing of UUIDs.
    shape.filter.use_uuids.clear();
    shape.filter.avoid_uuids.clear();
    const auto [slot, added] = shapes_.try_emplace(fingerprint(shape));
    if (added) slot->second = {std::move(shape), 0, next_order_++};
    slot->second.weight += 1;
  }
  if (++pods_ % kHalfLifePods == 0) {
    for (auto& [key, shape] : shapes_) shape.weight /= 2;
    std::erase_if(shapes_, [](const auto& entry) { return entry.second.weight < 0.1; });
  }
  if (shapes_.size() > kMaxShapes) trim();
}

void Demand::trim() {
  const std::vector<Shape> ranked = shapes();
  for (std::size_t at = kMaxShapes / 2; at < ranked.size(); ++at) {
    shapes_.erase(fingerprint(ranked[at].request));
  }
}

std::vector<Shape> Demand::shapes() const {
  std::vector<Shape> result;
  result.reserve(shapes_.size());
  for (const auto& [key, shape] : shapes_) result.push_back(shape);
  std::ranges::sort(result, [](const Shape& a, const Shape& b) {
    return std::tie(a.weight, a.order) > std::tie(b.weight, b.order);
  });
  return result;
}

}  // namespace slicefit::placement
