#pragma once

#include <cstddef>
#include <span>
#include <vector>

// Which of some causes, if any, made a service slower than its own load explains.
namespace slicefit::insight {

struct Observation {
  double latency = 0;  ///< Above 0, in any unit; as is the load.
  double load = 0;
};

/// For each observation, whether a possible cause held.
using Cue = std::vector<bool>;

struct Slowdown {
  std::size_t cue = 0;
  double ratio = 1;     ///< Of the latency with the cause to that without, at the same load.
  double log_odds = 0;  ///< Of that against no slowdown, as a natural logarithm.
  std::vector<std::size_t> alike{};  ///< The cues that explain it about as well.
};

/// `observations` are in the order of time. The strongest cause comes first, and each later one
/// is judged by what the earlier ones leave unexplained. docs/neighbours.md gives the method.
[[nodiscard]] std::vector<Slowdown> find_slowdowns(std::span<const Observation> observations,
                                                   std::span<const Cue> cues, double least_ratio);

}  // namespace slicefit::insight
