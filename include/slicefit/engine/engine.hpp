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
  tenancy::Options tenancy{};

  bool operator==(const Options&) const = default;
};

/// Owns holds, binds and wake-ups. An event and the time go in; a reply and effects come out.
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
  [[nodiscard]] bool knows_node(const std::string& name) const;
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
  /// Evictions and gangs wait until both of the next two have been called.
  void await_budgets_and_groups();
  /// All the disruption budgets; and the sizes of all PodGroups, by full name.
  void set_budgets(std::vector<cluster::Budget> budgets);
  void set_groups(std::map<std::string, int> sizes);

  // The scheduler's verbs.

  /// Passes the nodes where the pod fits, and holds the best one for it. `asked` is when the
  /// scheduler made this call, which bounds how long it can be told to wait.
  [[nodiscard]] FilterReply filter(const cluster::Pod& pod, NodeNames nodes, Instant asked,
                                   Instant now);
  /// The positions of the nodes where the pod fits, best first.
  [[nodiscard]] std::vector<std::size_t> prioritize(const cluster::Pod& pod, NodeNames nodes);
  /// Scores a node that has changed for the requests that have come lately, so that the next calls
  /// need not. It changes no answer.
  void rescore(const std::string& node);
  /// Changes when a node's state, the prices or the settings do.
  [[nodiscard]] std::uint64_t stamp() const;
  /// The nodes where evicting the victims is allowed and would make the pod fit, each with any
  /// further victims that this takes.
  [[nodiscard]] Victims preempt(const cluster::Pod& pod, const Victims& victims, Instant now);
  /// Checks again that the pod fits, and takes its devices.
  [[nodiscard]] BindStep begin_bind(const cluster::PodRef& pod, const std::string& node);
  void finish_bind(const std::string& uid, WriteResult result, const std::string& error,
                   Instant now);

  /// Tells the engine of a pod that was read on its own and not through the watch.
  void introduce(const cluster::Pod& pod, Instant now);

  /// Filter, prioritize and bind in one step over every node, for replay. Here CPU and memory bind
  /// pods without GPUs too, as no scheduler has checked them. If the pod fits nowhere, it gives the
  /// refusal that came closest.
  std::variant<WriteBinding, placement::Refusal> schedule(const cluster::Pod& pod);
  /// A pod that was given to `schedule` leaves, or gives up.
  void withdraw(const std::string& uid);

  /// As `schedule`, for all of a gang or none of it. Nothing if it does not fit.
  std::vector<WriteBinding> schedule_gang(std::span<const cluster::Pod> members);

  // The queue's decisions one at a time, for replay. Each is about pods that `schedule` refused.

  /// Lets past use fade, and keeps the guaranteed shapes' places.
  void advance(Instant now);
  [[nodiscard]] Rank rank(const cluster::Pod& pod);
  /// Makes room at once by moving up to `most_moves` pods, or else by evicting. Gives those pods.
  std::vector<Eviction> make_room(std::span<const cluster::Pod> members, std::size_t most_moves,
                                  bool may_evict);
  /// Keeps room for the pods as it comes free. False if enough room is kept for others already.
  bool reserve(std::span<const cluster::Pod> members);
  void end_reservations();

  /// The few moves that would admit waiting pods or free whole cards. With `apply` they come out as
  /// effects too, and are bounded by what is left of the hour's budget.
  [[nodiscard]] std::vector<Evict> defrag(bool apply, Instant now);

  // Time, settings, and answers to effects.

  /// Expires holds, and finds the pods to wake. Call it several times a second.
  void tick(Instant now);
  void configure(Options options);
  void set_avoidance(Avoidance avoidance);
  void set_prices(placement::PricesPtr prices, const Rescored& rescored = {});
  /// `pod` is the pod as the API server had it after the write, or nothing if it is gone.
  void settled(const Settle& effect, const std::optional<cluster::Pod>& pod, Instant now);
  /// `shield` keeps the pod from being picked again for a while.
  void eviction_failed(const std::string& uid, bool shield);
  [[nodiscard]] const tenancy::PastUse& past_use() const;
  void set_past_use(tenancy::PastUse past);
  /// The effects that have come up since the last call.
  [[nodiscard]] std::vector<Effect> take_effects();

  /// With `tenants_on`, only those nodes have their tenants listed, which is much quicker.
  [[nodiscard]] Snapshot snapshot(const std::set<std::string>* tenants_on = nullptr) const;
  [[nodiscard]] std::vector<TenantView> tenants_of(const std::string& node) const;
  /// Of a larger cluster it gives an even sample.
  [[nodiscard]] RecentWork recent_work(std::size_t most_nodes, std::size_t most_pods) const;
  /// Visits every node, with no copy made.
  void each_node(const std::function<void(const cluster::NodeState&)>& visit) const;
  [[nodiscard]] std::optional<Explanation> explain(const std::string& ns, const std::string& name);

  /// Defined for the engine's own files.
  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace slicefit::engine
