#pragma once

#include <optional>

#include "slicefit/replay/simulation.hpp"

// How much is left to win. Both bounds ignore CPU, memory, node boundaries and the models that a
// pod names, so they are loose where those bind.
namespace slicefit::replay {

/// The load, in percent, above which no packing holds every pod of the workload's mix: what is
/// asked for, over the cards that the cutting-stock LP needs for it. Nothing without GPU pods.
[[nodiscard]] std::optional<double> ceiling_percent(const Scenario& scenario);

/// The percentage of the compute asked for that is refused even if every MIG card may be cut up
/// anew, for free, before each arrival. Nothing unless all GPU pods ask for MIG profiles, and the
/// mode is `churn`.
[[nodiscard]] std::optional<double> repack_floor_percent(const Scenario& scenario);

}  // namespace slicefit::replay
