// Holds a pod against nodes. Every verb goes through `judge`, and every grant through `take`.
#include <limits>

#include "state.hpp"

namespace slicefit::engine {

using cluster::HoldState;
using cluster::Ledger;
using placement::Refusal;

namespace {

bool yields_to(const cluster::Holding& held, const cluster::Pod& pod) {
  return held.state == HoldState::tentative && held.priority <= pod.priority;
}

}  // namespace

bool better(const Candidate& a, const Candidate& b) {
  const auto key = [](const Candidate& candidate) {
    return std::tuple(candidate.verdict.refusal.has_value(), candidate.contested, candidate.crowded,
                      candidate.verdict.cost, candidate.verdict.left_micro,
                      candidate.entry != nullptr ? candidate.entry->order
                                                 : std::numeric_limits<std::size_t>::max(),
                      candidate.position);
  };
  return key(a) < key(b);
}

tenancy::Standing Engine::State::standing_of(const cluster::Pod& pod) const {
  tenancy::Standing standing = tenancy::standing_of(pod, options.tenancy);
  standing.request.policy = pod.policy.value_or(options.policy);
  return standing;
}

std::int64_t Engine::State::headroom_micro(const std::string& uid,
                                           const tenancy::Standing& standing) const {
  if (!standing.limit_micro) return std::numeric_limits<std::int64_t>::max() / 2;
  const cluster::Seat* own = ledger.seat_of(uid);
  const bool charged = own != nullptr && ledger.holding(uid)->team == standing.team;
  return *standing.limit_micro - ledger.team_micro(standing.team) +
         (charged ? own->charge_micro : 0);
}

cluster::NodeState Engine::State::view_for(const Ledger::Entry& entry, const cluster::Pod& pod,
                                           bool contest) {
  return Ledger::without(entry, [&](const cluster::Holding& held) {
    return held.owner.uid == pod.ref.uid || (contest && yields_to(held, pod));
  });
}

std::set<std::string> Engine::State::crowded_nodes(const cluster::Pod& pod,
                                                   const tenancy::Standing& standing) const {
  if (standing.workload.empty()) return {};
  const cluster::Holding* own = ledger.holding(pod.ref.uid);
  std::set<std::string> nodes;
  for (const auto& [node, replicas] : ledger.replicas(standing.workload)) {
    if (replicas > (own != nullptr && own->node == node ? 1 : 0)) nodes.insert(node);
  }
  if (std::ssize(nodes) >= standing.min_nodes) nodes.clear();
  return nodes;
}

std::vector<Candidate> Engine::State::judge(const cluster::Pod& pod,
                                            const tenancy::Standing& standing,
                                            std::span<const Ledger::Entry* const> entries) {
  const cluster::Holding* own = ledger.holding(pod.ref.uid);
  const Ledger::Entry* own_entry = own != nullptr ? ledger.entry(own->node) : nullptr;
  const std::int64_t headroom = headroom_micro(pod.ref.uid, standing);
  const std::set<std::string> crowded = crowded_nodes(pod, standing);
  auto round = scorer.round(standing.request);
  std::vector<Candidate> candidates;
  candidates.reserve(entries.size());
  for (const Ledger::Entry* entry : entries) {
    Candidate& candidate = candidates.emplace_back(Candidate{candidates.size(), entry});
    placement::Verdict& verdict = candidate.verdict;
    if (standing.refusal || entry == nullptr) {
      if (!standing.request.asks.empty()) {
        verdict.refusal = standing.refusal.value_or(Refusal::unknown_node);
      }
      continue;
    }
    candidate.crowded = crowded.contains(entry->state.node->name);
    verdict = entry == own_entry ? round.verdict(view_for(*entry, pod, false))
                                 : round.verdict(entry->state);
    if (verdict.refusal && entry->tentative > 0) {
      verdict = round.verdict(view_for(*entry, pod, true));
      candidate.contested = true;
    }
    if (verdict.charge_micro > std::max<std::int64_t>(headroom, 0)) {
      verdict = {.refusal = Refusal::over_quota};
    }
  }
  return candidates;
}

void Engine::State::wait_for_room(const cluster::Pod& pod, const tenancy::Standing& standing,
                                  std::span<const Candidate> candidates) {
  release(pod.ref.uid);
  Wait wait{.offered = std::vector<bool>(ledger.nodes_seen())};
  for (const Candidate& candidate : candidates) {
    if (candidate.entry != nullptr) wait.offered[candidate.entry->order] = true;
    if (candidate.verdict.refusal == Refusal::over_quota) wait.team = standing.team;
  }
  if (!pod.request.asks.empty()) waiting.add(pod, std::move(wait));
}

placement::Outcome Engine::State::take(const cluster::Pod& pod, const tenancy::Standing& standing,
                                       const Candidate& candidate, HoldState state,
                                       std::optional<Instant> expires) {
  const Ledger::Entry& entry = *candidate.entry;
  const cluster::NodeState view = view_for(entry, pod, candidate.contested);
  // Placed afresh, so that no card is ever given out on the word of a cache.
  placement::Outcome outcome = place(view, standing.request, scorer.objective());
  if (const auto* best = std::get_if<placement::Placement>(&outcome);
      best != nullptr && best->charge_micro > headroom_micro(pod.ref.uid, standing)) {
    // On cards of several sizes the fuller search may pick dearer ones than the quota was checked
    // for.
    outcome = place(view, standing.request, scorer.objective(), placement::Effort::quick);
  }
  const auto* placed = std::get_if<placement::Placement>(&outcome);
  if (placed == nullptr) return outcome;
  if (candidate.contested) {
    for (const cluster::Holding* held : std::vector(entry.holdings)) {
      if (yields_to(*held, pod)) release(std::string(held->owner.uid));
    }
  }
  if (const auto* held = ledger.holding(pod.ref.uid);
      held != nullptr && held->node != view.node->name) {
    release(pod.ref.uid);
  }
  ledger.hold({.owner = pod.ref,
               .node = view.node->name,
               .state = state,
               .expires = expires,
               .request = standing.request,
               .record = describe(*view.node, standing.request, placed->grants),
               .team = standing.team,
               .priority = pod.priority,
               .workload = standing.workload});
  return outcome;
}

}  // namespace slicefit::engine
