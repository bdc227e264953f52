#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "slicefit/cluster/pod.hpp"
#include "slicefit/placement/refusal.hpp"
#include "slicefit/placement/worth.hpp"

namespace slicefit::replay {

/// What became of one pod. `node` is empty if it was refused.
struct Decision {
  std::string pod;
  std::string node;
  std::vector<cluster::Device> devices;
};

/// The placements file: `pod,event,node,gpus,mig_start`.
[[nodiscard]] std::string placements_csv(std::span<const Decision> decisions);

/// The pods of one size.
struct SizeTally {
  double cards = 0;  ///< Of one such pod.
  std::size_t pods = 0;
  std::size_t refused = 0;
  double waited_seconds = 0;  ///< By all that were placed.
};

/// The cluster at one point of a run.
struct Sample {
  double position = 0;  ///< The load so far in `fill` mode, and else seconds since the first pod.
  double allocated_cards = 0;
  placement::Stranded stranded{};
  double empty_nodes = 0;
  std::size_t waiting_pods = 0;
  std::size_t refused_pods = 0;
};

/// What one policy made of one workload. Pods of the warm-up are not counted.
struct Result {
  double capacity_cards = 0;
  /// At the end in `fill` mode, and else the mean up to the last arrival.
  Sample level{};
  /// What was allocated when the requests so far first reached the capacity, if they did.
  std::optional<double> allocated_at_full_load{};

  std::size_t placed_pods = 0;
  std::size_t refused_pods = 0;
  double asked_compute = 0;  ///< In cards; a MIG instance counts by its compute slices.
  double refused_compute = 0;
  std::map<std::string, SizeTally> by_size{};
  std::map<placement::Refusal, std::size_t> refused_by_reason{};

  std::optional<double> mean_wait_seconds{};  ///< Of the GPU pods placed, in `queue` mode.
  std::optional<double> p95_wait_seconds{};

  std::size_t linked_pods = 0;     ///< Placed on several cards whose links are known.
  std::size_t nvlink_pods = 0;     ///< Those of them with NVLink between every two cards.
  double bottleneck_gb_per_s = 0;  ///< Summed over the linked pods.

  std::optional<double> cards_needed{};

  // Only if details were asked for.
  std::vector<Decision> decisions{};
  std::vector<Sample> curve{};
  std::vector<cluster::NodeState> fullest{};  ///< The nodes at the sample with most allocated.
};

}  // namespace slicefit::replay
