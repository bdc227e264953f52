#pragma once

#include "slicefit/server/service.hpp"

#include "program/signals.hpp"

namespace slicefit::cli {

/// On SIGINT or SIGTERM, lets the calls under way finish and ends the process. Returns, with the
/// service drained, if its term as the Lease's holder is over first.
void serve_until_stopped(server::Service& service);

}  // namespace slicefit::cli
