#include "slicefit/placement/worth.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "market.hpp"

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
/// Past this many margins the discount is below the rounding of costs, and is not worked out.
constexpr double kAmplyFed = 25;
/// The variation in CPU per card at which the `host` weight applies in full.
constexpr double kFullSpread = 1.0 / 3;
/// This many pods of any size weaken the belief in unseen large pods as much as one large pod does.
constexpr double kPodsPerDoubt = 2'000;
constexpr double kLastingBelief = 0.1;
/// No pod needs all of a node that is cut up, but while room is plentiful an empty one can be given
/// back. This is what that is worth, beside a node that a large pod needs.
constexpr double kSpareMigNode = 0.1;
/// Beside its chance to empty, a node counts this much for having its free cards together.
constexpr double kFreeBesideDrain = 0.2;
/// The CPU of this many cards' typical work is the remnant that wastes most.
constexpr double kUsefulRemnant = 0.8;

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
  double steps = 0;
  for (const cluster::Grant& grant : draft.grants()) {
    const cluster::Ask& ask = draft.request().asks[grant.ask];
    // A named resource has one form. A size with no class is content with whatever holds it.
    if (ask.resource != cluster::kGpuResource || (ask.sized() && !ask.ranked) || grant.listed >= 0)
      continue;
    for (const cluster::Isolation wish : ask.isolations) {
      if (wish == grant.isolation) break;
      // To a pod that can share, a whole card is the last resort wherever its class lists it.
      if (wish != cluster::Isolation::whole || !ask.shares()) steps += 1;
    }
    if (grant.use.whole && ask.shares() && ask.isolations.front() == grant.isolation) steps += 1;
  }
  return steps;
}

}  // namespace

double WorthObjective::usable_part(const cluster::Host& free, double free_cards) const {
  // The margin is there for pods that are hungrier than the mean. Among pods that are all alike it
  // would do nothing but spread them.
  const Prices::Appetite& appetite = prices_->appetite();
  const double margin = weights_.host * std::clamp(appetite.spread / kFullSpread, 0.01, 1.0);
  const double fed = cards_fed(free, appetite);
  return fed < kAmplyFed * margin * free_cards ? 1 - std::exp(-fed / (margin * free_cards)) : 1;
}

double WorthObjective::cpu_remnant(const Rest& rest) const {
  const Prices::Appetite& appetite = prices_->appetite();
  const double closed = (1 - rest.cards.worth) * appetite.cpu_shortage;
  if (rest.cards.worth >= 1 || closed == 0) return 0;
  // Little is lost if hardly any CPU is left, or if so much is that other pods will fit.
  const double cards = static_cast<double>(rest.host.cpu_milli) / appetite.cpu_milli;
  return closed * cards * std::exp(-cards / kUsefulRemnant);
}

double WorthObjective::drained_node_worth(const cluster::Node& node) const {
  const double large_pods = prices_->pods_needing(node.cards.size());
  const double use = is_cut_up(node.cards.front()) ? kSpareMigNode * prices_->mig_plenty()
                                                   : large_pods / (1 + large_pods);
  return weights_.drain * prices_->turnover() * use * static_cast<double>(node.cards.size() - 1) /
         7;
}

double WorthObjective::whole_node_worth(const cluster::Node& node, const Rest& rest) const {
  if (rest.tenants > 0 && prices_->turnover() == 0) return 0;
  const std::size_t cards = node.cards.size();
  if (cards < 2) return 0;
  const double large_pods = prices_->pods_needing(cards);
  const double free = in_cards(rest.cards.free_micro) / static_cast<double>(cards);
  // With n pods of like lifetimes, a node is empty for 1 / (n + 1) of the next lifetime.
  double worth =
      drained_node_worth(node) * (1.0 / (1 + rest.tenants) + kFreeBesideDrain * free * free);
  if (rest.tenants == 0 && is_cut_up(node.cards.front())) {
    worth += weights_.whole_node * kLastingBelief;
  } else if (rest.tenants == 0) {
    // This stands in for large pods that have not been seen yet. Once they have, scarcity prices
    // them.
    const double evidence = large_pods + prices_->pods_needing(0) / kPodsPerDoubt;
    const double belief = kLastingBelief + (1 - kLastingBelief) / (1 + evidence);
    const auto all_cpu = static_cast<double>(node.allocatable.cpu_milli);
    worth += weights_.whole_node * belief *
             (all_cpu > 0 ? static_cast<double>(rest.host.cpu_milli) / all_cpu : 1) *
             static_cast<double>(cards - 1) / 7;
  }
  return worth;
}

void WorthObjective::Rest::add(const Prices::CardWorth& card, int sign) {
  cards.free_micro += sign * card.free_micro;
  cards.worth += sign * card.worth;
  cards.contention += sign * card.contention;
}

Prices::CardWorth WorthObjective::card_worth(const cluster::Card& card,
                                             const cluster::CardUse& use) const {
  Prices::CardWorth each = prices_->card_worth(card, use);
  if (each.free_micro > 0 && use.idle()) each.worth += weights_.whole_card;
  return each;
}

WorthObjective::Rest WorthObjective::rest_of(const cluster::Node& node,
                                             const cluster::Usage& usage) const {
  Rest rest{.host = free_host(node, usage), .tenants = usage.tenants};
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    if (!usage.cards[at].whole) rest.add(card_worth(node.cards[at], usage.cards[at]), +1);
  }
  return rest;
}

Terms WorthObjective::worth(const cluster::Node& node, const Rest& rest) const {
  const std::int64_t free = rest.cards.free_micro;
  const double usable = free > 0 ? usable_part(rest.host, in_cards(free)) : 1;
  return {.fragmentation = weights_.fragmentation * rest.cards.worth * usable -
                           weights_.cpu_remnant * cpu_remnant(rest),
          .scarcity = weights_.contention * rest.cards.contention * usable,
          .whole_node = whole_node_worth(node, rest)};
}

Terms WorthObjective::worth(const cluster::Node& node, const cluster::Usage& usage) const {
  Terms terms = worth(node, rest_of(node, usage));
  terms.scarcity += weights_.scarcity * prices_->scarcity(node, usage);
  if (node.fabric) {
    terms.topology = weights_.topology * node.fabric->set_worth(idle_cards(node, usage));
  }
  return terms;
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
  if (!why_closed(node).empty() || state.overcommitted) return result;
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    const double free = in_cards(free_micro(node.cards[at], state.usage.cards[at]));
    result.free += free;
    result.by_fragments +=
        std::max(0.0, free - prices.usable(node.cards[at], state.usage.cards[at]));
  }
  const double fed = cards_fed(free_host(node, state.usage), prices.appetite());
  result.by_host = std::max(0.0, result.free - result.by_fragments - fed);
  return result;
}

}  // namespace slicefit::placement
