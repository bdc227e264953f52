#pragma once

#include "slicefit/kube/history.hpp"

#include "json.hpp"

// The readers behind objects.hpp, for callers in this module that have parsed the JSON already.
namespace slicefit::kube {

/// Calls made by hand leave out what an API server would fill in: the namespace, and the UID.
[[nodiscard]] cluster::PodRef pod_ref(std::string uid, std::string ns, std::string name);

[[nodiscard]] cluster::Pod read_pod(const Field& object);
[[nodiscard]] cluster::NodePtr read_node(const Field& object, NodeContext& context);

/// Each adds the object, or a note on why it cannot be read.
void add_node(const Field& object, NodeContext& context, History& history);
void add_pod(const Field& object, History& history);

/// Fills in the host resources and asks from a pod's spec, and the problem if there is one.
void read_resources(const Field& spec, cluster::Pod& pod);

// One adapter for each node stack. Each fills in the node's GPUs, or throws InputError.

void read_stock_gpus(const Field& object, const NodeContext& context, cluster::Node& node);
void read_inventory(std::string_view annotation, NodeContext& context, cluster::Node& node);
[[nodiscard]] std::string inventory_json(const cluster::Node& node);

}  // namespace slicefit::kube
