#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/replay/trace_writer.hpp"

// Made-up clusters and workloads, so that replay needs no download. A seed repeats them.
namespace slicefit::replay {

struct Recipe {
  std::string workload{};  ///< One of `workload_names`.
  std::size_t nodes = 0;
  std::size_t pods = 0;
  double load = 0;  ///< What is asked for at any time, as a part of the GPU capacity.
  std::uint64_t seed = 1;
  std::string mix{};    ///< For `mig`: one of `mix_names`.
  std::string links{};  ///< For `training`: one of `link_names`.
};

[[nodiscard]] std::vector<std::string> workload_names();
[[nodiscard]] std::vector<std::string> mix_names();
[[nodiscard]] std::vector<std::string> link_names();

struct Generated {
  std::vector<cluster::NodePtr> nodes;
  std::vector<PodRow> pods;
};

/// Arrivals are Poisson, and lifetimes log-normal with a mean of an hour.
[[nodiscard]] Generated generate(const Recipe& recipe, const hardware::Catalogue& catalogue);

/// The links of a machine with this many cards, by one of `link_names`.
[[nodiscard]] hardware::Topology made_up_links(std::string_view name, std::size_t cards);

}  // namespace slicefit::replay
