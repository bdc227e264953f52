#include "state/trees.hpp"

#include <algorithm>
#include <array>

#include "slicefit/cluster/levels.hpp"

namespace slicefit::engine {

void Trees::forget() {
  ++version_;
  main_.reset();
  by_levels_.clear();
  is_flat_ = false;
}

void Trees::forget(const cluster::Node& node) {
  const bool stays_flat =
      is_flat_ && cluster::levels_among(std::array{&node}, context_.tenancy().levels).empty();
  forget();
  is_flat_ = stays_flat;
}

hardware::TreePtr Trees::by(const std::vector<std::string>& levels) const {
  constexpr std::size_t kMostKept = 16;
  if (by_levels_.size() > kMostKept) by_levels_.clear();
  hardware::TreePtr& tree = by_levels_[levels];
  if (tree) return tree;
  std::vector<hardware::SwitchTree::Machine> machines;
  for (const cluster::Ledger::Entry* entry : ledger_.entries()) {
    auto& machine = machines.emplace_back(hardware::SwitchTree::Machine{entry->order});
    for (const std::string& label : levels)
      machine.path.push_back(domain_of(*entry->state.node, label));
  }
  return tree = std::make_shared<const hardware::SwitchTree>(levels, std::move(machines));
}

const hardware::TreePtr& Trees::main() const {
  if (main_) return main_;
  std::vector<const cluster::Node*> nodes;
  for (const cluster::Ledger::Entry* entry : ledger_.entries()) {
    if (!entry->state.node->cards.empty()) nodes.push_back(entry->state.node.get());
  }
  return main_ = by(cluster::levels_among(nodes, context_.tenancy().levels));
}

hardware::TreePtr Trees::with(const std::vector<std::string>& labels) const {
  const std::vector<std::string>& named = context_.tenancy().levels;
  std::vector<std::string> levels;
  for (const std::string& label : labels) {
    const bool is_a_level =
        std::ranges::count(named, label) > 0 && std::ranges::count(main()->levels(), label) > 0;
    if (!is_a_level && std::ranges::count(levels, label) == 0) levels.push_back(label);
  }
  for (const std::string& label : main()->levels()) {
    if (std::ranges::count(levels, label) == 0) levels.push_back(label);
  }
  return by(levels);
}

}  // namespace slicefit::engine
