#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "slicefit/cluster/ledger.hpp"
#include "slicefit/engine/engine.hpp"
#include "slicefit/placement/scorer.hpp"

#include "pricing.hpp"
#include "shortlist.hpp"
#include "waiting.hpp"

namespace slicefit::engine {

/// A pod that we have heard of.
struct Tracked {
  cluster::Pod pod{};
  Instant first_heard{};
  bool watched = false;  ///< A list or watch has shown it, so one will also show it go.

  std::uint64_t attempt = 0;  ///< Counts the Bindings begun.
  int writes_in_flight = 0;
  bool write_may_land = false;  ///< A Binding got no clear answer.
  std::string bind_error{};
};

/// One offered node, as it stands for one pod.
struct Candidate {
  std::size_t position = 0;
  const cluster::Ledger::Entry* entry = nullptr;
  placement::Verdict verdict{};
  bool contested = false;  ///< It fits only if a tentative hold gives way.
  bool crowded = false;    ///< The pod's workload spans too few nodes, and this is one of them.
};

/// Better first: fitting, uncontested, not crowded, cheaper, fuller, seen earlier.
[[nodiscard]] bool better(const Candidate& a, const Candidate& b);

/// A pod that kube-scheduler is evicting others for.
struct Preemption {
  Victims victims;
  Instant expires;
};

struct Engine::State {
  Options options;
  std::shared_ptr<const placement::Objective> baseline;
  cluster::Ledger ledger;
  placement::Scorer scorer;
  Shortlist shortlist;
  Pricing pricing;
  WaitingPods waiting;
  std::vector<Effect> effects;
  bool nodes_listed = false;
  bool pods_listed = false;

  std::unordered_map<std::string, Tracked> pods;
  /// Pods known only from a verb, with the time at which they are forgotten.
  std::deque<std::pair<Instant, std::string>> unwatched;
  /// Pods lately seen to go, so that a slower copy of one cannot bring it back.
  std::unordered_set<std::string> gone;
  std::deque<std::pair<Instant, std::string>> gone_until;

  std::map<std::string, Instant> settle_at;
  std::map<std::string, Preemption> preemptions;
  /// The last pod filtered, if kube-scheduler may well bind it elsewhere than we hold it.
  std::optional<std::pair<std::string, Instant>> awaited_bind;

  // tracking.cpp

  [[nodiscard]] bool ready() const { return nodes_listed && pods_listed; }
  /// Null for a pod that is gone.
  Tracked* track(const cluster::Pod& pod, Instant now);
  /// Drops the pod, and remembers for a while that it has gone.
  void forget(const std::string& uid, Instant now);
  void drop(const std::string& uid);
  /// Charges a pod that the API server shows on a node.
  void hold_as_bound(const cluster::Pod& pod);
  void release(const std::string& uid);

  // ranking.cpp

  [[nodiscard]] tenancy::Standing standing_of(const cluster::Pod& pod) const;
  /// What the team may still take, not counting what the pod `uid` holds.
  [[nodiscard]] std::int64_t headroom_micro(const std::string& uid,
                                            const tenancy::Standing& standing) const;
  /// The node without the pod's own holding and, if `contest`, the tentative holds that yield to
  /// it.
  [[nodiscard]] static cluster::NodeState view_for(const cluster::Ledger::Entry& entry,
                                                   const cluster::Pod& pod, bool contest);
  /// One for each of `entries`, in their order. A null entry is a node that we do not know.
  [[nodiscard]] std::vector<Candidate> judge(
      const cluster::Pod& pod, const tenancy::Standing& standing,
      std::span<const cluster::Ledger::Entry* const> entries);
  /// The nodes of the pod's fellow replicas, while they are fewer than its class asks for.
  [[nodiscard]] std::set<std::string> crowded_nodes(const cluster::Pod& pod,
                                                    const tenancy::Standing& standing) const;
  /// Places the pod on a candidate that fits, and enters that in the ledger.
  placement::Outcome take(const cluster::Pod& pod, const tenancy::Standing& standing,
                          const Candidate& candidate, cluster::HoldState state,
                          std::optional<Instant> expires);

  /// Notes that the pod was refused on all of `candidates`.
  void wait_for_room(const cluster::Pod& pod, const tenancy::Standing& standing,
                     std::span<const Candidate> candidates);

  // preempt.cpp

  [[nodiscard]] bool fits_without(const cluster::Pod& pod, const tenancy::Standing& standing,
                                  const cluster::Ledger::Entry& entry,
                                  const cluster::Ledger::Choice& gone_from_node);
  /// True if the pod would fit on one of `candidates` once the victims evicted for it have left.
  [[nodiscard]] bool awaits_victims(const cluster::Pod& pod, const tenancy::Standing& standing,
                                    std::span<const Candidate> candidates);
};

}  // namespace slicefit::engine
