#include "plans/peers.hpp"

namespace slicefit::engine {
namespace {

using cluster::find_label;
using cluster::PodTerm;

const cluster::PeerRules& rules_of(const cluster::Pod& pod) {
  static const cluster::PeerRules kNoRules;
  return pod.constraints->peers ? *pod.constraints->peers : kNoRules;
}

/// True if the node counts for the pod's spread constraints. Taints do not matter to that.
bool counts_for_spread(const cluster::Pod& pod, const cluster::Node& node) {
  return admits(node.labels, {}, *pod.constraints) &&
         std::ranges::all_of(rules_of(pod).spread, [&](const PodTerm& term) {
           return find_label(node.labels, term.key) != nullptr;
         });
}

}  // namespace

bool Peers::matter_to(const Job& job) {
  const auto has_rules = [](const auto& each) { return each->pod->constraints->peers != nullptr; };
  return job.is_gang &&
         (std::ranges::any_of(job.members, has_rules) ||
          std::ranges::any_of(job.running, [&](const Peer& each) { return has_rules(&each); }));
}

Peers::Peers(const ClusterSnapshot& snapshot, const Job& job, bool with_strangers)
    : nodes_(snapshot.nodes) {
  for (const Peer& each : job.running) {
    if ((*nodes_)[each.order]) add(*each.pod, each.order);
  }
  for (const auto& there : *nodes_) {
    for (std::size_t at = 0; with_strangers && there && at < there->tenants.size(); ++at) {
      const Tenant& tenant = there->tenants[at];
      if (!tenant.leaving && tenant.pod->gang.name != job.pod().gang.name)
        add(*tenant.pod, there->order);
    }
  }
}

void Peers::add(const cluster::Pod& pod, std::size_t order) {
  all_.emplace_back(&pod, order);
  for (const cluster::HostPort& port : rules_of(pod).ports) ports_.emplace(order, &port);
}

void Peers::take_in(const cluster::Pod& own, const cluster::Pod& peer, const cluster::Node& there,
                    View& view) {
  for (const auto& [owner, other] : {std::pair(&own, &peer), {&peer, &own}}) {
    for (const PodTerm& term : rules_of(*owner).anti_affinity) {
      if (!term.matches(other->ref.ns, other->labels)) continue;
      if (const std::string* value = find_label(there.labels, term.key))
        view.barred[term.key].insert(*value);
    }
  }
  const cluster::PeerRules& rules = rules_of(own);
  const bool is_drawn = rules.is_drawn_to(peer.ref.ns, peer.labels);
  for (std::size_t at = 0; is_drawn && at < rules.affinity.size(); ++at) {
    if (const std::string* value = find_label(there.labels, rules.affinity[at].key)) {
      view.has_match = true;
      ++view.near[at][*value];
    }
  }
  for (std::size_t at = 0; at < rules.spread.size(); ++at) {
    const PodTerm& term = rules.spread[at];
    if (term.matches(peer.ref.ns, peer.labels) && counts_for_spread(own, there))
      ++view.spread[at][*find_label(there.labels, term.key)];
  }
}

const Peers::View& Peers::view_of(const Member& member) {
  const cluster::PeerRules& rules = rules_of(*member.pod);
  const auto [slot, added] = views_.try_emplace(member.kind);
  View& view = slot->second;
  view.near.resize(rules.affinity.size());
  view.spread.resize(rules.spread.size());
  for (std::size_t order = 0; added && !rules.spread.empty() && order < nodes_->size(); ++order) {
    if (!(*nodes_)[order] || !counts_for_spread(*member.pod, node(order))) continue;
    for (std::size_t at = 0; at < rules.spread.size(); ++at)
      view.spread[at].try_emplace(*find_label(node(order).labels, rules.spread[at].key));
  }
  if (!added && view.seen == all_.size()) return view;
  for (; view.seen < all_.size(); ++view.seen)
    take_in(*member.pod, *all_[view.seen].first, node(all_[view.seen].second), view);
  view.least.assign(view.spread.size(), std::numeric_limits<int>::max());
  for (std::size_t at = 0; at < view.spread.size(); ++at) {
    for (const auto& [value, count] : view.spread[at])
      view.least[at] = std::min(view.least[at], count);
  }
  return view;
}

bool Peers::has_ports_free(const cluster::PeerRules& rules, std::size_t order) const {
  const auto [first, last] = ports_.equal_range(order);
  return std::none_of(first, last, [&](const auto& taken) {
    return std::ranges::any_of(
        rules.ports, [&](const cluster::HostPort& own) { return own.clashes_with(*taken.second); });
  });
}

bool Peers::admit(const Member& member, std::size_t order) {
  const cluster::Pod& pod = *member.pod;
  const cluster::PeerRules& rules = rules_of(pod);
  const cluster::Labels& labels = node(order).labels;
  const View& view = view_of(member);
  for (const auto& [key, values] : view.barred) {
    const std::string* value = find_label(labels, key);
    if (value != nullptr && values.contains(*value)) return false;
  }
  // The first of a series that is drawn to itself may go anywhere.
  const bool is_first = !view.has_match && rules.is_drawn_to(pod.ref.ns, pod.labels);
  for (std::size_t at = 0; member.follows_members && at < rules.affinity.size(); ++at) {
    const std::string* value = find_label(labels, rules.affinity[at].key);
    if (value == nullptr || !(is_first || view.near[at].contains(*value))) return false;
  }
  for (std::size_t at = 0; at < rules.spread.size(); ++at) {
    const PodTerm& term = rules.spread[at];
    const Counts& counts = view.spread[at];
    const std::string* value = find_label(labels, term.key);
    if (value == nullptr || !counts.contains(*value)) return false;
    const int least = std::ssize(counts) < term.min_domains ? 0 : view.least[at];
    const int own = term.matches(pod.ref.ns, pod.labels) ? 1 : 0;
    if (counts.at(*value) + own - least > term.max_skew) return false;
  }
  return has_ports_free(rules, order);
}

}  // namespace slicefit::engine
