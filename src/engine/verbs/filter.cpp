// Filter and prioritize.
#include "parts.hpp"
#include "verbs/preempt.hpp"

namespace slicefit::engine {
namespace {

using namespace std::chrono_literals;
using cluster::HoldState;
using cluster::Pod;
using placement::Refusal;

/// Bind follows filter within milliseconds, unless the scheduler has dropped the pod.
constexpr auto kTentativeHold = 3s;
/// How long a filter waits to see where the scheduler put a pod that has wishes of its own.
constexpr auto kWaitForBind = 100ms;
/// How long a filter waits for our watch to show the victims gone that the scheduler has seen go.
constexpr auto kWaitForVictims = 1s;
constexpr auto kWaitForGuarantees = 50ms;
/// The scheduler asks only once a pod's claims are there, but our watch may be behind its own.
constexpr auto kWaitForClaims = 500ms;

FilterReply sort_out(std::span<const Candidate> candidates) {
  FilterReply reply;
  reply.passed.reserve(candidates.size());
  reply.refused.reserve(candidates.size());
  for (std::size_t at = 0; at < candidates.size(); ++at) {
    if (const auto& refusal = candidates[at].verdict.refusal) {
      reply.refused.emplace_back(at, *refusal);
    } else {
      reply.passed.push_back(at);
    }
  }
  return reply;
}

/// Room that is held for the pod is its own, whatever has been reserved there since.
void pass_held_node(const Holds& holds, const std::string& uid, NodeNames nodes,
                    std::vector<Candidate>& judged) {
  const auto* held = holds.find(uid);
  for (std::size_t at = 0; held != nullptr && at < nodes.size(); ++at) {
    if (nodes[at] == held->node) judged[at].verdict.refusal.reset();
  }
}

/// One call, for a pod with its policy.
class FilterCall {
 public:
  FilterCall(Engine::Parts& parts, const Pod& pod, NodeNames nodes, Instant asked)
      : parts_(parts),
        pod_(pod),
        uid_(pod.ref.uid),
        policy_(policy_under(*parts.context.options, pod)),
        nodes_(nodes),
        asked_(asked),
        candidates_(parts.evaluator.look_up(nodes)) {}

  /// For a pod that is gone or being deleted: nothing is held or noted.
  FilterReply answer_only() {
    judge();
    return sort_out(candidates_);
  }

  FilterReply answer() {
    const bool wants_gpus = !pod_.request.asks.empty();
    if (auto reply = check_nomination()) return std::move(*reply);
    const cluster::Holding* held = parts_.cluster.ledger().holding(uid_);
    if (held != nullptr && held->state > HoldState::reserved)
      return wants_gpus ? only_node(held->node) : answer_only();
    if (!parts_.needs_queue(pod_) && parts_.holds.find(uid_) == nullptr) return answer_lone_pod();
    parts_.admission.admit_replacement(pod_, policy_);
    if (auto reply = answer_admitted()) return std::move(*reply);
    if (wants_gpus && !policy_.preemptible && parts_.guarantees.are_pending())
      return wait_until(asked_ + kWaitForGuarantees,
                        "slicefit is finding places for the guaranteed shapes");
    return !policy_.refusal && parts_.cluster.in_gang(pod_) ? answer_member() : answer_lone_pod();
  }

 private:
  [[nodiscard]] FilterReply only_node(const std::string& decided) const {
    FilterReply reply;
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      if (nodes_[at] == decided) {
        reply.passed.push_back(at);
      } else {
        reply.refused.emplace_back(at, Refusal::bind_pending);
      }
    }
    return reply;
  }

  [[nodiscard]] FilterReply wait_until(Instant until, const char* error) const {
    return parts_.context.now < until ? FilterReply{.ask_again_by = until}
                                      : FilterReply{.error = error};
  }

  [[nodiscard]] Offer offer() const {
    Offer offer(parts_.cluster.ledger().nodes_seen());
    for (const Candidate& each : candidates_) {
      if (each.entry != nullptr) offer[each.order] = true;
    }
    return offer;
  }

  void judge() {
    subject_.emplace(Subject{pod_, policy_, parts_.requester_for(pod_)});
    candidates_ = parts_.evaluator.judge(*subject_, std::move(candidates_));
    if (parts_.cluster.gangs().empty() || pod_.request.asks.empty()) return;
    // The scheduler has seen a cordoned node return before we have, and a gang may be waiting for
    // it.
    for (Candidate& each : candidates_) {
      if (each.verdict.refusal) continue;
      const auto& taints = each.entry->state.node->taints;
      const auto cordon = std::ranges::find(taints, cluster::kCordonTaint, &cluster::Taint::key);
      if (cordon != taints.end() &&
          !cluster::admits({}, {*cordon}, {.tolerations = pod_.constraints->tolerations}))
        each.verdict = {.refusal = Refusal::kept_for_another};
    }
  }

  /// Nothing unless the scheduler tries a nominated node that no longer stands. It will then go on
  /// to look at all nodes, so the pod is not queued.
  std::optional<FilterReply> check_nomination() {
    Nominator& nominator = parts_.nominator;
    if (!nominator.note_turn(pod_) || pod_.request.asks.empty()) return std::nullopt;
    if (nodes_.size() != 1 || nodes_.front() != parts_.cluster.find(uid_)->planned_node) {
      if (nominator.is_busy()) nominator.learn_from(pod_, offer());
      return std::nullopt;
    }
    const cluster::Holding* held = parts_.cluster.ledger().holding(uid_);
    if (held != nullptr ? held->state != HoldState::tentative : !nominator.is_on())
      return std::nullopt;
    judge();
    const Candidate& only = candidates_.front();
    if (held != nullptr && held->node == nodes_.front() && !only.verdict.refusal && !only.contested)
      return std::nullopt;
    parts_.cluster.release(uid_);
    return FilterReply{.refused = {{0, only.verdict.refusal.value_or(Refusal::kept_for_another)}}};
  }

  FilterReply come_again() {
    if (!pod_.request.asks.empty())
      return {.error = "waiting for the scheduler to see the room that is held for this pod"};
    // For such a pod the scheduler takes an error for a yes.
    parts_.effects.emplace_back(Wake{pod_.ref});
    return only_node("");
  }

  /// Nothing unless room is held for the pod.
  std::optional<FilterReply> answer_admitted() {
    Holds& holds = parts_.holds;
    if (holds.find(uid_) == nullptr) return std::nullopt;
    if (!holds.is_steered(uid_)) {
      // The scheduler may prefer another node that has room. The hold stays until the bind.
      judge();
      pass_held_node(holds, uid_, nodes_, candidates_);
      if (FilterReply reply = sort_out(candidates_); !reply.passed.empty()) return reply;
    }
    if (!holds.follow_offer(uid_, offer())) return come_again();
    return holds.find(uid_) != nullptr ? std::optional(only_node(holds.find(uid_)->node))
                                       : std::nullopt;
  }

  FilterReply answer_member() {
    parts_.refuse(uid_, offer());
    parts_.admit();
    // It is being scheduled already, and a change to it would only outdate its Binding.
    std::erase_if(parts_.effects, [&](const Effect& each) {
      return std::holds_alternative<Wake>(each) && std::get<Wake>(each).pod == pod_.ref;
    });
    if (auto reply = answer_admitted()) return std::move(*reply);
    // Its gang may just have turned out to be none.
    if (!parts_.cluster.in_gang(pod_)) return answer_lone_pod();
    judge();
    const JobPtr job = parts_.queue.job_of(uid_);
    for (Candidate& each : candidates_) {
      if (!each.verdict.refusal)
        each.verdict.refusal =
            job && job->members.empty() ? Refusal::gang_incomplete : Refusal::gang_does_not_fit;
    }
    return sort_out(candidates_);
  }

  FilterReply answer_lone_pod() {
    judge();
    FilterReply reply = sort_out(candidates_);
    if (const Candidate* best = best_of(candidates_)) {
      parts_.queue.take_out(uid_);
      hold(*best, reply);
      reply.stamp = parts_.evaluator.stamp();
      reply.rank = [judged = std::move(candidates_)] { return best_first(judged); };
      return reply;
    }
    reply.detail = policy_.detail;
    parts_.refuse(uid_, offer());
    if (!awaits_victims(parts_, *subject_, candidates_)) return reply;
    // A refusal now would make the scheduler evict a second set of victims.
    return wait_until(asked_ + kWaitForVictims, "waiting for preempted pods to release their GPUs");
  }

  /// Holds the best node for the pod. On the fast path, and if other pods are to be planned around
  /// that hold, it answers with that node alone.
  void hold(const Candidate& best, FilterReply& reply) {
    if (best.entry == nullptr || best.contested) return;
    const Instant now = parts_.context.now;
    auto assigned = parts_.evaluator.assign(*subject_, best);
    if (auto* assignment = std::get_if<Assignment>(&assigned)) {
      assignment->holding.expires = now + kTentativeHold;
      parts_.cluster.hold(std::move(assignment->holding));
    }
    const bool scheduler_may_differ = pod_.has_preferences || best.entry->state.node->soft_taint;
    if (scheduler_may_differ && reply.passed.size() > 1)
      parts_.awaited_bind = {uid_, now + kWaitForBind};
    const bool is_final = parts_.context.options->fast_path || parts_.nominator.is_busy();
    if (is_final && !scheduler_may_differ && !pod_.request.asks.empty())
      reply = {.passed = {static_cast<std::size_t>(&best - candidates_.data())}};
  }

  Engine::Parts& parts_;
  const Pod& pod_;
  const std::string& uid_;
  tenancy::PodPolicy policy_;
  NodeNames nodes_;
  Instant asked_;
  std::vector<Candidate> candidates_;
  std::optional<Subject> subject_;
};

std::optional<Instant> wait_for_last_bind(const Engine::Parts& parts, const std::string& uid,
                                          Instant now) {
  if (!parts.awaited_bind) return std::nullopt;
  const auto& [awaited, until] = *parts.awaited_bind;
  const cluster::Holding* held = parts.cluster.ledger().holding(awaited);
  const bool undecided = held != nullptr && held->state == HoldState::tentative;
  return awaited != uid && undecided && now < until ? std::optional(until) : std::nullopt;
}

}  // namespace

Requester Engine::Parts::requester_for(const Pod& pod) const {
  // Only reservations ask who it is.
  if (reservations.empty()) return {pod.ref.uid};
  const JobPtr job = queue.job_of(pod.ref.uid);
  Requester requester = quotas.requester_now(job ? *job : *queue.as_lone_job(pod));
  const PodState* state = cluster.find(pod.ref.uid);
  if (!cluster.in_gang(pod))
    requester.nominated_node = (state != nullptr ? *state->pod : pod).nominated_node;
  return requester;
}

void Engine::Parts::refuse(const std::string& uid, Offer offer) {
  holds.forget(uid);
  nominator.forget(uid);
  cluster.release(uid);
  const Pod& pod = cluster.pod(uid);
  if (needs_queue(pod) && !pod.terminating) queue.add(uid, std::move(offer), true);
}

FilterReply Engine::filter(const Pod& given, NodeNames nodes, Instant asked, Instant now) {
  Parts& parts = *parts_;
  if ((!given.request.asks.empty() || !given.gang.name.empty() || given.claims) && !ready())
    return {.error = "slicefit has not read the cluster yet"};
  const WithClaims joined(parts, given);
  const Pod& pod = *joined;
  if (pod.lacks_a_claim() && now < asked + kWaitForClaims)
    return {.ask_again_by = asked + kWaitForClaims};
  if (const auto until = wait_for_last_bind(parts, pod.ref.uid, now))
    return {.ask_again_by = until};
  parts.context.now = now;
  const PodState* state = parts.track(pod, false);
  parts.note_scheduler(pod);
  FilterCall call(parts, pod, nodes, asked);
  const bool is_going = state == nullptr || (state->pod->terminating && state->pod->node.empty());
  return is_going ? call.answer_only() : call.answer();
}

std::optional<Instant> Engine::nominate_next(Instant asked, Instant now) {
  parts_->context.now = now;
  return parts_->nominator.step(asked);
}

std::vector<std::size_t> Engine::prioritize(const Pod& given, NodeNames nodes) const {
  const WithClaims joined(*parts_, given);
  const Pod& pod = *joined;
  Evaluator& evaluator = parts_->evaluator;
  const tenancy::PodPolicy policy = policy_under(*parts_->context.options, pod);
  std::vector<Candidate> judged =
      evaluator.judge({pod, policy, parts_->requester_for(pod)}, evaluator.look_up(nodes));
  pass_held_node(parts_->holds, pod.ref.uid, nodes, judged);
  return best_first(judged);
}

void Engine::rescore(const std::string& node) const {
  if (const Entry* entry = parts_->cluster.ledger().entry(node)) parts_->evaluator.rescore(*entry);
}

std::uint64_t Engine::stamp() const { return parts_->evaluator.stamp(); }

}  // namespace slicefit::engine
