#include "slicefit/agent/checkpoint.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/kube/names.hpp"

namespace slicefit::agent {
namespace {

constexpr const char* kFile = "kubelet_internal_checkpoint";

}  // namespace

Checkpoint parse_checkpoint(std::string_view json) {
  Checkpoint checkpoint;
  try {
    // Go writes an empty list or map as null, which has no items here either.
    const nlohmann::json data = nlohmann::json::parse(json).at("Data");
    for (const auto& each : data.at("PodDeviceEntries")) {
      Checkpoint::Entry entry{each.at("PodUID"), each.at("ContainerName"), each.at("ResourceName")};
      if (!kube::is_device_resource(entry.resource)) continue;
      for (const auto& on_numa_node : each.at("DeviceIDs")) {
        for (const auto& id : on_numa_node) entry.ids.push_back(id);
      }
      // A device that is near several NUMA nodes is listed under each.
      std::ranges::sort(entry.ids);
      entry.ids.erase(std::unique(entry.ids.begin(), entry.ids.end()), entry.ids.end());
      if (each.at("AllocResp").is_string()) entry.answer = each.at("AllocResp");
      checkpoint.entries.push_back(std::move(entry));
    }
    for (const auto& [resource, ids] : data.at("RegisteredDevices").items()) {
      if (!kube::is_device_resource(resource)) continue;
      for (const auto& id : ids) checkpoint.offered[resource].push_back(id);
    }
  } catch (const nlohmann::json::exception& error) {
    throw base::InputError(
        fmt::format("the kubelet's device checkpoint is in an unknown format: {}", error.what()));
  }
  return checkpoint;
}

Checkpoint read_checkpoint(const std::filesystem::path& plugins_dir) {
  const auto path = plugins_dir / kFile;
  return exists(path) ? parse_checkpoint(base::read_text(path, 16 * base::kMiB)) : Checkpoint{};
}

const Checkpoint& CheckpointWatch::latest() {
  std::error_code absent;
  const auto written = last_write_time(plugins_dir_ / kFile, absent);
  // File times are coarse, so two writes in a row may have the same one.
  if (absent || written + std::chrono::seconds(1) > read_at_) {
    read_at_ = std::filesystem::file_time_type::clock::now();
    checkpoint_ = read_checkpoint(plugins_dir_);
  }
  return checkpoint_;
}

}  // namespace slicefit::agent
