// What is planned, and when.
#include "queue/planning.hpp"

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

#include "plans/free_nodes.hpp"

namespace slicefit::engine {
namespace {

using namespace std::chrono_literals;
using Why = Reservation::Reason;

constexpr auto kLookEvery = 250ms;
/// The least time for which a job that waits for room keeps it before it looks for better.
constexpr std::chrono::seconds kLeastRenewal = 10s;
constexpr auto kFreeCardsEvery = 10s;
constexpr std::size_t kTasksPerRound = 64;

bool has_gpus(const Job& job) { return !job.policy().request.asks.empty(); }

std::size_t moves_for(const Job& job, const MoveBudget& budget) {
  return job.is_gang ? budget.left() : budget.left_for_one_pod();
}

/// The job may evict the borrowers of other teams whose priority is below this.
std::int64_t reach_of(const Job& job, const Rank& rank, const tenancy::Options& options) {
  using Limits = std::numeric_limits<std::int64_t>;
  if (!job.may_be_planned()) return Limits::min();
  if (!rank.borrows() && !job.policy().exempt) return Limits::max();
  return options.preempts_by_priority ? job.priority : Limits::min();
}

}  // namespace

Planning::Planning(const Context& context, const Uses& uses, Effects& effects)
    : context_(context), uses_(uses), effects_(effects) {
  uses.cluster.subscribe(changed_);
  uses.reservations.subscribe(changed_);
}

void Planning::note_change() {
  ++version_;
  agenda_.note_change(context_.now);
}

void Planning::review_node(const Entry& entry) {
  std::map<std::string, std::vector<const Room*>> by_job;
  for (const Reserved& each : uses_.reservations.on(entry.order)) {
    if (each.reservation->is_for_job() && !each.reservation->lapsed)
      by_job[each.reservation->owner.job].push_back(each.room);
  }
  if (by_job.empty()) return;
  const auto node = uses_.snapshots.of(entry);
  for (const auto& [id, rooms] : by_job) {
    const Reservations::Status& status = *uses_.reservations.find(id);
    const bool waits = status.reservation->reason == Why::waiting;
    const auto is_gone = [&](const Tenant& tenant) {
      return tenant.leaving || (waits && status.blockers.contains(tenant.uid()));
    };
    if (!will_have_room(*node, rooms, status.reservation->owner, uses_.queue.job(id)->policy(),
                        is_gone))
      uses_.reservations.mark_stale(id);
  }
}

void Planning::trim_slots() {
  while (const auto id =
             Slots(uses_.cluster, uses_.reservations, uses_.quotas, uses_.queue).surplus())
    uses_.reservations.remove(*id);
}

void Planning::review() {
  for (const std::string& id : uses_.queue.take_changed_jobs()) {
    if (uses_.reservations.find(id) == nullptr) continue;
    const JobPtr job = uses_.queue.job(id);
    if (job && job->may_be_planned()) {
      uses_.reservations.mark_stale(id);
    } else {
      uses_.reservations.remove(id);
    }
  }
  trim_slots();
  if (changed_.empty()) return;
  note_change();
  for (const std::size_t order : changed_.take()) {
    if (const Entry* entry = uses_.cluster.ledger().entry_at(order)) review_node(*entry);
  }
}

Applicant Planning::applicant_for(const JobPtr& job) const {
  Applicant applicant{.job = job,
                      .requester = uses_.quotas.requester_of(*job),
                      .has_claimant = agenda_.is_claimed(job->policy().team, job->priority),
                      .replacing = uses_.quotas.replaced_by(job->policy())};
  if (const Reservations::Status* own = uses_.reservations.find(job->id)) {
    applicant.own = own->reservation;
    applicant.stuck = own->stuck;
  }
  return applicant;
}

Instant Planning::may_wait_from(const Job& job, const Reservations::Status* own) const {
  const tenancy::Options& options = context_.tenancy();
  if (!options.reserve_after || job.policy().exempt) return kNever;
  // It rests for as long as it has kept others out.
  if (own != nullptr && own->reservation->lapsed)
    return own->progress_at + options.patience.value_or(0s);
  if (own == nullptr || own->stale)
    return job.repairs ? context_.now : job.waits_since + *options.reserve_after;
  // No plan waits for fewer than one pod. But another pod may end sooner, and a team's right to its
  // room has to be checked.
  if (own->blockers.size() == 1 && !uses_.cluster.knows_any_end() && job.policy().team.empty())
    return kNever;
  return own->planned_at + std::max(kLeastRenewal, *options.reserve_after);
}

std::optional<Task> Planning::task_for(Agenda::Key key, const Requester& requester, Slots& slots) {
  const JobPtr& job = uses_.queue.classes().at(key).head();
  if (!job->may_be_planned() || !has_gpus(*job) ||
      (!job->is_gang && uses_.reservations.move_for(job->pod(), job->policy())))
    return std::nullopt;
  const Reservations::Status* status = uses_.reservations.find(job->id);
  const bool has_room = status != nullptr && !status->reservation->lapsed;
  const bool has_victims = has_room && status->reservation->reason == Why::preemption;
  if (has_victims && !status->stale) return std::nullopt;

  const tenancy::Options& options = context_.tenancy();
  if (has_room && status->reservation->owner.rank.level != requester.rank.level)
    uses_.reservations.mark_stale(job->id);
  const bool by_priority =
      options.preempts_by_priority && uses_.cluster.ledger().has_priority_below(job->priority);
  const bool has_right = context_.options->evicts && !job->pod().never_preempts &&
                         (by_priority || uses_.cluster.has_idle_pods() ||
                          (!requester.rank.borrows() && !job->policy().exempt));
  // Where kube-scheduler has just been allowed to preempt, its victims are not seen to leave yet.
  const bool may_disturb = uses_.preemptions.find(job->id) == nullptr;
  Task task{
      .job_class = key,
      .most_moves = options.defrags_by_itself && may_disturb ? moves_for(*job, uses_.moves) : 0,
      .may_preempt = has_right || has_victims,
      .may_evict = has_right && may_disturb,
      .may_wait = may_wait_from(*job, status) <= context_.now &&
                  ((has_room && !has_victims) ||
                   (!agenda_.has_one_ahead_of(requester) && slots.has_one_for(requester)))};
  if (const Entry* entry = uses_.cluster.ledger().entry(requester.nominated_node))
    task.nominated = entry->order;
  if (has_room && !status->stale) {
    task.blockers.emplace();
    for (const auto& [uid, blocker] : status->blockers) task.blockers->insert(uid);
  }
  task.vets = job->is_gang && job->pod().gang.membership.is_set() && !job->repairs && !has_room &&
              !uses_.queue.classes().at(key).is_vetted;
  if (!task.vets && !task.nominated && task.most_moves == 0 && !task.may_preempt &&
      !task.may_wait && !(has_room && status->stale))
    return std::nullopt;
  task.applicant = applicant_for(job);
  return task;
}

void Planning::put_to_sleep(Agenda::Key key, std::chrono::milliseconds rest, bool has_slot) {
  agenda_.clear(key, context_.now + rest);
  const Job& job = *uses_.queue.classes().at(key).head();
  if (!job.may_be_planned() || !has_gpus(job)) return;
  const tenancy::Options& options = context_.tenancy();
  if (!job.policy().team.empty() || options.defrags_by_itself) agenda_.wake_on_change(key);
  if (options.defrags_by_itself) agenda_.wake_at(key, uses_.moves.next_renewal());
  if (options.preempts_by_priority && !uses_.cluster.ledger().has_priority_below(job.priority))
    outranks_nobody_ = std::max(outranks_nobody_, std::optional<std::int64_t>(job.priority));
  const Reservations::Status* own = uses_.reservations.find(job.id);
  if (const Instant from = may_wait_from(job, own); from > context_.now) {
    agenda_.wake_at(key, from);
  } else if (!has_slot && (own == nullptr || own->reservation->lapsed)) {
    agenda_.wake_for_slot(key, uses_.quotas.requester_of(job));
  } else if (!has_slot && own->reservation->reason == Why::waiting) {
    agenda_.wake_at(key, context_.now);
  }
}

void Planning::update_agenda() {
  const Instant now = context_.now;
  for (const Agenda::Key key : uses_.queue.take_news()) {
    if (uses_.queue.classes().contains(key)) {
      agenda_.wake_at(key, now);
    } else {
      agenda_.remove(key);
    }
  }
  for (const std::string& id : uses_.reservations.take_changed_owners()) {
    slots_changed_ = true;
    if (const auto key = uses_.queue.class_of(id)) agenda_.wake_at(*key, now);
  }
  if (outranks_nobody_ && uses_.cluster.ledger().has_priority_below(*outranks_nobody_)) {
    outranks_nobody_.reset();
    for (const auto& [key, own] : uses_.queue.classes()) agenda_.wake_at(key, now);
  }
  Slots slots(uses_.cluster, uses_.reservations, uses_.quotas, uses_.queue);
  const Requester* first = agenda_.first_for_slot();
  // One at a time, since each may take the slot.
  slots_changed_ =
      first != nullptr && (slots_changed_ || slots.has_free()) && slots.has_one_for(*first);
  if (slots_changed_) agenda_.wake_first_for_slot(now);
}

std::vector<Task> Planning::due_tasks() {
  std::vector<std::pair<Requester, Agenda::Key>> due;
  for (const Agenda::Key key : agenda_.due(context_.now)) {
    const Job& job = *uses_.queue.classes().at(key).head();
    const Rank& rank = due.emplace_back(uses_.quotas.requester_of(job), key).first.rank;
    if (!context_.tenancy().teams.empty())
      agenda_.set_claim(key, job.policy().team, reach_of(job, rank, context_.tenancy()));
  }
  if (agenda_.take_eased()) note_change();
  // The scheduler keeps a nominated node's room for its pod, whatever our order.
  std::ranges::sort(due, {}, [](const auto& each) {
    return std::tuple(each.first.nominated_node.empty(), each.first.rank, each.first.age);
  });
  Slots slots(uses_.cluster, uses_.reservations, uses_.quotas, uses_.queue);
  std::vector<Task> tasks;
  for (const auto& [requester, key] : due) {
    if (tasks.size() == kTasksPerRound) break;
    if (auto task = task_for(key, requester, slots)) {
      tasks.push_back(std::move(*task));
    } else {
      put_to_sleep(key, kLookEvery, false);
    }
  }
  if (tasks.empty() && !due.empty()) missed_ = 0;
  return tasks;
}

Instant Planning::next_card_round() const {
  const tenancy::Options& options = context_.tenancy();
  if (!options.frees_nodes && !(options.defrags_by_itself && options.frees_cards)) return kNever;
  if (uses_.moves.left() == 0) return uses_.moves.next_renewal();
  return cards_version_ != version_ ? cards_after_ : kNever;
}

Instant Planning::next_deadline() const {
  if (in_flight_) return kNever;
  return std::min({slots_changed_ ? context_.now : agenda_.next(), uses_.guarantees.next_plan(),
                   next_card_round()});
}

void Planning::put_out(PlanResult::Round kind, Round round) {
  in_flight_ = true;
  ClusterSnapshot snapshot = uses_.snapshots.take();
  const bool is_outdated =
      std::exchange(scorer_objective_, snapshot.objective) != snapshot.objective;
  if (!scorer_) scorer_ = std::make_shared<placement::Scorer>();
  effects_.emplace_back(MakePlans{[=, snapshot = std::move(snapshot), round = std::move(round),
                                   scorer = scorer_, version = version_] {
    if (is_outdated) scorer->set_objective(snapshot.objective);
    PlanResult result = round(snapshot, *scorer);
    result.options = snapshot.options;
    result.round = kind;
    result.version = version;
    return as_plans(std::move(result));
  }});
}

void Planning::request() {
  using Scorer = placement::Scorer;
  if (in_flight_) return;
  update_agenda();
  if (uses_.guarantees.next_plan() <= context_.now) {
    return put_out(
        PlanResult::Round::guarantees,
        [slots = uses_.guarantees.begin_plan()](const ClusterSnapshot& snapshot, Scorer& scorer) {
          Trial trial(snapshot, scorer);
          return PlanResult{.guarantees = plan_guarantees(trial, slots)};
        });
  }
  if (auto tasks = due_tasks(); !tasks.empty()) {
    return put_out(PlanResult::Round::jobs,
                   [tasks = std::move(tasks)](const ClusterSnapshot& snapshot, Scorer& scorer) {
                     return plan_first(snapshot, scorer, tasks);
                   });
  }
  if (next_card_round() > context_.now) return;
  cards_version_ = version_;
  cards_after_ = context_.now + kFreeCardsEvery;
  put_out(PlanResult::Round::cards,
          [moves = uses_.moves.left()](const ClusterSnapshot& snapshot, Scorer& scorer) {
            const tenancy::Options& options = snapshot.options->tenancy;
            PlanResult result;
            if (options.frees_nodes) result = plan_free_nodes(snapshot, scorer, {}, moves, moves);
            if (!result.plans.empty() || !options.defrags_by_itself) return result;
            return plan_defragmentation(snapshot, scorer, {}, moves, options.frees_cards);
          });
}

Deferred<Plans> Planning::plan_defrag() const {
  std::vector<Applicant> applicants;
  for (const auto& [rank, job] : uses_.queue.jobs()) {
    if (applicants.size() == kTasksPerRound) break;
    const bool has_victims = uses_.reservations.owners(Why::preemption).contains(job->id);
    if (job->may_be_planned() && !has_victims) applicants.push_back(applicant_for(job));
  }
  return [snapshot = uses_.snapshots.take(), applicants = std::move(applicants),
          moves = uses_.moves.left()] {
    placement::Scorer scorer;
    scorer.set_objective(snapshot.objective);
    return as_plans(plan_defragmentation(snapshot, scorer, applicants, moves,
                                         snapshot.options->tenancy.frees_cards));
  };
}

Deferred<Plans> Planning::plan_defrag(const NodesToFree& wanted) const {
  std::set<std::size_t> named;
  for (const std::string& name : wanted.names) {
    const Entry* entry = uses_.cluster.ledger().entry(name);
    if (entry == nullptr || entry->state.node->cards.empty())
      throw base::InputError("there is no node with GPUs named " + base::quote(name));
    named.insert(entry->order);
  }
  return [snapshot = uses_.snapshots.take(), named = std::move(named), count = wanted.count,
          moves = uses_.moves.left()] {
    placement::Scorer scorer;
    scorer.set_objective(snapshot.objective);
    return as_plans(plan_free_nodes(snapshot, scorer, named, count, moves));
  };
}

void Planning::check_invariants() const {
  for (const auto& [owner, status] : uses_.reservations.all()) {
    const Reservation& reservation = *status.reservation;
    for (const Room& room : reservation.rooms) {
      const Entry* entry = uses_.cluster.ledger().entry_at(room.order);
      base::invariant(entry != nullptr && has_same_cards(*room.node, *entry->state.node),
                      "reserved room is on cards that exist");
    }
    base::invariant(!reservation.is_for_job() || uses_.queue.job(owner),
                    "room is reserved only for a job that waits");
    for (const auto& [uid, blocker] : status.blockers)
      base::invariant(uses_.cluster.find(uid) != nullptr,
                      "a reservation waits only for pods that are there");
  }
  base::invariant(!Slots(uses_.cluster, uses_.reservations, uses_.quotas, uses_.queue).surplus(),
                  "few jobs reserve room to wait for");
}

}  // namespace slicefit::engine
