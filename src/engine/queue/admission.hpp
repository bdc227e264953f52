#pragma once

#include "queue/guarantees.hpp"
#include "queue/holds.hpp"
#include "state/preemptions.hpp"

namespace slicefit::engine {

/// Gives room to the waiting jobs that fit, in the queue's order.
///
/// kube-scheduler retries waiting pods in an order of its own, and often before we have seen the
/// room. So the room is held for the right job before any other can ask, and then its pods are
/// woken.
class Admission {
 public:
  struct Uses {
    const ClusterState& cluster;
    Reservations& reservations;
    const Quotas& quotas;
    Evaluator& evaluator;
    Snapshots& snapshots;
    Queue& queue;
    Holds& holds;
    const Guarantees& guarantees;
    const Preemptions& preemptions;
  };

  Admission(const Context& context, const Uses& uses, Freed& freed, Effects& effects)
      : context_(context), uses_(uses), freed_(freed), effects_(effects) {}

  /// Does a bounded amount of work.
  void run();
  /// True if `run` has left some for its next call.
  [[nodiscard]] bool has_backlog() const { return has_backlog_; }

  /// Holds the room that was kept for the pod, if it replaces one that was moved.
  void admit_replacement(const cluster::Pod& pod, const tenancy::PodPolicy& policy);

 private:
  /// A pod whose nominated node has room goes first. If another took that room, kube-scheduler
  /// would preempt for it again.
  using Place = std::tuple<bool, Rank, Age, base::Fingerprint>;

  /// The scheduler's victims may go before we learn for which pod. Until that pod has room held or
  /// reserved, no job below this priority is admitted, or more would be evicted in their place.
  [[nodiscard]] std::int64_t least_priority() const;

  void admit_early_replacements();
  /// Adds to the nodes that have been freed, and marks the classes that freed quota may help.
  void take_in(Entries& freed_nodes);
  /// The classes that may fit now.
  [[nodiscard]] std::set<Place> gather(const Entries& freed_nodes);
  [[nodiscard]] Place place_of(base::Fingerprint key) const;
  /// The node for which kube-scheduler has nominated the pod, if that may have room; else none.
  [[nodiscard]] Entries nominated_room(const Job& job) const;
  [[nodiscard]] bool admit(base::Fingerprint key, const Entries& freed_nodes);
  [[nodiscard]] bool admit_pod(const Job& job, const Requester& requester, const Entries* among,
                               Queue::Class& own);
  [[nodiscard]] bool admit_gang(const JobPtr& job, const Requester& requester);

  const Context& context_;
  Uses uses_;
  Freed& freed_;
  Effects& effects_;
  /// They have come while the pod that they replace still had their quota.
  std::set<std::string> early_replacements_;
  std::size_t work_ = 0;  ///< Beside the evaluator's.
  bool has_backlog_ = false;
};

}  // namespace slicefit::engine
