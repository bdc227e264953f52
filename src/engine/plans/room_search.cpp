#include "plans/room_search.hpp"

#include <functional>

#include "plans/domains.hpp"

namespace slicefit::engine {

using When = Trial::When;

bool VictimRules::settle(const Member& member, const Room& room, VictimSet& /*victims*/) {
  return trial_.snapshot().teams.empty() ||
         !trial_.quota_left(member, When::later).check(room.charges());
}

void VictimRules::commit(const Member& member, const Opening& opening) {
  for (const Victim& victim : opening.victims) trial_.remove(victim);
  trial_.give(member, opening.room);
}

RoomSearch::RoomSearch(VictimRules& rules, const Member& member, const Requester& requester,
                       const Domain& domain)
    : rules_(rules),
      trial_(rules.trial()),
      member_(member),
      requester_(requester),
      domain_(domain) {
  rest_.reserve(domain ? domain->size() : trial_.snapshot().nodes->size());
  // Most searches end among the first few nodes, so the others are put in order only if needed.
  constexpr std::size_t kFirstFew = 24;
  trial_.each_node(domain, [&](const NodeSnapshot& node) {
    const auto item = bound(node);
    if (!item) return;
    if (heap_.size() == kFirstFew && heap_.front() < *item) return rest_.push_back(*item);
    heap_.push_back(*item);
    std::ranges::push_heap(heap_);
    if (heap_.size() <= kFirstFew) return;
    std::ranges::pop_heap(heap_);
    rest_.push_back(heap_.back());
    heap_.pop_back();
  });
  if (!heap_.empty()) last_of_first_ = heap_.front();
  std::ranges::make_heap(heap_, std::greater{});
}

std::optional<std::int64_t> RoomSearch::need_on(const NodeSnapshot& node) {
  if (last_need_.first == node.kind && !needs_.empty()) return last_need_.second;
  // Nodes of one kind differ in their cards' UUIDs.
  if (member_.policy.request.filter->names_cards()) return 0;
  const auto [slot, added] = needs_.try_emplace(node.kind);
  if (added) {
    const auto verdict = trial_.verdict(member_, cluster::empty_state(node.state.node));
    if (!verdict.refusal) slot->second = has_mixed_cards(node.node()) ? 0 : verdict.charge_micro;
  }
  last_need_ = *slot;
  return slot->second;
}

std::optional<RoomSearch::Item> RoomSearch::bound(const NodeSnapshot& node) {
  const auto need = need_on(node);
  if (!need || node.is_overcommitted) return std::nullopt;
  std::int64_t kept = 0;
  for (const Reserved& each : node.reserved) {
    if (access_to(each, requester_, member_.policy) != Access::barred) continue;
    if (!has_sizes(member_.policy.request) && *need + each.room->micro > node.capacity_micro)
      return std::nullopt;
    kept += each.room->micro;
  }
  const VictimRules::Limits& limits = rules_.limits();
  const bool is_taken = limits.puts_reserved_last && kept > 0 && node.largest_micro > 0;
  const std::int64_t free = std::max<std::int64_t>(0, node.free_micro - (is_taken ? kept : 0));
  Item item{.free_micro = free, .order = node.order};
  const bool needs_victims =
      !trial_.has_changed(node.order) &&
      ((limits.fits_nowhere && node.is_settled) || (is_taken && free < *need) ||
       node.is_full_for(member_.policy.request) || !trial_.fits(member_, node.staying));
  if (needs_victims) {
    if (node.largest_micro == 0 || node.lowest_priority >= limits.below_priority)
      return std::nullopt;
    const std::int64_t lacking = std::max(*need - free, node.smallest_micro);
    const std::int64_t pods =
        std::max<std::int64_t>(1, (lacking + node.largest_micro - 1) / node.largest_micro);
    const auto youngest = std::chrono::floor<std::chrono::milliseconds>(node.youngest);
    item.cost = {rules_.least_rank(node, lacking), static_cast<std::size_t>(pods), lacking,
                 is_taken ? 0 : -pods * youngest.time_since_epoch().count()};
  }
  return item;
}

RoomSearch::Item RoomSearch::pop() {
  std::ranges::pop_heap(heap_, std::greater{});
  const Item item = heap_.back();
  heap_.pop_back();
  return item;
}

bool RoomSearch::has_next() {
  const auto may_run_on = [&](std::size_t order) {
    if (!rules_.limits().checks_constraints) return true;
    if (!member_.may_run_on(trial_.node(order)->node(), order)) return false;
    if (trial_.peers_admit(member_, order)) return true;
    if (spreads(member_)) passed_over_.push_back(order);
    return false;
  };
  for (;; std::ignore = pop()) {
    if (!rest_.empty() && (heap_.empty() || last_of_first_ < heap_.front())) {
      std::ranges::copy(std::exchange(rest_, {}), std::back_inserter(heap_));
      std::ranges::make_heap(heap_, std::greater{});
    }
    if (heap_.empty() || may_run_on(heap_.front().order)) return !heap_.empty();
  }
}

void RoomSearch::push(const Item& item) {
  heap_.push_back(item);
  std::ranges::push_heap(heap_, std::greater{});
}

/// One device lies on one card, so each card's tenants can be searched apart from the others'.
std::vector<VictimSet> RoomSearch::suspects_on(const NodeSnapshot& node) {
  const cluster::Request& request = member_.policy.request;
  const bool by_card = request.asks.size() == 1 && request.asks.front().count == 1 &&
                       node.reserved.empty() && !trial_.has_changed(node.order) &&
                       !placement::host_shortage(node.state, request);
  std::vector<VictimSet> groups(by_card ? node.node().cards.size() : 1);
  for (std::size_t at = 0; at < node.tenants.size(); ++at) {
    const Tenant& tenant = node.tenants[at];
    Victim victim = Trial::victim(node, at);
    if (tenant.leaving || trial_.is_gone(tenant) || !rules_.may_leave(victim)) continue;
    victim.priority = rules_.rank_of(tenant);
    if (!by_card) groups.front().push_back(victim);
    for (const auto& [card, use] : tenant.uses) {
      if (by_card) groups[card].push_back(victim);
    }
  }
  std::erase_if(groups, [](const VictimSet& group) { return group.empty(); });
  if (groups.empty()) groups.emplace_back();
  return groups;
}

std::optional<Opening> RoomSearch::search(const NodeSnapshot& node, const tenancy::QuotaLeft& quota,
                                          std::optional<VictimCost> to_beat) {
  const Obstacles obstacles = trial_.obstacles(node, member_, requester_);
  const auto without = [&](const VictimSet& victims) {
    cluster::Usage usage = trial_.usage(node, When::later, victims);
    obstacles.add_to(usage, {.borrowed = true, .hot = true});
    return make_state(node.state.node, std::move(usage));
  };
  const auto room_without = [&](const VictimSet& victims) {
    return trial_.room_on(without(victims), node.order, member_, quota, placement::Effort::quick);
  };
  const bool is_limited = quota.is_detailed() || quota.headroom_micro() < node.capacity_micro;
  const auto fits = [&](const VictimSet& victims) {
    return trial_.fits(member_, without(victims)) && (!is_limited || room_without(victims));
  };
  std::optional<Opening> best;
  VictimSearch search(rules_.limits().most_victims, steps_, to_beat);
  const auto settles = [&](VictimSet& victims) {
    auto room = room_without(victims);
    if (!room || !rules_.settle(member_, *room, victims)) return false;
    if (search.may_win(victims)) best = {std::move(*room), victims};
    return true;
  };
  for (VictimSet& suspects : suspects_on(node)) search.consider(std::move(suspects), fits, settles);
  return best;
}

std::optional<Opening> RoomSearch::cheapest_on(const NodeSnapshot& node,
                                               std::optional<VictimCost> to_beat) {
  // Where cards differ, the quota may allow some and not the best.
  if (!trial_.snapshot().teams.empty() && has_mixed_cards(node.node())) {
    if (auto within = search(node, trial_.quota_left(member_, When::later), to_beat)) return within;
  }
  return search(node, {}, to_beat);
}

std::optional<Opening> RoomSearch::next(bool last) {
  steps_ = rules_.limits().exact_steps;
  std::optional<Opening> best;
  Item least;
  std::vector<Item> searched;
  for (std::size_t more = 0;
       has_next() && (!best || (heap_.front() < least && more++ < rules_.limits().most_nodes));) {
    Item item = pop();
    auto opening = cheapest_on(*trial_.node(item.order),
                               last && best ? std::optional(least.cost) : std::nullopt);
    if (!opening) continue;
    item.cost = cost_of(opening->victims);
    searched.push_back(item);
    if (best && least <= item) continue;
    least = item;
    best = std::move(opening);
  }
  if (!best) return std::nullopt;
  rules_.commit(member_, *best);
  std::set<std::size_t> changed{best->room.order};
  for (const Victim& victim : best->victims) {
    if (!domain_ || std::ranges::binary_search(*domain_, victim.node)) changed.insert(victim.node);
  }
  for (const std::size_t order : std::exchange(passed_over_, {})) changed.insert(order);
  for (const Item& item : searched) {
    if (!changed.contains(item.order)) push(item);
  }
  for (const std::size_t order : changed) {
    if (const auto item = bound(*trial_.node(order))) push(*item);
  }
  return best;
}

std::optional<std::vector<Opening>> find_openings(VictimRules& rules, const Applicant& applicant,
                                                  const Domain& domain) {
  const std::vector<MemberPtr>& members = applicant.job->members;
  std::vector<Opening> openings;
  std::optional<RoomSearch> search;
  const std::vector<Part>& parts = applicant.job->parts;
  Domain own = domain;
  for (std::size_t at = 0; at < members.size(); ++at) {
    const auto part = at > 0 ? std::ranges::find(parts, at, &Part::begin) : parts.end();
    if (part != parts.end()) {
      std::vector<Domain> allowed = allowed_domains(rules.trial(), *applicant.job, *part);
      if (allowed.empty()) return std::nullopt;
      own = std::move(allowed.front());
    }
    if (at == 0 || part != parts.end() || members[at]->kind != members[at - 1]->kind)
      search.emplace(rules, *members[at], applicant.requester, own);
    auto opening =
        search->next(at + 1 == members.size() || members[at + 1]->kind != members[at]->kind);
    if (!opening) return std::nullopt;
    openings.push_back(std::move(*opening));
  }
  return openings;
}

}  // namespace slicefit::engine
