#pragma once

#include <string>

namespace slicefit::cli {

/// Sends the log to standard error, and keeps stop signals for `wait_for_stop_signal`.
/// Call it before any thread starts.
void prepare_to_serve(const std::string& log_level);

/// Returns on SIGINT or SIGTERM.
void wait_for_stop_signal();

}  // namespace slicefit::cli
