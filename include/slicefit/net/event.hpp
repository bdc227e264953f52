#pragma once

#include "slicefit/kube/api.hpp"
#include "slicefit/net/client.hpp"

namespace slicefit::net {

/// Leaves a Warning event. If that fails, it logs why and returns false.
bool leave_event(Client& api, const kube::Warning& warning, std::chrono::milliseconds timeout);

}  // namespace slicefit::net
