// Filter, prioritize and bind in one step, for replay.
#include <algorithm>

#include "state.hpp"

namespace slicefit::engine {
namespace {

using cluster::Ledger;
using placement::Refusal;

/// Ranks every node, as the verbs do.
std::variant<Candidate, Refusal> rank_all(Engine::State& state, const cluster::Pod& pod,
                                          const tenancy::Standing& standing) {
  std::optional<Candidate> best;
  Refusal closest = Refusal::no_inventory;
  for (const Candidate& candidate : state.judge(pod, standing, state.ledger.entries())) {
    if (candidate.verdict.refusal) {
      closest = std::max(closest, *candidate.verdict.refusal);
    } else if (!best || better(candidate, *best)) {
      best = candidate;
    }
  }
  if (best) return *best;
  return closest;
}

std::variant<Candidate, Refusal> choose(Engine::State& state, const cluster::Pod& pod,
                                        const tenancy::Standing& standing) {
  if (standing.refusal) return *standing.refusal;
  const cluster::Request& request = standing.request;
  // A pod's charge differs from node to node, so close to its limit the best one may be ruled out.
  std::int64_t most_micro = 0;
  for (const cluster::Ask& ask : request.asks) most_micro += ask.count * cluster::kCardMicro;
  const bool near_limit =
      most_micro > 0 && most_micro > state.headroom_micro(pod.ref.uid, standing);
  if (near_limit || request.filter.names_cards() || !standing.workload.empty()) {
    return rank_all(state, pod, standing);
  }

  state.shortlist.follow(state.ledger);
  if (const Ledger::Entry* best = state.shortlist.best(request, state.scorer.objective())) {
    return Candidate{.entry = best};
  }
  return state.shortlist.closest(request, state.scorer.objective());
}

}  // namespace

std::variant<WriteBinding, Refusal> Engine::schedule(const cluster::Pod& pod) {
  State& state = *state_;
  const tenancy::Standing standing = state.standing_of(pod);
  if (const auto [slot, added] = state.pods.try_emplace(pod.ref.uid); added) {
    slot->second = {.pod = pod, .watched = true};
    if (!standing.refusal) state.pricing.observe(standing.request);
  }
  const auto choice = choose(state, pod, standing);
  if (const auto* refusal = std::get_if<Refusal>(&choice)) return *refusal;
  const auto& candidate = std::get<Candidate>(choice);
  state.take(pod, standing, candidate, cluster::HoldState::bound, std::nullopt);
  const cluster::Holding& held = *state.ledger.holding(pod.ref.uid);
  return WriteBinding{held.owner, pod.version, held.node, held.record, candidate.entry->state.node};
}

void Engine::withdraw(const std::string& uid) { state_->drop(uid); }

}  // namespace slicefit::engine
