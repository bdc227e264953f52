#include <algorithm>

#include <fmt/format.h>

#include "slicefit/kube/inventory.hpp"
#include "slicefit/kube/names.hpp"

#include "objects/readers.hpp"

namespace slicefit::kube {
namespace {

Json host_json(const cluster::Host& host) {
  return {{"cpu", fmt::format("{}m", host.cpu_milli)},
          {"memory", fmt::to_string(host.memory_bytes)}};
}

void add_ask(const cluster::Ask& ask, Json& limits) {
  limits[ask.resource] = fmt::to_string(ask.count);
  if (ask.memory_mib > 0) limits[kMemoryResource] = fmt::to_string(ask.memory_mib);
  if (ask.memory_milli > 0) limits[kMemoryPercentResource] = fmt::to_string(ask.memory_milli / 10);
  if (ask.core_milli > 0) limits[kCoresResource] = fmt::to_string(ask.core_milli / 10);
}

Json containers_json(const cluster::Request& request) {
  std::map<std::string, Json> limits;
  for (const cluster::Ask& ask : request.asks) add_ask(ask, limits[ask.container]);
  if (limits.empty()) limits["main"] = Json::object();
  Json containers = Json::array();
  for (const auto& [name, own] : limits) {
    Json resources{{"limits", own}};
    if (containers.empty()) resources["requests"] = host_json(request.host);
    containers.push_back({{"name", name}, {"image", "pause"}, {"resources", resources}});
  }
  return containers;
}

std::map<std::string, int> advertised(const cluster::Node& node) {
  std::map<std::string, int> units;
  for (const cluster::Card& card : node.cards) {
    if (card.mode == cluster::CardMode::whole_only) units[std::string(cluster::kGpuResource)] += 1;
    if (node.stack == cluster::Stack::enforced) {
      units[std::string(cluster::kGpuResource)] += kTenantsPerCard;
    }
    for (const auto& partition : card.partitions) units[partition.resource] += partition.replicas;
  }
  return units;
}

}  // namespace

std::string pod_json(const cluster::Pod& pod) {
  Json metadata{{"name", pod.ref.name}, {"namespace", pod.ref.ns}};
  if (!pod.ref.uid.empty()) metadata["uid"] = pod.ref.uid;
  if (const auto& models = pod.request.filter->models; !models.empty()) {
    metadata["annotations"][kModelsAnnotation] = fmt::to_string(fmt::join(models, ","));
  }
  return dump(
      {{"apiVersion", "v1"},
       {"kind", "Pod"},
       {"metadata", metadata},
       {"spec", {{"schedulerName", "slicefit"}, {"containers", containers_json(pod.request)}}}});
}

std::string node_json(const cluster::Node& node) {
  Json metadata{{"name", node.name}, {"labels", {{"kubernetes.io/hostname", node.name}}}};
  if (node.stack == cluster::Stack::enforced) {
    metadata["annotations"][kInventoryAnnotation] = inventory_json(node);
  } else if (!node.cards.empty()) {
    std::string product = node.cards.front().product;
    std::ranges::replace(product, ' ', '-');
    metadata["labels"][kProductLabel] = product;
    metadata["labels"][kCountLabel] = fmt::to_string(node.cards.size());
  }
  Json capacity = host_json(node.allocatable);
  capacity["pods"] = "110";
  for (const auto& [resource, units] : advertised(node)) capacity[resource] = fmt::to_string(units);
  return dump({{"apiVersion", "v1"},
               {"kind", "Node"},
               {"metadata", metadata},
               {"status", {{"capacity", capacity}, {"allocatable", capacity}}}});
}

}  // namespace slicefit::kube
