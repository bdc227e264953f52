#pragma once

#include <string>

#include "slicefit/engine/views.hpp"

// The JSON behind `slicefit status` and `slicefit explain`.
namespace slicefit::server {

[[nodiscard]] std::string status_json(const engine::Snapshot& snapshot,
                                      const std::string& settings_error);
[[nodiscard]] std::string explain_json(const engine::Explanation& explanation);

[[nodiscard]] std::string defrag_json(const std::vector<engine::Evict>& plans, bool applied);

}  // namespace slicefit::server
