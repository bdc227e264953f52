#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "slicefit/engine/engine.hpp"

namespace slicefit::replay {

/// What became of one pod. `node` is empty if it was refused.
struct Decision {
  std::string pod;
  std::string node;
  std::vector<cluster::Device> devices;
};

struct FillResult {
  std::string policy{};
  std::vector<Decision> decisions{};
  double capacity_cards = 0;
  double requested_cards = 0;
  double allocated_cards = 0;
  /// What was allocated when the requests so far first reached the capacity, if they did.
  std::optional<double> allocated_at_full_load{};
  placement::Stranded stranded{};
  std::size_t empty_nodes = 0;
  std::size_t refused_pods = 0;
  std::map<std::string, std::size_t> refused_by_size{};
  std::map<placement::Refusal, std::size_t> refused_by_reason{};
};

/// Pods arrive in order and never leave; one that fits nowhere is dropped.
/// Throws InputError for a policy that `policy_names` does not list.
[[nodiscard]] FillResult fill(const std::vector<cluster::NodePtr>& nodes,
                              std::span<const cluster::Pod> pods, const std::string& policy,
                              const engine::Options& options);

/// The pods shuffled, then topped up with draws from them, or thinned, until they ask for `load`
/// times the nodes' GPU capacity.
[[nodiscard]] std::vector<cluster::Pod> shuffle_to_load(const std::vector<cluster::NodePtr>& nodes,
                                                        std::vector<cluster::Pod> pods,
                                                        std::optional<double> load,
                                                        std::uint64_t seed);

/// The placements file: `pod,event,node,gpus,mig_start`.
[[nodiscard]] std::string placements_csv(std::span<const Decision> decisions);

}  // namespace slicefit::replay
