#pragma once

#include <string>

#include "slicefit/server/service.hpp"

namespace slicefit::cli {

/// Sends the log to standard error, and keeps stop signals for `serve_until_stopped`.
/// Call it before any thread starts.
void prepare_to_serve(const std::string& log_level);

/// Waits for SIGINT or SIGTERM, lets the calls under way finish, and ends the process.
[[noreturn]] void serve_until_stopped(server::Service& service);

}  // namespace slicefit::cli
