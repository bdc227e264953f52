#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

#include "slicefit/kube/reflector.hpp"
#include "slicefit/net/client.hpp"

namespace slicefit::net {

/// Told each change, and when the list that it is or follows was asked for.
using OnChange = std::function<void(kube::Change, std::chrono::steady_clock::time_point listed)>;

/// Lists and watches until `stop` is asked for or `outdated` returns true. It logs each failure,
/// and tries again after a pause. An optional kind that is not to be had is told as an empty list,
/// unless it has been listed before.
void follow(Client& api, kube::Reflector reflector, const OnChange& on_change,
            const std::stop_token& stop, const Client::Cancelled& outdated = {},
            std::optional<std::chrono::seconds> audit_every = {});

}  // namespace slicefit::net
