#include "pricing.hpp"

#include <bit>

namespace slicefit::engine {
namespace {

/// Prices follow the first pods closely (after pods 1, 2, 4 ... 128), and then every so many.
constexpr std::size_t kPodsPerEpoch = 200;
/// A quiet cluster would otherwise keep prices from before its last few pods for days.
constexpr std::chrono::seconds kLongestStale{30};

}  // namespace

void Pricing::observe(const cluster::Request& request) {
  if (request.asks.empty()) return;
  demand_.observe(request);
  const std::size_t pods = demand_.pods();
  stale_ = true;
  due_ = due_ || (pods < kPodsPerEpoch ? std::has_single_bit(pods) : pods % kPodsPerEpoch == 0);
}

void Pricing::tick(Instant now) {
  if (now < next_refresh_) return;
  next_refresh_ = now + kLongestStale;
  due_ = due_ || (stale_ && demand_.pods() > 0);
}

std::optional<Reprice> Pricing::request(const cluster::Ledger& ledger) {
  if (!due_ || in_flight_) return std::nullopt;
  due_ = stale_ = false;
  in_flight_ = true;
  Reprice snapshot{demand_.shapes(), {}};
  for (const auto* entry : ledger.entries()) {
    if (!entry->state.node->cards.empty()) snapshot.nodes.push_back(entry->state);
  }
  return snapshot;
}

void Pricing::accept(placement::PricesPtr prices) {
  prices_ = std::move(prices);
  in_flight_ = false;
}

}  // namespace slicefit::engine
