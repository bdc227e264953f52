// Which devices a DRA claim gets.
#include "parts.hpp"

namespace slicefit::engine {
namespace {

using cluster::Device;
using cluster::Holding;

/// One review, on a node whose cards we have.
class AllocateCall {
 public:
  AllocateCall(Engine::Parts& parts, const dra::Review& review, const dra::Claim& claim,
               const Entry& entry)
      : parts_(parts), review_(review), claim_(claim), entry_(entry) {
    const auto& consumers = review.claim.reserved_for;
    const PodState* state = consumers.empty() ? nullptr : parts.cluster.find(consumers.back());
    const auto name =
        state != nullptr ? parts.claims.entry_of(*state->pod, claim.ref.uid) : std::nullopt;
    if (!name || !state->pod->node.empty()) return;
    pod_ = state->pod;
    policy_ = policy_under(*parts.context.options, *pod_);
    prefix_ = claim.is_extended ? "" : *name + "/";
  }

  dra::Verdict answer() {
    // Another scheduler would only come back with the same node.
    const bool is_ours =
        pod_ && !review_.is_dry_run && parts_.cluster.is_our_scheduler(pod_->scheduler);
    if (const auto refusal = pod_ && !pod_->request.asks.empty() ? plan() : std::nullopt;
        refusal && is_ours)
      return refuse(*refusal);
    dra::Results results = choose();
    if (!parts_.claims.is_free(claim_.ref.uid, results))
      return {.denial = "another claim has that device, and no other is free for this one"};
    if (const auto refusal = is_ours ? check_quota(results) : std::nullopt) return refuse(*refusal);
    if (review_.is_dry_run) return {std::move(results)};
    if (plan_ && plan_->state == cluster::HoldState::tentative) {
      parts_.holds.forget(pod_->ref.uid);
      parts_.queue.take_out(pod_->ref.uid);
      parts_.cluster.hold(*plan_);
      if (cost_) parts_.binder.note_cost(pod_->ref.uid, *cost_);
    }
    parts_.claims.assume(review_.claim, results, parts_.context.now);
    return {std::move(results)};
  }

 private:
  /// Finds room for all of the pod's claims, by the rules of a bind.
  std::optional<placement::Refusal> plan() {
    const Holding* held = parts_.cluster.ledger().holding(pod_->ref.uid);
    if (held != nullptr && held->state > cluster::HoldState::tentative &&
        held->node == entry_.state.node->name) {
      plan_ = *held;
      return std::nullopt;
    }
    if (held != nullptr && held->state > cluster::HoldState::reserved)
      return placement::Refusal::bind_pending;
    if (parts_.cluster.in_gang(*pod_) && parts_.cluster.is_our_scheduler(pod_->scheduler))
      return placement::Refusal::gang_does_not_fit;
    const Subject subject{*pod_, policy_, parts_.requester_for(*pod_)};
    const Candidate candidate = parts_.evaluator.judge(subject, std::array{&entry_}).front();
    if (candidate.verdict.refusal) return candidate.verdict.refusal;
    auto assigned = parts_.evaluator.assign(subject, candidate);
    if (auto* assignment = std::get_if<Assignment>(&assigned)) {
      plan_ = std::move(assignment->holding);
      cost_ = assignment->cost;
      plan_->expires = parts_.context.now;
      return std::nullopt;
    }
    return std::get<placement::Refusal>(assigned);
  }

  dra::Verdict refuse(placement::Refusal refusal) {
    const std::string sentence(text_of(refusal).sentence);
    parts_.binder.note_error(pod_->ref.uid, sentence);
    return {.denial = sentence};
  }

  [[nodiscard]] bool is_for_this_claim(const Device& device) const {
    return prefix_.empty() ? device.container.find('/') == std::string::npos
                           : device.container.starts_with(prefix_);
  }

  /// The node without what this claim holds and, if `contests`, without the guesses of filter.
  [[nodiscard]] cluster::NodeState state(bool contests) const {
    std::vector<const Holding*> holdings = entry_.holdings;
    std::erase_if(holdings, [&](const Holding* each) {
      return (pod_ && each->owner == pod_->ref) ||
             each->owner.uid == dra::holder_uid(claim_.ref.uid) ||
             (contests && each->state == cluster::HoldState::tentative);
    });
    Holding rest = plan_.value_or(Holding());
    std::erase_if(rest.record, [&](const Device& each) { return is_for_this_claim(each); });
    if (!rest.record.empty()) holdings.push_back(&rest);
    return seat(entry_.state.node, holdings).state;
  }

  [[nodiscard]] std::optional<dra::Results> place(const cluster::Request& request,
                                                  bool contests) const {
    const auto placed =
        try_place(state(contests), request, *parts_.evaluator.objective(), placement::Effort::full);
    if (!placed) return std::nullopt;
    dra::Results results = review_.claim.results;
    std::vector<cluster::Grant> left = placed->grants;
    for (dra::Result& result : results) {
      if (!result.takes_gpu()) continue;
      const auto grant = std::ranges::find(left, result.request, [&](const cluster::Grant& each) {
        return request.asks[each.ask].container;
      });
      const cluster::SliceDevice& device = device_of(*entry_.state.node, *grant);
      result.pool = device.pool;
      result.device = device.name;
      left.erase(grant);
    }
    // Counters that cards do not model may still rule it out.
    return parts_.claims.is_free(claim_.ref.uid, results) ? std::optional(std::move(results))
                                                          : std::nullopt;
  }

  /// The devices of the plan if they will do, else the best that will, else the scheduler's.
  [[nodiscard]] dra::Results choose() const {
    const auto any = parts_.claims.devices().read_as_chosen(*claim_.spec, review_.claim.results);
    if (!any) return review_.claim.results;
    cluster::Request planned = *any;
    for (const Device& each : plan_ ? plan_->record : std::vector<Device>()) {
      if (is_for_this_claim(each)) planned.filter.edit().devices.push_back(each.dra_id);
    }
    for (const auto& [request, contests] :
         {std::pair(&std::as_const(planned), true), {&*any, false}, {&*any, true}}) {
      if (request == &planned && planned.filter->devices.empty()) continue;
      if (auto results = place(*request, contests)) return std::move(*results);
    }
    return review_.claim.results;
  }

  /// The scheduler's alternative, or its pick for a claim that we cannot read, may be more than the
  /// pod was admitted for.
  [[nodiscard]] std::optional<placement::Refusal> check_quota(const dra::Results& results) const {
    cluster::Pod asker = *pod_;
    if (asker.request.asks.empty()) asker.request.asks.emplace_back();
    Holding holding = plan_.value_or(Holding{.request = asker.request});
    std::erase_if(holding.record, [&](const Device& each) { return is_for_this_claim(each); });
    for (const dra::Result& result : results) {
      if (auto device =
              result.takes_gpu() ? parts_.claims.devices().describe(result) : std::nullopt)
        holding.record.push_back(std::move(*device));
    }
    const auto charges = [&](const Holding& each) {
      return charges_of(entry_.state.node,
                        seat(entry_.state.node, std::array{&each}).seats.front());
    };
    if (plan_ && charges(holding).of().micro <= charges(*plan_).of().micro) return std::nullopt;
    const tenancy::PodPolicy policy = policy_under(*parts_.context.options, asker);
    return parts_.quotas.left_for(asker, policy, parts_.requester_for(*pod_).job)
        .check(charges(holding));
  }

  Engine::Parts& parts_;
  const dra::Review& review_;
  const dra::Claim& claim_;
  const Entry& entry_;
  PodPtr pod_;  ///< Null unless we know the pod.
  tenancy::PodPolicy policy_;
  std::string prefix_;  ///< Of the claim's asks; empty if those are the pod's own containers.
  std::optional<Holding> plan_;
  std::optional<placement::Terms> cost_;  ///< Of a plan that was made here.
};

}  // namespace

dra::Verdict Engine::allocate(const dra::Review& review, Instant now) {
  Parts& parts = *parts_;
  parts.context.now = now;
  const dra::Results& proposed = review.claim.results;
  const auto gpu = std::ranges::find_if(proposed, &dra::Result::takes_gpu);
  if (gpu == proposed.end() || parts.observes) return {proposed};
  if (!ready() || !parts.claims.is_complete())
    return {.denial = "slicefit has not read the cluster yet"};
  if (!parts.claims.has_listed(dra::Source::slices) ||
      !parts.claims.has_listed(dra::Source::claims))
    return {.denial = "slicefit cannot read ResourceSlices or ResourceClaims"};
  const dra::Claim claim = parts.claims.introduce(review.claim, now);
  parts.follow_claims();
  if (!claim.results.empty()) return {.denial = "slicefit has yet to see this claim freed"};
  const dra::Results* earlier = parts.claims.earlier_answer(review.claim);
  const Entry* entry = parts.cluster.ledger().entry(parts.claims.devices().node_of(*gpu));
  dra::Verdict verdict{earlier != nullptr ? *earlier : proposed};
  if (earlier == nullptr && entry != nullptr && entry->state.node->stack == cluster::Stack::dra) {
    verdict = AllocateCall(parts, review, claim, *entry).answer();
  } else if (earlier == nullptr && !parts.claims.is_free(claim.ref.uid, proposed)) {
    verdict = {.denial = "another claim has that device"};
  } else if (!review.is_dry_run) {
    parts.claims.assume(review.claim, verdict.results, now);
  }
  parts.follow_claims();
  return verdict;
}

}  // namespace slicefit::engine
