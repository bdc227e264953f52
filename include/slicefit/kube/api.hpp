#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "slicefit/base/http.hpp"
#include "slicefit/engine/messages.hpp"

// The calls that slicefit makes to the API server about single objects, as values.
// Times are seconds since 1970.
namespace slicefit::kube {

/// For all the steps of a bind; kube-scheduler gives an extender 5 s.
inline constexpr std::chrono::seconds kBindTime{4};

/// Binds the pod and writes its device record, in one write.
[[nodiscard]] base::HttpRequest binding_request(const engine::WriteBinding& binding,
                                                std::int64_t now);

[[nodiscard]] base::HttpRequest get_pod_request(const cluster::PodRef& pod);

/// Sets the pod's retry annotation to `stamp`, which must be new. That makes kube-scheduler try the
/// pod again, and outdates any Binding that is still on its way. The answer is the pod.
[[nodiscard]] base::HttpRequest touch_pod_request(const cluster::PodRef& pod,
                                                  std::string_view stamp);

[[nodiscard]] base::HttpRequest nomination_request(const engine::Nominate& nomination);

[[nodiscard]] base::HttpRequest get_node_request(std::string_view node);

/// An empty value removes the annotation.
[[nodiscard]] base::HttpRequest annotate_node_request(
    std::string_view node, const std::map<std::string, std::string>& annotations);

/// An event about a pod, or else the node.
struct Warning {
  std::string node{};
  std::optional<cluster::PodRef> pod{};
  std::string reason{};
  std::string message{};
  std::string component = "slicefit-agent";
};

[[nodiscard]] base::HttpRequest warning_request(const Warning& warning, std::int64_t now);

/// The API server refuses it with 429 if a disruption budget does not allow it.
[[nodiscard]] base::HttpRequest eviction_request(const cluster::PodRef& pod, bool dry_run);

/// Whether a write took place. A time-out or a server error says nothing either way.
[[nodiscard]] engine::WriteResult result_of(const base::HttpResponse& response);

/// Why a call failed, in the API server's words if it gave any.
[[nodiscard]] std::string failure_of(const base::HttpResponse& response);

}  // namespace slicefit::kube
