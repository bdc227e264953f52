// What becomes of the plans that come back.
#include <fmt/core.h>

#include "queue/planning.hpp"

namespace slicefit::engine {
namespace {

/// A class for which nothing works rests this long, and longer the further back it stands. So
/// planning costs a bounded part of a core however long the queue is.
constexpr std::chrono::milliseconds kRest{1'000};
constexpr std::chrono::milliseconds kRestPerClassAhead{10};

/// A pod of which nothing is known should go on for this part of its age at least.
constexpr double kUnknownRest = 0.5;

std::string purpose_of(const Plan& plan) {
  const Job& job = *plan.applicant.job;
  const char* when = "once its victims have left";
  if (plan.kind == Plan::Kind::wait) when = "as others end";
  if (plan.kind == Plan::Kind::move) when = "once others have moved";
  if (plan.kind == Plan::Kind::preempt &&
      plan.rooms.front().node->name == plan.applicant.requester.nominated_node)
    when = "for which the scheduler has preempted";
  return fmt::format("{}, {}", job.title(), when);
}

}  // namespace

void Planning::note_miss(const PlanResult::Miss& miss, std::uint64_t version,
                         std::size_t position) {
  const Job& job = *miss.task.applicant.job;
  const auto own = uses_.queue.classes().find(miss.task.job_class);
  if (own == uses_.queue.classes().end() || own->second.head()->id != job.id) return;
  own->second.is_vetted = own->second.is_vetted || miss.task.vets;
  if (!miss.never_fits.empty()) {
    uses_.gang_keeper.warn(job.pod().gang.name, "GangNeverFits",
                           fmt::format("Gang {} could never fit, even on an empty cluster: {}.",
                                       job.pod().gang.name, miss.never_fits));
  }
  rest(job, version, position, miss.task.may_wait);
  agenda_.wake_at(own->first, miss.retry_at);
  const Reservations::Status* status = uses_.reservations.find(job.id);
  if (status == nullptr || status->reservation != miss.task.applicant.own ||
      status->reservation->lapsed)
    return;
  if (miss.keeps_room) {
    Reservations::Blockers blockers = status->blockers;
    // Later ends matter only to a job that could backfill.
    if (uses_.cluster.knows_any_end()) {
      for (auto& [uid, blocker] : blockers) blocker = blocker_for(uid, status);
    }
    return uses_.reservations.confirm(job.id, std::move(blockers));
  }
  const bool was_stale = !miss.task.blockers;
  if (was_stale || miss.task.may_wait) uses_.reservations.remove(job.id);
}

bool Planning::is_current(Plan& plan) const {
  if (plan.kind == Plan::Kind::move && plan.departures.size() > uses_.moves.left()) return false;
  if (!plan.applicant.job) return true;
  const JobPtr job = uses_.queue.job(plan.applicant.job->id);
  if (!job || job->kind != plan.applicant.job->kind) return false;
  const Reservations::Status* own = uses_.reservations.find(job->id);
  const bool has_victims =
      uses_.reservations.owners(Reservation::Reason::preemption).contains(job->id) && !own->stale;
  const bool disturbs = plan.kind != Plan::Kind::wait && !plan.departures.empty();
  plan.applicant = applicant_for(job);
  return !has_victims && !(disturbs && uses_.preemptions.find(job->id) != nullptr);
}

Reservations::Blocker Planning::blocker_for(const std::string& uid,
                                            const Reservations::Status* own) const {
  const PodState& state = *uses_.cluster.find(uid);
  const timing::RunTime& run = state.run_time;
  const cluster::Holding* held = uses_.cluster.ledger().holding(uid);
  if (held == nullptr || held->is_leaving()) return {};
  const Instant began = held->state < cluster::HoldState::binding ? context_.now : state.bound_at;
  const double age = seconds_between(began, context_.now);
  Reservations::Blocker blocker{
      seconds_after(context_.now, run.has_known_end() ? run.left(age) : kUnknownRest * age)};
  if (run.has_known_end()) blocker.overdue_at = seconds_after(began, state.overdue_seconds);
  if (own == nullptr || own->reservation->lapsed) return blocker;
  if (const auto was = own->blockers.find(uid); was != own->blockers.end()) {
    blocker.has_backfilled = was->second.has_backfilled;
  } else {
    blocker.has_backfilled = began >= own->planned_at &&
                             seconds_after(began, run.left(0)) <= own->reservation->backfill_until;
  }
  return blocker;
}

void Planning::reserve(const Trial& trial, const Plan& plan) {
  const Job& job = *plan.applicant.job;
  const bool waits = plan.kind == Plan::Kind::wait;
  Reservation reservation{
      .reason = waits ? Reservation::Reason::waiting : Reservation::Reason::preemption,
      .owner = plan.applicant.requester,
      .rooms = plan.rooms,
      .purpose = purpose_of(plan),
      .pinned = !job.policy().preemptible};
  reservation.owner.has_victims = !waits;
  reservation.owner.micro = 0;
  reservation.is_gathering = plan.departures.size() > 1;
  Reservations::Blockers blockers;
  for (const Departure& each : plan.departures) {
    const std::string& uid = each.pod->ref.uid;
    blockers[uid] =
        waits ? blocker_for(uid, uses_.reservations.find(job.id)) : Reservations::Blocker();
  }
  for (std::size_t at = 0; at < plan.rooms.size(); ++at) {
    const Room& room = plan.rooms[at];
    for (const auto& [card, use] : room.uses) {
      if (free_micro(room.node->cards[card], trial.node(room.order)->state.usage.cards[card]) > 0)
        reservation.is_gathering = true;
    }
    reservation.owner.micro += room.micro;
    if (!waits) reservation.charges.add(job.members[at]->policy.shape_name(), room.charges());
    for (const Tenant& tenant : trial.node(room.order)->tenants) {
      if (tenant.leaving && !trial.is_stuck(tenant)) blockers.try_emplace(tenant.uid());
    }
  }
  uses_.reservations.put(std::move(reservation), std::move(blockers));
  uses_.queue.set_apart(job.id);
}

void Planning::evict(const Plan& plan) {
  for (const Departure& each : plan.departures) {
    const cluster::Pod& pod = *each.pod;
    uses_.cluster.mark_evicted(pod.ref.uid, each.cause == Cause::idle);
    uses_.moves.forfeit();
    if (!each.target) continue;
    uses_.moves.spend(1);
    const tenancy::PodPolicy policy = policy_under(*context_.options, pod);
    uses_.reservations.put({.reason = Reservation::Reason::move,
                            .owner = {Reservations::move_key(pod.ref.uid), policy.team},
                            .rooms = {*each.target},
                            .purpose = "the replacement of pod " + pod.ref.full_name(),
                            .charges = cluster::Tally().add("", each.target->charges()),
                            .pinned = !policy.preemptible,
                            .workload = pod.workload,
                            .request = policy.request});
  }
}

std::vector<Evict> Planning::carry_out(const PlanResult& result) {
  using Kind = PlanResult::Round;
  if (result.round != Kind::on_request) in_flight_ = false;
  if (result.options != context_.options) return {};
  if (result.round == Kind::guarantees) uses_.guarantees.finish_plan(result.guarantees);
  for (const PlanResult::Miss& miss : result.misses) note_miss(miss, result.version, missed_++);
  if (result.plans.empty()) return {};

  const ClusterSnapshot snapshot = uses_.snapshots.take();
  placement::Scorer scorer;
  scorer.set_objective(snapshot.objective);
  Trial trial(snapshot, scorer);
  std::vector<Evict> done;
  for (Plan plan : result.plans) {
    // Each plan rests on those before it.
    if (!is_current(plan) || !still_holds(trial, plan)) {
      if (plan.applicant.job)
        rest(*plan.applicant.job, result.version, 0, plan.kind == Plan::Kind::wait);
      break;
    }
    if (plan.applicant.job) reserve(trial, plan);
    if (plan.applicant.job)
      rest(*plan.applicant.job, result.version, 0, plan.kind == Plan::Kind::wait);
    if (plan.kind == Plan::Kind::wait || plan.departures.empty()) continue;
    evict(plan);
    effects_.emplace_back(done.emplace_back(plan.evictions()));
  }
  return done;
}

void Planning::rest(const Job& job, std::uint64_t version, std::size_t position, bool has_slot) {
  const auto key = uses_.queue.class_of(job.id);
  if (!key) return;
  put_to_sleep(*key, kRest + kRestPerClassAhead * static_cast<std::int64_t>(position), has_slot);
  agenda_.wake_on_change(*key);
  if (version != version_) agenda_.wake_at(*key, context_.now);
}

}  // namespace slicefit::engine
