#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/cluster/record.hpp"
#include "slicefit/kube/names.hpp"
#include "slicefit/kube/node_stack.hpp"
#include "slicefit/kube/record.hpp"

#include "objects/readers.hpp"

namespace slicefit::kube {
namespace {

constexpr std::size_t kMaxListEntries = 256;

std::int64_t time_of(const Field& field) { return base::parse_time(field.text()).value_or(0); }

/// When its last container ended or, if none ran, when its status last changed.
std::int64_t end_of(const Field& status) {
  std::int64_t latest = 0;
  for (const Field& container : status["containerStatuses"].items()) {
    latest = std::max(latest, time_of(container["state"]["terminated"]["finishedAt"]));
  }
  if (latest > 0) return latest;
  for (const Field& condition : status["conditions"].items()) {
    latest = std::max(latest, time_of(condition["lastTransitionTime"]));
  }
  return latest;
}

std::string daemon_of(const Field& metadata) {
  for (const Field& owner : metadata["ownerReferences"].items()) {
    if (owner["kind"].text() == "DaemonSet") return owner["name"].text();
    if (owner["kind"].text() == "Node") return metadata["name"].text();
  }
  return {};
}

/// Empty if the pod may run on any product.
std::vector<std::string> node_models_of(const Field& spec) {
  if (const Field product = spec["nodeSelector"][kProductLabel]; product.present()) {
    return {product.text()};
  }
  std::vector<std::string> models;
  const Field required =
      spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
  for (const Field& term : required["nodeSelectorTerms"].items()) {
    const std::size_t before = models.size();
    for (const Field& match : term["matchExpressions"].items()) {
      if (match["key"].text() != kProductLabel || match["operator"].text() != "In") continue;
      for (const Field& value : match["values"].items()) models.push_back(value.text());
    }
    if (models.size() == before) return {};
  }
  return models;
}

bool has_preferences(const Field& spec) {
  const auto prefers = [&](std::string_view kind) {
    return !spec["affinity"][kind]["preferredDuringSchedulingIgnoredDuringExecution"]
                .items()
                .empty();
  };
  return prefers("nodeAffinity") || prefers("podAffinity") || prefers("podAntiAffinity") ||
         std::ranges::any_of(spec["topologySpreadConstraints"].items(),
                             [](const Field& constraint) {
                               return constraint["whenUnsatisfiable"].text() == "ScheduleAnyway";
                             });
}

void read_wishes(const Field& annotations, cluster::Pod& pod) {
  const auto list = [&](std::string_view key) {
    std::vector<std::string> entries = base::split(annotations[key].text(), ",|");
    if (entries.size() > kMaxListEntries) {
      pod.problem = fmt::format("{} has more than the limit of {} entries", key, kMaxListEntries);
      entries.clear();
    }
    return entries;
  };
  if (pod.may_want_gpus()) {
    cluster::CardFilter filter{.models = list(kModelsAnnotation),
                               .use_types = list("nvidia.com/use-gputype"),
                               .avoid_types = list("nvidia.com/nouse-gputype"),
                               .use_uuids = list("nvidia.com/use-gpuuuid"),
                               .avoid_uuids = list("nvidia.com/nouse-gpuuuid")};
    if (filter != *pod.request.filter) pod.request.filter = std::move(filter);
  }
  for (const NodeStack* stack : node_stacks()) {
    if (stack->read_wishes != nullptr) stack->read_wishes(annotations, pod);
  }
  if (const std::string policy = annotations[kPolicyAnnotation].text(); !policy.empty()) {
    pod.policy = cluster::parse_policy(policy);
    if (!pod.policy) {
      pod.problem =
          fmt::format("{} is {}, not pack or spread", kPolicyAnnotation, base::quote(policy));
    }
  }
}

void read_status(const Field& status, cluster::Pod& pod) {
  const std::string phase = status["phase"].text();
  pod.succeeded = phase == "Succeeded";
  pod.finished = pod.succeeded || phase == "Failed";
  if (pod.finished) pod.ended = end_of(status);
  for (const Field& condition : status["conditions"].items()) {
    if (condition["type"].text() == "Ready") pod.ready = condition["status"].text() == "True";
    if (condition["type"].view() == "DisruptionTarget")
      pod.disrupted = condition["status"].view() == "True";
    if (condition["type"].text() != "PodScheduled") continue;
    pod.unschedulable = condition["reason"].text() == "Unschedulable";
    const std::string_view message = condition["message"].view();
    pod.lacks_resources = message.find("Insufficient ") != message.npos ||
                          message.find("cannot allocate all claims") != message.npos;
    pod.scheduler_failed = condition["reason"].text() == "SchedulerError";
    if (condition["status"].text() == "True")
      pod.started = time_of(condition["lastTransitionTime"]);
  }
  pod.admitted = status["startTime"].present();
  pod.nominated_node = status["nominatedNodeName"].text();
}

}  // namespace

cluster::Pod read_pod(const Field& object) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (!object.present()) throw object.error("missing");
  const Field metadata = object["metadata"];
  const Field spec = object["spec"];
  cluster::Pod pod{.ref = pod_ref(metadata["uid"].text(), metadata["namespace"].text(),
                                  metadata["name"].required_text()),
                   .version = metadata["resourceVersion"].text(),
                   .class_name = metadata["labels"][kClassLabel].text(),
                   .team = metadata["labels"][kTeamLabel].text(),
                   .priority = spec["priority"].integer(Limits::min(), Limits::max(), 0),
                   .created = time_of(metadata["creationTimestamp"]),
                   .daemon = daemon_of(metadata),
                   .has_preferences = has_preferences(spec),
                   .node = spec["nodeName"].text(),
                   .gated = !spec["schedulingGates"].items().empty(),
                   .terminating = metadata["deletionTimestamp"].present()};
  read_resources(spec, pod);
  read_claims(object, pod);
  if (pod.may_want_gpus()) pod.node_models = node_models_of(spec);
  read_scheduling(object, pod);
  read_wishes(metadata["annotations"], pod);
  read_status(object["status"], pod);
  if (!pod.node.empty() && !pod.request.asks.empty()) {
    pod.devices =
        parse_record(metadata["annotations"][kDevicesAnnotation].text(), pod.ref.uid, pod.node);
    for (const NodeStack* stack : node_stacks()) {
      if (pod.devices.empty() && stack->read_devices != nullptr)
        pod.devices = stack->read_devices(metadata["annotations"], pod);
    }
    size_as_recorded(pod.request, pod.devices);
  }
  if (pod.node.empty() && !pod.request.asks.empty()) read_serving(object, pod);
  return pod;
}

cluster::PodRef pod_ref(std::string uid, std::string ns, std::string name) {
  cluster::PodRef ref{std::move(uid), ns.empty() ? "default" : std::move(ns), std::move(name)};
  if (ref.uid.empty()) ref.uid = ref.full_name();
  return ref;
}

cluster::Pod parse_pod(std::string_view json) {
  return read_pod(parse_stored_json(json, "pod").root());
}

}  // namespace slicefit::kube
