#include "reports.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <nlohmann/json.hpp>

#include "slicefit/hardware/graph.hpp"
#include "slicefit/placement/worth.hpp"
#include "slicefit/replay/fill.hpp"

namespace slicefit::server {
namespace {

using Json = nlohmann::ordered_json;
using cluster::in_cards;
using placement::Refusal;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

double rounded(double cards) { return std::round(cards * 1e6) / 1e6; }

Json device_json(const cluster::Device& device) {
  Json json{{"container", device.container},
            {"card", device.card_index},
            {"uuid", device.card_uuid},
            {"isolation", to_string(device.isolation)},
            {"cards", in_cards(device.size_micro)}};
  if (device.memory_mib > 0) json["memory_mib"] = device.memory_mib;
  if (!device.mig_profile.empty()) json["mig_profile"] = device.mig_profile;
  if (device.mig_start >= 0) json["mig_start"] = device.mig_start;
  return json;
}

Json tenant_json(const engine::TenantView& tenant) {
  Json devices = Json::array();
  for (const cluster::Device& device : tenant.seat.devices) devices.push_back(device_json(device));
  return {{"pod", tenant.pod.full_name()},
          {"state", to_string(tenant.state)},
          {"accuracy", to_string(tenant.seat.accuracy)},
          {"cards", in_cards(tenant.seat.charge_micro)},
          {"devices", std::move(devices)}};
}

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

Json card_json(const engine::NodeView& view, std::size_t index) {
  constexpr std::array kModes{"shareable", "whole-only", "dynamic-mig", "partitioned"};
  const cluster::Card& card = view.state.node->cards[index];
  const cluster::CardUse& use = view.state.usage.cards[index];
  Json json{{"uuid", card.uuid},
            {"model", card.model->id},
            {"memory_mib", card.memory_mib},
            {"healthy", card.healthy},
            {"mode", kModes.at(static_cast<std::size_t>(card.mode))},
            {"allocated", in_cards(used_micro(card, use))},
            {"free", in_cards(free_micro(card, use))}};
  if (std::string slices = slice_map(view, card); !slices.empty()) json["slices"] = slices;
  return json;
}

Json team_json(const engine::TeamView& view) {
  const auto limit = view.team.limit_micro;
  return {{"name", view.team.name},
          {"used", in_cards(view.used_micro)},
          {"guaranteed", in_cards(view.team.guaranteed_micro)},
          {"limit", limit ? Json(in_cards(*limit)) : Json()}};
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

/// What is free on a node, in the terms in which it can be short.
Json room_json(const cluster::NodeState& state) {
  const cluster::Node& node = *state.node;
  std::int64_t largest_mib = 0;
  std::int64_t total_mib = 0;
  int slices = 0;
  for (std::size_t at = 0; at < node.cards.size(); ++at) {
    const cluster::Card& card = node.cards[at];
    const cluster::CardUse& use = state.usage.cards[at];
    if (!card.healthy || use.whole || card.mode == cluster::CardMode::partitioned) continue;
    if (card.mode == cluster::CardMode::dynamic_mig) {
      slices += card.model->mig.memory_slices - std::popcount(use.slices);
    } else if (card.memory_mib > 0) {
      largest_mib = std::max(largest_mib, (card.capacity() - use.memory) / 1000);
      total_mib += (card.capacity() - use.memory) / 1000;
    }
  }
  const cluster::Host host = free_host(node, state.usage);
  return {{"idle_cards", hardware::size_of(idle_cards(node, state.usage))},
          {"free_cards", in_cards(free_micro(node, state.usage))},
          {"largest_free_mib", largest_mib},
          {"total_free_mib", total_mib},
          {"free_mig_slices", slices},
          {"free_cpu_milli", host.cpu_milli},
          {"free_memory_mib", host.memory_bytes >> 20}};
}

Json verdict_json(const engine::NodeVerdict& verdict) {
  const cluster::Node& node = *verdict.state.node;
  const auto* placed = std::get_if<placement::Placement>(&verdict.outcome);
  Json json{{"name", node.name}, {"fits", placed != nullptr}, {"room", room_json(verdict.state)}};
  if (placed == nullptr) {
    const placement::RefusalText& text = text_of(std::get<Refusal>(verdict.outcome));
    json.update({{"code", text.code}, {"reason", text.sentence}});
    if (!node.sidelined.empty()) json["detail"] = node.sidelined;
    return json;
  }
  const placement::Terms& cost = placed->cost;
  json["cards"] = Json::array();
  for (const cluster::Grant& grant : placed->grants) json["cards"].push_back(grant.card);
  if (placed->bottleneck) json["bottleneck"] = to_string(*placed->bottleneck);
  json["cost"] = {
      {"total", rounded(cost.total())},     {"fragmentation", rounded(cost.fragmentation)},
      {"scarcity", rounded(cost.scarcity)}, {"whole_node", rounded(cost.whole_node)},
      {"topology", rounded(cost.topology)}, {"isolation", rounded(cost.isolation)},
      {"load", rounded(cost.load)}};
  return json;
}

/// The remedy for the refusal that came closest to a fit; they are declared in that order.
std::string remedy_for(const engine::Explanation& explanation) {
  Refusal closest = Refusal::unknown_node;
  for (const engine::NodeVerdict& verdict : explanation.nodes) {
    const auto* refusal = std::get_if<Refusal>(&verdict.outcome);
    if (refusal == nullptr) {
      return explanation.bind_error.empty()
                 ? "slicefit has room for it. If it stays pending, `kubectl describe pod` shows "
                   "which of kube-scheduler's own checks keeps it off those nodes."
                 : "slicefit has room for it. Remove the cause of the failed bind; the scheduler "
                   "retries.";
    }
    closest = std::max(closest, *refusal);
  }
  return std::string(text_of(closest).remedy);
}

}  // namespace

std::string status_json(const engine::Snapshot& snapshot) {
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
  return dump(
      {{"ready", snapshot.ready},
       {"cards", cards},
       {"allocated", in_cards(allocated)},
       {"free", rounded(sum.free)},
       {"stranded", {{"fragments", rounded(sum.by_fragments)}, {"host", rounded(sum.by_host)}}},
       {"waiting_pods", snapshot.waiting_pods},
       {"demand_pods", snapshot.demand_pods},
       {"nodes", std::move(nodes)},
       {"cliques", cliques_json(snapshot)},
       {"teams", std::move(teams)}});
}

std::string explain_json(const engine::Explanation& explanation) {
  const cluster::Pod& pod = explanation.pod;
  Json json{{"pod", pod.ref.full_name()},
            {"uid", pod.ref.uid},
            {"request",
             {{"gpus", replay::size_label(pod.request)},
              {"cpu_milli", pod.request.host.cpu_milli},
              {"memory_mib", pod.request.host.memory_bytes >> 20}}},
            {"state", explanation.queue_position > 0 ? "waiting" : "pending"}};
  if (!pod.problem.empty()) json["problem"] = pod.problem;
  if (!explanation.bind_error.empty()) json["bind_error"] = explanation.bind_error;
  if (explanation.team) json["team"] = team_json(*explanation.team);
  if (explanation.holding) {
    json.update(tenant_json(*explanation.holding));
    json["node"] = explanation.node;
    return dump(json);
  }
  if (explanation.queue_position > 0) {
    json["queue"] = {{"position", explanation.queue_position},
                     {"length", explanation.waiting_pods}};
  }
  json["remedy"] = remedy_for(explanation);
  json["nodes"] = Json::array();
  for (const engine::NodeVerdict& verdict : explanation.nodes) {
    json["nodes"].push_back(verdict_json(verdict));
  }
  return dump(json);
}

}  // namespace slicefit::server
