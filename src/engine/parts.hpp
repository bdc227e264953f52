#pragma once

#include "queue/admission.hpp"
#include "queue/gang_keeper.hpp"
#include "queue/nominator.hpp"
#include "queue/planning.hpp"
#include "queue/start_times.hpp"
#include "state/pricing.hpp"
#include "verbs/binder.hpp"

namespace slicefit::engine {

/// Each part owns its state, and uses only those above it. docs/architecture.md says what they do.
struct Engine::Parts {
  Context context;
  std::shared_ptr<const placement::Objective> baseline;
  bool observes = false;
  Effects effects{};
  Freed freed{};

  ClusterState cluster{context, freed};
  dra::Index claims{[this](const std::string& uid) {
    const PodState* state = cluster.find(uid);
    return state != nullptr ? state->pod.get() : nullptr;
  }};
  RunTimes run_times{context, cluster, effects};
  Pricing pricing{};
  Recent recent{context, cluster};
  Preemptions preemptions{context};
  Reservations reservations{context, freed};
  Quotas quotas{context, cluster, reservations};
  MoveBudget moves{context};
  Evaluator evaluator{context, cluster, run_times, reservations, quotas};
  Snapshots snapshots{context, cluster, run_times, reservations, quotas, evaluator};
  Queue queue{context, cluster, run_times, quotas, evaluator};
  Holds holds{context, cluster, queue, effects};
  GangKeeper gang_keeper{context, cluster, queue, holds, effects};
  Guarantees guarantees{context, cluster, reservations, snapshots};
  Admission admission{
      context,
      {cluster, reservations, quotas, evaluator, snapshots, queue, holds, guarantees, preemptions},
      freed,
      effects};
  Nominator nominator{context, {cluster, quotas, evaluator, queue, guarantees, admission}, effects};
  Planning planning{context,
                    {cluster, reservations, quotas, moves, snapshots, queue, guarantees,
                     preemptions, gang_keeper},
                    effects};
  StartTimes start_times{context, cluster, reservations, quotas, snapshots, queue, effects};
  Binder binder{context, cluster, queue, holds, recent, effects};

  /// The last pod filtered and until when, if kube-scheduler may well bind it elsewhere than we
  /// hold it.
  std::optional<std::pair<std::string, Instant>> awaited_bind{};
  Instant ticked_at{};
  std::size_t cycles_unchecked = 0;
  /// By node: when a pod there, whose preemption we vetoed as too early, may be evicted.
  std::set<std::pair<Instant, std::size_t>> shield_ends{};
  cluster::NodeSet untaken_nodes{};  ///< For `take_changed_nodes`.

  /// The steps of the cycle up to admission.
  void admit();
  /// Takes in a copy of a pod from any source. Null for one that has gone.
  const PodState* track(const cluster::Pod& pod, bool watched);
  /// Tells the other parts of such a copy. It has to have its claims.
  void take_in(const cluster::Pod& pod, bool watched);
  void put_node(const cluster::NodePtr& node);
  /// Passes on what claims and slices have changed. Gives the nodes among that.
  std::vector<cluster::NodePtr> follow_claims();
  /// Has a pod that is not bound hold what its claims have been given, and no more.
  void follow_allocation(const cluster::Pod& pod);
  /// An allocation that we did not choose may lie on room that is held for other pods.
  void displace_holds(const std::string& node);
  /// The ledger has the pod as bound.
  void note_bound(const std::string& uid);
  /// Wakes the pods whose preemption we vetoed on the node.
  void lift_vetoes(std::size_t order);
  /// Queues a pod that the scheduler has given up on, with or without asking us.
  void notice(const cluster::Pod& pod);
  /// The pod's scheduler has called us.
  void note_scheduler(const cluster::Pod& pod);
  /// The pod gives up whatever it holds short of a bind, and waits.
  void refuse(const std::string& uid, Offer offer);
  /// True if the queue is to decide when it starts.
  [[nodiscard]] bool needs_queue(const cluster::Pod& pod) const {
    return !pod.request.asks.empty() || cluster.in_gang(pod);
  }
  [[nodiscard]] Requester requester_for(const cluster::Pod& pod) const;
};

/// A pod with its claims. It is copied only if it has any.
class WithClaims {
 public:
  WithClaims(Engine::Parts& parts, const cluster::Pod& pod)
      : given_(pod), joined_(parts.claims.join(pod)) {}
  [[nodiscard]] const cluster::Pod& operator*() const { return joined_ ? *joined_ : given_; }

 private:
  const cluster::Pod& given_;
  std::optional<cluster::Pod> joined_;
};

}  // namespace slicefit::engine
