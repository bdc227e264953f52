#include <algorithm>

#include "state.hpp"

namespace slicefit::engine {
namespace {

using cluster::Holding;
using cluster::HoldState;

/// Long enough for the victims' usual grace period; past it, the pod's nominated node tells.
constexpr std::chrono::minutes kPreemptionMemory{1};

bool lists(const std::vector<std::string>& uids, const Holding& held) {
  return std::ranges::find(uids, held.owner.uid) != uids.end();
}

}  // namespace

bool Engine::State::fits_without(const cluster::Pod& pod, const tenancy::Standing& standing,
                                 const cluster::Ledger::Entry& entry,
                                 const cluster::Ledger::Choice& gone_from_node) {
  if (standing.refusal) return false;
  std::int64_t headroom = headroom_micro(pod.ref.uid, standing);
  for (std::size_t at = 0; at < entry.holdings.size(); ++at) {
    const Holding& held = *entry.holdings[at];
    if (held.team == standing.team && gone_from_node(held))
      headroom += entry.seats[at].charge_micro;
  }
  const cluster::NodeState view = cluster::Ledger::without(entry, [&](const Holding& held) {
    return held.owner.uid == pod.ref.uid || gone_from_node(held);
  });
  const placement::Verdict verdict = scorer.round(standing.request).verdict(view);
  return !verdict.refusal && verdict.charge_micro <= std::max<std::int64_t>(headroom, 0);
}

bool Engine::State::awaits_victims(const cluster::Pod& pod, const tenancy::Standing& standing,
                                   std::span<const Candidate> candidates) {
  const auto preemption = preemptions.find(pod.ref.uid);
  if (preemption == preemptions.end() && pod.nominated_node.empty()) return false;
  if (preemption != preemptions.end() && !pod.nominated_node.empty()) {
    // Of the nodes that we allowed, the scheduler has now shown which it chose.
    std::erase_if(preemption->second.victims,
                  [&](const auto& on) { return on.first != pod.nominated_node; });
  }
  return std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    if (candidate.entry == nullptr) return false;
    const std::string& node = candidate.entry->state.node->name;
    std::vector<std::string> victims;
    if (preemption != preemptions.end() && preemption->second.victims.contains(node)) {
      victims = preemption->second.victims.at(node);
    } else if (node != pod.nominated_node) {
      return false;
    }
    return fits_without(pod, standing, *candidate.entry, [&](const Holding& held) {
      return held.state == HoldState::releasing || lists(victims, held);
    });
  });
}

std::vector<std::string> Engine::preempt(const cluster::Pod& pod, const Victims& victims,
                                         Instant now) {
  State& state = *state_;

  const tenancy::Standing standing = state.standing_of(pod);
  const auto is_protected = [&](const std::string& uid) {
    const auto victim = state.pods.find(uid);
    return victim != state.pods.end() && !victim->second.pod.terminating &&
           !state.standing_of(victim->second.pod).preemptible;
  };
  std::vector<std::string> allowed;
  Victims expected;
  std::set<std::string> vetoed;
  for (const auto& [node, uids] : victims) {
    if (uids.empty() || std::ranges::any_of(uids, is_protected)) continue;
    const auto* entry = state.ledger.entry(node);
    const auto evicted = [&uids = uids](const Holding& held) { return lists(uids, held); };
    if (!pod.request.asks.empty() && (!state.ready() || entry == nullptr ||
                                      !state.fits_without(pod, standing, *entry, evicted))) {
      vetoed.insert(node);
      continue;
    }
    allowed.push_back(node);
    expected.emplace(node, uids);
  }
  if (!expected.empty()) state.preemptions[pod.ref.uid] = {expected, now + kPreemptionMemory};
  // The scheduler may have seen a pod leave that we still count, and will not ask again by itself.
  if (allowed.empty() && !vetoed.empty() && state.track(pod, now) != nullptr)
    state.waiting.add_vetoes(pod, std::move(vetoed));
  return allowed;
}

}  // namespace slicefit::engine
