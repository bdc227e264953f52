#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "slicefit/cluster/holding.hpp"
#include "slicefit/placement/refusal.hpp"
#include "slicefit/sizing/memory.hpp"

namespace slicefit::tenancy {

/// A class of work, chosen by a pod's `slicefit.io/class` label.
struct WorkClass {
  std::string name{};
  std::vector<cluster::Isolation> isolations{};  ///< Most wanted first; empty accepts any.
  bool preemptible = true;
  int min_nodes = 1;              ///< How many nodes the replicas of one workload are to span.
  std::optional<bool> movable{};  ///< By defragmentation; as `preemptible` if not given.
  std::optional<std::chrono::seconds> max_run_time{};
  std::optional<std::chrono::seconds> reclaim_idle_after{};

  bool operator==(const WorkClass&) const = default;
};

/// A quota in cards or in GPU memory, on one model or on all.
struct Bound {
  std::string model{};
  bool in_memory = false;
  std::int64_t amount = 0;  ///< Millionths of a card, or MiB.
  std::string model_as_written{};

  bool operator==(const Bound&) const = default;
};

/// A guarantee of room for `count` pods that each ask for just this on one node.
struct Shape {
  std::string name{};  ///< For people, and unique in its team.
  cluster::Request request{};
  int count = 1;

  bool operator==(const Shape&) const = default;
};

struct Team {
  std::string name{};
  std::vector<std::string> namespaces{};  ///< Names, or patterns as a shell has them.
  std::int64_t guaranteed_micro = 0;      ///< In cards of any model, as is the next.
  std::optional<std::int64_t> limit_micro{};
  std::vector<Bound> guarantees{};  ///< Those in memory or by model, as are the next.
  std::vector<Bound> limits{};
  std::vector<Shape> shapes{};
  double weight = 1;                 ///< Its fair share, beside its siblings' weights.
  std::vector<std::string> above{};  ///< Its parent, that one's parent, and so on.
  bool is_department = false;        ///< It is a parent.

  [[nodiscard]] const std::string& root() const { return above.empty() ? name : above.back(); }
  bool operator==(const Team&) const = default;
};

/// A team and the departments above it, nearest first.
using Lineage = std::vector<const Team*>;

/// Who may use reserved room until its job needs it.
enum class Backfill : std::uint8_t {
  never,
  limits,     ///< Jobs whose hard limit ends them in time.
  estimates,  ///< Those too that are likely to end in time.
};

/// With no classes, the class label means nothing; with no teams, the team label likewise.
struct Options {
  std::vector<WorkClass> classes{};
  std::vector<Team> teams{};

  std::optional<std::chrono::seconds> reserve_after = std::chrono::minutes(1);
  /// How long a reservation keeps others out while none of the pods in its way leaves.
  std::optional<std::chrono::seconds> patience = std::chrono::minutes(30);
  bool orders_by_run_time = true;  ///< Else jobs of equal rank go by age alone.
  Backfill backfill = Backfill::estimates;
  std::chrono::seconds half_life = std::chrono::hours(1);  ///< Of a team's past use.
  std::vector<std::string> kueue_namespaces{"*"};          ///< Where Kueue's labels are believed.
  std::vector<std::string> levels{};  ///< The node labels of the switch tree, widest first.
  bool levels_are_preset = false;
  bool infers_gangs = true;
  std::chrono::seconds gang_hold = std::chrono::minutes(1);
  /// How long a gang may run short of members before it is ended.
  std::optional<std::chrono::seconds> gang_timeout = std::chrono::minutes(5);
  bool preempts_by_priority = true;
  std::chrono::seconds min_run_time{};
  bool defrags_by_itself = false;
  bool frees_cards = true;   ///< Else defragmentation moves pods only to admit one that waits.
  bool frees_nodes = false;  ///< By itself, whatever the two above say.
  std::optional<int> moves_per_hour = 10;
  std::optional<int> moves_per_hundred_pods{};

  sizing::Options sizing{};

  /// Null if there is none of that name.
  [[nodiscard]] const Team* team(const std::string& name) const;
  /// Empty if there is none of that name.
  [[nodiscard]] Lineage lineage(const std::string& name) const;
  /// True if the team of this name is `other`, or lies below it.
  [[nodiscard]] bool is_under(const std::string& name, const Team& other) const;
  /// Null if there is none of that name.
  [[nodiscard]] const WorkClass* work_class(const std::string& name) const;
  [[nodiscard]] bool trusts_kueue(const cluster::Pod& pod) const;
  /// True if Kueue has admitted the pod, as far as we believe its labels.
  [[nodiscard]] bool is_kueues(const cluster::Pod& pod) const {
    return pod.from_kueue && trusts_kueue(pod);
  }
  bool operator==(const Options&) const = default;
};

/// What the settings make of one pod.
struct PodPolicy {
  cluster::Request request{};    ///< With the isolations of its class.
  std::string team{};            ///< The team that is charged; empty for none.
  const Team* quota = nullptr;   ///< That team, in the options that the policy was made from.
  const Shape* shape = nullptr;  ///< The one of the team's shapes that the pod has, if any.
  bool exempt = false;  ///< Kueue has admitted it, so no quota or queue of ours holds it back.
  bool preemptible = true;
  bool movable = true;
  int min_nodes = 1;
  std::string workload{};  ///< Empty unless its replicas are to span nodes.
  /// Why it may not be placed anywhere. Never set for a pod without GPUs.
  std::optional<placement::Refusal> refusal{};
  std::string detail{};  ///< What is wrong with its request, or else what its model needs.
  Lineage lineage{};     ///< It begins with `quota`.
  base::Shared<cluster::Revision> revision{};  ///< As in `Holding`.

  [[nodiscard]] std::string shape_name() const { return shape != nullptr ? shape->name : ""; }
};

/// The team that is charged for the pod; null if there is none.
[[nodiscard]] const Team* team_of(const cluster::Pod& pod, const Options& options);

[[nodiscard]] PodPolicy policy_of(const cluster::Pod& pod, const Options& options);

}  // namespace slicefit::tenancy
