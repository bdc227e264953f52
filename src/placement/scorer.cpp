#include "slicefit/placement/scorer.hpp"

#include <cmath>

namespace slicefit::placement {
namespace {

/// About 20 MiB.
constexpr std::size_t kMaxRemembered = 250'000;

}  // namespace

double rounded_cost(double cost) { return std::round(cost * 1e9) / 1e9; }

Verdict verdict_of(const Placement& placement, const Objective& objective) {
  return {.cost = rounded_cost(placement.cost.total()),
          .charge_micro = placement.charge_micro,
          .left_micro = objective.habits().fuller_nodes ? placement.left_micro : 0};
}

Verdict Scorer::Round::verdict(const cluster::NodeState& state) {
  base::Fingerprint key = state.fingerprint;
  if (request_.filter.names_cards()) {
    // Nodes that are alike still differ in their cards' UUIDs.
    base::Hasher hasher;
    for (const cluster::Card& card : state.node->cards) hasher.add(matches(request_.filter, card));
    key = hasher.add(key).value();
  }
  const auto [slot, added] = verdicts_.try_emplace(key);
  if (added) {
    ++scorer_.remembered_;
    const Outcome outcome = place(state, request_, *scorer_.objective_, Effort::quick);
    const auto* placement = std::get_if<Placement>(&outcome);
    slot->second = placement != nullptr ? verdict_of(*placement, *scorer_.objective_)
                                        : Verdict{.refusal = std::get<Refusal>(outcome)};
  }
  return slot->second;
}

void Scorer::set_objective(std::shared_ptr<const Objective> objective) {
  objective_ = std::move(objective);
  by_shape_.clear();
  remembered_ = 0;
}

Scorer::Round Scorer::round(const cluster::Request& request) {
  if (remembered_ + by_shape_.size() > kMaxRemembered) set_objective(objective_);
  return {*this, request, by_shape_[fingerprint(request)]};
}

}  // namespace slicefit::placement
