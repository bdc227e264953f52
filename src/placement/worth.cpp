#include "slicefit/placement/worth.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace slicefit::placement {
namespace {

using cluster::Draft;
using cluster::in_cards;

/// How much the sets left behind count, beside a pod's own links. For a pod on several cards they
/// only settle ties; for any other they are all that the topology term holds.
constexpr double kSetsLeftWithOwnLinks = 0.02;
constexpr double kSetsLeftOtherwise = 0.25;
/// A spreading pod looks for the emptiest node first, and the emptiest card on it second.
constexpr double kCardLoadWeight = 0.01;
/// The variation in CPU per card at which the `host` weight applies in full.
constexpr double kFullSpread = 1.0 / 3;
/// This many pods of any size weaken the belief in unseen large pods as much as one large pod does.
constexpr double kPodsPerDoubt = 2'000;
constexpr double kLastingBelief = 0.1;

/// How many cards of typical work this much CPU and memory can feed.
double cards_fed(const cluster::Host& free, const Prices::Appetite& appetite) {
  const auto fed = [](std::int64_t amount, double per_card) {
    return per_card > 0 ? static_cast<double>(amount) / per_card
                        : std::numeric_limits<double>::infinity();
  };
  return std::min(fed(free.cpu_milli, appetite.cpu_milli),
                  fed(free.memory_bytes, appetite.memory_bytes));
}

double load_of(const Draft& draft) {
  const cluster::Node& node = draft.node();
  if (draft.grants().empty()) {
    return static_cast<double>(draft.after().host.cpu_milli) /
           static_cast<double>(std::max<std::int64_t>(1, node.allocatable.cpu_milli));
  }
  double load = 0;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    load += in_cards(used_micro(node.cards[card], draft.before().cards[card]));
  }
  load /= static_cast<double>(node.cards.size());
  for (const cluster::Grant& grant : draft.grants()) {
    load += kCardLoadWeight *
            in_cards(used_micro(node.cards[grant.card], draft.after().cards[grant.card]));
  }
  return load;
}

/// How many steps down their lists of wishes the pod's devices are, in all.
double second_choices(const Draft& draft) {
  static const cluster::Ask kClassless;
  double steps = 0;
  for (const cluster::Grant& grant : draft.grants()) {
    const cluster::Ask& ask = draft.request().asks[grant.ask];
    // A named resource has one form. A share with no class is content with either sharing mode.
    if (ask.resource != cluster::kGpuResource) continue;
    if (ask.sized() && (!ask.shares() || ask.isolations == kClassless.isolations)) continue;
    for (const cluster::Isolation wish : ask.isolations) {
      if (wish == grant.isolation) break;
      const bool sharing =
          wish == cluster::Isolation::mps || wish == cluster::Isolation::time_slice;
      if (sharing || !ask.sized()) steps += 1;
    }
  }
  return steps;
}

}  // namespace

double WorthObjective::usable_part(const cluster::Host& free, double free_cards) const {
  // The margin is there for pods that are hungrier than the mean. Among pods that are all alike it
  // would do nothing but spread them.
  const Prices::Appetite& appetite = prices_->appetite();
  const double margin = weights_.host * std::clamp(appetite.spread / kFullSpread, 0.01, 1.0);
  return margin > 0 ? 1 - std::exp(-cards_fed(free, appetite) / free_cards / margin) : 1;
}

double WorthObjective::whole_node_worth(const cluster::Node& node,
                                        const cluster::Host& free) const {
  // It stands in for large pods that have not been seen yet. Once they have, scarcity prices them.
  const double evidence =
      prices_->pods_needing(node.cards.size()) + prices_->pods_needing(0) / kPodsPerDoubt;
  const double belief = kLastingBelief + (1 - kLastingBelief) / (1 + evidence);
  const double cpu_left =
      node.allocatable.cpu_milli > 0
          ? static_cast<double>(free.cpu_milli) / static_cast<double>(node.allocatable.cpu_milli)
          : 1;
  return belief * cpu_left * static_cast<double>(node.cards.size() - 1) / 7;
}

Terms WorthObjective::worth(const cluster::Node& node, const cluster::Usage& usage) const {
  double cards = 0;
  std::int64_t free = 0;
  bool empty = true;
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    const std::int64_t card_free = free_micro(node.cards[at], usage.cards[at]);
    const bool idle = usage.cards[at].idle();
    empty = empty && idle;
    if (card_free == 0) continue;
    free += card_free;
    cards +=
        prices_->card_worth(node.cards[at], usage.cards[at]) + (idle ? weights_.whole_card : 0);
  }
  if (free == 0) return {};
  const cluster::Host host = free_host(node, usage);
  return {.fragmentation = weights_.fragmentation * cards * usable_part(host, in_cards(free)),
          .scarcity = weights_.scarcity * prices_->scarcity(node, usage),
          .whole_node = empty ? weights_.whole_node * whole_node_worth(node, host) : 0,
          .topology = node.fabric
                          ? weights_.topology * node.fabric->set_worth(idle_cards(node, usage))
                          : 0};
}

Objective::Appraiser WorthObjective::appraise(const cluster::NodeState& state) const {
  return [this, before = worth(*state.node, state.usage)](const Draft& draft, double link_quality) {
    const Terms after = worth(draft.node(), draft.after());
    const bool linked = link_quality < 1;
    const double slow_links = weights_.topology * (1 - link_quality) *
                              (linked ? std::max(2.0, in_cards(draft.charge_micro())) : 0);
    Terms cost{.topology = slow_links, .isolation = weights_.isolation * second_choices(draft)};
    if (draft.request().policy == cluster::Policy::spread) {
      cost.load = load_of(draft);
      return cost;
    }
    cost.fragmentation = before.fragmentation - after.fragmentation;
    cost.scarcity = before.scarcity - after.scarcity;
    cost.whole_node = before.whole_node - after.whole_node;
    cost.topology +=
        (linked ? kSetsLeftWithOwnLinks : kSetsLeftOtherwise) * (before.topology - after.topology);
    return cost;
  };
}

Stranded stranded(const cluster::NodeState& state, const Prices& prices) {
  const cluster::Node& node = *state.node;
  Stranded result;
  if (!node.sidelined.empty() || state.overcommitted) return result;
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    const double free = in_cards(free_micro(node.cards[at], state.usage.cards[at]));
    result.free += free;
    result.by_fragments +=
        std::max(0.0, free - prices.card_worth(node.cards[at], state.usage.cards[at]));
  }
  const double fed = cards_fed(free_host(node, state.usage), prices.appetite());
  result.by_host = std::max(0.0, result.free - result.by_fragments - fed);
  return result;
}

}  // namespace slicefit::placement
