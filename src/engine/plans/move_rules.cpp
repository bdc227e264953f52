#include "plans/move_rules.hpp"

namespace slicefit::engine {
namespace {

constexpr std::size_t kMostNodesForMoves = 64;

/// It goes before no job, so every reservation keeps it out.
const Requester& nobody() {
  static const Requester kNobody{
      .rank = {.minus_priority = std::numeric_limits<std::int64_t>::max()}};
  return kNobody;
}

}  // namespace

MoveRules::MoveRules(Trial& trial, std::size_t most_moves, bool spares_idle, Domain to_clear)
    : VictimRules(trial, {.most_victims = most_moves, .most_nodes = kMostNodesForMoves}),
      spares_idle_(spares_idle),
      to_clear_(std::move(to_clear)) {}

const char* MoveRules::why_it_stays(const Victim& victim) {
  const Tenant& tenant = trial().tenant(victim);
  const cluster::Pod& pod = *tenant.pod;
  if (tenant.leaving || trial().is_gone(tenant)) return "it is leaving already";
  if (pod.is_claim || (pod.claims && pod.claims->outlast_it)) return "its claim keeps these GPUs";
  if (pod.controller == cluster::Controller::none) return "no controller would make it again";
  if (pod.gang.size > 1) return "it is in a gang";
  if (trial().options().is_kueues(pod)) return "Kueue has admitted it";
  if (!tenant.shape.empty()) return "it has a shape that its team is guaranteed";
  if (!replacement_of(tenant).policy.movable) return "its class is not movable";
  if (!tenant.bound) return "it is being bound";
  if (quota_for(victim).check(trial().charges(victim)))
    return "its team's quota would keep its replacement waiting";
  return trial().may_disturb(tenant)
             ? nullptr
             : "it has run for less than minRunTime, or its eviction was just refused";
}

const char* MoveRules::why_they_stay(const VictimSet& victims) {
  std::vector<const cluster::Pod*> pods;
  for (const Victim& victim : victims) pods.push_back(trial().tenant(victim).pod.get());
  if (!trial().disruptions().allow(pods)) return "its disruption budget has no eviction to spare";
  const auto stays_up = [&](const Victim& each) {
    const Tenant& other = trial().tenant(each);
    return other.pod->ready && !other.leaving && !trial().is_gone(other) &&
           std::ranges::count(pods, other.pod.get()) == 0;
  };
  const bool all_stay_up = std::ranges::all_of(pods, [&](const cluster::Pod* pod) {
    return pod->controller != cluster::Controller::service || !pod->ready ||
           std::ranges::any_of(trial().replicas(pod->workload), stays_up);
  });
  if (!all_stay_up) return "its service would have no ready replica";
  const bool all_span = std::ranges::all_of(
      victims, [&](const Victim& each) { return keeps_its_span(each, victims); });
  return all_span ? nullptr : "its replicas might span fewer nodes than minNodes";
}

bool MoveRules::keeps_its_span(const Victim& victim, const VictimSet& victims) {
  const tenancy::PodPolicy& policy = replacement_of(trial().tenant(victim)).policy;
  if (policy.workload.empty()) return true;
  std::set<std::size_t> all;
  std::set<std::size_t> staying;
  int moving = 0;
  for (const Victim& each : trial().replicas(policy.workload)) {
    if (trial().tenant(each).leaving) continue;
    const bool moves =
        trial().is_gone(trial().tenant(each)) || std::ranges::count(victims, each) > 0;
    all.insert(each.node);
    if (!moves) staying.insert(each.node);
    moving += moves ? 1 : 0;
  }
  return moving < 2 || staying == all || std::ssize(staying) >= policy.min_nodes;
}

bool MoveRules::may_leave(const Victim& victim) {
  if (!may_move(victim)) return false;
  const Member& replacement = replacement_of(trial().tenant(victim));
  const auto [slot, added] = has_place_.try_emplace(replacement.kind, false);
  if (!added) return slot->second;
  trial().each_node({}, [&, &found = slot->second](const NodeSnapshot& node) {
    found = found || (!node.is_full_for(replacement.policy.request) &&
                      trial().fits(replacement, node.state));
  });
  return slot->second;
}

bool MoveRules::settle(const Member& member, const Room& room, VictimSet& victims) {
  return moves_.size() + victims.size() <= limits().most_victims &&
         VictimRules::settle(member, room, victims) && find_targets(room, victims).has_value();
}

void MoveRules::commit(const Member& member, const Opening& opening) {
  const std::vector<Departure> moves = *find_targets(opening.room, opening.victims);
  keep(opening.victims, moves);
  moves_.insert(moves_.end(), moves.begin(), moves.end());
  trial().give(member, opening.room);
}

std::optional<std::vector<Departure>> MoveRules::find_targets(const Room& vacated,
                                                              VictimSet victims) {
  if (why_they_stay(victims) != nullptr) return std::nullopt;
  std::ranges::sort(victims, {},
                    [](const Victim& each) { return std::pair(-each.micro, each.at); });
  std::vector<Departure> moves;
  trial().add_room(vacated);
  const auto take = [&](const Departure& move) {
    trial().add_room(*moves.emplace_back(move).target);
    return true;
  };
  const bool has_all = std::ranges::all_of(
      victims, [&](const Victim& each) { return offer_targets(each, {}, false, take); });
  for (const Departure& move : moves) trial().take_back_room(move.target->order);
  trial().take_back_room(vacated.order);
  return has_all ? std::optional(std::move(moves)) : std::nullopt;
}

void MoveRules::keep(const VictimSet& victims, const std::vector<Departure>& moves) {
  for (const Victim& victim : victims) trial().remove(victim);
  for (const Departure& move : moves) {
    trial().add_room(*move.target);
    trial().disruptions().spend(*move.pod);
  }
}

bool MoveRules::is_free(const Victim& victim, const Room& target) {
  const NodeSnapshot* node = trial().node(target.order);
  const Member& replacement = replacement_of(trial().tenant(victim));
  if (node == nullptr || !has_same_cards(*target.node, node->node()) ||
      !replacement.may_run_on(node->node(), node->order))
    return false;
  const Candidate there{.order = static_cast<std::uint32_t>(target.order), .hot = true};
  return target.fits(trial().state_for(there, replacement, nobody()).usage);
}

const Member& MoveRules::replacement_of(const Tenant& tenant) {
  const auto [slot, added] = replacements_.try_emplace(&tenant, Member{tenant.pod});
  Member& member = slot->second;
  if (!added) return member;
  member.policy = policy_under(*trial().snapshot().options, *tenant.pod);
  member.policy.movable = member.policy.movable && !member.policy.refusal;
  member.kind = fingerprint(member.policy.request);
  return member;
}

tenancy::QuotaLeft MoveRules::quota_for(const Victim& victim) {
  return trial().quota_left(replacement_of(trial().tenant(victim)), Trial::When::later, {victim});
}

std::set<std::size_t> MoveRules::crowded_nodes(const Victim& victim,
                                               const tenancy::PodPolicy& policy) {
  std::set<std::size_t> nodes;
  for (const Victim& each :
       policy.workload.empty() ? VictimSet() : trial().replicas(policy.workload)) {
    if (!trial().tenant(each).leaving) nodes.insert(each.node);
  }
  if (std::ssize(nodes) > policy.min_nodes) nodes.clear();
  nodes.erase(victim.node);
  return nodes;
}

bool MoveRules::offer_targets(const Victim& victim, const Domain& domain, bool every_card,
                              const std::function<bool(const Departure&)>& take) {
  const Member& member = replacement_of(trial().tenant(victim));
  const cluster::Request& request = member.policy.request;
  const std::set<std::size_t> crowded = crowded_nodes(victim, member.policy);
  std::vector<Candidate> candidates;
  trial().each_node(domain, [&](const NodeSnapshot& node) {
    // Where only the scheduler knows the pod's needs, we know just that its own node meets them.
    if ((node.order != victim.node && !member.pod->has_known_needs()) ||
        node.is_full_for(request) || crowded.contains(node.order) ||
        !member.may_run_on(node.node(), node.order))
      return;
    Candidate candidate = trial().judge(node, member, nobody());
    candidate.crowded = to_clear_ && std::ranges::binary_search(*to_clear_, node.order);
    if (!candidate.verdict.refusal && !candidate.borrowed) candidates.push_back(candidate);
  });
  const tenancy::QuotaLeft quota = quota_for(victim);
  Departure move{.pod = member.pod,
                 .order = victim.node,
                 .node = trial().node(victim.node)->node().name,
                 .cause = Cause::move};
  for (const std::size_t at : best_first(candidates)) {
    cluster::NodeState state = trial().state_for(candidates[at], member, nobody());
    std::vector<cluster::CardUse>& uses = state.usage.cards;
    for (cluster::CardUse& use : uses) use.whole = use.whole || (spares_idle_ && use.idle());
    while ((move.target = trial().room_on(state, candidates[at].order, member, quota,
                                          placement::Effort::quick))) {
      if (take(move)) return true;
      if (!every_card || move.target->uses.size() != 1) break;
      const std::size_t tried = move.target->uses.front().first;
      const cluster::CardUse like = uses[tried];
      for (std::size_t card = 0; card < uses.size(); ++card) {
        if (uses[card] == like && state.node->cards[card].kind == state.node->cards[tried].kind)
          uses[card].whole = true;
      }
    }
  }
  return false;
}

}  // namespace slicefit::engine
