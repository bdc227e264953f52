#include "plans/trial.hpp"

namespace slicefit::engine {

void Trial::plan_for(const Applicant& applicant, When when) {
  peers_.reset();
  // Later, the strangers that are in its way may have left.
  if (applicant.job && Peers::matter_to(*applicant.job))
    peers_.emplace(snapshot_, *applicant.job, when == When::now);
  stuck_ = applicant.stuck.empty() ? nullptr : &applicant.stuck;
  const Reservation* own = applicant.own.get();
  replacing_ = applicant.replacing;
  if (own == nullptr || own->reason != Reservation::Reason::preemption || own->lapsed) return;
  each_account(own->owner.team, own->charges,
               [&](cluster::TeamUse& use, const auto& kept) { use.add(kept, own->pinned, -1); });
  if (own->pinned && takes_unpromised(applicant.job->policy()))
    unpromised_taken_micro_ -= own->charges.total().of().micro;
}

Victim Trial::victim(const NodeSnapshot& node, std::size_t at) {
  const Tenant& tenant = node.tenants[at];
  const auto started = std::chrono::floor<std::chrono::milliseconds>(tenant.bound_at);
  return {node.order, at, tenant.priority, tenant.micro, started.time_since_epoch().count()};
}

std::optional<Victim> Trial::victim(std::size_t order, const std::string& uid) const {
  const NodeSnapshot* there = node(order);
  for (std::size_t at = 0; there != nullptr && at < there->tenants.size(); ++at) {
    if (there->tenants[at].uid() == uid) return victim(*there, at);
  }
  return std::nullopt;
}

bool Trial::may_disturb(const Tenant& tenant) {
  const cluster::Pod& pod = *tenant.pod;
  if (pod.claims && pod.claims->outlast_it && pod.controller != cluster::Controller::none)
    return false;
  const Instant from = std::max(tenant.shielded_until, tenant.bound_at + options().min_run_time);
  if (tenant.bound && from > snapshot_.now) retry_at_ = std::min(retry_at_, from);
  return tenant.bound && from <= snapshot_.now;
}

const VictimSet& Trial::look_up(std::optional<Index>& index, const std::string& key,
                                const std::string& (*key_of)(const cluster::Pod&)) {
  if (!index) {
    index.emplace();
    each_node({}, [&](const NodeSnapshot& each) {
      for (std::size_t at = 0; at < each.tenants.size(); ++at) {
        const std::string& own = key_of(*each.tenants[at].pod);
        if (!own.empty()) (*index)[own].push_back(victim(each, at));
      }
    });
  }
  static const VictimSet kNobody;
  const auto found = index->find(key);
  return found == index->end() ? kNobody : found->second;
}

const VictimSet& Trial::gang(const std::string& name) {
  return look_up(by_gang_, name,
                 [](const cluster::Pod& pod) -> const std::string& { return pod.gang.name; });
}

const VictimSet& Trial::replicas(const std::string& workload) {
  return look_up(by_workload_, workload,
                 [](const cluster::Pod& pod) -> const std::string& { return pod.workload; });
}

int Trial::least_tenants(const cluster::Pod& pod) {
  if (!without_gpus_) {
    without_gpus_.emplace();
    each_node({}, [&](const NodeSnapshot& each) {
      for (const std::string& gang : each.gangs_of_others) ++(*without_gpus_)[gang];
    });
  }
  return pod.gang.size - (*without_gpus_)[pod.gang.name];
}

std::span<const Room> Trial::rooms_on(std::size_t order) const {
  return has_changed(order) ? changes_.at(order).rooms : std::span<const Room>();
}

cluster::Usage Trial::usage(const NodeSnapshot& node, When when, const VictimSet& victims) const {
  cluster::Usage usage = node.state.usage;
  if (when == When::later) {
    const cluster::Host freed =
        has_changed(node.order) ? changes_.at(node.order).freed : cluster::Host{};
    usage.host = {std::max<std::int64_t>(0, node.other_pods.cpu_milli - freed.cpu_milli),
                  std::max<std::int64_t>(0, node.other_pods.memory_bytes - freed.memory_bytes)};
    usage.tenants = 0;
    std::ranges::fill(usage.cards, cluster::CardUse{});
    for (std::size_t at = 0; at < node.tenants.size(); ++at) {
      const Tenant& tenant = node.tenants[at];
      const auto is_it = [&](const Victim& each) {
        return each.node == node.order && each.at == at;
      };
      if (is_gone(tenant) || std::ranges::any_of(victims, is_it)) continue;
      usage.host += tenant.host;
      ++usage.tenants;
      for (const auto& [card, use] : tenant.uses) usage.cards[card] += use;
    }
  }
  for (const Room& room : rooms_on(node.order)) {
    room.add_to(usage);
    usage.tenants += room.uses.empty() ? 0 : 1;
  }
  return usage;
}

Obstacles Trial::obstacles(const NodeSnapshot& node, const Member& member,
                           const Requester& requester) const {
  std::vector<Neighbours::Sharer> sharers;
  const std::string& app = member.pod->app;
  for (std::size_t at = 0; at < node.tenants.size() && snapshot_.neighbours->has_rivals(app); ++at)
    sharers.emplace_back(node.tenants[at].pod->app, node.tenants[at].shared);
  return {node.reserved, requester, member.policy,
          snapshot_.neighbours->shunned_by(app, node.node(), sharers)};
}

cluster::NodeState Trial::state_now(const NodeSnapshot& node) const {
  return make_state(node.state.node, usage(node, When::now), node.state.overcommitted);
}

bool Trial::fits(const Member& member, const cluster::NodeState& state) {
  const cluster::Request& request = member.policy.request;
  return request.asks.empty() ? !verdict(member, state).refusal
                              : scorer_.round(request).fits(state);
}

placement::Verdict Trial::verdict(const Member& member, const cluster::NodeState& state) {
  const cluster::Request& request = member.policy.request;
  const auto shortage =
      request.asks.empty() ? placement::host_shortage(state, request) : std::nullopt;
  return shortage ? placement::Verdict{shortage} : scorer_.round(request).verdict(state);
}

Candidate Trial::judge(const NodeSnapshot& node, const Member& member, const Requester& requester) {
  Candidate candidate{.order = static_cast<std::uint32_t>(node.order)};
  const auto changed = has_changed(node.order) ? std::optional(state_now(node)) : std::nullopt;
  const cluster::NodeState& state = changed ? *changed : node.state;
  candidate.verdict = verdict(member, state);
  if (candidate.verdict.refusal) return candidate;
  auto round = scorer_.round(member.policy.request);
  obstacles(node, member, requester).judge(candidate, state, round);
  return candidate;
}

cluster::NodeState Trial::state_for(const Candidate& candidate, const Member& member,
                                    const Requester& requester) const {
  const NodeSnapshot& there = *node(candidate.order);
  return obstacles(there, member, requester).seen_by(candidate, state_now(there));
}

std::optional<Room> Trial::room_on(const cluster::NodeState& state, std::size_t order,
                                   const Member& member, const tenancy::QuotaLeft& quota,
                                   placement::Effort effort) const {
  const cluster::Request& request = member.policy.request;
  const auto outcome = place_within(quota, state, request, *snapshot_.objective, effort);
  const auto* placed = std::get_if<placement::Placement>(&outcome);
  if (placed == nullptr || placed->grants.empty() != request.asks.empty()) return std::nullopt;
  return room_of(state, order, request, *placed);
}

void Trial::remove(const Victim& victim) {
  removed_.insert(&tenant(victim));
  changes_.try_emplace(victim.node);
}

cluster::TeamUse& Trial::account(const std::string& team) {
  const auto [slot, added] = accounts_.try_emplace(team);
  if (added && snapshot_.teams.contains(team)) slot->second = snapshot_.teams.at(team);
  return slot->second;
}

tenancy::QuotaLeft Trial::quota_left(const Member& member, When when, const VictimSet& victims) {
  if (snapshot_.teams.empty()) return {};
  const tenancy::PodPolicy& policy = member.policy;
  tenancy::TeamCharges freed;
  cluster::Tally unpinned;
  for (const Victim& each : victims) {
    const Tenant& leaver = tenant(each);
    freed.add(options().lineage(leaver.team), charges(each));
    if (leaver.pinned && leaver.team == policy.team) unpinned.add(leaver.shape, charges(each));
  }
  std::vector<cluster::Charges> used;
  for (const tenancy::Team* team : policy.lineage) {
    const cluster::TeamUse& use = account(team->name);
    used.emplace_back(when == When::now ? use.all : use.staying.total()).add(freed.of(*team), -1);
  }
  std::optional<std::int64_t> unpromised;
  if (!snapshot_.unpromised_micro.empty())
    unpromised = snapshot_.unpromised_micro.at(policy.team) - unpromised_taken_micro_;
  return {policy, std::move(used), account(policy.team).pinned, unpromised,
          unpinned.add(replacing_)};
}

void Trial::give(const Member& member, const Room& room) {
  add_room(room);
  if (peers_) peers_->add(*member.pod, room.order);
  if (snapshot_.teams.empty() || room.uses.empty()) return;
  const tenancy::PodPolicy& policy = member.policy;
  each_account(
      policy.team, cluster::Tally().add(policy.shape_name(), room.charges()),
      [&](cluster::TeamUse& use, const auto& more) { use.add(more, !policy.preemptible); });
  if (takes_unpromised(policy)) unpromised_taken_micro_ += room.micro;
}

}  // namespace slicefit::engine
