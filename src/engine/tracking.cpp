// Keeps the ledger in step with what lists, watches and verbs say about nodes and pods.
#include "state.hpp"

namespace slicefit::engine {
namespace {

using cluster::HoldState;

/// Longer than any call or watch event is delayed.
constexpr std::chrono::minutes kMemory{10};

}  // namespace

Tracked* Engine::State::track(const cluster::Pod& pod, Instant now) {
  if (gone.contains(pod.ref.uid)) return nullptr;
  const auto [slot, added] = pods.try_emplace(pod.ref.uid);
  Tracked& tracked = slot->second;
  if (added) {
    tracked.first_heard = now;
    unwatched.emplace_back(now + kMemory, pod.ref.uid);
    if (const auto standing = standing_of(pod); !standing.refusal)
      pricing.observe(standing.request);
  }
  // A pod never leaves its node, so a copy without one is older than what we have.
  if (tracked.pod.node.empty() || !pod.node.empty()) tracked.pod = pod;
  return &tracked;
}

void Engine::State::forget(const std::string& uid, Instant now) {
  if (gone.insert(uid).second) gone_until.emplace_back(now + kMemory, uid);
  drop(uid);
}

void Engine::State::drop(const std::string& uid) {
  if (const auto* held = ledger.holding(uid);
      held != nullptr && held->state != HoldState::tentative) {
    pricing.observe_departure(held->request);
    const auto* entry = ledger.entry(held->node);
    if (entry != nullptr && entry->state.node->plugin == cluster::Plugin::hami &&
        entry->state.node->locked_by == held->owner.full_name()) {
      effects.emplace_back(Unlock{held->node});
    }
  }
  release(uid);
  waiting.remove(uid);
  settle_at.erase(uid);
  preemptions.erase(uid);
  pods.erase(uid);
}

void Engine::State::release(const std::string& uid) {
  const cluster::Holding* held = ledger.holding(uid);
  if (held == nullptr) return;
  waiting.room_on(held->node);
  if (!held->team.empty()) waiting.room_in(held->team);
  pricing.mark_stale();
  ledger.release(uid);
}

void Engine::State::hold_as_bound(const cluster::Pod& pod) {
  const tenancy::Standing standing = standing_of(pod);
  cluster::Holding holding{.owner = pod.ref,
                           .node = pod.node,
                           .state = pod.terminating ? HoldState::releasing : HoldState::bound,
                           .request = standing.request,
                           .record = pod.devices,
                           .team = standing.team,
                           .priority = pod.priority,
                           .workload = standing.workload};
  if (const cluster::Holding* held = ledger.holding(pod.ref.uid)) {
    // Anyone who may edit a pod can change its annotations, but not the devices that it was given.
    const bool settled = held->state == HoldState::bound || held->state == HoldState::releasing;
    if (settled && held->node == pod.node && !held->record.empty()) holding.record = held->record;
    holding.estimate = held->estimate;
    if (*held == holding) return;
    if (held->node != pod.node || held->request != holding.request ||
        held->record != holding.record) {
      release(pod.ref.uid);
    }
  }
  ledger.hold(std::move(holding));
  waiting.remove(pod.ref.uid);
  settle_at.erase(pod.ref.uid);
  preemptions.erase(pod.ref.uid);
}

void Engine::put_node(cluster::NodePtr node) {
  const auto* entry = state_->ledger.entry(node->name);
  if (entry == nullptr || entry->state.node->kind != node->kind ||
      !std::ranges::equal(entry->state.node->cards, node->cards, {}, &cluster::Card::uuid,
                          &cluster::Card::uuid)) {
    state_->waiting.room_on(node->name);
    state_->pricing.mark_stale();
  }
  state_->ledger.put_node(std::move(node));
}

void Engine::remove_node(const std::string& name) {
  state_->ledger.remove_node(name);
  state_->pricing.mark_stale();
}

void Engine::replace_nodes(std::vector<cluster::NodePtr> nodes) {
  std::unordered_set<std::string> missing;
  for (const auto* entry : state_->ledger.entries()) missing.insert(entry->state.node->name);
  for (cluster::NodePtr& node : nodes) {
    missing.erase(node->name);
    put_node(std::move(node));
  }
  for (const std::string& name : missing) remove_node(name);
  state_->nodes_listed = true;
}

void Engine::put_pod(const cluster::Pod& pod, Instant now) {
  if (pod.finished) return remove_pod(pod.ref.uid, now);
  Tracked* tracked = state_->track(pod, now);
  if (tracked == nullptr) return;
  tracked->watched = true;
  if (!pod.node.empty()) state_->hold_as_bound(pod);
}

void Engine::introduce(const cluster::Pod& pod, Instant now) {
  if (pod.finished) return remove_pod(pod.ref.uid, now);
  if (state_->track(pod, now) != nullptr && !pod.node.empty()) state_->hold_as_bound(pod);
}

void Engine::remove_pod(const std::string& uid, Instant now) { state_->forget(uid, now); }

void Engine::replace_pods(const std::vector<cluster::Pod>& pods, Instant listed, Instant now) {
  State& state = *state_;
  std::unordered_set<std::string> missing;
  for (const auto& [uid, tracked] : state.pods) {
    if (tracked.watched || tracked.first_heard < listed) missing.insert(uid);
  }
  for (const cluster::Pod& pod : pods) missing.erase(pod.ref.uid);
  for (const std::string& uid : missing) state.forget(uid, now);
  for (const cluster::Pod& pod : pods) {
    // Room may have appeared for it while no slicefit was there to wake it.
    const bool left_waiting =
        !state.pods_listed && pod.unschedulable && pod.node.empty() && !pod.request.asks.empty();
    if (left_waiting && !state.gone.contains(pod.ref.uid) && !state.waiting.contains(pod.ref.uid)) {
      state.waiting.add(pod, {.inherited = true});
    }
    put_pod(pod, now);
  }
  if (!state.pods_listed) state.waiting.room_anywhere();
  state.pods_listed = true;
}

}  // namespace slicefit::engine
