#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "slicefit/cluster/pod.hpp"
#include "slicefit/placement/refusal.hpp"

namespace slicefit::tenancy {

/// A class of work, chosen by a pod's `slicefit.io/class` label.
struct WorkClass {
  std::string name{};
  std::vector<cluster::Isolation> isolations{};  ///< Most wanted first; empty accepts any.
  bool preemptible = true;
  int min_nodes = 1;  ///< How many nodes the replicas of one workload are to span.

  bool operator==(const WorkClass&) const = default;
};

struct Team {
  std::string name{};
  std::vector<std::string> namespaces{};
  std::int64_t guaranteed_micro = 0;
  std::optional<std::int64_t> limit_micro{};

  bool operator==(const Team&) const = default;
};

/// With no classes, the class label means nothing; with no teams, the team label likewise.
struct Options {
  std::vector<WorkClass> classes{};
  std::vector<Team> teams{};

  bool operator==(const Options&) const = default;
};

/// What the settings make of one pod.
struct Standing {
  cluster::Request request{};  ///< With the isolations of its class.
  std::string team{};          ///< The team that is charged; empty for none.
  std::optional<std::int64_t> limit_micro{};
  bool preemptible = true;
  int min_nodes = 1;
  std::string workload{};  ///< Empty unless its replicas are to span nodes.
  /// Why it may not be placed anywhere. Never set for a pod without GPUs.
  std::optional<placement::Refusal> refusal{};
};

[[nodiscard]] Standing standing_of(const cluster::Pod& pod, const Options& options);

}  // namespace slicefit::tenancy
