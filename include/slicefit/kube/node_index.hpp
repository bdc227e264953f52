#pragma once

#include <map>
#include <string>
#include <vector>

#include "slicefit/kube/reflector.hpp"

namespace slicefit::kube {

/// Joins the node stream with the stream of DRA slices, which have no order between them: a node
/// whose device plugin offers no GPU, but for which the DRA driver publishes some, is a DRA node.
class NodeIndex {
 public:
  /// Takes a change to nodes or to slices, and gives the change to nodes that follows from it.
  [[nodiscard]] std::vector<Change> apply(Kind kind, Change change);

 private:
  [[nodiscard]] cluster::NodePtr joined(const cluster::NodePtr& node) const;
  [[nodiscard]] std::vector<Change> apply_slices(const Change& change);

  std::map<std::string, cluster::NodePtr> nodes_;
  std::map<std::string, std::string> node_by_slice_;
  std::map<std::string, int> slices_on_;
};

}  // namespace slicefit::kube
