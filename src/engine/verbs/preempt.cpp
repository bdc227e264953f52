// kube-scheduler's own preemption.
#include "verbs/preempt.hpp"

#include "plans/preempt.hpp"

namespace slicefit::engine {
namespace {

/// Nothing if one of the victims is never to be evicted, or not yet.
std::optional<Proposal> proposal_for(Engine::Parts& parts, const std::string& node,
                                     const std::vector<std::string>& uids) {
  const Context& context = parts.context;
  Proposal proposal{.node = node, .uids = uids};
  if (const Entry* entry = parts.cluster.ledger().entry(node);
      entry != nullptr && parts.cluster.ready())
    proposal.order = entry->order;
  for (const std::string& uid : uids) {
    const PodState* state = parts.cluster.find(uid);
    if (state == nullptr || state->pod->terminating || parts.cluster.evicted().contains(uid))
      continue;
    if (!policy_under(*context.options, *state->pod).preemptible) return std::nullopt;
    const Instant from =
        std::max(state->shielded_until, state->bound_at + context.tenancy().min_run_time);
    if (context.now < from && proposal.order) parts.shield_ends.emplace(from, *proposal.order);
    if (context.now < from) return std::nullopt;
    if (std::ranges::count(proposal.pods, state->pod) == 0) proposal.pods.push_back(state->pod);
  }
  return proposal;
}

bool fits_without(const Engine::Parts& parts, const Subject& subject, const Entry& entry,
                  const std::vector<std::string>& victims) {
  const auto is_gone = [&](const cluster::Holding& held) {
    return held.state == cluster::HoldState::releasing ||
           std::ranges::count(victims, held.owner.uid) > 0;
  };
  tenancy::TeamCharges freed;
  for (std::size_t at = 0; at < entry.holdings.size(); ++at) {
    if (is_gone(*entry.holdings[at]))
      freed.add(parts.context.tenancy().lineage(entry.holdings[at]->team),
                charges_of(entry.state.node, entry.seats[at]));
  }
  const auto quota =
      parts.quotas.left_for(subject.pod, subject.policy, subject.requester.job, freed);
  return !verdict_within(quota, cluster::Ledger::without(entry, is_gone), subject.policy.request,
                         *parts.evaluator.objective())
              .refusal;
}

/// The scheduler evicts in the background, and may try the pod again before its last victim has
/// gone. It would then pick another.
bool is_evicting_for(const Engine::Parts& parts, const cluster::Pod& pod) {
  if (std::ranges::count(parts.preemptions.fresh(), pod.ref.uid) == 0) return false;
  const auto has_gone = [&](const std::string& uid) { return parts.cluster.find(uid) == nullptr; };
  return !pod.nominated_node.empty() ||
         std::ranges::any_of(*parts.preemptions.find(pod.ref.uid), [&](const auto& each) {
           return std::ranges::any_of(each.second, has_gone);
         });
}

}  // namespace

bool awaits_victims(const Engine::Parts& parts, const Subject& subject,
                    std::span<const Candidate> candidates) {
  const Victims* allowed = parts.preemptions.find(subject.pod.ref.uid);
  const std::string& nominated = parts.cluster.pod(subject.pod.ref.uid).nominated_node;
  if ((allowed == nullptr && nominated.empty()) || subject.policy.refusal) return false;
  return std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    if (candidate.entry == nullptr) return false;
    const std::string& node = candidate.entry->state.node->name;
    const bool has_victims = allowed != nullptr && allowed->contains(node);
    // Of the nodes that we allowed, a nomination shows which the scheduler chose.
    return (nominated.empty() ? has_victims : node == nominated) &&
           fits_without(parts, subject, *candidate.entry,
                        has_victims ? allowed->at(node) : std::vector<std::string>());
  });
}

Deferred<Victims> Engine::begin_preempt(const cluster::Pod& given, const Victims& proposed,
                                        Instant now) {
  Parts& parts = *parts_;
  const WithClaims joined(parts, given);
  const cluster::Pod& pod = *joined;
  const std::string& uid = pod.ref.uid;
  parts.context.now = now;
  const PodState* state = parts.track(pod, false);
  parts.note_scheduler(pod);
  parts.nominator.release(uid);
  parts.nominator.note_turn(pod);
  const bool wants_gpus = !pod.request.asks.empty();
  // A gang's victims are chosen for all of its members at once, and a pod that has room has its
  // own.
  const bool is_provided_for =
      wants_gpus && (parts.cluster.in_gang(pod) || parts.holds.find(uid) != nullptr ||
                     is_evicting_for(parts, pod) ||
                     parts.reservations.move_for(pod, policy_under(*parts.context.options, pod)) ||
                     parts.reservations.owners(Reservation::Reason::preemption).contains(uid));
  if (is_provided_for || (state != nullptr && (state->pod->terminating || state->follows_idle)))
    return [] { return Victims(); };
  std::vector<Proposal> proposals;
  for (const auto& [node, uids] : proposed) {
    if (auto proposal = proposal_for(parts, node, uids)) proposals.push_back(std::move(*proposal));
  }
  // So that we plan no eviction for it meanwhile.
  if (parts.preemptions.find(uid) == nullptr) parts.preemptions.put(uid, {});
  const JobPtr job = parts.queue.as_lone_job(pod);
  const bool may_do_better = wants_gpus && job->is_watched && pod.has_known_needs() &&
                             parts.preemptions.find(uid)->empty() && !parts.queue.is_doubted(uid);
  return [snapshot = parts.snapshots.take(), applicant = parts.planning.applicant_for(job),
          proposals = std::move(proposals), may_do_better] {
    return review_proposals(snapshot, applicant, proposals, may_do_better);
  };
}

void Engine::finish_preempt(const std::string& uid, const Victims& proposed, const Victims& allowed,
                            Instant now) {
  Parts& parts = *parts_;
  parts.context.now = now;
  const PodState* state = parts.cluster.find(uid);
  if (!allowed.empty()) {
    if (state != nullptr) parts.cluster.note_victims(uid);
    return parts.preemptions.put(uid, allowed);
  }
  const Victims* earlier = parts.preemptions.find(uid);
  if (earlier == nullptr) return;
  if (earlier->empty()) parts.preemptions.remove(uid);
  parts.planning.note_change();
  const cluster::Holding* held = parts.cluster.ledger().holding(uid);
  if (state == nullptr || state->pod->request.asks.empty() || !ready() ||
      (held != nullptr && held->state != cluster::HoldState::tentative))
    return;
  // The scheduler may have seen a pod leave that we still count, and will not ask again by itself.
  if (!parts.queue.contains(uid)) parts.refuse(uid, Offer(parts.cluster.ledger().nodes_seen()));
  std::set<std::size_t> vetoed;
  for (const auto& [node, uids] : proposed) {
    if (const Entry* entry = parts.cluster.ledger().entry(node)) vetoed.insert(entry->order);
  }
  parts.queue.set_vetoes(uid, std::move(vetoed));
}

}  // namespace slicefit::engine
