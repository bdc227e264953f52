#include "queue/nominator.hpp"

#include "slicefit/base/error.hpp"

namespace slicefit::engine {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostWindow = 4'096;
constexpr int kPlansPerStep = 4;
/// The scheduler goes on only once our watch shows this many nominations.
constexpr std::size_t kLead = 4;
/// Its own watch may be behind ours, so it waits on for as long as a pass over all nodes takes it.
constexpr auto kPassPerNode = 10us;
/// Writes are awaited until none has landed for this long, and no call waits longer.
constexpr auto kWaitForWrite = 500ms;
/// A pass over all nodes costs more than waiting this long for the next pod of a burst.
constexpr auto kLinger = 50ms;
/// Planned room is held this long, and longer for each planned pod before it.
constexpr auto kPlannedHold = 3s;
constexpr auto kHoldPerPod = 20ms;
/// A pod that the scheduler has passed by after this long is not in its queue.
constexpr auto kSkippedAfter = 1s;
constexpr auto kClosedFor = 30s;
constexpr auto kRestAfterFailure = 1min;

/// The scheduler preempts for no pod while a victim is still leaving its nominated node.
bool has_leaving_victim(const Entry& entry) {
  return std::ranges::any_of(entry.holdings, [](const cluster::Holding* held) {
    return held->is_leaving() && ClusterState::owner_of(*held).pod->disrupted;
  });
}

}  // namespace

Nominator::Place Nominator::place_of(const PodState& state) {
  return {-state.pod->priority, state.sequence, state.pod->ref.uid};
}

Nominator::Likeness Nominator::likeness_of(const cluster::Pod& pod) {
  return pod.has_known_needs() ? Likeness() : Likeness(pod.workload);
}

bool Nominator::is_on() const {
  return uses_.cluster.ready() && context_.now >= rests_until_ &&
         uses_.cluster.ledger().entries().size() >= context_.options->nominates_from_nodes;
}

void Nominator::rest() { rests_until_ = context_.now + kRestAfterFailure; }

void Nominator::note(const PodState& state) {
  const cluster::Pod& pod = *state.pod;
  const std::string& uid = pod.ref.uid;
  const bool takes_room = pod.may_want_gpus() || !pod.gang.name.empty();
  const bool waits = pod.node.empty() && !pod.terminating && !pod.is_placeholder && !pod.is_claim;
  if (takes_room && waits && !state.was_tried && !pod.gated && !pod.lacks_a_claim()) {
    const auto [place, is_new] = places_.try_emplace(uid, place_of(state));
    if (is_new) {
      unplanned_.insert(place->second);
      last_arrival_ = context_.now;
    } else if (const auto planned = planned_.find(place->second);
               planned != planned_.end() && planned->second.node == state.planned_node) {
      planned->second.since = last_landing_ = context_.now;
    }
    return;
  }
  release(uid);
  forget(uid);
  // The scheduler would keep room there for as long as the pod waits.
  if (pod.unschedulable && !state.planned_node.empty() && takes_room &&
      uses_.cluster.is_our_scheduler(pod.scheduler))
    effects_.emplace_back(Nominate{pod.ref, pod.version, ""});
}

void Nominator::forget(const std::string& uid) {
  const auto found = places_.find(uid);
  if (found == places_.end()) return;
  unplanned_.erase(found->second);
  planned_.erase(found->second);
  places_.erase(found);
  if (places_.empty()) window_ = kLeastWindow;
}

void Nominator::release(const std::string& uid) {
  const auto found = places_.find(uid);
  const auto planned = found != places_.end() ? planned_.find(found->second) : planned_.end();
  if (planned != planned_.end()) unplan(planned);
}

bool Nominator::is_held(const std::string& uid, const std::string& node) const {
  const cluster::Holding* held = uses_.cluster.ledger().holding(uid);
  return held != nullptr && held->state == cluster::HoldState::tentative && held->node == node;
}

void Nominator::unplan(std::map<Place, Nomination>::iterator planned) {
  const auto& uid = std::get<std::string>(planned->first);
  if (is_held(uid, planned->second.node)) uses_.cluster.release(uid);
  unplanned_.insert(planned->first);
  planned_.erase(planned);
}

bool Nominator::note_turn(const cluster::Pod& pod) {
  if (pod.may_want_gpus()) scheduler_ = pod.scheduler;
  const auto found = places_.find(pod.ref.uid);
  const bool is_first = found != places_.end();
  in_burst_ = is_first && planned_.contains(found->second);
  // It has overtaken these, and may need their room or their quota.
  while (!in_burst_ && !planned_.empty() && -std::get<0>(planned_.rbegin()->first) < pod.priority)
    unplan(std::prev(planned_.end()));
  if (!is_first) return false;
  // The scheduler's order is not ours if only one of us has listed the pods. Planning more of them
  // makes up for that.
  if (planned_.size() >= window_ && planned_.rbegin()->first < found->second)
    window_ = std::min(2 * window_, kMostWindow);
  if (blocker_ && *blocker_ < found->second && unplanned_.contains(*blocker_)) {
    const std::string skipped = std::get<std::string>(*blocker_);
    if (uses_.cluster.find(skipped)->first_heard + kSkippedAfter < context_.now) forget(skipped);
  }
  forget(pod.ref.uid);
  return true;
}

void Nominator::learn_from(const cluster::Pod& pod, const Offer& offer) {
  const cluster::Ledger& ledger = uses_.cluster.ledger();
  const Entry* nominated = ledger.entry(uses_.cluster.find(pod.ref.uid)->planned_node);
  if (pod.has_known_needs() && (nominated == nullptr || offer[nominated->order])) return;
  std::erase_if(closed_, [&](const auto& each) { return each.second.until <= context_.now; });
  const JobPtr job = uses_.queue.as_lone_job(pod);
  std::vector<bool> open(ledger.nodes_seen(), true);
  // What the pod's size or its selectors rule out says nothing of other pods.
  for (const Entry* entry : uses_.evaluator.with_room(job->policy().request, ledger.entries())) {
    open[entry->order] =
        offer[entry->order] || !job->members.front()->may_run_on(*entry->state.node, entry->order);
  }
  for (auto planned = planned_.begin(); planned != planned_.end();) {
    const auto each = planned++;
    const Entry* entry = ledger.entry(each->second.node);
    if (entry != nullptr && !open[entry->order] &&
        likeness_of(uses_.cluster.pod(std::get<std::string>(each->first))) == likeness_of(pod))
      unplan(each);
  }
  closed_[likeness_of(pod)] = {std::move(open), context_.now + kClosedFor};
}

void Nominator::write(const PodState& state, Nomination& nomination) {
  if (state.planned_node == nomination.node) return;
  nomination.version = state.pod->version;
  nomination.since = context_.now;
  effects_.emplace_back(Nominate{state.pod->ref, nomination.version, nomination.node});
}

Nominator::Outcome Nominator::plan(const PodState& state) {
  const cluster::Pod& pod = *state.pod;
  if (pod.scheduler != scheduler_ || uses_.queue.contains(pod.ref.uid)) return Outcome::passed_over;
  // A nominated pod is not scored, and where a pod's peers go decides where it may.
  if (pod.has_preferences || pod.claims || pod.constraints->peers || !pod.gang.name.empty())
    return Outcome::blocks;
  const JobPtr job = uses_.queue.as_lone_job(pod);
  Member member = *job->members.front();
  uses_.admission.admit_replacement(pod, member.policy);
  if (member.policy.refusal || uses_.cluster.ledger().holding(pod.ref.uid) != nullptr)
    return Outcome::passed_over;
  if (!member.policy.preemptible && uses_.guarantees.are_pending()) return Outcome::blocks;
  if (const auto closed = closed_.find(likeness_of(pod));
      closed != closed_.end() && context_.now < closed->second.until)
    member.open = closed->second.open;

  const Requester requester = uses_.quotas.requester_now(*job);
  const Evaluator::Choice choice = uses_.evaluator.choose(member, requester, nullptr);
  if (!choice.best) {
    const bool may_preempt =
        pod.may_preempt() && uses_.cluster.ledger().has_priority_below(pod.priority);
    return may_preempt || member.open ? Outcome::blocks : Outcome::passed_over;
  }
  if (choice.best->entry->state.node->soft_taint || has_leaving_victim(*choice.best->entry))
    return Outcome::blocks;
  auto assigned = uses_.evaluator.assign({pod, member.policy, requester}, *choice.best);
  auto* assignment = std::get_if<Assignment>(&assigned);
  if (assignment == nullptr) return Outcome::blocks;
  assignment->holding.expires = context_.now + kPlannedHold + kHoldPerPod * std::ssize(planned_);
  write(state, planned_[places_.at(pod.ref.uid)] = {assignment->holding.node});
  uses_.cluster.hold(std::move(assignment->holding));
  return Outcome::planned;
}

bool Nominator::plan_some() {
  blocker_.reset();
  for (int left = kPlansPerStep; !unplanned_.empty(); --left) {
    const Place place = *unplanned_.begin();
    if (planned_.size() >= window_ && planned_.rbegin()->first < place) break;
    if (left == 0) return true;
    const auto& uid = std::get<std::string>(place);
    const Outcome outcome = plan(*uses_.cluster.find(uid));
    if (outcome == Outcome::blocks) {
      blocker_ = place;
      break;
    }
    in_burst_ = in_burst_ || outcome == Outcome::planned;
    unplanned_.erase(place);
    if (outcome == Outcome::passed_over) forget(uid);
  }
  return false;
}

Instant Nominator::review_lead() {
  const auto pass = kPassPerNode * std::ssize(uses_.cluster.ledger().entries());
  Instant until{};
  auto next = planned_.begin();
  for (std::size_t seen = 0; seen < kLead && next != planned_.end();) {
    const auto each = next++;
    const PodState& state = *uses_.cluster.find(std::get<std::string>(each->first));
    Nomination& nomination = each->second;
    if (!is_held(state.pod->ref.uid, nomination.node)) {
      unplan(each);
      continue;
    }
    ++seen;
    // A write to a version that has been replaced cannot land.
    if (nomination.version != state.pod->version) write(state, nomination);
    const bool has_landed = state.planned_node == nomination.node;
    until = std::max(until, has_landed ? nomination.since + pass
                                       : std::max(nomination.since, last_landing_) + kWaitForWrite);
  }
  return until;
}

std::optional<Instant> Nominator::step(Instant asked) {
  if (!is_on() || context_.now >= asked + kWaitForWrite) return std::nullopt;
  std::ignore = review_lead();
  if (plan_some()) return context_.now;
  Instant until = review_lead();
  if (in_burst_ && !blocker_ && planned_.size() < kLead)
    until = std::max(until, last_arrival_ + kLinger);
  until = std::min(until, asked + kWaitForWrite);
  return context_.now < until ? std::optional(until) : std::nullopt;
}

void Nominator::check_invariants() const {
  base::invariant(places_.size() == planned_.size() + unplanned_.size(),
                  "a pod of the backlog is either planned or not");
  for (const auto& [uid, place] : places_) {
    const PodState* state = uses_.cluster.find(uid);
    base::invariant(state != nullptr && state->pod->node.empty(),
                    "a pod of the backlog is not bound");
  }
}

}  // namespace slicefit::engine
