// Tells each part what lists and watches say about nodes and pods.
#include "parts.hpp"

namespace slicefit::engine {
namespace {

using cluster::HoldState;
using cluster::Pod;
using Parts = Engine::Parts;

/// It has been bound, or never will be.
void stop_waiting(Parts& parts, const std::string& uid) {
  parts.holds.forget(uid);
  parts.queue.forget(uid);
  parts.preemptions.remove(uid);
  parts.nominator.forget(uid);
}

/// `last` is the copy of the pod that shows its end, if there is one.
void drop(Parts& parts, const std::string& uid, bool for_good, const Pod* last = nullptr) {
  parts.run_times.learn_from(uid, last);
  parts.run_times.forget(uid);
  parts.start_times.forget(uid);
  if (const cluster::Holding* held = parts.cluster.ledger().holding(uid)) {
    parts.pricing.mark_stale();
    const Entry* entry = parts.cluster.ledger().entry(held->node);
    if (held->state > HoldState::reserved) parts.pricing.observe_departure(held->request);
    if (held->state > HoldState::reserved && entry != nullptr &&
        entry->state.node->locked_by == held->owner.full_name())
      parts.effects.emplace_back(Unlock{entry->state.node});
    parts.holds.take_back(uid);
  }
  stop_waiting(parts, uid);
  parts.binder.forget(uid);
  parts.reservations.pod_left(uid);
  if (const PodState* state = parts.cluster.find(uid))
    parts.claims.note_pod(state->pod.get(), nullptr);
  parts.cluster.remove_pod(uid, for_good);
}

void see_off(Parts& parts, const std::string& uid, const Pod* last = nullptr) {
  if (const PodState* state = parts.cluster.find(uid)) parts.recent.add_departure(*state);
  drop(parts, uid, true, last);
}

/// `node` is null if it is about to go.
void node_changed(Parts& parts, const Entry& entry, const cluster::NodePtr& node) {
  std::vector<std::string> admitted;
  for (const cluster::Holding* held : entry.holdings) {
    if (held->state == HoldState::reserved) admitted.push_back(held->owner.uid);
  }
  for (const std::string& uid : admitted) parts.holds.take_back(uid);
  parts.reservations.node_changed(entry.order, node);
  parts.guarantees.start_over();
  parts.evaluator.nodes_changed();
  parts.pricing.mark_stale();
}

}  // namespace

void Parts::take_in(const Pod& pod, bool watched) {
  const PodState* known = cluster.find(pod.ref.uid);
  const bool was_unbound = known == nullptr || known->pod->node.empty();
  const PodState* state = track(pod, watched);
  if (state == nullptr) return;
  if (pod.node.empty()) {
    if (watched) notice(*state->pod);
    return;
  }
  cluster.hold_as_bound(*state->pod);
  if (pod.is_allocated()) displace_holds(pod.node);
  note_bound(pod.ref.uid);
  stop_waiting(*this, pod.ref.uid);
  binder.forget(pod.ref.uid);
  // The scheduler may have named too few victims there, as it did not see this pod yet.
  if (const Entry* entry = was_unbound ? cluster.ledger().entry(pod.node) : nullptr)
    lift_vetoes(entry->order);
}

void Parts::lift_vetoes(std::size_t order) {
  for (const std::string& uid : queue.take_vetoed({order}))
    effects.emplace_back(Wake{cluster.pod(uid).ref});
}

const PodState* Parts::track(const Pod& pod, bool watched) {
  const std::string& uid = pod.ref.uid;
  const PodState* known = cluster.find(uid);
  const PodPtr old = known != nullptr ? known->pod : nullptr;
  const PodState* state = cluster.put_pod(pod, watched);
  if (state == nullptr) return nullptr;
  claims.note_pod(old.get(), state->pod.get());
  if (!old && pod.node.empty()) moves.earn();
  // Its claims may come after it.
  if ((!old || old->request.asks.empty()) && !pod.request.asks.empty()) {
    if (const auto policy = policy_under(*context.options, pod); !policy.refusal)
      pricing.observe(policy.request);
  }
  if (state->pod->terminating && state->pod->node.empty()) {
    holds.take_back(uid);
    queue.forget(uid);
  }
  if (!pod.node.empty()) return state;
  if (state->pod->claims && state->pod->node.empty()) follow_allocation(*state->pod);
  run_times.track(uid);
  queue.update(uid);
  return state;
}

void Parts::note_bound(const std::string& uid) {
  run_times.track(uid);
  start_times.note_start(uid);
}

void Parts::notice(const Pod& pod) {
  const std::string& uid = pod.ref.uid;
  if (!observes) nominator.note(*cluster.find(uid));
  const bool at_start = !cluster.ready();
  const bool refused = pod.unschedulable || (at_start && pod.scheduler_failed);
  if (!refused || !needs_queue(pod) || pod.lacks_a_claim() || pod.terminating ||
      queue.contains(uid) || cluster.ledger().holding(uid) != nullptr)
    return;
  // Another scheduler's member without GPUs is waited for until it is bound.
  if (pod.request.asks.empty() && (observes || !cluster.is_our_scheduler(pod.scheduler))) return;
  if (at_start) {
    // Room may have appeared for it while no slicefit was there to wake it.
    queue.add(uid, std::nullopt, false);
  } else if (observes || cluster.is_our_scheduler(pod.scheduler)) {
    queue.add(uid, Offer(cluster.ledger().nodes_seen()), false);
  }
}

void Parts::note_scheduler(const Pod& pod) {
  if (!cluster.add_scheduler(pod.scheduler)) return;
  queue.update_if([&](const Pod& each) { return each.scheduler == pod.scheduler; });
  for (const std::string& gang : cluster.gangs().names()) cluster.gangs().note_change(gang);
  for (const auto& [uid, state] : cluster.pods()) {
    if (state.watched && state.pod->node.empty() && state.pod->scheduler == pod.scheduler &&
        uid != pod.ref.uid)
      notice(*state.pod);
  }
}

void Parts::put_node(const cluster::NodePtr& node) {
  if (cluster.put_node(node)) node_changed(*this, *cluster.ledger().entry(node->name), node);
}

void Engine::put_node(cluster::NodePtr node) {
  parts_->put_node(parts_->claims.devices().put_node(node));
}

void Engine::remove_node(const std::string& name) {
  parts_->claims.devices().remove_node(name);
  const Entry* entry = parts_->cluster.ledger().entry(name);
  if (entry == nullptr) return;
  node_changed(*parts_, *entry, nullptr);
  parts_->cluster.remove_node(name);
}

cluster::NodePtr Engine::node(const std::string& name) const {
  const Entry* entry = parts_->cluster.ledger().entry(name);
  return entry != nullptr ? entry->state.node : nullptr;
}

void Engine::replace_nodes(std::vector<cluster::NodePtr> nodes) {
  std::set<std::string> missing;
  for (const Entry* entry : parts_->cluster.ledger().entries())
    missing.insert(entry->state.node->name);
  for (cluster::NodePtr& node : nodes) {
    missing.erase(node->name);
    put_node(std::move(node));
  }
  for (const std::string& name : missing) remove_node(name);
  parts_->cluster.nodes_were_listed();
}

void Engine::put_pod(const Pod& pod, Instant now) {
  parts_->context.now = now;
  if (!pod.finished) return parts_->take_in(*WithClaims(*parts_, pod), true);
  if (pod.succeeded) parts_->cluster.gangs().put_succeeded(pod);
  see_off(*parts_, pod.ref.uid, &pod);
}

void Engine::introduce(const Pod& pod, Instant now) {
  parts_->context.now = now;
  pod.finished ? see_off(*parts_, pod.ref.uid, &pod)
               : parts_->take_in(*WithClaims(*parts_, pod), false);
}

void Engine::remove_pod(const std::string& uid, Instant now) {
  parts_->context.now = now;
  parts_->cluster.gangs().remove_succeeded(uid);
  see_off(*parts_, uid);
}

std::shared_ptr<const Pod> Engine::withdraw(const std::string& uid) {
  const PodState* state = parts_->cluster.find(uid);
  PodPtr pod = state != nullptr ? state->pod : nullptr;
  drop(*parts_, uid, false);
  return pod;
}

void Engine::replace_pods(const std::vector<Pod>& pods, Instant listed, Instant now) {
  std::unordered_set<std::string> uids;
  for (const Pod& pod : pods) {
    uids.insert(pod.ref.uid);
    put_pod(pod, now);
  }
  keep_only_pods(uids, listed, now);
}

std::size_t Engine::keep_only_pods(const std::unordered_set<std::string>& uids, Instant listed,
                                   Instant now) {
  Parts& parts = *parts_;
  parts.context.now = now;
  std::vector<std::string> missing;
  for (const auto& [uid, state] : parts.cluster.pods()) {
    if (uids.contains(uid) || state.pod->is_placeholder || state.pod->is_claim) continue;
    const cluster::Holding* held = parts.cluster.ledger().holding(uid);
    if (state.watched || state.first_heard < listed) {
      missing.push_back(uid);
    } else if (held != nullptr && held->state == HoldState::bound) {
      // It is newer than the list, or it came and went while that was made. No event will tell.
      parts.effects.emplace_back(Settle{state.pod->ref});
    }
  }
  const auto holders = std::ranges::count_if(missing, [&](const std::string& uid) {
    return parts.cluster.ledger().holding(uid) != nullptr;
  });
  for (const std::string& uid : missing) remove_pod(uid, now);
  parts.cluster.gangs().keep_only_succeeded(uids);
  if (parts.cluster.pods_were_listed()) parts.recent.begin();
  return static_cast<std::size_t>(holders);
}

bool Engine::accounts_for(const Pod& pod) const {
  const cluster::Holding* held = parts_->cluster.ledger().holding(pod.ref.uid);
  return pod.node.empty() || (held != nullptr && held->node == pod.node);
}

void Engine::await_optional_lists() {
  parts_->cluster.await_optional_lists();
  parts_->claims.await_lists();
}

void Engine::set_budgets(std::vector<cluster::Budget> budgets) {
  parts_->cluster.set_budgets(
      std::make_shared<const std::vector<cluster::Budget>>(std::move(budgets)));
  parts_->planning.note_change();
}

void Engine::put_groups(std::string_view kind, std::string_view api,
                        const std::vector<cluster::Group>& groups, bool whole_list) {
  parts_->cluster.gangs().put_groups(kind, api, groups, whole_list);
}

void Engine::put_volumes(const std::vector<cluster::Volume>& volumes, bool whole_list) {
  if (!parts_->cluster.put_volumes(volumes, whole_list)) return;
  parts_->queue.update_if([&](const Pod& pod) {
    const auto& claims = pod.constraints->volumes;
    return whole_list ? !claims.empty()
                      : std::ranges::any_of(volumes, [&](const cluster::Volume& each) {
                          return std::ranges::count(claims, each.claim) > 0;
                        });
  });
}

void Engine::submit(const Pod& given) {
  Parts& parts = *parts_;
  const WithClaims joined(parts, given);
  const Pod& pod = *joined;
  if (parts.track(pod, true) == nullptr) return;
  parts.nominator.forget(pod.ref.uid);
  if (!parts.reservations.empty())
    parts.admission.admit_replacement(pod, policy_under(*parts.context.options, pod));
  if (parts.holds.find(pod.ref.uid) == nullptr) parts.queue.add(pod.ref.uid, std::nullopt, false);
}

}  // namespace slicefit::engine
