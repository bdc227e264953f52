#include "slicefit/placement/place.hpp"

#include <algorithm>

#include "slicefit/cluster/device_request.hpp"

#include "diagnose.hpp"
#include "search.hpp"

namespace slicefit::placement {
namespace {

using cluster::Stack;

/// Puts a node that meets an earlier alternative of a claim before any that does not.
constexpr double kAlternativeCost = 100;

bool is_left_to_dra(const cluster::Node& node, const cluster::Request& request) {
  return node.stack == Stack::dra && node.cards.empty() && node.excluded.empty() &&
         !request.asks.empty();
}

/// kube-scheduler may serve claims and `nvidia.com/gpu` from devices that we cannot read. It does
/// not look at our other resources, so a pod that asks for those would start without its device.
Outcome leave_to_dra(const cluster::Node& node, const cluster::Request& request) {
  for (const cluster::Ask& ask : request.asks) {
    if (ask.is_claim() && node.warning.empty()) return Refusal::no_inventory;
    if (ask.is_claim()) continue;
    if (ask.model_mib > 0) return Refusal::unknown_memory;
    if (ask.sized()) return Refusal::cannot_share;
    if (!ask.profile().empty()) return Refusal::no_such_profile;
  }
  Placement placement;
  for (const cluster::Ask& ask : request.asks) placement.cost.fragmentation += ask.count;
  return placement;
}

std::optional<Refusal> closed_to(const cluster::NodeState& state, const cluster::Request& request) {
  const cluster::Node& node = *state.node;
  if (!node.excluded.empty()) return Refusal::excluded;
  if (node.cards.empty()) return Refusal::no_inventory;
  if (node.stack != Stack::dra && std::ranges::any_of(request.asks, &cluster::Ask::is_claim))
    return Refusal::no_dra_driver;
  if (node.stack == Stack::stock && (request.filter->names_cards() || request.filter->one_numa)) {
    return Refusal::cannot_pick_card;
  }
  if (node.plugin.needs_gpu_count && std::ranges::any_of(request.asks, &cluster::Ask::implied)) {
    return Refusal::no_gpu_count;
  }
  if (state.overcommitted) return Refusal::overcommitted;
  return host_shortage(state, request);
}

/// `explains` asks for the true refusal, which takes longer to find.
Outcome place_variant(const cluster::NodeState& state, const cluster::Request& request,
                      const Objective& objective, Effort effort, bool explains) {
  SearchResult found = search(state, request, objective, effort);
  if (found.best) return std::move(*found.best);
  if (const auto refusal = explains ? diagnose(state, request) : std::nullopt) return *refusal;
  if (found.lacked_nvlink) return Refusal::no_nvlink;
  if (found.gave_up) return Refusal::search_limit;
  if (found.broke_constraint) return Refusal::constraints_unmet;
  if (request.card_policy == cluster::CardPolicy::idle_only) return Refusal::no_free_cards;
  return request.filter->one_numa ? Refusal::split_across_numa : Refusal::containers_do_not_fit;
}

Outcome place_any(const cluster::NodeState& state, const cluster::Request& request,
                  const Objective& objective, Effort effort, bool explains) {
  if (is_left_to_dra(*state.node, request)) return leave_to_dra(*state.node, request);
  if (const auto refusal = request.asks.empty() ? std::nullopt : closed_to(state, request))
    return *refusal;
  if (state.node->stack != Stack::dra || !has_variants(request))
    return place_variant(state, request, objective, effort, explains);
  Refusal closest = Refusal::unknown_node;
  double passed_over = 0;
  for (const cluster::Request& variant : variants_on(*state.node, request)) {
    Outcome outcome = place_variant(state, variant, objective, effort, explains);
    if (auto* placed = std::get_if<Placement>(&outcome)) {
      placed->cost.isolation += kAlternativeCost * passed_over;
      return outcome;
    }
    closest = std::max(closest, std::get<Refusal>(outcome));
    passed_over += 1;
  }
  return closest;
}

}  // namespace

Outcome place(const cluster::NodeState& state, const cluster::Request& request,
              const Objective& objective, Effort effort) {
  return place_any(state, request, objective, effort, true);
}

std::optional<Placement> try_place(const cluster::NodeState& state, const cluster::Request& request,
                                   const Objective& objective, Effort effort) {
  Outcome outcome = place_any(state, request, objective, effort, false);
  auto* placed = std::get_if<Placement>(&outcome);
  return placed != nullptr ? std::optional(std::move(*placed)) : std::nullopt;
}

std::optional<Refusal> host_shortage(const cluster::NodeState& state,
                                     const cluster::Request& request) {
  const cluster::Host free = free_host(*state.node, state.usage);
  if (request.host.cpu_milli > free.cpu_milli) return Refusal::no_cpu;
  if (request.host.memory_bytes > free.memory_bytes) return Refusal::no_host_memory;
  return std::nullopt;
}

}  // namespace slicefit::placement
