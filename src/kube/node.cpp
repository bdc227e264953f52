#include <algorithm>

#include "slicefit/kube/names.hpp"

#include "readers.hpp"

namespace slicefit::kube {
namespace {

void read_gpus(const Field& object, NodeContext& context, cluster::Node& node) {
  const Field labels = object["metadata"]["labels"];
  const Field annotations = object["metadata"]["annotations"];
  const std::string mig_state = labels["nvidia.com/mig.config.state"].text();
  if (mig_state == "pending" || mig_state == "rebooting") {
    throw base::InputError("MIG Manager is changing the node's layout");
  }
  if (const Field inventory = annotations[kInventoryAnnotation]; inventory.present()) {
    return read_inventory(inventory.text(), context, node);
  }
  // HAMi advertises ten `nvidia.com/gpu` for each card, which would pass for ten stock cards.
  if (annotations["hami.io/node-nvidia-register"].present()) {
    throw base::InputError("it runs HAMi's device plugin, which slicefit does not drive");
  }
  read_stock_gpus(object, context, node);
  if (node.cards.empty() && labels["nvidia.com/dra-kubelet-plugin"].text() == "true") {
    node.stack = cluster::Stack::dra;
  }
}

}  // namespace

cluster::NodePtr read_node(const Field& object, NodeContext& context) {
  const Field allocatable = object["status"]["allocatable"];
  cluster::Node node{
      .name = object["metadata"]["name"].required_text(),
      .allocatable = {quantity(allocatable["cpu"], 1000), quantity(allocatable["memory"])},
      .clique = object["metadata"]["labels"][kCliqueLabel].text(),
      .soft_taint = std::ranges::any_of(object["spec"]["taints"].items(), [](const Field& taint) {
        return taint["effect"].text() == "PreferNoSchedule";
      })};
  try {
    cluster::Node with_gpus = node;
    read_gpus(object, context, with_gpus);
    return seal(std::move(with_gpus));
  } catch (const base::InputError& error) {
    node.sidelined = error.what();
    return seal(std::move(node));
  }
}

cluster::NodePtr parse_node(std::string_view json, NodeContext& context) {
  return read_node(Field(parse_stored_json(json), "node"), context);
}

}  // namespace slicefit::kube
