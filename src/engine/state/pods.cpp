// ClusterState's pods, and what they hold.
#include "slicefit/cluster/record.hpp"

#include "state/cluster_state.hpp"

namespace slicefit::engine {
namespace {

using cluster::Holding;
using cluster::HoldState;

/// Longer than any call or watch event is delayed.
constexpr std::chrono::minutes kRemembered{10};
constexpr std::chrono::minutes kClockSkew{1};
constexpr std::size_t kMostSchedulers = 64;

void charge_by(const tenancy::PodPolicy& policy, Holding& holding) {
  holding.team = policy.team;
  holding.workload = policy.workload;
  holding.shape = policy.shape_name();
  holding.pinned = !policy.preemptible;
  holding.departments = policy.quota != nullptr ? policy.quota->above : std::vector<std::string>();
  holding.revision = policy.revision;
}

/// The scheduler writes the node where it has preempted in one go with the pod's failure.
bool is_planned(const PodState& state, const cluster::Pod& pod) {
  if (!state.watched || !pod.node.empty()) return false;
  if (pod.never_preempts) return true;
  const bool has_failed = pod.unschedulable || pod.scheduler_failed;
  return !state.may_have_victims && (!has_failed || pod.nominated_node == state.planned_node);
}

}  // namespace

Holding holding_for(const cluster::Pod& pod, const tenancy::PodPolicy& policy, std::string node,
                    HoldState state) {
  Holding holding{.owner = pod.ref,
                  .node = std::move(node),
                  .state = state,
                  .request = policy.request,
                  .priority = pod.priority};
  charge_by(policy, holding);
  return holding;
}

void ClusterState::store(PodState& state, cluster::Pod pod) {
  const Entry* entry = pod.request.asks.empty() ? nullptr : ledger_.entry(pod.node);
  if (entry != nullptr) ledger_.touch(*entry);
  pod.gang.size = gangs_.size_of(pod);
  pod.never_preempts = pod.never_preempts || state.follows_idle;
  state.pod = std::make_shared<const cluster::Pod>(std::move(pod));
}

std::vector<std::string> ClusterState::resize(const std::string& gang) {
  std::vector<std::string> resized;
  for (const std::string& uid : gangs_.members_of(gang)) {
    PodState& state = pods_.at(uid);
    if (gangs_.size_of(*state.pod) == state.pod->gang.size) continue;
    store(state, *state.pod);
    resized.push_back(uid);
  }
  return resized;
}

const PodState* ClusterState::put_pod(cluster::Pod pod, bool watched) {
  const std::string& uid = pod.ref.uid;
  if (gone_.contains(uid)) return nullptr;
  const auto [slot, added] = pods_.try_emplace(uid);
  PodState& state = slot->second;
  state.watched = state.watched || watched;
  state.last_heard = context_.now;
  if (added) {
    state.sequence = pod.arrival > 0 ? pod.arrival : ++sequence_;
    state.first_heard = context_.now;
    state.follows_idle = reclaimed_.contains(pod.workload);
    if (!watched) unwatched_.emplace_back(context_.now + kRemembered, uid);
  }
  const cluster::Pod* old = state.pod.get();
  // A pod never leaves its node, and its deletion is never undone: such a copy is older than ours.
  if (!added && ((!old->node.empty() && pod.node.empty()) ||
                 (old->terminating && !pod.terminating && pod.node == old->node)))
    return &state;
  gangs_.put(old, pod);
  if (!pod.node.empty() && (added || old->node.empty())) state.bound_at = context_.now;
  // It may have been bound before we came. Else our own clock is the better one.
  const std::int64_t start = pod.timing->start_time > 0 ? pod.timing->start_time : pod.started;
  const Instant stamped = seconds_after(context_.now, -context_.seconds_since(start));
  if (!pod.node.empty() && (added || stamped + kClockSkew < state.bound_at))
    state.bound_at = stamped;
  state.was_tried = state.was_tried || !watched || pod.unschedulable || pod.scheduler_failed;
  state.planned_node = is_planned(state, pod) ? std::exchange(pod.nominated_node, {}) : "";
  store(state, std::move(pod));
  return &state;
}

void ClusterState::set_run_time(const std::string& uid, const timing::RunTime& run) {
  constexpr double kOverdueChance = 0.8;
  PodState& state = pods_.at(uid);
  known_ends_ -= std::exchange(state.run_time, run).has_known_end() ? 1 : 0;
  known_ends_ += run.has_known_end() ? 1 : 0;
  const Holding* held = ledger_.holding(uid);
  state.overdue_seconds = std::min(run.left(0, kOverdueChance),
                                   held != nullptr ? state.overdue_seconds : timing::kForever);
  if (const Entry* entry = held != nullptr ? ledger_.entry(held->node) : nullptr)
    ledger_.touch(*entry);
}

void ClusterState::set_idle(const std::string& uid, bool is_idle) {
  PodState& state = pods_.at(uid);
  if (std::exchange(state.is_idle, is_idle) == is_idle) return;
  idle_pods_ += is_idle ? 1 : -1;
  const Holding* held = ledger_.holding(uid);
  if (const Entry* entry = held != nullptr ? ledger_.entry(held->node) : nullptr)
    ledger_.touch(*entry);
}

void ClusterState::remove_pod(const std::string& uid, bool for_good) {
  if (for_good && gone_.insert(uid).second)
    gone_until_.emplace_back(context_.now + kRemembered, uid);
  const auto found = pods_.find(uid);
  if (found == pods_.end()) return;
  release(uid);
  set_run_time(uid, {});
  set_idle(uid, false);
  gangs_.remove(*found->second.pod);
  pods_.erase(found);
}

std::vector<std::string> ClusterState::take_forgotten() {
  for (; !gone_until_.empty() && gone_until_.front().first <= context_.now; gone_until_.pop_front())
    gone_.erase(gone_until_.front().second);
  std::erase_if(reclaimed_, [&](const auto& each) { return each.second <= context_.now; });
  std::vector<std::string> uids;
  for (; !unwatched_.empty() && unwatched_.front().first <= context_.now; unwatched_.pop_front()) {
    const std::string& uid = unwatched_.front().second;
    const PodState* state = find(uid);
    if (state == nullptr || state->watched || ledger_.holding(uid) != nullptr) continue;
    if (state->last_heard + kRemembered <= context_.now) {
      uids.push_back(uid);
    } else {
      unwatched_.emplace_back(state->last_heard + kRemembered, uid);
    }
  }
  return uids;
}

const PodState* ClusterState::find(const std::string& uid) const {
  const auto found = pods_.find(uid);
  return found == pods_.end() ? nullptr : &found->second;
}

bool ClusterState::add_scheduler(const std::string& name) {
  return !is_our_scheduler(name) && schedulers_.size() < kMostSchedulers &&
         schedulers_.insert(name).second;
}

void ClusterState::note_change(const Holding& held) {
  if (!held.shape.empty()) changed_shapes_.insert(held.team);
  if (!gangs_.empty()) gangs_.note_change(pod(held.owner.uid).gang.name);
}

void ClusterState::hold(Holding holding) {
  if (const Holding* held = ledger_.holding(holding.owner.uid)) {
    // Even if it only changes cards, it leaves room that a waiting pod may fit.
    if (held->node != holding.node || held->request != holding.request ||
        held->record != holding.record) {
      release(holding.owner.uid);
    } else if (held->team != holding.team || held->pinned != holding.pinned ||
               held->shape != holding.shape || held->is_leaving() != holding.is_leaving()) {
      freed_.add_quota(held->team, held->pinned);
      note_change(*held);
    }
  }
  evicted_.erase(holding.owner.uid);
  if (holding.evicted) evicted_.insert(holding.owner.uid);
  note_change(holding);
  holding.context = &pods_.at(holding.owner.uid);
  ledger_.hold(std::move(holding));
}

void ClusterState::hold_as_bound(const cluster::Pod& pod) {
  Holding holding = holding_for(pod, policy_under(*context_.options, pod), pod.node,
                                pod.terminating ? HoldState::releasing : HoldState::bound);
  holding.record = pod.devices;
  if (const Holding* held = ledger_.holding(pod.ref.uid)) {
    // Anyone who may edit a pod can change its annotations, but not the devices that it was given.
    const bool settled = held->state == HoldState::bound || held->state == HoldState::releasing;
    if (settled && held->node == pod.node && !held->record.empty() && !pod.is_allocated())
      holding.record = held->record;
    size_as_recorded(holding.request, holding.record);
    holding.estimate = held->estimate;
    holding.context = held->context;
    holding.evicted = held->evicted && !pod.terminating;
    if (*held == holding) return;
  }
  hold(std::move(holding));
}

void ClusterState::set_state(const std::string& uid, HoldState state) {
  if (state == HoldState::binding || state == HoldState::bound)
    pods_.at(uid).bound_at = context_.now;
  if (state == HoldState::bound) gangs_.note_change(pod(uid).gang.name);
  ledger_.set_state(uid, state);
}

void ClusterState::release(const std::string& uid) {
  const Holding* held = ledger_.holding(uid);
  if (held == nullptr) return;
  if (const Entry* entry = ledger_.entry(held->node)) freed_.nodes.insert(entry->order);
  if (!held->request.asks.empty()) freed_.add_quota(held->team, held->pinned);
  note_change(*held);
  evicted_.erase(uid);
  ledger_.release(uid);
}

void ClusterState::apply_settings() {
  trees_.forget();
  for (const std::string& gang : gangs_.names()) gangs_.note_change(gang);
  for (const auto& [uid, each] : pods_) {
    const Holding* held = each.pod->request.asks.empty() ? nullptr : ledger_.holding(uid);
    if (held == nullptr) continue;
    Holding holding = *held;
    charge_by(policy_under(*context_.options, *each.pod), holding);
    if (holding != *held) hold(std::move(holding));
  }
}

void ClusterState::mark_evicted(const std::string& uid, bool is_for_idleness) {
  Holding holding = *ledger_.holding(uid);
  holding.evicted = true;
  if (is_for_idleness && !pod(uid).workload.empty())
    reclaimed_[pod(uid).workload] = context_.now + kRemembered;
  hold(std::move(holding));
}

bool ClusterState::unmark_evicted(const std::string& uid, Instant shielded_until) {
  if (!evicted_.contains(uid)) return false;
  pods_.at(uid).shielded_until = shielded_until;
  if (pods_.at(uid).is_idle) reclaimed_.erase(pod(uid).workload);
  Holding holding = *ledger_.holding(uid);
  holding.evicted = false;
  hold(std::move(holding));
  return true;
}

}  // namespace slicefit::engine
