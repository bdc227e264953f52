// HAMi's annotations on pods: what users ask for, and the devices that a scheduler has chosen.
#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/names.hpp"

#include "api/calls.hpp"
#include "objects/readers.hpp"
#include "stacks/hami/hami.hpp"

namespace slicefit::kube {
namespace {

using cluster::Device;
using cluster::Isolation;

constexpr const char* kNodeKey = "hami.io/vgpu-node";
constexpr const char* kAllocatedAnnotation = "hami.io/vgpu-devices-allocated";
constexpr const char* kMigAnnotation = "hami.io/vgpu-mig-allocations";

/// One container's `UUID,NVIDIA,MiB,cores:` entries. Throws InputError.
std::vector<Device> read_list(const std::string& list) {
  std::vector<Device> devices;
  for (const std::string& entry : base::split(list, ":")) {
    // Old schedulers wrote an entry with no UUID for a container without GPUs.
    if (entry.starts_with(',')) continue;
    const std::vector<std::string> cells = base::split(entry, ",");
    const auto mib = cells.size() < 4 ? std::nullopt : base::parse_integer(cells[2]);
    const auto cores = cells.size() < 4 ? std::nullopt : base::parse_integer(cells[3]);
    if (!mib || !cores || *mib < 0 || *mib > hardware::kMaxCardMemoryMib || *cores < 0) {
      throw base::InputError("not a device list");
    }
    devices.push_back({.resource = std::string(cluster::kGpuResource),
                       .card_uuid = cells[0],
                       .isolation = Isolation::time_slice,
                       .memory_mib = *mib,
                       .core_milli = cluster::kMilliPerPercent *
                                     static_cast<int>(std::min<std::int64_t>(*cores, 100)),
                       .adopted = true});
  }
  return devices;
}

void read_instances(const std::string& text, const cluster::Pod& pod,
                    std::map<std::string, std::vector<Device>>& by_container) {
  if (text.empty()) return;
  const Document json = parse_json(text, kMigAnnotation);
  for (const Field& entry : json.root().items()) {
    const auto container = entry["containerIndex"].integer(0, std::ssize(pod.containers) - 1);
    auto& own = by_container[pod.containers[static_cast<std::size_t>(container)]];
    Device& device =
        own[static_cast<std::size_t>(entry["deviceIndex"].integer(0, std::ssize(own) - 1))];
    device.isolation = Isolation::mig;
    device.mig_profile = entry["profile"].required_text();
    device.mig_start =
        static_cast<int>(entry["placement"]["start"].integer(0, hardware::kMaxSlices - 1));
  }
}

cluster::CardPolicy card_policy_of(const std::string& text) {
  const std::vector<std::string> policies = base::split(text, ",");
  const auto has = [&](const char* name) { return std::ranges::count(policies, name) > 0; };
  if (has("mutex")) return cluster::CardPolicy::idle_only;
  if (has("spread")) return cluster::CardPolicy::emptiest;
  return has("binpack") ? cluster::CardPolicy::fullest : cluster::CardPolicy::none;
}

void read_modes(const std::string& modes, cluster::Pod& pod) {
  const auto has = [&](const char* name) { return modes.find(name) != std::string::npos; };
  if (has("hami-core")) pod.isolations = {Isolation::whole, Isolation::time_slice};
  if (has("mig")) pod.isolations.push_back(Isolation::mig);
  if (has("mps")) pod.isolations.push_back(Isolation::mps);
  if (modes.empty() || !pod.isolations.empty()) return;
  pod.problem =
      fmt::format("nvidia.com/vgpu-mode is {}, not hami-core, mig or mps", base::quote(modes));
}

}  // namespace

void read_hami_wishes(const Field& annotations, cluster::Pod& pod) {
  pod.policy = cluster::parse_policy(annotations["hami.io/node-scheduler-policy"].text());
  if (pod.request.asks.empty()) return;
  pod.request.card_policy = card_policy_of(annotations["hami.io/gpu-scheduler-policy"].text());
  const std::string numa = base::lower(annotations["nvidia.com/numa-bind"].text());
  if ((numa == "true" || numa == "t" || numa == "1") &&
      std::ranges::any_of(pod.request.asks, [](const cluster::Ask& ask) { return ask.count > 1; }))
    pod.request.filter.edit().one_numa = true;
  read_modes(annotations["nvidia.com/vgpu-mode"].text(), pod);
}

std::vector<Device> read_hami_devices(const Field& annotations, const cluster::Pod& pod) {
  const std::string lists = annotations[kAllocatedAnnotation].text();
  if (lists.empty()) return {};
  try {
    // Versions differ in which containers have an empty list, but not in the order of the others.
    std::map<std::string, std::vector<Device>> by_container;
    auto ask = pod.request.asks.begin();
    for (const std::string& list : base::split(lists, ";")) {
      std::vector<Device> own = read_list(list);
      if (own.empty()) continue;
      if (ask == pod.request.asks.end()) return {};
      by_container[(ask++)->container] = std::move(own);
    }
    read_instances(annotations[kMigAnnotation].text(), pod, by_container);
    std::vector<Device> devices;
    for (auto& [container, own] : by_container) {
      for (Device& device : own) devices.emplace_back(std::move(device)).container = container;
    }
    return devices;
  } catch (const base::InputError&) {
    return {};  // As with a bad record of our own, the pod is counted from its request.
  }
}

std::map<std::string, std::string> hami_annotations(const engine::WriteBinding& binding,
                                                    std::int64_t now) {
  std::string lists;
  Json instances = Json::array();
  for (std::size_t container = 0; container < binding.containers.size(); ++container) {
    int index = 0;
    for (const Device& device : binding.record) {
      if (device.container != binding.containers[container]) continue;
      int cores = device.isolation == Isolation::whole
                      ? 100
                      : device.core_milli / cluster::kMilliPerPercent;
      const auto& cards = binding.target->cards;
      const auto card = std::ranges::find(cards, device.card_uuid, &cluster::Card::uuid);
      if (const auto* profile =
              card == cards.end() ? nullptr : card->model->mig.find(device.mig_profile)) {
        cores = profile->core_percent;
        instances.push_back(
            {{"containerIndex", container},
             {"deviceIndex", index},
             {"gpuUUID", device.card_uuid},
             {"profile", profile->name},
             {"placement", {{"start", device.mig_start}, {"size", profile->memory_slices}}}});
      }
      // To HAMi's library, 0 MiB is no limit at all.
      lists += fmt::format("{},NVIDIA,{},{}:", device.card_uuid,
                           std::max<std::int64_t>(1, device.memory_mib), cores);
      ++index;
    }
    lists += ';';
  }
  std::map<std::string, std::string> annotations{{kNodeKey, binding.node},
                                                 {"hami.io/vgpu-time", std::to_string(now)},
                                                 {"hami.io/bind-time", std::to_string(now)},
                                                 {std::string(kHamiPhaseAnnotation), "allocating"},
                                                 {kAllocatedAnnotation, lists},
                                                 {"hami.io/vgpu-devices-to-allocate", lists}};
  if (!instances.empty()) annotations[kMigAnnotation] = dump(instances);
  return annotations;
}

base::HttpRequest hami_label_request(const engine::WriteBinding& binding) {
  return metadata_patch(pod_path(binding.pod),
                        {{"uid", binding.pod.uid}, {"labels", {{kNodeKey, binding.node}}}});
}

}  // namespace slicefit::kube
