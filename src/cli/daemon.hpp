#pragma once

#include "slicefit/server/service.hpp"

#include "program/signals.hpp"

namespace slicefit::cli {

/// Waits for SIGINT or SIGTERM, lets the calls under way finish, and ends the process.
[[noreturn]] void serve_until_stopped(server::Service& service);

}  // namespace slicefit::cli
