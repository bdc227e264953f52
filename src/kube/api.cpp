#include "slicefit/kube/api.hpp"

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/names.hpp"
#include "slicefit/kube/record.hpp"

#include "json.hpp"

namespace slicefit::kube {
namespace {

std::string pod_path(const cluster::PodRef& pod) {
  return fmt::format("/api/v1/namespaces/{}/pods/{}", base::url_escape(pod.ns),
                     base::url_escape(pod.name));
}

}  // namespace

base::HttpRequest binding_request(const engine::WriteBinding& binding) {
  Json metadata{
      {"name", binding.pod.name}, {"namespace", binding.pod.ns}, {"uid", binding.pod.uid}};
  if (!binding.version.empty()) metadata["resourceVersion"] = binding.version;
  if (!binding.record.empty()) {
    metadata["annotations"][kDevicesAnnotation] =
        record_json(binding.pod.uid, binding.node, binding.enforced, binding.record);
  }
  return {
      .method = "POST",
      .path = pod_path(binding.pod) + "/binding",
      .body = dump({{"apiVersion", "v1"},
                    {"kind", "Binding"},
                    {"metadata", std::move(metadata)},
                    {"target", {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", binding.node}}}})};
}

base::HttpRequest get_pod_request(const cluster::PodRef& pod) { return {.path = pod_path(pod)}; }

base::HttpRequest touch_pod_request(const cluster::PodRef& pod, std::string_view stamp) {
  Json patch;
  patch["metadata"]["annotations"][kRetryAnnotation] = stamp;
  return {.method = "PATCH",
          .path = pod_path(pod),
          .body = dump(patch),
          .content_type = "application/merge-patch+json"};
}

engine::WriteResult result_of(const base::HttpResponse& response) {
  if (response.ok()) return engine::WriteResult::done;
  const bool rejected = response.status >= 400 && response.status < 500 && response.status != 408;
  return rejected || !response.sent ? engine::WriteResult::refused : engine::WriteResult::unknown;
}

std::string failure_of(const base::HttpResponse& response) {
  if (response.status == 0) return response.error;
  std::string message;
  try {
    message = Field(parse_json(response.body), "status")["message"].text();
  } catch (const base::InputError&) {
    message = base::trim(response.body);
  }
  return fmt::format("HTTP {}: {:.500}", response.status, base::printable(message));
}

}  // namespace slicefit::kube
