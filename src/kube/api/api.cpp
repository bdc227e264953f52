#include "slicefit/kube/api.hpp"

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/kube/names.hpp"
#include "slicefit/kube/node_stack.hpp"
#include "slicefit/kube/record.hpp"

#include "api/calls.hpp"

namespace slicefit::kube {

std::string pod_path(const cluster::PodRef& pod) {
  return fmt::format("/api/v1/namespaces/{}/pods/{}", base::url_escape(pod.ns),
                     base::url_escape(pod.name));
}

std::string node_path(std::string_view name) { return "/api/v1/nodes/" + base::url_escape(name); }

base::HttpRequest metadata_patch(std::string path, const Json& metadata) {
  return {.method = "PATCH",
          .path = std::move(path),
          .body = dump({{"metadata", metadata}}),
          .content_type = "application/merge-patch+json"};
}

base::HttpRequest binding_request(const engine::WriteBinding& binding, std::int64_t now) {
  Json metadata{
      {"name", binding.pod.name}, {"namespace", binding.pod.ns}, {"uid", binding.pod.uid}};
  if (!binding.version.empty()) metadata["resourceVersion"] = binding.version;
  if (const NodeStack& stack = stack_of(binding); stack.annotations != nullptr)
    metadata["annotations"] = stack.annotations(binding, now);
  if (!binding.record.empty()) {
    const bool enforced = binding.target && binding.target->stack == cluster::Stack::enforced;
    // On a DRA node the claims are the record.
    if (binding.record.front().dra_id.empty())
      metadata["annotations"][kDevicesAnnotation] =
          record_json(binding.pod.uid, binding.node, enforced, binding.record);
    double fraction = 1;
    for (const cluster::Device& device : binding.record) {
      if (binding.target) fraction = std::min(fraction, memory_fraction(*binding.target, device));
    }
    metadata["annotations"][kFractionAnnotation] = base::fraction_text(fraction);
    metadata["annotations"][kVllmAnnotation] =
        base::fraction_text(fraction * cluster::kVllmUtilization);
  }
  return {
      .method = "POST",
      // So that the server gives it up too, and it cannot land in another replica's term.
      .path = fmt::format("{}/binding?timeout={}s", pod_path(binding.pod), kBindTime.count()),
      .body = dump({{"apiVersion", "v1"},
                    {"kind", "Binding"},
                    {"metadata", std::move(metadata)},
                    {"target", {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", binding.node}}}})};
}

base::HttpRequest get_pod_request(const cluster::PodRef& pod) { return {.path = pod_path(pod)}; }

base::HttpRequest touch_pod_request(const cluster::PodRef& pod, std::string_view stamp) {
  return metadata_patch(pod_path(pod), {{"annotations", {{kRetryAnnotation, stamp}}}});
}

base::HttpRequest nomination_request(const engine::Nominate& nomination) {
  const auto set = [](const char* path, const std::string& value) {
    return Json{{"op", "add"}, {"path", path}, {"value", value}};
  };
  // Of the kinds of patch, this costs the API server least.
  return {.method = "PATCH",
          .path = pod_path(nomination.pod) + "/status?fieldValidation=Ignore",
          .body = dump(Json::array({set("/metadata/resourceVersion", nomination.version),
                                    set("/status/nominatedNodeName", nomination.node)})),
          .content_type = "application/json-patch+json"};
}

base::HttpRequest get_node_request(std::string_view node) { return {.path = node_path(node)}; }

base::HttpRequest annotate_node_request(std::string_view node,
                                        const std::map<std::string, std::string>& annotations) {
  Json changes;
  for (const auto& [key, value] : annotations) changes[key] = value.empty() ? Json() : Json(value);
  return metadata_patch(node_path(node), {{"annotations", changes}});
}

base::HttpRequest warning_request(const Warning& warning, std::int64_t now) {
  // `kubectl describe` finds a node's events by its name in place of a UID, as the kubelet has it.
  const cluster::PodRef about =
      warning.pod.value_or(cluster::PodRef{warning.node, "", warning.node});
  const std::string time = base::time_text(now);
  return {.method = "POST",
          .path = fmt::format("/api/v1/namespaces/{}/events",
                              base::url_escape(warning.pod ? about.ns : "default")),
          .body = dump({{"metadata", {{"generateName", about.name.substr(0, 200) + "-"}}},
                        {"involvedObject",
                         {{"apiVersion", "v1"},
                          {"kind", warning.pod ? "Pod" : "Node"},
                          {"namespace", about.ns},
                          {"name", about.name},
                          {"uid", about.uid}}},
                        {"type", "Warning"},
                        {"reason", warning.reason},
                        {"message", warning.message},
                        {"source", {{"component", warning.component}, {"host", warning.node}}},
                        {"count", 1},
                        {"firstTimestamp", time},
                        {"lastTimestamp", time}})};
}

base::HttpRequest eviction_request(const cluster::PodRef& pod, bool dry_run) {
  Json options{{"preconditions", {{"uid", pod.uid}}}};
  if (dry_run) options["dryRun"] = {"All"};
  return {.method = "POST",
          .path = pod_path(pod) + "/eviction",
          .body = dump({{"apiVersion", "policy/v1"},
                        {"kind", "Eviction"},
                        {"metadata", {{"name", pod.name}, {"namespace", pod.ns}}},
                        {"deleteOptions", options}})};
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
    message = parse_json(response.body, "status").root()["message"].text();
  } catch (const base::InputError&) {
    message = base::trim(response.body);
  }
  return fmt::format("HTTP {}: {:.500}", response.status, base::printable(message));
}

}  // namespace slicefit::kube
