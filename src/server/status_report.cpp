#include <algorithm>
#include <array>

#include "slicefit/hardware/graph.hpp"
#include "slicefit/placement/worth.hpp"

#include "report_parts.hpp"
#include "reports.hpp"

namespace slicefit::server {
namespace {

using cluster::in_cards;
using placement::Refusal;

/// One character for each memory slice: the compute size of the instance that a pod holds there,
/// '.' if it is free, or '-' if the static layout leaves it out.
std::string slice_map(const engine::NodeView& view, const cluster::Card& card) {
  const hardware::MigGeometry& geometry = card.model->mig;
  const bool dynamic = card.mode == cluster::CardMode::dynamic_mig;
  std::string map(static_cast<std::size_t>(geometry.memory_slices), dynamic ? '.' : '-');
  bool painted = dynamic;
  const auto paint = [&](const std::string& name, int start, bool held) {
    const auto* profile = geometry.find(name);
    if (profile == nullptr || start < 0 || start + profile->memory_slices > geometry.memory_slices)
      return;
    std::fill_n(map.begin() + start, profile->memory_slices,
                held ? static_cast<char>('0' + std::min(profile->compute_slices, 9)) : '.');
    painted = true;
  };
  for (const auto& partition : card.partitions) paint(partition.profile, partition.start, false);
  for (const engine::TenantView& tenant : view.tenants) {
    for (const cluster::Device& device : tenant.seat.devices) {
      if (device.card_uuid == card.uuid) paint(device.mig_profile, device.mig_start, true);
    }
  }
  return painted ? map : "";
}

/// How the card's tenants are kept apart, if it has any.
std::optional<cluster::Isolation> isolation_of(const cluster::Card& card,
                                               const cluster::CardUse& use) {
  if (use.idle()) return std::nullopt;
  if (use.slices != 0) return cluster::Isolation::mig;
  cluster::Isolation weakest = use.sharing;
  for (std::size_t at = 0; at < card.partitions.size(); ++at) {
    if (use.replicas.at(at) > 0) weakest = std::max(weakest, card.partitions[at].isolation);
  }
  return weakest;
}

Json card_json(const engine::NodeView& view, std::size_t index) {
  constexpr std::array kModes{"shareable", "whole-only", "dynamic-mig", "partitioned"};
  const cluster::Card& card = view.state.node->cards[index];
  const cluster::CardUse& use = view.state.usage.cards[index];
  Json json{{"uuid", card.uuid},
            {"model", card.model->id},
            {"memory_mib", card.memory_mib},
            {"healthy", card.healthy || card.cordoned},
            {"mode", kModes.at(static_cast<std::size_t>(card.mode))},
            {"allocated", in_cards(used_micro(card, use))},
            {"free", in_cards(free_micro(card, use))}};
  if (card.cordoned) json["cordoned"] = true;
  if (!card.notice.empty()) json["notice"] = card.notice;
  if (const auto level = isolation_of(card, use)) json["isolation"] = to_string(*level);
  if (std::string slices = slice_map(view, card); !slices.empty()) json["slices"] = slices;
  return json;
}

/// The groups of cards that reach each other over NVLink across several nodes.
Json cliques_json(const engine::Snapshot& snapshot) {
  hardware::Graph graph;
  std::vector<const cluster::NodeState*> machines;
  for (const engine::NodeView& view : snapshot.nodes) {
    const cluster::Node& node = *view.state.node;
    if (node.clique.empty() || node.cards.empty()) continue;
    graph.add(node.name,
              node.fabric ? node.fabric->topology() : hardware::Topology(node.cards.size()),
              node.clique);
    machines.push_back(&view.state);
  }
  Json cliques = Json::array();
  for (const auto& domain : graph.nvlink_domains()) {
    Json nodes = Json::array();
    std::size_t cards = 0;
    std::size_t idle = 0;
    for (const auto& [machine, gpus] : domain) {
      const cluster::NodeState& state = *machines[machine];
      nodes.push_back(state.node->name);
      cards += gpus.size();
      idle += hardware::size_of(idle_cards(*state.node, state.usage));
    }
    cliques.push_back({{"name", machines[domain.begin()->first]->node->clique},
                       {"nodes", std::move(nodes)},
                       {"cards", cards},
                       {"idle_cards", idle}});
  }
  return cliques;
}

void add_queue(const engine::Snapshot& snapshot, Json& status) {
  status["queue"] = status["kept"] = Json::array();
  for (const engine::WaiterView& each : snapshot.queue) {
    status["queue"].push_back({{"pod", each.pod.full_name()},
                               {"team", each.team},
                               {"gpus", each.size},
                               {"priority", -each.rank.minus_priority},
                               {"guaranteed", !each.rank.borrows}});
  }
  for (const engine::KeptView& each : snapshot.kept) status["kept"].push_back(kept_json(each));
  status["lacking_cards"] = Json::object();
  for (const auto& [model, micro] : snapshot.lacking_micro)
    status["lacking_cards"][model] = in_cards(micro);
  status["warnings"] = snapshot.warnings;
}

}  // namespace

std::string status_json(const engine::Snapshot& snapshot, const std::string& settings_error) {
  Json nodes = Json::array();
  placement::Stranded sum;
  std::size_t cards = 0;
  std::int64_t allocated = 0;
  for (const engine::NodeView& view : snapshot.nodes) {
    const cluster::Node& node = *view.state.node;
    const placement::Stranded own = stranded(view.state, *snapshot.prices);
    Json json{{"name", node.name},         {"stack", to_string(node.stack)},
              {"free", rounded(own.free)}, {"stranded", rounded(own.by_fragments + own.by_host)},
              {"cards", Json::array()},    {"pods", Json::array()}};
    json["placement"] = placement_text(node);
    if (node.plugin != cluster::Plugin::other) json["plugin"] = to_string(node.plugin);
    if (!node.sidelined.empty()) json["problem"] = node.sidelined;
    if (view.state.overcommitted) json["problem"] = text_of(Refusal::overcommitted).sentence;
    for (std::size_t card = 0; card < node.cards.size(); ++card) {
      json["cards"].push_back(card_json(view, card));
      allocated += used_micro(node.cards[card], view.state.usage.cards[card]);
    }
    for (const engine::TenantView& tenant : view.tenants)
      json["pods"].push_back(tenant_json(tenant));
    sum += own;
    cards += node.cards.size();
    nodes.push_back(std::move(json));
  }
  Json teams = Json::array();
  for (const engine::TeamView& team : snapshot.teams) teams.push_back(team_json(team));
  Json status{
      {"ready", snapshot.ready},
      {"cards", cards},
      {"allocated", in_cards(allocated)},
      {"free", rounded(sum.free)},
      {"stranded", {{"fragments", rounded(sum.by_fragments)}, {"host", rounded(sum.by_host)}}},
      {"waiting_pods", snapshot.waiting_pods},
      {"demand_pods", snapshot.demand_pods},
      {"nodes", std::move(nodes)},
      {"cliques", cliques_json(snapshot)},
      {"teams", std::move(teams)}};
  add_queue(snapshot, status);
  if (!settings_error.empty()) status["settings_error"] = settings_error;
  return dump(status);
}

}  // namespace slicefit::server
