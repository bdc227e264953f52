#include "evaluate/scores.hpp"

#include <algorithm>

#include "evaluate/prefetch.hpp"

namespace slicefit::engine {
namespace {

/// About 32 MiB.
constexpr std::size_t kMostCells = 1'000'000;
constexpr std::size_t kMostRows = 2'000;
constexpr std::size_t kManyNodes = 64;
constexpr std::size_t kMostRowsRefreshed = 64;
constexpr int kMostIdleEpochs = 8;

}  // namespace

Scores::Row& Scores::row(const cluster::Request& request, std::size_t nodes,
                         std::size_t nodes_seen) {
  // A state's fingerprint says nothing of its cards' UUIDs.
  if (nodes < kManyNodes || request.filter->names_cards() || nodes_seen > kMostCells) return none_;
  const base::Fingerprint shape = fingerprint(request);
  if (!rows_.contains(shape) &&
      rows_.size() >= std::min(kMostRows, kMostCells / std::max(kManyNodes, nodes_seen)))
    rows_.erase(std::ranges::max_element(
        rows_, {}, [](const auto& each) { return each.second.idle_epochs_; }));
  const auto [slot, added] = rows_.try_emplace(shape);
  Row& found = slot->second;
  if (added) found.request_ = request;
  found.cells_.resize(nodes_seen);
  found.idle_epochs_ = 0;
  if (4 * nodes > nodes_seen) prefetch(found.cells_);
  return found;
}

void Scores::refresh(std::size_t order, const cluster::NodeState& state,
                     placement::Scorer& scorer) {
  if (rows_.size() > kMostRowsRefreshed) return;
  for (auto& [shape, each] : rows_) {
    auto round = scorer.round(each.request_);
    std::ignore = each.verdict(order, state.fingerprint, state, round);
  }
}

std::vector<std::pair<cluster::Request, int>> Scores::recent() const {
  std::vector<std::pair<cluster::Request, int>> requests;
  for (const auto& [shape, each] : rows_) {
    if (each.idle_epochs_ < kMostIdleEpochs)
      requests.emplace_back(each.request_, each.idle_epochs_);
  }
  return requests;
}

Rescored Reprice::rescore(const placement::PricesPtr& prices) const {
  Rescored result{std::make_shared<Scores>(), weights};
  placement::Scorer scorer;
  for (const auto& [request, idle_epochs] : nodes.empty() ? decltype(recent){} : recent) {
    scorer.set_objective(std::make_shared<placement::WorthObjective>(weights, prices));
    auto round = scorer.round(request);
    Scores::Row& row = result.scores->row(request, nodes.size(), orders.back() + 1);
    for (std::size_t at = 0; at < nodes.size(); ++at)
      std::ignore = row.verdict(orders[at], nodes[at].fingerprint, nodes[at], round);
    row.idle_epochs_ = idle_epochs + 1;
  }
  return result;
}

}  // namespace slicefit::engine
