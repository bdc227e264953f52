#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "slicefit/engine/messages.hpp"
#include "slicefit/engine/views.hpp"
#include "slicefit/placement/worth.hpp"
#include "slicefit/tenancy/quota.hpp"

namespace slicefit::engine {

struct Options {
  placement::Weights weights{};
  cluster::Policy policy = cluster::Policy::pack;  ///< For pods that choose none.
  bool fast_path = false;
  /// In a smaller cluster, the write of a nomination costs more than the pass that it spares.
  std::size_t nominates_from_nodes = 300;
  tenancy::Options tenancy{};
  bool evicts = true;  ///< False for a replay in which no pod is preempted.
  /// False for a baseline: a gang then takes the tightest domain, and a lone pod ignores the tree.
  bool keeps_domains_whole = true;
  bool forecasts_starts = true;  ///< False for a replay that would not report them.

  bool operator==(const Options&) const = default;
};

/// Routes events to the engine's parts, and runs the cycle. An event and the time go in, and a
/// reply comes out. After any call that is not const, call `run_cycle` for the effects.
/// It has no threads, sockets or clock, and is not thread-safe: guard it with one mutex.
class Engine {
 public:
  /// `baseline`, if given, ranks placements in place of slicefit's own objective, and no prices
  /// are learned.
  explicit Engine(Options options, std::shared_ptr<const placement::Objective> baseline = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // What the cluster looks like. Each call is safe to repeat.

  void replace_nodes(std::vector<cluster::NodePtr> nodes);
  void put_node(cluster::NodePtr node);
  void remove_node(const std::string& name);
  /// `pods` is a complete list that was asked for at `listed`. Pods first heard of since then stay.
  void replace_pods(const std::vector<cluster::Pod>& pods, Instant listed, Instant now);
  /// The same for a list whose pods have been put as they came, so that it never has to be held
  /// whole. Gives how many pods that held room were not on it.
  std::size_t keep_only_pods(const std::unordered_set<std::string>& uids, Instant listed,
                             Instant now);
  /// False if the pod is bound and the ledger does not hold it there.
  [[nodiscard]] bool accounts_for(const cluster::Pod& pod) const;
  void put_pod(const cluster::Pod& pod, Instant now);
  void remove_pod(const std::string& uid, Instant now);
  /// False until a complete list of nodes and one of pods have come. No GPU is given out before.
  [[nodiscard]] bool ready() const;

  /// For a cluster whose pods another scheduler binds: nobody is woken, evicted or kept room for.
  void only_observe();
  /// What rests on one of the next four waits until that has been called with a whole list.
  void await_optional_lists();
  /// All the disruption budgets.
  void set_budgets(std::vector<cluster::Budget> budgets);
  /// Groups of one kind, as one version of its API shows them.
  void put_groups(std::string_view kind, std::string_view api,
                  const std::vector<cluster::Group>& groups, bool whole_list);
  /// A volume that is gone is put with no terms.
  void put_volumes(const std::vector<cluster::Volume>& volumes, bool whole_list);

  /// Slices, classes, taint rules or claims. Gives the nodes that this has changed.
  std::vector<cluster::NodePtr> put_dra(dra::Update update, Instant now);
  /// With the asks and devices of its claims.
  [[nodiscard]] cluster::Pod with_claims(const cluster::Pod& pod) const;
  /// With the cards of its slices. Null if it is not known.
  [[nodiscard]] cluster::NodePtr node(const std::string& name) const;

  // The scheduler's verbs.

  /// Passes the nodes where the pod fits, and holds the best one for it. `asked` is when the
  /// scheduler made this call, which bounds how long it can be told to wait.
  [[nodiscard]] FilterReply filter(const cluster::Pod& given, NodeNames nodes, Instant asked,
                                   Instant now);
  /// Call it after a filter call that has passed one node, and keep that answer back for as long as
  /// it gives a time: call it again after the next event, or then. It nominates the pods that the
  /// scheduler will try next.
  [[nodiscard]] std::optional<Instant> nominate_next(Instant asked, Instant now);
  /// The positions of the nodes where the pod fits, best first.
  [[nodiscard]] std::vector<std::size_t> prioritize(const cluster::Pod& given,
                                                    NodeNames nodes) const;
  /// Scores a node that has changed for the requests that have come lately, so that the next calls
  /// need not. It changes no answer.
  void rescore(const std::string& node) const;
  /// Changes when a node's state, the prices or the settings do.
  [[nodiscard]] std::uint64_t stamp() const;
  /// The nodes where evicting the victims is allowed, not needlessly dear, and would make the pod
  /// fit, each with any further victims that this takes. Pass the result to `finish_preempt`.
  [[nodiscard]] Deferred<Victims> begin_preempt(const cluster::Pod& given, const Victims& proposed,
                                                Instant now);
  void finish_preempt(const std::string& uid, const Victims& proposed, const Victims& allowed,
                      Instant now);
  /// Chooses the GPUs of a claim on the node that the scheduler has picked, and takes them.
  [[nodiscard]] dra::Verdict allocate(const dra::Review& review, Instant now);
  /// True while an allocation that we have allowed may yet be written.
  [[nodiscard]] bool awaits_allocations() const;
  /// Checks again that the pod fits, and takes its devices.
  [[nodiscard]] BindStep begin_bind(const cluster::PodRef& pod, const std::string& node);
  void finish_bind(const std::string& uid, WriteResult result, const std::string& error,
                   Instant now);

  /// Tells the engine of a pod that was read on its own and not through the watch.
  void introduce(const cluster::Pod& pod, Instant now);

  // In place of the verbs, where there is no kube-scheduler. See `Standalone`.

  /// Puts a pod in the queue, with or without GPUs.
  void submit(const cluster::Pod& given);
  /// Binds a pod for which room is held. Nothing if there is none.
  std::optional<WriteBinding> start(const std::string& uid);
  /// The pod leaves, and may come again under its UID. Gives it, if it was there.
  std::shared_ptr<const cluster::Pod> withdraw(const std::string& uid);
  /// For a pod that waits: the refusal that came closest.
  [[nodiscard]] placement::Refusal why_waiting(const std::string& uid) const;

  // Time, settings, and answers to effects.

  /// Admits the jobs that fit, and sees to the reservations. Gives the effects that have come up
  /// since the last call. Its work is bounded: what is left over waits for the next call.
  [[nodiscard]] std::vector<Effect> run_cycle();
  /// Lets time pass. Call it several times a second, or else at each `next_deadline`.
  void tick(Instant now);
  /// Says what the API server's clock shows at `now`. Without it, a pod's age counts from when the
  /// engine first saw it.
  void set_wall_clock(double seconds_since_1970, Instant now);
  /// When the queue next has work to do if nothing happens; the maximum for never.
  [[nodiscard]] Instant next_deadline() const;
  /// Has prices learned again if they have been out of date for a while.
  void refresh_prices(Instant now);
  void configure(Options options);
  void set_avoidance(Avoidance avoidance);
  /// By full name. It replaces all that has been said before.
  void set_idle(const std::map<std::string, Idleness>& pods, Instant now);
  void set_prices(placement::PricesPtr prices, const Rescored& rescored = {});
  /// The few moves that would admit waiting pods or free whole cards, within the budget.
  [[nodiscard]] Deferred<Plans> plan_defrag() const;
  /// The fewest moves that would empty nodes, within the budget: one plan for each node. Throws
  /// InputError for a name that no GPU node has.
  [[nodiscard]] Deferred<Plans> plan_defrag(const NodesToFree& wanted) const;
  /// Checks the plans against the cluster as it is now, and acts on those that still hold. Gives
  /// their evictions, which come out as effects too.
  std::vector<Evict> carry_out(const Plans& plans, Instant now);
  /// False once the pod for which these are evicted no longer waits.
  [[nodiscard]] bool is_wanted(const Evict& effect) const;
  /// False once the scheduler has come to the pod.
  [[nodiscard]] bool is_wanted(const Nominate& effect) const;
  /// No pod is nominated for a while.
  void nomination_failed(Instant now);
  /// `pod` is the pod as the API server had it after the write, or nothing if it is gone.
  void settled(const Settle& effect, const std::optional<cluster::Pod>& pod, Instant now);
  void settled(const dra::Chore& effect, std::optional<dra::Claim> claim, Instant now);
  /// `shield` keeps the pod from being picked again for a while.
  void eviction_failed(const std::string& uid, bool shield);
  /// Gives the forecasts that are the first for their jobs. Later ones are corrected by how these
  /// turn out.
  std::vector<ExpectedStart> note_starts(const Starts& starts);
  /// Takes over the run times that were learned elsewhere, where they rest on as many runs as ours.
  void prime(const timing::Records& records);
  /// No pod is moved until `remember` has been called.
  void await_memory();
  void remember(Memory memory, Instant now);
  [[nodiscard]] Memory memory() const;

  // Reading.

  /// With `tenants_on`, only those nodes have their tenants listed, which is much quicker.
  [[nodiscard]] Snapshot snapshot(const std::set<std::string>* tenants_on = nullptr) const;
  [[nodiscard]] std::vector<TenantView> tenants_of(const std::string& node) const;
  /// `part` is in lower case, and of a pod's "namespace/name", as for the next.
  [[nodiscard]] std::set<std::string> nodes_with_pod(std::string_view part) const;
  [[nodiscard]] Waiters waiters(std::string_view part, std::size_t first) const;
  /// Up to `most` of the nodes that have changed since they were last taken, with their tenants.
  /// One that has gone has only its order. It changes no decision, and is for one reader only.
  [[nodiscard]] std::vector<NodeView> take_changed_nodes(std::size_t most) const;
  /// Of a larger cluster it gives an even sample.
  [[nodiscard]] RecentWork recent_work(std::size_t most_nodes, std::size_t most_pods) const;
  /// Visits every node, with no copy made.
  void each_node(const std::function<void(const cluster::NodeState&)>& visit) const;
  [[nodiscard]] std::optional<Explanation> explain(const std::string& ns,
                                                   const std::string& name) const;
  /// When the waiting jobs should start.
  [[nodiscard]] Deferred<Starts> forecast_starts() const;
  /// Ends the process if the parts disagree. Call it only right after a cycle, which does so itself
  /// now and then.
  void check_invariants() const;

  /// Defined for the engine's own files.
  struct Parts;

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace slicefit::engine
