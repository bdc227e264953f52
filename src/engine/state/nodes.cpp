// ClusterState's nodes, and the volumes that tie pods to them.
#include <algorithm>

#include "state/cluster_state.hpp"

namespace slicefit::engine {

void ClusterState::count_node(const cluster::NodePtr& node, int sign) {
  if (node->cards.empty()) return;
  base::Hasher hasher;
  hasher.add(node->stack, node->excluded.empty());
  for (const cluster::Card& card : node->cards) hasher.add(card.kind);
  const auto [slot, added] = kinds_.try_emplace(hasher.value(), 0, node);
  const bool last = (slot->second.first += sign) == 0;
  if (last) kinds_.erase(slot);
  if (added || last) ++kinds_version_;
}

bool ClusterState::put_node(cluster::NodePtr node) {
  const Entry* entry = ledger_.entry(node->name);
  const cluster::NodePtr old = entry != nullptr ? entry->state.node : nullptr;
  const bool differs =
      !old || old->kind != node->kind || old->taints != node->taints ||
      old->labels != node->labels || old->clique != node->clique ||
      !std::ranges::equal(old->cards, node->cards, {}, &cluster::Card::uuid, &cluster::Card::uuid);
  const bool has_moved = !old || old->labels != node->labels || old->clique != node->clique ||
                         old->cards.empty() != node->cards.empty();
  if (has_moved) trees_.forget(*node);
  const base::Fingerprint before = entry != nullptr ? entry->state.fingerprint : 0;
  count_node(node, +1);
  if (old) count_node(old, -1);
  const std::string name = node->name;
  ledger_.put_node(std::move(node));
  entry = ledger_.entry(name);
  if (differs || entry->state.fingerprint != before) freed_.nodes.insert(entry->order);
  return differs;
}

void ClusterState::remove_node(const std::string& name) {
  const Entry* entry = ledger_.entry(name);
  if (entry == nullptr) return;
  count_node(entry->state.node, -1);
  trees_.forget();
  for (const cluster::Holding* held : entry->holdings) {
    freed_.add_quota(held->team, held->pinned);
    note_change(*held);
  }
  ledger_.remove_node(name);
}

std::vector<cluster::NodePtr> ClusterState::node_kinds() const {
  std::vector<cluster::NodePtr> nodes;
  nodes.reserve(kinds_.size());
  for (const auto& [kind, each] : kinds_) nodes.push_back(each.second);
  return nodes;
}

cluster::Charge ClusterState::capacity() const {
  cluster::Charge sum;
  for (const auto& [kind, each] : kinds_) {
    for (const cluster::Card& card : each.second->cards)
      sum = {sum.micro + each.first * cluster::kCardMicro,
             std::max(sum.memory_mib, card.memory_mib)};
  }
  return sum;
}

void ClusterState::await_optional_lists() {
  budgets_.reset();
  gangs_.await_groups();
  volumes_listed_ = false;
  claims_listed_ = has_nodes_and_pods();
}

bool ClusterState::put_volumes(const std::vector<cluster::Volume>& volumes, bool whole_list) {
  bool changed = whole_list;
  if (whole_list) volumes_.clear();
  volumes_listed_ = volumes_listed_ || whole_list;
  for (const cluster::Volume& volume : volumes) {
    // A volume that has been released still names its claim, which may have another by now.
    const cluster::Volume* known = volume_of(volume.claim);
    if (volume.terms.empty() && (known == nullptr || known->name != volume.name)) continue;
    volumes_.erase(volume.claim);
    if (!volume.terms.empty()) volumes_.emplace(volume.claim, volume);
    changed = true;
  }
  return changed;
}

const cluster::Volume* ClusterState::volume_of(const std::string& claim) const {
  const auto found = volumes_.find(claim);
  return found == volumes_.end() ? nullptr : &found->second;
}

}  // namespace slicefit::engine
