#pragma once

#include <string>
#include <string_view>

#include "slicefit/base/http.hpp"
#include "slicefit/engine/messages.hpp"

// The calls that slicefit makes to the API server about single pods, as values.
namespace slicefit::kube {

/// Binds the pod and writes its device record, in one write.
[[nodiscard]] base::HttpRequest binding_request(const engine::WriteBinding& binding);

[[nodiscard]] base::HttpRequest get_pod_request(const cluster::PodRef& pod);

/// Sets the pod's retry annotation to `stamp`, which must be new. That makes kube-scheduler try the
/// pod again, and outdates any Binding that is still on its way. The answer is the pod.
[[nodiscard]] base::HttpRequest touch_pod_request(const cluster::PodRef& pod,
                                                  std::string_view stamp);

/// Whether a write took place. A time-out or a server error says nothing either way.
[[nodiscard]] engine::WriteResult result_of(const base::HttpResponse& response);

/// Why a call failed, in the API server's words if it gave any.
[[nodiscard]] std::string failure_of(const base::HttpResponse& response);

}  // namespace slicefit::kube
