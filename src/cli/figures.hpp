#pragma once

#include <span>

#include "slicefit/replay/study.hpp"

#include "output.hpp"

namespace slicefit::cli {

/// The means of every measure over the runs, with their spread and each run's own figures.
[[nodiscard]] Json figures_json(std::span<const replay::Result> runs);

/// Null for nothing.
[[nodiscard]] Json mean_json(const std::optional<replay::Spread>& spread);

}  // namespace slicefit::cli
