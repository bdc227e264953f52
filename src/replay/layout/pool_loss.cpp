#include "layout/pool_loss.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace slicefit::replay {
namespace {

using cluster::kCardMicro;

/// A trace shows only the peaks that happened. Erlang's B formula, at this weight, stands for those
/// that did not, so that spare cards go to the pools that are most likely to need them.
constexpr double kErlangPart = 0.25;

struct Pool {
  std::vector<std::int64_t> used_micro;  ///< By device.
  std::vector<double> served;            ///< By device, in cards of compute.
  std::size_t first_open = 0;            ///< All devices before it are full.
  double busy_seconds = 0;
};

/// A device that a pod holds until its end.
struct Taken {
  double ends;
  Pool* pool;
  std::size_t device;
  std::int64_t micro;

  bool operator>(const Taken& other) const { return ends > other.ends; }
};

/// The first device with room that `allowed` accepts, or one past the last.
template <class Allowed>
std::size_t first_fit(Pool& pool, std::int64_t micro, Allowed allowed) {
  const std::size_t size = pool.used_micro.size();
  while (pool.first_open < size && pool.used_micro[pool.first_open] == kCardMicro)
    ++pool.first_open;
  std::size_t device = pool.first_open;
  while (device < size && (pool.used_micro[device] + micro > kCardMicro || !allowed(device)))
    ++device;
  return device;
}

std::vector<double> loss_by_size(const Pool& pool, double span_seconds, std::size_t most_devices) {
  const double asked = std::accumulate(pool.served.begin(), pool.served.end(), 0.0);
  const double erlangs =
      span_seconds > 0 ? pool.busy_seconds / span_seconds : static_cast<double>(pool.served.size());
  std::vector<double> refused;
  double replayed = asked;
  double blocking = 1;
  for (std::size_t size = 0; size <= most_devices; ++size) {
    refused.push_back(std::lerp(std::max(0.0, replayed), asked * blocking, kErlangPart));
    replayed -= size < pool.served.size() ? pool.served[size] : 0;
    blocking = erlangs * blocking / (static_cast<double>(size + 1) + erlangs * blocking);
  }
  return refused;
}

/// Sends a workload through endless pools.
class Hunt {
 public:
  Hunt(const Scenario& scenario, const MigPools& pools)
      : pools_(pools), rows_(pools.all.size() + 1) {
    for (const auto& node : scenario.nodes) {
      for (const cluster::Card& card : node->cards) {
        if (!pools.model_of(card) && card.partitions.empty()) other_cards_.push_back(&card);
      }
    }
    others_.used_micro.resize(other_cards_.size());
  }

  void arrive(const cluster::Request& request, const Size& size, const Arrival& arrival,
              double end) {
    for (; !taken_.empty() && taken_.top().ends <= arrival.begins; taken_.pop()) {
      const Taken& ended = taken_.top();
      ended.pool->used_micro[ended.device] -= ended.micro;
      ended.pool->first_open = std::min(ended.pool->first_open, ended.device);
    }
    const cluster::Ask& ask = request.asks.front();
    const auto mig = pools_.pool_of(request, turn_++);
    if (!mig && ask.resource != cluster::kGpuResource) return;
    const std::int64_t micro = mig ? kCardMicro : size.micro / ask.count;
    for (int left = ask.count; left > 0; --left) {
      // Work that needs no MIG goes first to the cards that have none.
      if (!mig && take_other(request, micro, arrival.ends)) continue;
      if (!mig && !may_use_mig_model(request)) return;
      Pool& pool = mig ? rows_[*mig] : rows_.back();
      const std::size_t device = first_fit(pool, micro, [](auto) { return true; });
      pool.used_micro.resize(std::max(pool.used_micro.size(), device + 1));
      pool.served.resize(pool.used_micro.size());
      pool.served[device] += cluster::in_cards(size.compute_micro / ask.count);
      pool.busy_seconds +=
          cluster::in_cards(micro) * (std::min(arrival.ends, end) - arrival.begins);
      take({arrival.ends, &pool, device, micro});
    }
  }

  [[nodiscard]] const std::vector<Pool>& rows() const { return rows_; }

 private:
  void take(const Taken& taken) {
    taken.pool->used_micro[taken.device] += taken.micro;
    taken_.push(taken);
  }

  bool take_other(const cluster::Request& request, std::int64_t micro, double ends) {
    const cluster::Card* last = nullptr;
    bool allowed = false;
    const std::size_t device = first_fit(others_, micro, [&](std::size_t at) {
      const cluster::Card* card = other_cards_[at];
      if (last == nullptr || last->kind != card->kind) allowed = matches(*request.filter, *card);
      last = card;
      return allowed;
    });
    if (device < other_cards_.size()) take({ends, &others_, device, micro});
    return device < other_cards_.size();
  }

  [[nodiscard]] bool may_use_mig_model(const cluster::Request& request) const {
    return std::ranges::any_of(pools_.models, [&](const MigPools::Model& each) {
      return matches(*request.filter, each.card);
    });
  }

  const MigPools& pools_;
  std::vector<Pool> rows_;
  Pool others_;
  std::size_t turn_ = 0;
  std::vector<const cluster::Card*> other_cards_;
  std::priority_queue<Taken, std::vector<Taken>, std::greater<>> taken_;
};

}  // namespace

PoolLoss::PoolLoss(const Scenario& scenario, const MigPools& pools) {
  const Workload& workload = scenario.workload;
  const std::vector<Size> sizes = sizes_of(workload, scenario.nodes);
  const double end = workload.arrivals.back().begins;
  Hunt hunt(scenario, pools);
  double asked = 0;
  for (std::size_t at = 0; at < workload.arrivals.size(); ++at) {
    const Arrival& arrival = workload.arrivals[at];
    if (workload.row(at).request.asks.empty()) continue;
    asked += cluster::in_cards(sizes[arrival.row].compute_micro);
    hunt.arrive(workload.row(at).request, sizes[arrival.row], arrival, end);
  }
  std::size_t most_devices = 0;
  for (const MigPools::Model& model : pools.models) {
    most_devices += static_cast<std::size_t>(model.cards) * cluster::kMaxPartitions;
  }
  for (const Pool& pool : hunt.rows()) {
    auto& refused = refused_.emplace_back(
        loss_by_size(pool, end - workload.arrivals.front().begins, most_devices));
    for (double& cards : refused) cards *= 100 / asked;
  }
}

double PoolLoss::operator()(const PoolSizes& sizes) const {
  double loss = 0;
  for (std::size_t pool = 0; pool < sizes.size(); ++pool) {
    const auto size = static_cast<std::size_t>(sizes[pool]);
    loss += size < refused_[pool].size() ? refused_[pool][size] : 0;
  }
  return loss;
}

}  // namespace slicefit::replay
