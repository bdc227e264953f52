#include <algorithm>

#include "state.hpp"

namespace slicefit::engine {
namespace {

std::vector<NodeVerdict> verdicts_for(Engine::State& state, const cluster::Pod& pod) {
  const tenancy::Standing standing = state.standing_of(pod);
  auto candidates = state.judge(pod, standing, state.ledger.entries());
  std::ranges::sort(candidates, better);
  std::vector<NodeVerdict> verdicts;
  for (const Candidate& candidate : candidates) {
    cluster::NodeState view = Engine::State::view_for(*candidate.entry, pod, candidate.contested);
    placement::Outcome outcome =
        candidate.verdict.refusal
            ? *candidate.verdict.refusal
            : place(view, standing.request, state.scorer.objective(), placement::Effort::quick);
    std::vector<cluster::Device> devices;
    if (const auto* placed = std::get_if<placement::Placement>(&outcome)) {
      devices = describe(*view.node, standing.request, placed->grants);
    }
    verdicts.push_back(
        {std::move(view), std::move(outcome), std::move(devices), candidate.crowded});
  }
  return verdicts;
}

}  // namespace

Snapshot Engine::snapshot() const {
  const State& state = *state_;
  Snapshot snapshot{.ready = state.ready(),
                    .waiting_pods = state.waiting.size(),
                    .demand_pods = state.pricing.demand_pods(),
                    .prices = state.pricing.prices()};
  for (const auto* entry : state.ledger.entries()) {
    if (entry->state.node->stack == cluster::Stack::none && entry->state.node->sidelined.empty()) {
      continue;
    }
    NodeView& view = snapshot.nodes.emplace_back(NodeView{entry->state, {}});
    for (std::size_t at = 0; at < entry->holdings.size(); ++at) {
      const cluster::Holding& held = *entry->holdings[at];
      if (held.request.asks.empty()) continue;
      view.tenants.push_back({held.owner, held.state, entry->seats[at]});
    }
  }
  for (const tenancy::Team& team : state.options.tenancy.teams) {
    snapshot.teams.push_back({team, state.ledger.team_micro(team.name)});
  }
  return snapshot;
}

void Engine::each_node(const std::function<void(const cluster::NodeState&)>& visit) const {
  for (const auto* entry : state_->ledger.entries()) visit(entry->state);
}

std::optional<Explanation> Engine::explain(const std::string& ns, const std::string& name) {
  State& state = *state_;
  const Tracked* tracked = nullptr;
  for (const auto& [uid, each] : state.pods) {
    if (each.pod.ref.name != name || each.pod.ref.ns != ns) continue;
    if (tracked == nullptr || each.first_heard > tracked->first_heard) tracked = &each;
  }
  if (tracked == nullptr) return std::nullopt;

  const cluster::Pod& pod = tracked->pod;
  Explanation result{.pod = pod,
                     .queue_position = state.waiting.position(pod.ref.uid),
                     .waiting_pods = state.waiting.size(),
                     .bind_error = tracked->bind_error};
  const auto& teams = state.options.tenancy.teams;
  const auto team = std::ranges::find(teams, state.standing_of(pod).team, &tenancy::Team::name);
  if (team != teams.end()) result.team = {*team, state.ledger.team_micro(team->name)};
  const cluster::Holding* held = state.ledger.holding(pod.ref.uid);
  if (held != nullptr && held->state != cluster::HoldState::tentative) {
    result.holding = {held->owner, held->state, *state.ledger.seat_of(pod.ref.uid)};
    result.node = held->node;
  } else {
    result.nodes = verdicts_for(state, pod);
  }
  return result;
}

}  // namespace slicefit::engine
