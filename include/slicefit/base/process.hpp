#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace slicefit::base {

/// Runs a program, without a shell, and gives what it printed. `extra_env` holds NAME=value
/// entries. Throws std::runtime_error if it cannot start, fails, prints over 1 MiB or outlasts
/// `timeout`.
[[nodiscard]] std::string output_of(std::vector<std::string> command,
                                    std::vector<std::string> extra_env,
                                    std::chrono::seconds timeout);

}  // namespace slicefit::base
