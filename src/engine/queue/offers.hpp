#pragma once

#include <set>

#include "evaluate/evaluator.hpp"

namespace slicefit::engine {

/// By a node's order: true if kube-scheduler offered it for the pod.
using Offer = std::vector<bool>;

/// What kube-scheduler has shown of where one pod can run.
///
/// It matters for a pod with needs that only the scheduler can check. That pod is tried on the
/// nodes that were offered. But a node that is full by the scheduler's own count is never offered,
/// so such nodes are presumed to suit it, until room has been held for the pod in vain. Nor does an
/// offer say anything of a node that was cordoned or away at the time.
class Offers {
 public:
  /// Once a doubt has ended, the nodes where room was held in vain go last for this long. The
  /// scheduler may just have been down.
  static constexpr std::chrono::minutes kAvoidedFor{5};

  /// Without an offer, any node may do.
  void set(std::optional<Offer> offer);
  /// The scheduler would preempt for the pod on these nodes, so they suit it. True if that is news.
  bool add(const std::set<std::size_t>& orders);
  /// Room on this node was held in vain. Gives the time until which nothing is presumed.
  Instant strike(std::size_t order, Instant now);
  /// The same has happened to a pod like it.
  void doubt(Instant until);

  [[nodiscard]] bool has_strikes() const { return !vain_.empty(); }
  [[nodiscard]] bool is_trusted(Instant now) const;
  /// As `Member::open`.
  [[nodiscard]] std::optional<std::vector<bool>> open_nodes(const PodState& state,
                                                            const cluster::Request& request,
                                                            const ClusterState& cluster,
                                                            Evaluator& evaluator, Instant now);

 private:
  void presume(const cluster::Pod& pod, const cluster::Request& request,
               const cluster::Ledger& ledger, Evaluator& evaluator);
  [[nodiscard]] std::vector<bool> presumed_at(Instant now) const;

  std::optional<Offer> offered_;
  std::vector<bool> presumed_;  ///< It only grows, as the scheduler may see room later than we do.
  std::vector<bool> unseen_;    ///< Ruled out by what we can check, which may change.
  bool is_new_ = false;         ///< `presumed_` has not been brought up to the last offer.
  std::vector<std::size_t> vain_;
  Instant doubted_until_{};
};

}  // namespace slicefit::engine
