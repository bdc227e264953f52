// Why one pod is where it is.
#include <fmt/core.h>

#include "reports/views.hpp"

namespace slicefit::engine {
namespace {

using placement::Refusal;

std::vector<NodeVerdict> verdicts_for(Engine::Parts& parts, const Subject& subject) {
  const cluster::Request& request = subject.policy.request;
  const placement::Objective& objective = *parts.evaluator.objective();
  auto candidates = parts.evaluator.judge(subject, parts.cluster.ledger().entries());
  std::ranges::sort(candidates, {}, rank_key);
  const auto quota = parts.quotas.left_for(subject.pod, subject.policy, subject.requester.job);
  // By kind of node: what would refuse the pod even if those that are in its way there were gone.
  std::map<base::Fingerprint, std::optional<Refusal>> lasting;
  std::vector<NodeVerdict> verdicts;
  for (Candidate& candidate : candidates) {
    auto& refusal = candidate.verdict.refusal;
    if (refusal >= Refusal::overcommitted && refusal < Refusal::bad_request &&
        !request.filter->names_cards()) {
      const cluster::NodePtr& node = candidate.entry->state.node;
      const auto [slot, added] = lasting.try_emplace(node->kind);
      if (added)
        slot->second =
            verdict_within(quota, cluster::empty_state(node), request, objective).refusal;
      refusal = slot->second.value_or(*refusal);
    }
    cluster::NodeState state = parts.evaluator.state_for(subject, candidate);
    const auto timed =
        refusal ? nullptr : parts.evaluator.timed_objective(subject, *candidate.entry);
    placement::Outcome outcome =
        refusal ? *refusal
                : place_within(quota, state, request, timed ? *timed : objective,
                               placement::Effort::quick);
    std::vector<cluster::Device> devices;
    if (const auto* placed = std::get_if<placement::Placement>(&outcome))
      devices = describe(*state.node, request, placed->grants);
    verdicts.push_back({std::move(state), std::move(outcome), std::move(devices), candidate.crowded,
                        candidate.hot});
  }
  return verdicts;
}

Refusal gang_refusal_of(const Job& job) {
  return job.members.empty() ? Refusal::gang_incomplete : Refusal::gang_does_not_fit;
}

void add_queue_facts(Engine::Parts& parts, const std::string& uid, Explanation& result) {
  const JobPtr job = parts.queue.job_of(uid);
  if (!job) return;
  const auto position_in = [&](const std::vector<MemberPtr>& members) {
    const auto found =
        std::ranges::find(members, uid, [](const MemberPtr& each) { return each->pod->ref.uid; });
    return static_cast<std::size_t>(found - members.begin());
  };
  result.waited = waited_by(parts, *job);
  result.queue_position = 1;
  for (const auto& [rank, each] : parts.queue.jobs()) {
    result.queue_position += position_in(each->waiting);
    if (each == job) break;
  }
  const Applicant applicant = parts.planning.applicant_for(job);
  if (const ReservationPtr& own = applicant.own;
      own && !own->lapsed && position_in(job->members) < own->rooms.size())
    result.kept = view_of(*own, own->rooms[position_in(job->members)]);
  if (job->is_gang) result.gang_refusal = gang_refusal_of(*job);
  if (job->lacking > 0) {
    result.gang_cause =
        job->pod().gang.size == cluster::kUnknownSize
            ? "slicefit has yet to read the object that gives its size"
            : fmt::format(
                  "it lacks {} of its {} members; one of another scheduler counts once it is bound",
                  job->lacking, job->pod().gang.size);
  }
  if (!job->can_start()) return;
  const ClusterSnapshot snapshot = parts.snapshots.take();
  result.find_in_the_way = [snapshot, applicant] {
    placement::Scorer scorer;
    scorer.set_objective(snapshot.objective);
    Trial trial(snapshot, scorer);
    trial.plan_for(applicant);
    return find_in_the_way(trial, applicant);
  };
  if (result.kept) {
    result.find_in_the_way = nullptr;
    for (const auto& [blocker, ends] : parts.reservations.find(job->id)->blockers) {
      if (const cluster::Holding* held = parts.cluster.ledger().holding(blocker))
        result.in_the_way.push_back({held->owner, held->node});
    }
  }
  if (!job->is_gang) return;
  result.find_gang_cause = [snapshot, applicant] {
    placement::Scorer scorer;
    scorer.set_objective(snapshot.objective);
    const std::string never =
        applicant.job->repairs ? "" : why_gang_never_fits(snapshot, scorer, applicant);
    return never.empty() ? find_gang_cause(snapshot, scorer, applicant)
                         : "it could never fit, even on an empty cluster: " + never;
  };
}

}  // namespace

Refusal Engine::why_waiting(const std::string& uid) const {
  const JobPtr job = parts_->queue.job_of(uid);
  if (job->is_gang) return gang_refusal_of(*job);
  return parts_->evaluator.closest(*job->waiting.front(), parts_->quotas.requester_now(*job));
}

std::optional<Explanation> Engine::explain(const std::string& ns, const std::string& name) const {
  Parts& parts = *parts_;
  const PodState* state = nullptr;
  for (const auto& [uid, each] : parts.cluster.pods()) {
    if (each.pod->ref.name != name || each.pod->ref.ns != ns) continue;
    if (state == nullptr || each.sequence > state->sequence) state = &each;
  }
  if (state == nullptr) return std::nullopt;

  const cluster::Pod& pod = *state->pod;
  Explanation result{.pod = pod,
                     .waiting_pods = parts.queue.pods(),
                     .run_time = state->run_time,
                     .bind_error = parts.binder.error_of(pod.ref.uid)};
  const tenancy::PodPolicy policy = policy_under(*parts.context.options, pod);
  (policy.refusal == Refusal::bad_request ? result.problem : result.need) = policy.detail;
  for (const tenancy::Team* team : policy.lineage) result.lineage.push_back(view_of(parts, *team));
  add_queue_facts(parts, pod.ref.uid, result);
  const cluster::Holding* held = parts.cluster.ledger().holding(pod.ref.uid);
  if (held != nullptr && held->state != cluster::HoldState::tentative) {
    result.holding = {held->owner, held->state, *parts.cluster.ledger().seat_of(pod.ref.uid)};
    result.node = held->node;
    return result;
  }
  result.nodes = verdicts_for(parts, {pod, policy, parts.requester_for(pod)});
  if (result.problem.empty() && !parts.observes && !parts.cluster.is_our_scheduler(pod.scheduler)) {
    result.problem = fmt::format(
        "its scheduler, {}, has not called slicefit; to change that name, create the pod again",
        pod.scheduler);
  }
  return result;
}

}  // namespace slicefit::engine
