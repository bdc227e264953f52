#include "queue/gang_job.hpp"

#include <algorithm>

namespace slicefit::engine {
namespace {

using cluster::Pod;

/// A member, and what decides its place among the others.
struct Entrant {
  MemberPtr member;
  std::string part{};
  int turn = 0;  ///< It comes after the members to which its pod affinity draws it.
};

bool has_gpus(const Pod& pod) { return !pod.request.asks.empty(); }

bool is_drawn(const Pod& pod, const Pod& other) {
  return pod.constraints->peers && pod.constraints->peers->is_drawn_to(other.ref.ns, other.labels);
}

void choose_members(const ClusterState& cluster, Job& job) {
  const Pod& last = *std::ranges::max(job.waiting, {}, [](const MemberPtr& each) {
                       return each->pod->gang.size;
                     })->pod;
  std::ptrdiff_t open_places = last.gang.size;
  bool runs = false;
  bool has_been_whole = false;
  for (const std::string& uid : cluster.gangs().members_of(last.gang.name)) {
    const cluster::Holding* held = cluster.ledger().holding(uid);
    if (held == nullptr || held->is_leaving()) continue;
    const PodPtr& pod = ClusterState::owner_of(*held).pod;
    const Entry* entry = cluster.ledger().entry(held->node);
    if (entry != nullptr) job.running.push_back({pod, entry->order});
    if (entry != nullptr || !has_gpus(*pod)) --open_places;
    if (entry == nullptr || !has_gpus(*pod)) continue;
    runs = true;
    has_been_whole =
        has_been_whole || (pod->gang.size >= last.gang.size && !pod->gang.membership->is_staged);
  }
  const std::ptrdiff_t missing = open_places - cluster.gangs().succeeded_beside(last);
  const std::ptrdiff_t there = std::ssize(job.members);
  job.repairs = runs && missing > 0;
  // A member that was deleted from a running gang may never come again.
  job.lacking = has_been_whole ? 0 : std::max<std::ptrdiff_t>(0, missing - there);
  // A head has to be among the fewest members, also once it has been made again.
  std::ranges::sort(job.members, {}, [](const MemberPtr& each) {
    return std::tuple(each->pod->gang.membership->rank, has_gpus(*each->pod), each->age);
  });
  job.members.resize(static_cast<std::size_t>(
      job.lacking > 0 ? 0 : std::clamp<std::ptrdiff_t>(open_places, 1, there)));
}

/// Pods that no member's rules can tell apart get the same number.
base::Fingerprint as_seen_by(const std::map<base::Fingerprint, const cluster::PeerRules*>& all,
                             const Pod& pod) {
  base::Hasher hasher;
  hasher.add(pod.constraints->peers ? pod.constraints->peers->fingerprint : 0);
  for (const auto& [key, rules] : all) {
    for (const auto* terms : {&rules->affinity, &rules->anti_affinity, &rules->spread}) {
      for (const cluster::PodTerm& term : *terms) hasher.add(term.matches(pod.ref.ns, pod.labels));
    }
  }
  return hasher.value();
}

/// Marks the members whose rules turn on each other, and gives each its turn.
void relate(const Job& job, std::vector<Entrant>& entrants) {
  std::map<base::Fingerprint, const cluster::PeerRules*> rules;
  for (const Entrant& entrant : entrants) {
    if (const auto& own = entrant.member->pod->constraints->peers)
      rules[own->fingerprint] = own.get();
  }
  if (rules.empty()) return;
  std::map<base::Fingerprint, Entrant> kinds;
  std::vector<base::Fingerprint> keys;
  for (const Entrant& entrant : entrants)
    kinds.try_emplace(keys.emplace_back(as_seen_by(rules, *entrant.member->pod)), entrant);
  // One pass for each link of a chain. A longer one, or a circle, finds no place.
  constexpr int kLongestChain = 4;
  for (int pass = 0; pass < kLongestChain; ++pass) {
    for (auto& [key, own] : kinds) {
      const Pod& pod = *own.member->pod;
      std::optional<int> first;
      for (const auto& [other_key, other] : kinds) {
        if (is_drawn(pod, *other.member->pod))
          first = std::min(first.value_or(other.turn), other.turn);
      }
      own.turn = first && !is_drawn(pod, pod) ? *first + 1 : 0;
    }
  }
  for (std::size_t at = 0; at < entrants.size(); ++at) {
    Member member = *entrants[at].member;
    const Pod& pod = *member.pod;
    entrants[at].turn = kinds.at(keys[at]).turn;
    member.follows_members = entrants[at].turn > 0 || is_drawn(pod, pod) ||
                             std::ranges::any_of(job.running, [&](const Peer& each) {
                               return is_drawn(pod, *each.pod);
                             });
    // What the scheduler offers it now says nothing of what it will once the others are bound.
    const bool offer_will_change =
        entrants[at].turn > 0 ||
        (!job.running.empty() && pod.constraints->peers && !pod.constraints->peers->spread.empty());
    if (offer_will_change && !member.is_doubted) member.open.reset();
    member.kind = base::Hasher().add(member.kind, keys[at]).value();
    entrants[at].member = std::make_shared<const Member>(std::move(member));
  }
}

/// The labels in which the pod has to agree with other members, beyond those of the whole gang.
std::vector<std::string> required_by(const Pod& pod) {
  std::vector<std::string> labels;
  if (!pod.gang.membership->required_in_set.empty())
    labels = {pod.gang.membership->required_in_set};
  if (!is_drawn(pod, pod)) return labels;
  for (const cluster::PodTerm& term : pod.constraints->peers->affinity) labels.push_back(term.key);
  return labels;
}

/// Equal for the pods of one part. Pods without GPUs have one of their own, as they may go
/// anywhere.
std::string part_of(const Pod& pod) {
  std::string key;
  for (const std::string& label : required_by(pod)) key += label + "\n";
  const cluster::Membership& stated = *pod.gang.membership;
  if (is_drawn(pod, pod)) key += std::to_string(pod.constraints->peers->fingerprint) + "\n";
  // Kueue makes a PodSet of the pods that ask for the same.
  if (!stated.required_in_set.empty())
    key += stated.pod_set.empty() ? std::to_string(fingerprint(pod.request)) : stated.pod_set;
  return key.empty() && !has_gpus(pod) ? "\n" : key;
}

Part make_part(const ClusterState& cluster, const Job& job, std::span<const Entrant> entrants,
               bool is_whole) {
  std::set<std::string> required;
  std::vector<std::string> preferred;
  for (const Entrant& entrant : entrants) {
    const Pod& pod = *entrant.member->pod;
    for (std::string& label : required_by(pod)) required.insert(std::move(label));
    required.insert(pod.gang.membership->required);
    if (entrant.turn > 0) preferred = {pod.constraints->peers->affinity.front().key};
    if (preferred.empty() && !pod.gang.membership->preferred.empty())
      preferred = {pod.gang.membership->preferred};
  }
  required.erase("");
  Part part{.required = {required.begin(), required.end()}};
  preferred.insert(preferred.begin(), required.begin(), required.end());
  part.tree = cluster.trees().with(preferred);
  for (const Peer& peer : job.running) {
    if (!part.running_on && (is_whole || part_of(*peer.pod) == entrants.front().part))
      part.running_on = peer.order;
  }
  return part;
}

void make_parts(const ClusterState& cluster, Job& job) {
  std::vector<Entrant> entrants;
  for (MemberPtr& member : std::exchange(job.members, {})) entrants.push_back({std::move(member)});
  relate(job, entrants);
  const bool is_whole = std::ranges::any_of(entrants, [](const Entrant& each) {
    return !each.member->pod->gang.membership->required.empty();
  });
  const bool has_turns =
      std::ranges::any_of(entrants, [](const Entrant& each) { return each.turn > 0; });
  std::map<std::string, std::pair<int, std::int64_t>> places;
  for (Entrant& entrant : entrants) {
    entrant.part = is_whole ? "" : part_of(*entrant.member->pod);
    if (has_turns && entrant.part == "\n") entrant.part = "";
    auto& [turn, minus_micro] = places[entrant.part];
    turn = std::max(turn, entrant.turn);
    minus_micro -= entrant.member->micro;
  }
  // Large parts and members have the fewest places.
  std::ranges::sort(entrants, {}, [&](const Entrant& each) {
    const Member& member = *each.member;
    return std::tuple(places.at(each.part), std::string_view(each.part), each.turn, -member.micro,
                      -member.policy.request.host.cpu_milli, member.kind,
                      member.pod->gang.membership->rank, member.age);
  });
  for (auto begin = entrants.begin(); begin != entrants.end();) {
    const auto end = std::find_if(begin, entrants.end(),
                                  [&](const Entrant& each) { return each.part != begin->part; });
    Part& part = job.parts.emplace_back(make_part(cluster, job, {begin, end}, is_whole));
    part.begin = job.members.size();
    for (; begin != end; ++begin) job.members.push_back(begin->member);
    part.end = job.members.size();
  }
}

}  // namespace

void make_gang_job(const ClusterState& cluster, Job& job) {
  const auto first = std::ranges::min_element(job.waiting, {}, [](const MemberPtr& each) {
    return std::pair(each->pod->is_placeholder, !has_gpus(*each->pod));
  });
  std::rotate(job.waiting.begin(), first, first + 1);
  choose_members(cluster, job);
  make_parts(cluster, job);
}

}  // namespace slicefit::engine
