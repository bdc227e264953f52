#pragma once

#include <chrono>
#include <string>

namespace slicefit::cli {

/// Sends the log to standard error, and keeps stop signals for `wait_for_stop_signal`.
/// Call it before any thread starts.
void prepare_to_serve(const std::string& log_level);

/// Returns on SIGINT or SIGTERM.
void wait_for_stop_signal();
/// True if one has come within the time.
[[nodiscard]] bool stop_signal_within(std::chrono::milliseconds time);

}  // namespace slicefit::cli
