#include "queue/gang_keeper.hpp"

#include <fmt/core.h>

namespace slicefit::engine {
namespace {

constexpr std::size_t kMostWarnedPods = 8;

bool is_remade(const cluster::Pod& pod) {
  return pod.controller != cluster::Controller::none || pod.gang.membership->is_remade;
}

}  // namespace

void GangKeeper::warn(const std::string& gang, const std::string& reason,
                      const std::string& message) {
  const auto notes = notes_.find(gang);
  if (notes == notes_.end() || !notes->second.warned.insert(reason).second) return;
  std::map<Age, const cluster::Pod*> pods;
  for (const std::string& uid : cluster_.gangs().members_of(gang)) {
    const PodState& state = *cluster_.find(uid);
    if (!state.pod->is_placeholder) pods.emplace(state.age(), state.pod.get());
    if (pods.size() > kMostWarnedPods) pods.erase(std::prev(pods.end()));
  }
  for (const auto& [age, pod] : pods) effects_.emplace_back(Warn{pod->ref, reason, message});
}

GangKeeper::Census GangKeeper::census_of(const std::string& gang) const {
  Census census;
  const cluster::Pod* largest = nullptr;
  for (const std::string& uid : cluster_.gangs().members_of(gang)) {
    const PodState& state = *cluster_.find(uid);
    const cluster::Pod& pod = *state.pod;
    const cluster::Holding* held = cluster_.ledger().holding(uid);
    if (pod.is_placeholder) census.placeholders.push_back(uid);
    if (pod.is_placeholder || pod.gated || pod.terminating ||
        (pod.lacks_a_claim() && pod.node.empty()) || (held != nullptr && held->is_leaving()))
      continue;
    const bool is_bound = held != nullptr && held->state == cluster::HoldState::bound;
    (is_bound ? census.bound : census.pending).push_back(&state);
    if (census.newest == nullptr || census.newest->age() < state.age()) census.newest = &state;
    if (largest == nullptr || largest->gang.size < pod.gang.size) largest = &pod;
  }
  if (largest != nullptr && largest->gang.size != cluster::kUnknownSize)
    census.size = largest->gang.size - cluster_.gangs().succeeded_beside(*largest);
  return census;
}

void GangKeeper::add_placeholder(const cluster::Pod& pattern) {
  // No real UID holds a line break.
  const std::string number = std::to_string(++placeholders_made_);
  cluster::Pod pod = pattern;
  pod.ref = {"\nnext\n" + number, pod.ref.ns, pod.ref.name + ".next-" + number};
  pod.node = pod.nominated_node = {};
  pod.devices = {};
  cluster::Constraints& constraints = pod.constraints.edit();
  constraints.volumes = {};
  constraints.complete = pod.has_known_needs();
  pod.claims.reset();
  pod.is_placeholder = true;
  cluster_.put_pod(pod, true);
  queue_.add(pod.ref.uid, std::nullopt, false);
}

void GangKeeper::drop_placeholder(const std::string& uid) {
  holds_.forget(uid);
  queue_.forget(uid);
  cluster_.remove_pod(uid, false);
}

void GangKeeper::hand_over(const PodState& state, Census& census) {
  const cluster::Pod& pod = *state.pod;
  const tenancy::PodPolicy policy = policy_under(*context_.options, pod);
  const MemberPtr member = queue_.as_lone_job(pod)->members.front();
  const auto found = std::ranges::find_if(census.placeholders, [&](const std::string& uid) {
    const cluster::Holding* held = holds_.find(uid);
    const Entry* entry = held != nullptr ? cluster_.ledger().entry(held->node) : nullptr;
    return entry != nullptr && held->request == policy.request && held->team == policy.team &&
           member->may_run_on(*entry->state.node, entry->order);
  });
  if (found == census.placeholders.end() || policy.refusal || queue_.is_doubted(pod.ref.uid))
    return;
  const cluster::Holding& kept = *holds_.find(*found);
  cluster::Holding holding = holding_for(pod, policy, kept.node, cluster::HoldState::reserved);
  holding.record = kept.record;
  drop_placeholder(*found);
  census.placeholders.erase(found);
  holds_.put(std::move(holding), context_.tenancy().gang_hold, true);
  effects_.emplace_back(Wake{pod.ref});
}

Instant GangKeeper::keep_placeholders(Census& census) {
  const auto has_none = [&](const PodState* each) {
    return cluster_.ledger().holding(each->pod->ref.uid) == nullptr;
  };
  for (const PodState* state :
       census.placeholders.empty() ? decltype(census.pending)() : census.pending) {
    if (has_none(state)) hand_over(*state, census);
  }
  std::size_t wanted = 0;
  Instant next = kNever;
  if (const PodState* newest = census.newest;
      newest != nullptr && newest->pod->gang.membership->is_staged) {
    const auto& patience = context_.tenancy().patience;
    const Instant from = newest->first_heard + Gangs::kGrace;
    const Instant until = patience && census.pending.empty()
                              ? std::max(newest->first_heard, newest->bound_at) + *patience
                              : kNever;
    // Those that are unlike the newest member would keep the wrong room.
    const bool are_apt = !census.placeholders.empty() &&
                         fingerprint(cluster_.pod(census.placeholders.front()).request) ==
                             fingerprint(newest->pod->request);
    if (!are_apt) {
      for (const std::string& uid : std::exchange(census.placeholders, {})) drop_placeholder(uid);
    }
    const auto lacking = census.size - std::ssize(census.bound) - std::ssize(census.pending);
    if (lacking > 0 && context_.now < until) {
      const bool has_begun = are_apt || context_.now >= from;
      wanted = has_begun ? static_cast<std::size_t>(lacking) : 0;
      next = has_begun ? until : from;
    }
  }
  // Those that have room go last.
  std::ranges::partition(census.placeholders,
                         [&](const std::string& uid) { return holds_.find(uid) != nullptr; });
  for (std::size_t at = wanted; at < census.placeholders.size(); ++at)
    drop_placeholder(census.placeholders[at]);
  for (std::size_t at = census.placeholders.size(); at < wanted; ++at)
    add_placeholder(*census.newest->pod);
  return next;
}

bool GangKeeper::holds_our_gpus(const PodState* bound) const {
  return !bound->pod->request.asks.empty() && cluster_.is_our_scheduler(bound->pod->scheduler);
}

Instant GangKeeper::end_if_broken(const Census& census, Notes& notes) {
  const auto has_gpus = [](const PodState* each) { return !each->pod->request.asks.empty(); };
  const auto& timeout = context_.tenancy().gang_timeout;
  const bool has_grown = std::exchange(notes.bound, census.bound.size()) < census.bound.size();
  // With no member pending, those that it lacks may well have finished.
  const bool is_short =
      std::ssize(census.bound) < census.size && !census.pending.empty() &&
      std::ranges::any_of(census.bound, std::bind_front(&GangKeeper::holds_our_gpus, this));
  if (!is_short || has_grown) notes.short_since.reset();
  if (!is_short || !timeout || !context_.options->evicts) return kNever;
  Instant due = notes.short_since.emplace(notes.short_since.value_or(context_.now)) + *timeout;
  const auto has_room = [&](const PodState* each) {
    return cluster_.ledger().holding(each->pod->ref.uid) != nullptr;
  };
  if (std::ranges::any_of(census.pending, has_room)) due += context_.tenancy().gang_hold;
  if (context_.now < due) return due;

  const std::string& gang = census.newest->pod->gang.name;
  Evict evict{.gain = "a new start of gang " + gang};
  for (const PodState* state : census.bound) {
    const cluster::Pod& pod = *state->pod;
    if (is_remade(pod) && policy_under(*context_.options, pod).preemptible) {
      evict.evictions.push_back({.pod = pod.ref,
                                 .node = cluster_.ledger().holding(pod.ref.uid)->node,
                                 .cause = Cause::broken_gang,
                                 .gang = gang});
    } else if (has_gpus(state)) {
      warn(gang, "GangBroken",
           fmt::format("Gang {} runs with {} of {} members. slicefit does not end it, since pod {} "
                       "is not preemptible, or would not be made again.",
                       gang, census.bound.size(), census.size, pod.ref.name));
      return kNever;
    }
  }
  notes.short_since.reset();
  for (const PodState* state : census.pending) holds_.take_back(state->pod->ref.uid);
  for (const Eviction& each : evict.evictions) cluster_.mark_evicted(each.pod.uid);
  effects_.emplace_back(std::move(evict));
  return kNever;
}

void GangKeeper::review(const std::string& gang, bool acts) {
  Gangs& gangs = cluster_.gangs();
  Notes& notes = notes_[gang];
  deadlines_.erase({std::exchange(notes.deadline, kNever), gang});
  for (const std::string& uid : cluster_.resize(gang)) queue_.renew(uid);
  queue_.update_gang(gang);
  Census census = census_of(gang);
  const cluster::Pod* newest = census.newest != nullptr ? census.newest->pod.get() : nullptr;
  if (newest != nullptr && newest->gang.membership.is_set() &&
      context_.now < gangs.settles_at(gang))
    notes.deadline = gangs.settles_at(gang);
  const auto is_ours = std::bind_front(&GangKeeper::holds_our_gpus, this);
  if (acts && (newest == nullptr || cluster_.is_our_scheduler(newest->scheduler) ||
               !census.placeholders.empty() || std::ranges::any_of(census.bound, is_ours))) {
    if (newest != nullptr && newest->gang.size == 0 && gangs.group_of(*newest) == nullptr &&
        newest->gang.membership->group.starts_with("PodGroup") && !census.pending.empty()) {
      warn(gang, "PodGroupMissing",
           fmt::format("There is no PodGroup {}, or slicefit may not list it, so its pods start "
                       "one by one.",
                       gang));
    }
    notes.deadline = std::min(notes.deadline, keep_placeholders(census));
    notes.deadline = std::min(notes.deadline, end_if_broken(census, notes));
  }
  if (notes.deadline != kNever) deadlines_.emplace(notes.deadline, gang);
  if (gangs.members_of(gang).empty()) notes_.erase(gang);
}

void GangKeeper::review(bool acts) {
  while (next_deadline() <= context_.now)
    cluster_.gangs().note_change(deadlines_.extract(deadlines_.begin()).value().second);
  for (const std::string& gang : cluster_.gangs().take_changed()) review(gang, acts);
}

}  // namespace slicefit::engine
