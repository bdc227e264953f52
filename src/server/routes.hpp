#pragma once

#include "core.hpp"
#include "listener.hpp"

namespace slicefit::server {

/// Health, metrics, status and explain: the routes that change nothing.
[[nodiscard]] Routes read_routes(Core& core, Metrics& metrics);

/// Those, and the scheduler's verbs. `api` is null when there is no Kubernetes.
[[nodiscard]] Routes all_routes(Core& core, net::Client* api, Metrics& metrics);

}  // namespace slicefit::server
