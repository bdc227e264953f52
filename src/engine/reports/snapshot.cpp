// The whole cluster, for `status`, the dashboard and metrics.
#include "slicefit/base/text.hpp"

#include "reports/views.hpp"

namespace slicefit::engine {
namespace {

constexpr std::size_t kWaitersAtOnce = 20;

bool is_named(const cluster::PodRef& pod, std::string_view part) {
  return part.empty() || base::lower(pod.full_name()).find(part) != std::string::npos;
}

/// The model that the pod lacks, or "any".
std::string lacked_model(const cluster::Pod& pod, const std::vector<cluster::Charges>& forms) {
  if (forms.empty())
    return pod.request.filter->models.size() == 1 ? pod.request.filter->models.front() : "any";
  const std::string model = forms.front().model();
  return std::ranges::count(forms, model, &cluster::Charges::model) == std::ssize(forms) ? model
                                                                                         : "any";
}

/// A pod lacks cards if its quota would allow it, beside the waiting pods of its team before it.
void add_queue(Engine::Parts& parts, Snapshot& snapshot) {
  tenancy::TeamCharges minus_ahead;
  std::map<std::string, TeamView> teams;
  std::vector<double> waits;
  for (const auto& [rank, job] : parts.queue.jobs()) {
    const Waited waited = waited_by(parts, *job);
    waits.push_back(waited.seconds);
    const bool has_victims =
        parts.reservations.owners(Reservation::Reason::preemption).contains(job->id);
    for (const MemberPtr& member : job->waiting) {
      const cluster::Pod& pod = *member->pod;
      const tenancy::PodPolicy& policy = member->policy;
      for (const tenancy::Team* team : policy.lineage) {
        TeamView& view = teams[team->name];
        ++view.waiting_pods;
        view.longest_wait_seconds = std::max(view.longest_wait_seconds, waited.seconds);
      }
      if (!job->can_start() || has_victims) continue;
      const auto& forms =
          member->forms.empty() ? parts.evaluator.forms_of(policy.request) : member->forms;
      std::int64_t devices = 0;
      for (const cluster::Ask& ask : pod.request.asks) devices += ask.count;
      const cluster::Charges more =
          forms.empty() ? cluster::Charges(devices * cluster::kCardMicro) : forms.front();
      if (parts.quotas.left_for(pod, policy, job->id, minus_ahead).check(more)) continue;
      minus_ahead.add(policy.lineage, more, -1);
      snapshot.lacking_micro[lacked_model(pod, forms)] += more.of().micro;
    }
  }
  for (TeamView& team : snapshot.teams) {
    team.waiting_pods = teams[team.team.name].waiting_pods;
    team.longest_wait_seconds = teams[team.team.name].longest_wait_seconds;
  }
  if (waits.empty()) return;
  std::ranges::sort(waits);
  snapshot.median_wait_seconds = waits[waits.size() / 2];
  snapshot.longest_wait_seconds = waits.back();
}

/// What is free of the node's cards, and kept for jobs that wait.
std::int64_t reserved_idle_micro(const Entry& entry, std::span<const Reserved> reserved) {
  std::map<std::size_t, std::int64_t> by_card;
  const std::vector<cluster::Card>& cards = entry.state.node->cards;
  for (const Reserved& each : reserved) {
    if (!each.reservation->is_for_job() || each.reservation->lapsed) continue;
    for (const auto& [card, use] : each.room->uses) by_card[card] += used_micro(cards[card], use);
  }
  std::int64_t idle = 0;
  for (const auto& [card, micro] : by_card)
    idle += std::min(micro, free_micro(cards[card], entry.state.usage.cards[card]));
  return idle;
}

}  // namespace

TeamView view_of(const Engine::Parts& parts, const tenancy::Team& team) {
  const cluster::Charge used = parts.cluster.ledger().use_of(team.name).all.of();
  return {team, used.micro, used.memory_mib,
          guaranteed_micro(team, parts.cluster.capacity().memory_mib),
          parts.quotas.past_use_of(team.name)};
}

Snapshot Engine::snapshot(const std::set<std::string>* tenants_on) const {
  Parts& parts = *parts_;
  Snapshot snapshot{.ready = ready(),
                    .waiting_pods = parts.queue.pods(),
                    .demand_pods = parts.pricing.demand_pods(),
                    .prices = parts.pricing.prices(),
                    .queue = waiters("", 0).page,
                    .decisions = {parts.recent.decisions().begin(), parts.recent.decisions().end()},
                    .weights = parts.context.options->weights,
                    .tree = parts.cluster.trees().main()};
  for (const Entry* entry : parts.cluster.ledger().entries()) {
    const cluster::Node& node = *entry->state.node;
    if (node.stack == cluster::Stack::none && node.excluded.empty()) continue;
    snapshot.reserved_idle_micro +=
        reserved_idle_micro(*entry, parts.reservations.on(entry->order));
    NodeView& view = snapshot.nodes.emplace_back(NodeView{entry->state, {}, entry->order});
    if (tenants_on == nullptr || tenants_on->contains(node.name))
      view.tenants = tenants_of(node.name);
  }
  for (const tenancy::Team& team : parts.context.tenancy().teams)
    snapshot.teams.push_back(view_of(parts, team));
  for (const auto& [owner, status] : parts.reservations.all()) {
    if (status.reservation->lapsed) continue;
    for (const Room& room : status.reservation->rooms)
      snapshot.kept.push_back(view_of(*status.reservation, room));
  }
  add_queue(parts, snapshot);
  snapshot.warnings = warnings_about(parts, snapshot);
  return snapshot;
}

std::vector<TenantView> Engine::tenants_of(const std::string& node) const {
  std::vector<TenantView> tenants;
  const Entry* entry = parts_->cluster.ledger().entry(node);
  for (std::size_t at = 0; entry != nullptr && at < entry->holdings.size(); ++at) {
    const cluster::Holding& held = *entry->holdings[at];
    if (held.request.asks.empty()) continue;
    const PodState& state = ClusterState::owner_of(held);
    const cluster::Pod& pod = *state.pod;
    tenants.push_back({held.owner, held.state, entry->seats[at], pod.app, held.team, pod.class_name,
                       pod.is_claim, held.shape,
                       pod.is_claim ? state.first_heard : state.bound_at});
  }
  return tenants;
}

std::set<std::string> Engine::nodes_with_pod(std::string_view part) const {
  std::set<std::string> nodes;
  for (const Entry* entry : parts_->cluster.ledger().entries()) {
    if (std::ranges::any_of(entry->holdings, [&](const auto& held) {
          return !held->request.asks.empty() && is_named(held->owner, part);
        }))
      nodes.insert(entry->state.node->name);
  }
  return nodes;
}

Waiters Engine::waiters(std::string_view part, std::size_t first) const {
  Waiters found;
  for (const auto& [rank, job] : parts_->queue.jobs()) {
    for (const MemberPtr& member : job->waiting) {
      const cluster::Pod& pod = *member->pod;
      if (!is_named(pod.ref, part) || found.count++ < first || found.page.size() == kWaitersAtOnce)
        continue;
      found.page.push_back(
          {pod.ref, member->policy.team, size_label(pod.request), rank, waited_by(*parts_, *job)});
    }
  }
  return found;
}

std::vector<NodeView> Engine::take_changed_nodes(std::size_t most) const {
  std::vector<NodeView> nodes;
  for (const std::size_t order : parts_->untaken_nodes.take()) {
    const Entry* entry = parts_->cluster.ledger().entry_at(order);
    if (nodes.size() == most) {
      parts_->untaken_nodes.insert(order);
    } else if (entry == nullptr) {
      nodes.push_back({{}, {}, order});
    } else {
      nodes.push_back({entry->state, tenants_of(entry->state.node->name), order});
    }
  }
  return nodes;
}

RecentWork Engine::recent_work(std::size_t most_nodes, std::size_t most_pods) const {
  return parts_->recent.work(most_nodes, most_pods);
}

void Engine::each_node(const std::function<void(const cluster::NodeState&)>& visit) const {
  for (const Entry* entry : parts_->cluster.ledger().entries()) visit(entry->state);
}

}  // namespace slicefit::engine
