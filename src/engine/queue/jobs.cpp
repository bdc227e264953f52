// How the queue makes jobs of pods.
#include <cmath>

#include "queue/gang_job.hpp"
#include "queue/queue.hpp"

namespace slicefit::engine {
namespace {

/// A job backfills on an estimate if it ends in time with this chance.
constexpr double kBackfillChance = 0.7;
/// A history counts from a pod's bind, and so hangs on whether the node has its image.
constexpr double kStartUpSeconds = 60;

double stay_of(const timing::RunTime& run, tenancy::Backfill backfill) {
  if (!run.has_known_end() || backfill == tenancy::Backfill::never) return timing::kForever;
  if (backfill == tenancy::Backfill::limits) return run.limit;
  const double likely =
      run.left(0, kBackfillChance) + (run.basis == timing::Basis::history ? kStartUpSeconds : 0);
  // Rounded up to one of few values, so that jobs fall into few classes.
  return std::min(run.limit, std::exp2(std::ceil(2 * std::log2(std::max(1.0, likely))) / 2));
}

}  // namespace

void Queue::apply_run_time(Job& job) const {
  const std::vector<MemberPtr>& members = job.members.empty() ? job.waiting : job.members;
  const timing::RunTime* longest = nullptr;
  double stay = 0;
  for (const MemberPtr& member : members) {
    // A placeholder is like a member that has come.
    if (member->pod->is_placeholder || member->policy.request.asks.empty()) continue;
    if (longest == nullptr || longest->mean() < member->run_time.mean())
      longest = &member->run_time;
    stay = std::max(stay, stay_of(member->run_time, context_.tenancy().backfill));
  }
  if (longest == nullptr) return;
  for (const MemberPtr& member : members) job.micro += member->micro;
  job.stay_seconds = stay;
  job.age.created += std::llround(run_times_.yield_seconds(*longest, cluster::in_cards(job.micro)));
}

Member Queue::member_of(const PodState& state) const {
  const cluster::Pod& pod = *state.pod;
  Member member{.pod = state.pod,
                .policy = policy_under(*context_.options, pod),
                .age = state.age(),
                .run_time = state.run_time};
  if (member.policy.quota != nullptr || !pod.gang.name.empty() || state.run_time.has_known_end())
    member.forms = evaluator_.forms_of(member.policy.request);
  if (!member.forms.empty()) member.micro = member.forms.front().of().micro;
  for (const std::string& claim : pod.constraints->volumes) {
    if (const cluster::Volume* volume = cluster_.volume_of(claim))
      member.volumes.push_back(volume->terms);
  }
  return member;
}

MemberPtr Queue::describe(const PodState& state, Offers& offers) const {
  Member member = member_of(state);
  const cluster::Pod& pod = *state.pod;
  const tenancy::PodPolicy& policy = member.policy;
  member.open = offers.open_nodes(state, policy.request, cluster_, evaluator_, context_.now);
  member.is_doubted = !offers.is_trusted(context_.now);
  base::Hasher hasher;
  hasher.add(
      fingerprint(policy.request), policy.team, policy.shape_name(), policy.preemptible,
      policy.exempt, policy.refusal.has_value(), pod.priority, pod.may_preempt(),
      pod.has_known_needs(), pod.nominated_node, pod.constraints->fingerprint,
      evaluator_.neighbours()->has_rivals(pod.app) ? pod.app : "",
      member.open ? std::hash<std::vector<bool>>{}(*member.open) + member.open->size() + 1 : 0);
  if (policy.revision.is_set()) hasher.add(policy.revision->service, policy.revision->controller);
  for (const cluster::Terms& terms : member.volumes) hasher.add(cluster::fingerprint(terms));
  // Members of one kind may swap their rooms.
  for (const cluster::Ask& ask : policy.request.asks)
    hasher.add(cluster_.in_gang(pod) ? ask.container : "");
  member.kind = hasher.value();
  return std::make_shared<const Member>(std::move(member));
}

JobPtr Queue::as_lone_job(const cluster::Pod& pod) const {
  const PodState* known = cluster_.find(pod.ref.uid);
  PodState state =
      known != nullptr ? *known : PodState{.sequence = std::numeric_limits<std::uint64_t>::max()};
  state.pod = std::make_shared<const cluster::Pod>(pod);
  const auto member = std::make_shared<const Member>(member_of(state));
  Job job{.id = pod.ref.uid,
          .waiting = {member},
          .members = {member},
          .is_watched = state.watched,
          .priority = pod.priority,
          .age = member->age};
  apply_run_time(job);
  return std::make_shared<const Job>(std::move(job));
}

JobPtr Queue::build(const std::string& id, const std::set<std::string>& uids) const {
  Job job{.id = id, .priority = std::numeric_limits<std::int64_t>::max(), .waits_since = kNever};
  for (const std::string& uid : uids) {
    const Wait& wait = waits_.at(uid);
    job.waiting.push_back(wait.member);
    job.is_ours = job.is_ours && cluster_.is_our_scheduler(wait.member->pod->scheduler);
    job.is_watched = job.is_watched && cluster_.find(uid)->watched;
    job.priority = std::min(job.priority, wait.member->pod->priority);
    job.waits_since = std::min(job.waits_since, wait.since);
  }
  std::ranges::sort(job.waiting, {}, [](const MemberPtr& each) { return each->age; });
  job.age = job.waiting.front()->age;
  job.members = job.waiting;
  job.is_gang = id != job.pod().ref.uid;
  if (job.is_gang) make_gang_job(cluster_, job);
  apply_run_time(job);
  base::Hasher hasher;
  hasher.add(job.is_ours, job.is_watched, job.repairs,
             std::bit_cast<std::uint64_t>(job.stay_seconds), job.is_gang ? id : "");
  for (const Part& part : job.parts) {
    hasher.add(part.end, part.running_on.has_value(), part.running_on.value_or(0));
    for (const std::string& label : part.required) hasher.add(label);
  }
  for (const MemberPtr& member : job.members)
    hasher.add(member->kind, job.is_gang ? member->age.sequence : 0);
  job.kind = hasher.value();
  return std::make_shared<const Job>(std::move(job));
}

}  // namespace slicefit::engine
