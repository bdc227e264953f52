#include "slicefit/placement/scorer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "slicefit/cluster/device_request.hpp"

namespace slicefit::placement {
namespace {

/// 10 MiB.
constexpr std::size_t kMostSlots = std::size_t{1} << 18;
constexpr std::size_t kMostOfferLists = 10'000;
static_assert(hardware::kMaxCards * cluster::kCardMicro <= INT32_MAX, "a Verdict holds a node");

}  // namespace

double rounded_cost(double cost) { return std::round(cost * 1e9) / 1e9; }

Verdict verdict_of(const Placement& placement, const Objective& objective) {
  return {.cost = rounded_cost(placement.cost.total()),
          .charge_micro = static_cast<std::int32_t>(placement.charge_micro),
          .left_micro = static_cast<std::int32_t>(
              objective.habits().fuller_nodes ? placement.left_micro : 0)};
}

Verdict Scorer::Round::verdict(const cluster::NodeState& state) {
  base::Hasher hasher;
  if (request_.filter->names_cards()) {
    // Nodes that are alike still differ in their cards' UUIDs.
    for (const cluster::Card& card : state.node->cards)
      hasher.add(matches(*request_.filter, card), card.listing ? card.listing->identity : 0);
  }
  const base::Fingerprint key = hasher.add(shape_, state.fingerprint).value();
  Slot& slot = scorer_.slot_of(key);
  if (slot.epoch == scorer_.epoch_) return slot.verdict;
  const Outcome outcome = place(state, request_, *scorer_.objective_, Effort::quick);
  const auto* placement = std::get_if<Placement>(&outcome);
  const Verdict verdict = placement != nullptr ? verdict_of(*placement, *scorer_.objective_)
                                               : Verdict{.refusal = std::get<Refusal>(outcome)};
  slot = {key, scorer_.epoch_, verdict};
  if (4 * ++scorer_.remembered_ > 3 * scorer_.slots_.size()) scorer_.make_room();
  return verdict;
}

bool Scorer::Round::has_a_card(const cluster::NodeState& state) {
  const cluster::Node& node = *state.node;
  if (request_.asks.empty() || request_.filter->names_cards()) return true;
  if (node.cards.empty()) return node.stack == cluster::Stack::dra;
  if (scorer_.offers_.size() > kMostOfferLists) scorer_.offers_.clear();
  const std::vector<cluster::CardUse>* known = nullptr;
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    const cluster::Card& card = node.cards[at];
    if (at == 0 || card.kind != node.cards[at - 1].kind) {
      const auto [slot, added] =
          scorer_.offers_.try_emplace(base::Hasher().add(shape_, card.kind, node.stack).value());
      if (added && matches(*request_.filter, card)) {
        for (const cluster::Grant& offer : offers(node, at, request_, 0))
          slot->second.push_back(offer.use);
      }
      known = &slot->second;
    }
    const auto has_room_for = [&](const cluster::CardUse& more) {
      return has_room(card, state.usage.cards[at], more);
    };
    if (std::ranges::any_of(*known, has_room_for)) return true;
  }
  return false;
}

Scorer::Slot& Scorer::slot_of(base::Fingerprint key) {
  for (std::size_t at = key;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.epoch != epoch_ || slot.key == key) return slot;
  }
}

void Scorer::make_room() {
  if (slots_.size() == kMostSlots) return set_objective(objective_);
  for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (old.epoch == epoch_) slot_of(old.key) = old;
  }
}

void Scorer::set_objective(std::shared_ptr<const Objective> objective) {
  objective_ = std::move(objective);
  ++epoch_;
  remembered_ = 0;
}

}  // namespace slicefit::placement
