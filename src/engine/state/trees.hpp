#pragma once

#include "slicefit/cluster/ledger.hpp"
#include "slicefit/hardware/switch_tree.hpp"

#include "context.hpp"

namespace slicefit::engine {

/// The switch trees over the ledger's nodes, in which a node's id is its order. Each is built when
/// it is first asked for.
class Trees {
 public:
  Trees(const Context& context, const cluster::Ledger& ledger)
      : context_(context), ledger_(ledger) {}

  /// A node has gone, or the settings have changed.
  void forget();
  /// This node has come or been relabelled.
  void forget(const cluster::Node& node);
  /// Counts the calls of those.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// True if the cluster has no levels. While it grows and stays so, that builds no tree.
  [[nodiscard]] bool is_flat() const { return is_flat_ || (is_flat_ = main()->levels().empty()); }
  /// By the cluster's own levels.
  [[nodiscard]] const hardware::TreePtr& main() const;
  /// The same with these labels as levels too. One that is none in the settings comes first.
  [[nodiscard]] hardware::TreePtr with(const std::vector<std::string>& labels) const;

 private:
  [[nodiscard]] hardware::TreePtr by(const std::vector<std::string>& levels) const;

  const Context& context_;
  const cluster::Ledger& ledger_;
  std::uint64_t version_ = 0;
  mutable bool is_flat_ = false;  ///< False also while that is not known.
  mutable hardware::TreePtr main_;
  mutable std::map<std::vector<std::string>, hardware::TreePtr> by_levels_;
};

}  // namespace slicefit::engine
