#pragma once

#include <string>
#include <vector>

#include "slicefit/replay/simulation.hpp"

namespace slicefit::replay {

/// What is legal in a trace but likely a mistake, and would make its figures mislead.
[[nodiscard]] std::vector<std::string> surprises(const Scenario& trace);

}  // namespace slicefit::replay
