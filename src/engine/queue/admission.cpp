#include "queue/admission.hpp"

#include "slicefit/base/error.hpp"

#include "plans/plan.hpp"

namespace slicefit::engine {
namespace {

/// Longer than the scheduler's back-off, with time for it to work through its queue.
constexpr std::chrono::seconds kHoldTime{30};
/// In looks at a node's cached verdict, of some 20 ns each: about 10 ms.
constexpr std::size_t kWorkPerRun = 500'000;
constexpr std::size_t kWorkPerPlacement = 3'000;
constexpr std::size_t kWorkPerClass = 20;

/// The least and the most that the job could be charged.
std::pair<std::int64_t, std::int64_t> charge_range(const Job& job) {
  std::pair<std::int64_t, std::int64_t> range;
  for (const MemberPtr& member : job.members) {
    const cluster::Request& request = member->policy.request;
    const auto micro = [](const cluster::Charges& form) { return form.of().micro; };
    if (!has_sizes(request) && !member->forms.empty())
      range.first += micro(std::ranges::min(member->forms, {}, micro));
    for (const cluster::Ask& ask : request.asks) range.second += ask.count * cluster::kCardMicro;
  }
  return range;
}

}  // namespace

Admission::Place Admission::place_of(base::Fingerprint key) const {
  const Job& head = *uses_.queue.classes().at(key).head();
  return {nominated_room(head).empty(), uses_.quotas.rank_of(head), head.age, key};
}

Entries Admission::nominated_room(const Job& job) const {
  if (job.is_gang || job.pod().nominated_node.empty()) return {};
  const Entry* entry = uses_.cluster.ledger().entry(job.pod().nominated_node);
  return entry != nullptr ? uses_.evaluator.with_room(job.policy().request, {entry}) : Entries();
}

std::int64_t Admission::least_priority() const {
  std::int64_t least = std::numeric_limits<std::int64_t>::min();
  for (const std::string& uid : uses_.preemptions.fresh()) {
    const PodState* state = uses_.cluster.find(uid);
    if (state != nullptr && !state->pod->request.asks.empty() &&
        uses_.cluster.ledger().holding(uid) == nullptr && uses_.reservations.find(uid) == nullptr)
      least = std::max(least, state->pod->priority);
  }
  return least;
}

void Admission::take_in(Entries& freed_nodes) {
  Queue& queue = uses_.queue;
  const std::vector<std::size_t> orders = freed_.nodes.take();
  std::set<std::string> roots;
  for (const std::string& name : std::exchange(freed_.teams, {})) {
    if (const tenancy::Team* team = context_.tenancy().team(name)) roots.insert(team->root());
  }
  const bool for_all_teams = std::exchange(freed_.pinned, false);
  // A pod whose preemption we vetoed has to be tried again before anything can fit it.
  for (const std::string& uid : queue.take_vetoed(orders))
    effects_.emplace_back(Wake{uses_.cluster.pod(uid).ref});
  for (const std::size_t order : orders) {
    if (const Entry* entry = uses_.cluster.ledger().entry_at(order)) freed_nodes.push_back(entry);
  }
  std::ranges::sort(freed_nodes, {}, &Entry::order);
  freed_nodes.erase(std::ranges::unique(freed_nodes).begin(), freed_nodes.end());

  if (roots.empty() && !for_all_teams) return;
  work_ += kWorkPerClass * queue.classes().size();
  for (const auto& [key, own] : queue.classes()) {
    const Job& job = *own.head();
    // With less in use, a job may be within its quota, or go before a reservation that barred it.
    const tenancy::Team* team = job.policy().quota;
    if ((for_all_teams || (team != nullptr && roots.contains(team->root()))) &&
        (own.over_quota || own.level != uses_.quotas.rank_of(job).level))
      queue.unchecked().insert(key);
  }
}

std::set<Admission::Place> Admission::gather(const Entries& freed_nodes) {
  std::set<Place> places;
  for (const base::Fingerprint key : uses_.queue.unchecked()) places.insert(place_of(key));
  for (const auto& [shape, askers] : uses_.queue.by_gpus()) {
    if (freed_nodes.empty()) break;
    std::optional<cluster::Host> most;
    for (const Entry* entry : uses_.evaluator.with_room(askers.gpus, freed_nodes)) {
      const cluster::Host free = free_host(*entry->state.node, entry->state.usage);
      most = {std::max(most.value_or(free).cpu_milli, free.cpu_milli),
              std::max(most.value_or(free).memory_bytes, free.memory_bytes)};
    }
    if (!most) continue;
    for (const auto& [key, host] : askers.classes) {
      if (host.cpu_milli <= most->cpu_milli && host.memory_bytes <= most->memory_bytes)
        places.insert(place_of(key));
    }
  }
  work_ += kWorkPerClass * places.size();
  return places;
}

void Admission::run() {
  constexpr std::size_t kFewNodes = 4;
  Queue& queue = uses_.queue;
  has_backlog_ = false;
  if (freed_.empty() && queue.unchecked().empty()) return;
  admit_early_replacements();
  Entries freed_nodes;
  take_in(freed_nodes);
  std::set<Place> places = gather(freed_nodes);
  const std::int64_t least = least_priority();
  const std::size_t limit = work_ + uses_.evaluator.work() + kWorkPerRun;
  while (!places.empty() && work_ + uses_.evaluator.work() < limit) {
    const Place place = places.extract(places.begin()).value();
    const base::Fingerprint key = std::get<base::Fingerprint>(place);
    // Each job that a team gets admitted puts its others further back.
    if (const Place present = place_of(key); place < present) {
      places.insert(present);
      continue;
    }
    if (queue.classes().at(key).head()->priority < least) {
      queue.unchecked().insert(key);
      continue;
    }
    const bool was_gang = queue.classes().at(key).head()->is_gang;
    if (!admit(key, freed_nodes)) continue;
    queue.refresh();
    // What was reserved for it may be for a job that has been passed over. And where little was
    // freed, few classes fit what is left.
    if (!freed_.empty() || was_gang || freed_nodes.size() <= kFewNodes) {
      take_in(freed_nodes);
      places = gather(freed_nodes);
    } else if (queue.classes().contains(key)) {
      places.insert(place_of(key));
    }
  }
  has_backlog_ = !places.empty();
  for (const Place& place : places) queue.unchecked().insert(std::get<base::Fingerprint>(place));
}

bool Admission::admit(base::Fingerprint key, const Entries& freed_nodes) {
  Queue& queue = uses_.queue;
  Queue::Class& own = queue.classes().at(key);
  const JobPtr job = own.head();
  if (!job->policy().preemptible && uses_.guarantees.are_pending()) {
    queue.unchecked().insert(key);
    return false;
  }
  const bool anywhere = queue.unchecked().contains(key);
  const Requester requester = uses_.quotas.requester_now(*job);
  own.level = requester.rank.level;
  if (anywhere) own.over_quota = false;
  bool admitted = false;
  if (job->can_start()) {
    const auto quota = uses_.quotas.left_for(job->pod(), job->policy(), job->id);
    const auto [least, most] = charge_range(*job);
    if (least > quota.headroom_micro() &&
        (!job->is_gang || job->members.front()->policy.team == job->members.back()->policy.team)) {
      own.over_quota = true;
    } else if (job->is_gang) {
      own.over_quota = quota.is_detailed() || most > quota.headroom_micro();
      admitted = admit_gang(job, requester);
    } else {
      admitted = admit_pod(*job, requester, anywhere ? nullptr : &freed_nodes, own);
    }
  }
  if (!admitted) {
    queue.unchecked().erase(key);
    return false;
  }
  uses_.reservations.remove(job->id);
  // Nothing shows whether an unwatched pod is still there, nor whose an inherited one is. So
  // nothing is held for those, and they are only sent to ask again.
  std::vector<MemberPtr> members = job->members;
  std::ranges::sort(members, {}, [](const MemberPtr& each) { return each->age; });
  for (const MemberPtr& member : members) {
    queue.take_out(member->pod->ref.uid);
    if (!member->pod->is_placeholder) effects_.emplace_back(Wake{member->pod->ref});
  }
  return true;
}

bool Admission::admit_pod(const Job& job, const Requester& requester, const Entries* among,
                          Queue::Class& own) {
  const Member& member = *job.members.front();
  const Entries nominated = nominated_room(job);
  Evaluator::Choice choice;
  if (!nominated.empty()) choice = uses_.evaluator.choose(member, requester, &nominated);
  if (!choice.best) choice = uses_.evaluator.choose(member, requester, among);
  own.over_quota = own.over_quota || choice.over_quota;
  if (!choice.best || !job.is_ours || !job.is_watched) return choice.best.has_value();
  work_ += kWorkPerPlacement;
  auto assigned = uses_.evaluator.assign({*member.pod, member.policy, requester}, *choice.best);
  auto* assignment = std::get_if<Assignment>(&assigned);
  if (assignment != nullptr) uses_.holds.put(std::move(assignment->holding), kHoldTime, false);
  return assignment != nullptr;
}

bool Admission::admit_gang(const JobPtr& job, const Requester& requester) {
  work_ += 4 * uses_.cluster.ledger().entries().size() + kWorkPerPlacement * job->members.size();
  const Reservations::Status* own = uses_.reservations.find(job->id);
  const std::vector<Room> rooms =
      place_gang(uses_.snapshots.take(), uses_.evaluator.scorer(),
                 {.job = job,
                  .requester = requester,
                  .own = own != nullptr ? own->reservation : nullptr,
                  .replacing = uses_.quotas.replaced_by(job->policy())});
  // Affinity and spread constraints are sure to hold only in the order of the plan.
  const bool goes_by_turns = std::ranges::any_of(
      job->members, [](const MemberPtr& each) { return each->follows_members || spreads(*each); });
  std::size_t turn = 0;
  for (std::size_t at = 0; job->is_ours && at < rooms.size(); ++at) {
    const Member& member = *job->members[at];
    const bool is_held =
        uses_.holds.put(*member.pod, member.policy, rooms[at], context_.tenancy().gang_hold);
    base::invariant(is_held, "the ledger has the room that a fresh snapshot shows");
    if (goes_by_turns && at > 0 && member.kind != job->members[at - 1]->kind) ++turn;
    uses_.holds.set_turn(member.pod->ref.uid, turn);
  }
  return !rooms.empty();
}

void Admission::admit_replacement(const cluster::Pod& pod, const tenancy::PodPolicy& policy) {
  const ReservationPtr kept = uses_.reservations.move_for(pod, policy);
  if (!kept || uses_.cluster.in_gang(pod) || uses_.cluster.ledger().holding(pod.ref.uid) != nullptr)
    return;
  const Room& room = kept->rooms.front();
  if (uses_.quotas.left_for(pod, policy, kept->owner.job).check(room.charges())) {
    early_replacements_.insert(pod.ref.uid);
    return;
  }
  if (admits(room.node->labels, room.node->taints, *pod.constraints))
    std::ignore = uses_.holds.put(pod, policy, room, kHoldTime);
  uses_.reservations.remove(kept->owner.job);
}

void Admission::admit_early_replacements() {
  if (early_replacements_.empty()) return;
  for (const std::string& uid : std::exchange(early_replacements_, {})) {
    const JobPtr job = uses_.queue.job_of(uid);
    if (!job) continue;
    admit_replacement(job->pod(), job->policy());
    if (uses_.holds.find(uid) != nullptr) effects_.emplace_back(Wake{job->pod().ref});
  }
  uses_.queue.refresh();
}

}  // namespace slicefit::engine
