#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "slicefit/cluster/ledger.hpp"

#include "context.hpp"
#include "state/freed.hpp"
#include "state/gangs.hpp"
#include "state/job.hpp"
#include "state/trees.hpp"

namespace slicefit::engine {

using Entry = cluster::Ledger::Entry;
using Entries = std::vector<const Entry*>;
using BudgetsPtr = std::shared_ptr<const std::vector<cluster::Budget>>;

/// A pod that we have heard of.
struct PodState {
  PodPtr pod{};
  std::uint64_t sequence = 0;
  Instant first_heard{};
  Instant last_heard{};
  Instant bound_at{};             ///< Since when it has held its node.
  Instant shielded_until{};       ///< An eviction of it has been refused.
  bool watched = false;           ///< A list or watch has shown it, so one will also show it go.
  bool was_tried = false;         ///< A scheduler has come to it.
  bool may_have_victims = false;  ///< We have let the scheduler preempt for it.
  /// Its nominated node, if that is not one where the scheduler has preempted. `pod` then has none.
  std::string planned_node{};
  timing::RunTime run_time{};
  /// The age at which it has outlived most pods like it. That is never put off once it runs, since
  /// its own age raises the estimate.
  double overdue_seconds = timing::kForever;
  bool is_idle = false;  ///< For longer than its class allows.
  /// It is made in place of a pod that was evicted as idle, and so is not to take its cards back.
  bool follows_idle = false;

  [[nodiscard]] Age age() const { return {pod->created, sequence}; }
};

[[nodiscard]] cluster::Holding holding_for(const cluster::Pod& pod,
                                           const tenancy::PodPolicy& policy, std::string node,
                                           cluster::HoldState state);

/// The nodes, the pods and their gangs, and who holds what. It alone changes the ledger.
class ClusterState {
 public:
  ClusterState(const Context& context, Freed& freed) : context_(context), freed_(freed) {}

  [[nodiscard]] const cluster::Ledger& ledger() const { return ledger_; }
  void subscribe(cluster::NodeSet& changed) { ledger_.subscribe(changed); }

  /// True once a complete list of nodes and one of pods have come, and of claims if they count.
  [[nodiscard]] bool ready() const { return has_nodes_and_pods() && claims_listed_; }
  [[nodiscard]] bool has_nodes_and_pods() const { return nodes_listed_ && pods_listed_; }
  void claims_were_listed() { claims_listed_ = true; }
  void nodes_were_listed() { nodes_listed_ = true; }
  /// True the first time.
  bool pods_were_listed() { return !std::exchange(pods_listed_, true); }

  // Nodes.

  /// False if nothing has changed that decides who may run there.
  bool put_node(cluster::NodePtr node);
  void remove_node(const std::string& name);
  /// One node for each make-up of cards.
  [[nodiscard]] std::vector<cluster::NodePtr> node_kinds() const;
  /// Counts the times that those have changed.
  [[nodiscard]] std::uint64_t kinds_version() const { return kinds_version_; }
  /// The cards of all nodes, and the memory of the largest.
  [[nodiscard]] cluster::Charge capacity() const;
  [[nodiscard]] const Trees& trees() const { return trees_; }

  // Pods.

  /// Null for a pod that has lately gone, so that a slow copy of it cannot bring it back.
  const PodState* put_pod(cluster::Pod pod, bool watched);
  /// Releases what it holds. With `for_good` it is remembered for a while as gone.
  void remove_pod(const std::string& uid, bool for_good);
  /// The pods that only a verb has told us of, long ago, and that hold nothing.
  [[nodiscard]] std::vector<std::string> take_forgotten();
  [[nodiscard]] const PodState* find(const std::string& uid) const;
  [[nodiscard]] const cluster::Pod& pod(const std::string& uid) const { return *pods_.at(uid).pod; }
  [[nodiscard]] const std::unordered_map<std::string, PodState>& pods() const { return pods_; }

  void note_victims(const std::string& uid) { pods_.at(uid).may_have_victims = true; }

  void set_run_time(const std::string& uid, const timing::RunTime& run);
  /// False if no pod's end is known or can be guessed.
  [[nodiscard]] bool knows_any_end() const { return known_ends_ > 0; }

  void set_idle(const std::string& uid, bool is_idle);
  [[nodiscard]] bool has_idle_pods() const { return idle_pods_ > 0; }

  /// Notes that this scheduler calls us. True if that is news.
  bool add_scheduler(const std::string& name);
  [[nodiscard]] bool is_our_scheduler(const std::string& name) const {
    return name.empty() || schedulers_.contains(name);
  }

  // Holdings.

  /// Quicker than `find`. A pod outlasts what it holds.
  [[nodiscard]] static const PodState& owner_of(const cluster::Holding& held) {
    return *static_cast<const PodState*>(held.context);
  }
  /// Replaces what the pod held before.
  void hold(cluster::Holding holding);
  /// Charges a pod that the API server shows on a node.
  void hold_as_bound(const cluster::Pod& pod);
  void set_state(const std::string& uid, cluster::HoldState state);
  void release(const std::string& uid);
  /// Charges every holding, and sizes every gang, as the settings now say.
  void apply_settings();
  /// The teams whose pods of a guaranteed shape have come or gone.
  [[nodiscard]] std::set<std::string> take_changed_shapes() {
    return std::exchange(changed_shapes_, {});
  }

  void mark_evicted(const std::string& uid, bool is_for_idleness = false);
  /// False if it was not being evicted.
  bool unmark_evicted(const std::string& uid, Instant shielded_until);
  /// Those that do not show as terminating yet.
  [[nodiscard]] const std::set<std::string>& evicted() const { return evicted_; }

  // Gangs.

  [[nodiscard]] Gangs& gangs() { return gangs_; }
  [[nodiscard]] const Gangs& gangs() const { return gangs_; }
  /// It goes by our own copy of the pod.
  [[nodiscard]] bool in_gang(const cluster::Pod& pod) const {
    const PodState* state = pod.gang.name.empty() ? nullptr : find(pod.ref.uid);
    return state != nullptr && state->pod->gang.size > 1;
  }
  /// Brings the size in its members up to date. Gives those in which it has changed.
  std::vector<std::string> resize(const std::string& gang);

  // What else plans rest on. Each is null or false until it has been listed.

  void await_optional_lists();
  void set_budgets(BudgetsPtr budgets) { budgets_ = std::move(budgets); }
  [[nodiscard]] const BudgetsPtr& budgets() const { return budgets_; }
  /// True if that has changed where any volume can be used.
  bool put_volumes(const std::vector<cluster::Volume>& volumes, bool whole_list);
  [[nodiscard]] bool knows_volumes() const { return volumes_listed_; }
  /// Null if any node will do, as far as we know.
  [[nodiscard]] const cluster::Volume* volume_of(const std::string& claim) const;

 private:
  void count_node(const cluster::NodePtr& node, int sign);
  void store(PodState& state, cluster::Pod pod);
  void note_change(const cluster::Holding& held);

  const Context& context_;
  Freed& freed_;
  cluster::Ledger ledger_;
  bool nodes_listed_ = false;
  bool pods_listed_ = false;
  bool claims_listed_ = true;

  std::map<base::Fingerprint, std::pair<int, cluster::NodePtr>> kinds_;  ///< With how many.
  std::uint64_t kinds_version_ = 0;

  std::unordered_map<std::string, PodState> pods_;
  std::uint64_t sequence_ = 0;
  int known_ends_ = 0;
  int idle_pods_ = 0;
  std::map<std::string, Instant> reclaimed_;  ///< The controllers of evicted idle pods, until when.
  std::deque<std::pair<Instant, std::string>> unwatched_;  ///< With when each is forgotten.
  std::unordered_set<std::string> gone_;
  std::deque<std::pair<Instant, std::string>> gone_until_;
  std::set<std::string> schedulers_{"slicefit"};
  std::set<std::string> evicted_;
  std::set<std::string> changed_shapes_;

  Gangs gangs_{context_};
  Trees trees_{context_, ledger_};

  BudgetsPtr budgets_ = std::make_shared<BudgetsPtr::element_type>();
  std::unordered_map<std::string, cluster::Volume> volumes_;  ///< By claim.
  bool volumes_listed_ = true;
};

}  // namespace slicefit::engine
