#include <algorithm>
#include <bit>

#include "reports/report_parts.hpp"
#include "reports/reports.hpp"

namespace slicefit::server {
namespace {

using cluster::in_cards;
using placement::Refusal;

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

constexpr placement::RefusalText kRuledOut{
    Refusal::unknown_node, "ruled_out", "pod's node selector or tolerations rule the node out",
    "Change its node selector, affinity or tolerations, or the nodes' labels or taints."};

constexpr placement::RefusalText kClosed{Refusal::unknown_node, "node_closed",
                                         "node is cordoned or not ready",
                                         "Bring the node back; `kubectl uncordon` ends a cordon."};

bool is_the_schedulers(const placement::RefusalText* refusal) {
  return refusal == &kRuledOut || refusal == &kClosed;
}

/// Null if the pod fits. The scheduler's own filters come first.
const placement::RefusalText* refusal_on(const engine::NodeVerdict& verdict,
                                         const cluster::Pod& pod) {
  const cluster::Node& node = *verdict.state.node;
  if ((pod.request.asks.empty() ? !pod.gang.name.empty() : !node.cards.empty()) &&
      !admits(node.labels, node.taints, *pod.constraints)) {
    std::vector<cluster::Taint> lasting = node.taints;
    std::erase_if(lasting, cluster::closes_node);
    return admits(node.labels, lasting, *pod.constraints) ? &kClosed : &kRuledOut;
  }
  const auto* refusal = std::get_if<Refusal>(&verdict.outcome);
  return refusal != nullptr ? &text_of(*refusal) : nullptr;
}

Json verdict_json(const engine::NodeVerdict& verdict, const placement::RefusalText* refusal) {
  const cluster::Node& node = *verdict.state.node;
  Json json{{"name", node.name}, {"fits", refusal == nullptr}, {"room", room_json(verdict.state)}};
  if (!node.cards.empty()) json["model"] = node.cards.front().model->id;
  if (refusal != nullptr) {
    json.update({{"code", refusal->code}, {"reason", refusal->sentence}});
    if (!node.excluded.empty()) json["detail"] = node.excluded;
    return json;
  }
  const auto& placed = std::get<placement::Placement>(verdict.outcome);
  json["cards"] = Json::array();
  for (const cluster::Grant& grant : placed.grants) json["cards"].push_back(grant.card);
  json["devices"] = Json::array();
  for (const cluster::Device& device : verdict.devices)
    json["devices"].push_back(device_json(device));
  json["placement"] = placement_text(node);
  if (verdict.crowded) json["crowded"] = true;
  if (verdict.hot) json["hot"] = true;
  if (placed.bottleneck) json["bottleneck"] = to_string(*placed.bottleneck);
  json["cost"] = cost_json(placed.cost);
  return json;
}

void add_verdicts(const engine::Explanation& explanation, bool brief, Json& json) {
  std::map<std::string, int> counts;
  Json nodes = Json::array();
  for (const bool ruled_out : {false, true}) {
    for (const engine::NodeVerdict& verdict : explanation.nodes) {
      const auto* refusal = refusal_on(verdict, explanation.pod);
      if (is_the_schedulers(refusal) != ruled_out) continue;
      ++counts[refusal != nullptr ? std::string(refusal->sentence) : "fits"];
      if (!brief) nodes.push_back(verdict_json(verdict, refusal));
    }
  }
  json["verdicts"] = counts;
  if (!brief) json["nodes"] = std::move(nodes);
}

/// True if it lacks room for one card or one smallest MIG instance, and so cannot ask for less.
bool lacks_the_least(const engine::Explanation& explanation, Refusal closest) {
  const std::vector<cluster::Ask>& asks = explanation.pod.request.asks;
  if (asks.size() != 1 || asks.front().count > 1) return false;
  if (closest != Refusal::no_mig_room && closest != Refusal::fragmented_mig)
    return closest == Refusal::no_free_cards;
  return std::ranges::any_of(explanation.nodes, [&](const engine::NodeVerdict& verdict) {
    return std::ranges::any_of(verdict.state.node->cards, [&](const cluster::Card& card) {
      const auto* profile = card.model->mig.find(asks.front().profile());
      return profile != nullptr && profile->memory_slices == 1;
    });
  });
}

/// The remedy for the refusal that came closest to a fit.
std::string remedy_for(const engine::Explanation& explanation) {
  if (explanation.kept) return "Wait: room is being kept for it.";
  if (explanation.gang_refusal) return std::string(text_of(*explanation.gang_refusal).remedy);
  Refusal closest = Refusal::unknown_node;
  bool has_closed_room = false;
  const placement::RefusalText* ruled_out = nullptr;  // Of some node that could run it.
  for (const engine::NodeVerdict& verdict : explanation.nodes) {
    const auto* refusal = std::get_if<Refusal>(&verdict.outcome);
    if (const auto* text = refusal_on(verdict, explanation.pod); is_the_schedulers(text)) {
      if (text == &kClosed && refusal == nullptr) has_closed_room = true;
      if ((refusal == nullptr || *refusal >= Refusal::overcommitted) && ruled_out != &kClosed)
        ruled_out = text;
      continue;
    }
    if (refusal == nullptr) {
      return explanation.bind_error.empty()
                 ? "slicefit has room for it. If it stays pending, `kubectl describe pod` shows "
                   "which of kube-scheduler's own checks keeps it off those nodes."
                 : "slicefit has room for it. Remove the cause of the failed bind; the scheduler "
                   "retries.";
    }
    closest = std::max(closest, *refusal);
  }
  const bool comes_first = has_closed_room || closest < Refusal::overcommitted;
  if (ruled_out != nullptr && comes_first) return std::string(ruled_out->remedy);
  return std::string(lacks_the_least(explanation, closest)
                         ? "Wait for pods to finish, or add nodes."
                         : text_of(closest).remedy);
}

Json run_time_json(const engine::Explanation& explanation) {
  const timing::RunTime& run = explanation.run_time;
  const cluster::Timing& stated = *explanation.pod.timing;
  Json json{{"rests_on", to_string(run.basis)}};
  if (run.has_known_end()) json["expected_seconds"] = std::llround(run.left(0));
  if (run.limit < timing::kForever) json["limit_seconds"] = std::llround(run.limit);
  if (!stated.workload.empty()) json["workload"] = stated.workload;
  if (!stated.problem.empty()) json["note"] = stated.problem;
  const bool is_capped = run.basis == timing::Basis::limit;
  if (stated.expected_seconds && run.basis != timing::Basis::hint && !is_capped) {
    json["note"] =
        run.basis == timing::Basis::service
            ? "Its hint is ignored, since a service does not end."
            : "Its hint is ignored, since its team's or workload's record speaks against it.";
  }
  return json;
}

}  // namespace

std::string explain_json(const engine::Explanation& explanation, const engine::Starts& starts,
                         bool brief) {
  const cluster::Pod& pod = explanation.pod;
  Json json{{"pod", pod.ref.full_name()},
            {"uid", pod.ref.uid},
            {"request",
             {{"gpus", size_label(pod.request)},
              {"cpu_milli", pod.request.host.cpu_milli},
              {"memory_mib", pod.request.host.memory_bytes >> 20}}},
            {"state", explanation.queue_position > 0 ? "waiting" : "pending"}};
  const cluster::CardFilter& filter = *pod.request.filter;
  for (const auto& [key, list] : {std::pair("models", &filter.models),
                                  {"use_types", &filter.use_types},
                                  {"avoid_types", &filter.avoid_types},
                                  {"use_uuids", &filter.use_uuids},
                                  {"avoid_uuids", &filter.avoid_uuids}}) {
    if (!list->empty()) json["request"]["cards"][key] = *list;
  }
  if (!explanation.problem.empty()) json["problem"] = explanation.problem;
  if (pod.claims && !pod.claims->note.empty()) json["claims"] = pod.claims->note;
  if (!explanation.need.empty()) json["request"]["model"] = explanation.need;
  if (!explanation.bind_error.empty()) json["bind_error"] = explanation.bind_error;
  for (const engine::TeamView& team : explanation.lineage)
    (json.contains("team") ? json["departments"].emplace_back() : json["team"]) = team_json(team);
  if (!pod.request.asks.empty()) json["run_time"] = run_time_json(explanation);
  if (explanation.holding) {
    json.update(tenant_json(*explanation.holding));
    json["node"] = explanation.node;
    return dump(json);
  }
  if (explanation.queue_position > 0) {
    json["queue"] = {{"position", explanation.queue_position},
                     {"length", explanation.waiting_pods}};
    json["queue"].update(wait_json(explanation.waited, starts));
  }
  if (explanation.kept) json["kept"] = kept_json(*explanation.kept);
  if (explanation.gang_refusal)
    json["gang"] = {{"name", pod.gang.name},
                    {"reason", text_of(*explanation.gang_refusal).sentence}};
  if (!explanation.gang_cause.empty()) json["gang"]["cause"] = explanation.gang_cause;
  for (const engine::Eviction& each : explanation.in_the_way) {
    json["in_the_way"].push_back({{"pod", each.pod.full_name()}, {"node", each.node}});
  }
  json["remedy"] = remedy_for(explanation);
  add_verdicts(explanation, brief, json);
  return dump(json);
}

}  // namespace slicefit::server
