#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/replay/study.hpp"

namespace slicefit::replay {

/// The part of a trace that `tune` and `layout` search on. The rest is for checking the winner.
inline constexpr double kSearchedPart = 0.6;

/// The first part of the trace. Throws InputError if it has too few pods to be split.
[[nodiscard]] Scenario searched_part(const Scenario& trace);
/// The rest. Pods with times run on from the first part, which is their uncounted warm-up.
[[nodiscard]] Scenario held_out_part(const Scenario& trace);

struct Goal {
  std::string_view name;
  std::string_view measure;
};

[[nodiscard]] std::span<const Goal> all_goals();

struct Tuning {
  std::string goal{};
  std::optional<double> load{};
  std::uint64_t seed = 1;
  std::size_t trials = 0;
};

struct Tuned {
  const Measure* measure = nullptr;
  placement::Weights best{};  ///< On the searched part.
  double searched_gain = 0;   ///< In the measure's unit, and positive for the better.

  // On the held-out part, with the same seeds for both.
  Study::Entry before{};
  Study::Entry after{};
  double gain = 0;
  double noise = 0;  ///< Half the width of the gain's 95% confidence interval.

  [[nodiscard]] bool beyond_noise() const { return gain > noise; }
};

/// Searches the weights, starting from those in `options`. The result depends on the arguments
/// alone, however many cores there are. Throws InputError if the trace cannot show the goal.
[[nodiscard]] Tuned tune(const Scenario& trace, const engine::Options& options,
                         const Tuning& tuning, base::Progress* progress);

}  // namespace slicefit::replay
