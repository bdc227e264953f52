#include "evaluate/shortlist.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "slicefit/placement/scorer.hpp"

namespace slicefit::engine {
namespace {

using placement::Refusal;

/// Bounds the heaps of one kind at about 40 MiB.
constexpr std::size_t kMaxItems = 500'000;
constexpr std::size_t kMinHeapsKept = 512;

/// The largest share that any card could take; all of a card that is cut up in other ways.
int widest_gap_milli(const cluster::NodeState& state) {
  if (state.node->stack == cluster::Stack::dra) return cluster::kCardMilli;
  std::int64_t widest = 0;
  for (std::size_t at = 0; at < state.usage.cards.size(); ++at) {
    const cluster::CardUse& use = state.usage.cards[at];
    const std::int64_t capacity = state.node->cards[at].capacity();
    if (use.whole) continue;
    widest = std::max(widest, (capacity - use.memory) * cluster::kCardMilli / capacity);
  }
  return static_cast<int>(widest);
}

int gap_needed_milli(const cluster::Request& request) {
  int needed = 0;
  for (const cluster::Ask& ask : request.asks) {
    if (ask.memory_mib > 0) continue;
    needed = std::max(needed, ask.memory_milli > 0 ? ask.memory_milli : cluster::kCardMilli);
  }
  return needed;
}

}  // namespace

void Shortlist::Heap::push(const Item& item) {
  items.push_back(item);
  // Most are no better than their parent, and so in place already.
  if (items.size() > 1 && items[(items.size() - 2) / 2] > item)
    std::ranges::push_heap(items, std::greater{});
}

void Shortlist::Heap::pop() {
  std::ranges::pop_heap(items, std::greater{});
  items.pop_back();
}

void Shortlist::appoint(std::size_t order) {
  Peer& member = members_[order];
  if (member.term != 0) return;
  const cluster::NodeState& state = member.entry->state;
  member.term = ++last_term_;
  leaders_.push_back(
      {member.term, order, free_host(*state.node, state.usage), widest_gap_milli(state)});
}

void Shortlist::leave(std::size_t order) {
  Peer& member = members_[order];
  if (member.entry == nullptr) return;
  const auto peers = by_state_.find(member.state);
  peers->second.erase(order);
  if (peers->second.empty()) by_state_.erase(peers);
  member = {};
}

void Shortlist::join(const Entry& entry) {
  members_[entry.order] = {&entry, entry.state.fingerprint};
  std::set<std::size_t>& peers = by_state_[entry.state.fingerprint];
  if (!peers.empty() && entry.order < *peers.begin()) members_[*peers.begin()].term = 0;
  peers.insert(entry.order);
}

void Shortlist::follow(const cluster::Ledger& ledger, const std::vector<std::size_t>& changed) {
  members_.resize(ledger.nodes_seen());
  std::vector<base::Fingerprint> touched;
  for (const std::size_t order : changed) {
    touched.push_back(members_[order].state);
    leave(order);
    if (ledger.entry_at(order) == nullptr) continue;
    join(*ledger.entry_at(order));
    touched.push_back(members_[order].state);
  }
  for (const base::Fingerprint state : touched) {
    if (const auto peers = by_state_.find(state); peers != by_state_.end()) {
      appoint(*peers->second.begin());
    }
  }
  if (leaders_.size() > by_state_.size() + by_state_.size() / 4 + 16) {
    std::erase_if(leaders_, [&](const Leader& each) { return !leads(each.order, each.term); });
  }
}

void Shortlist::forget_costs() {
  // The heaps keep their memory, as the same shapes will come again.
  for (auto& [shape, heap] : costs_) {
    heap.items.clear();
    heap.read_to = 0;
  }
  for (Peer& member : members_) member.bounder = {};
}

template <class Add>
Shortlist::Heap& Shortlist::updated(Heaps& heaps, const cluster::Request& request, Add add) {
  if (heaps.size() > std::max(kMinHeapsKept, kMaxItems / (1 + by_state_.size()))) heaps.clear();
  Heap& heap = heaps[fingerprint(request)];
  if (heap.items.size() > 2 * by_state_.size() + 16) {
    std::erase_if(heap.items, [&](const Item& item) { return !leads(item.order, item.term); });
    std::ranges::make_heap(heap.items, std::greater{});
  }
  const auto fresh = std::ranges::upper_bound(leaders_, heap.read_to, {}, &Leader::term);

  for (const Leader& leader : std::span(fresh, leaders_.end())) {
    if (leads(leader.order, leader.term)) add(heap, leader);
  }
  heap.read_to = last_term_;
  return heap;
}

void Shortlist::add_exact(Heap& heap, std::size_t order, std::uint64_t term,
                          const cluster::Request& request,
                          const placement::Objective& objective) const {
  const auto placed =
      try_place(members_[order].entry->state, request, objective, placement::Effort::quick);
  if (placed) heap.push({verdict_of(*placed, objective), order, term});
}

const Shortlist::Entry* Shortlist::top_of(Heap& heap, const cluster::Request& request,
                                          const placement::Objective& objective) const {
  while (!heap.items.empty()) {
    const Item top = heap.items.front();
    const bool alive = leads(top.order, top.term);
    if (alive && top.exact) return members_[top.order].entry;
    heap.pop();
    if (alive) add_exact(heap, top.order, top.term, request, objective);
  }
  return nullptr;
}

const Shortlist::Entry* Shortlist::best(const cluster::Request& request,
                                        const placement::Objective& objective) {
  const int gap_milli = gap_needed_milli(request);
  const std::optional<std::size_t> key = objective.bound_key(request);
  Heap& heap = updated(costs_, request, [&](Heap& into, const Leader& leader) {
    if (gap_milli > leader.widest_gap_milli ||
        request.host.cpu_milli > leader.free_host.cpu_milli ||
        request.host.memory_bytes > leader.free_host.memory_bytes) {
      return;
    }
    if (!key) return add_exact(into, leader.order, leader.term, request, objective);
    Peer& member = members_[leader.order];
    if (!member.bounder) member.bounder = objective.bounder(member.entry->state);
    const auto [cost, left_micro] = member.bounder(request, *key);
    if (cost == HUGE_VAL) return;
    into.push({{.cost = placement::rounded_cost(cost),
                .left_micro = static_cast<std::int32_t>(left_micro)},
               leader.order,
               leader.term,
               false});
  });
  return top_of(heap, request, objective);
}

std::vector<const Shortlist::Entry*> Shortlist::first(std::size_t count,
                                                      const cluster::Request& request,
                                                      const placement::Objective& objective) {
  Heap& heap = costs_.at(fingerprint(request));
  std::vector<Item> leaders;
  std::vector<const Entry*> entries;
  while (leaders.size() < count && top_of(heap, request, objective) != nullptr) {
    const std::set<std::size_t>& peers =
        by_state_.at(members_[leaders.emplace_back(heap.items.front()).order].state);
    heap.pop();
    std::size_t room = 1 + count - leaders.size();
    for (auto peer = peers.begin(); peer != peers.end() && room > 0; ++peer, --room)
      entries.push_back(members_[*peer].entry);
  }
  for (const Item& item : leaders) heap.push(item);
  return entries;
}

std::vector<const Shortlist::Entry*> Shortlist::may_fit(const cluster::Request& request) const {
  std::vector<const Entry*> entries;
  for (const Item& item : costs_.at(fingerprint(request)).items) {
    if (!leads(item.order, item.term)) continue;
    for (const std::size_t order : by_state_.at(members_[item.order].state))
      entries.push_back(members_[order].entry);
  }
  return entries;
}

Refusal Shortlist::closest(const cluster::Request& request, const placement::Objective& objective) {
  const auto refusal_on = [&](std::size_t order) {
    const cluster::NodeState& state = members_[order].entry->state;
    return request.asks.empty()
               ? placement::host_shortage(state, request).value()
               : std::get<Refusal>(place(state, request, objective, placement::Effort::quick));
  };
  Heap& heap = updated(refusals_, request, [&](Heap& into, const Leader& leader) {
    into.push(
        {{.cost = -static_cast<double>(refusal_on(leader.order))}, leader.order, leader.term});
  });
  while (!heap.items.empty() && !leads(heap.items.front().order, heap.items.front().term)) {
    heap.pop();
  }
  return heap.items.empty() ? Refusal::no_inventory : refusal_on(heap.items.front().order);
}

}  // namespace slicefit::engine
