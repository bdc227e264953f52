#include "waiting.hpp"

#include <algorithm>
#include <utility>

namespace slicefit::engine {
namespace {

/// Waking in small batches lets the first pods take the room, so the rest need no write at all.
constexpr std::size_t kWakesPerRound = 16;

}  // namespace

void WaitingPods::add(const cluster::Pod& pod, Wait wait) {
  const auto key = keys_.try_emplace(pod.ref.uid, -pod.priority, pod.created, ++clock_).first;
  if (queue_.contains(key->second) && wait_of(pod.ref.uid).line != wait.line)
    leave_line(key->second);
  lines_[wait.line].pods.emplace(key->second, pod.ref.uid);
  queue_[key->second] = {pod.ref.uid, std::move(wait), clock_};
}

void WaitingPods::leave_line(const Key& key) {
  const auto line = lines_.find(queue_.at(key).wait.line);
  line->second.pods.erase(key);
  if (line->second.pods.empty()) lines_.erase(line);
}

void WaitingPods::remove(const std::string& uid) {
  const auto found = keys_.find(uid);
  if (found == keys_.end()) return;
  leave_line(found->second);
  queue_.erase(found->second);
  keys_.erase(found);
}

bool WaitingPods::has_chance(Waiter& waiter, const Fits& fits) const {
  const std::uint64_t since = std::exchange(waiter.checked, clock_);
  Wait& wait = waiter.wait;
  std::vector<std::string> nodes;
  for (const auto& [node, when] : node_gains_) {
    if (when > since) nodes.push_back(node);
  }
  const auto team = team_gains_.find(wait.team);
  const bool anywhere =
      general_gain_ > since || (team != team_gains_.end() && team->second > since);
  const auto was_vetoed = [&](const std::string& node) { return wait.vetoed.contains(node); };
  if (anywhere ? !wait.vetoed.empty() : std::ranges::any_of(nodes, was_vetoed)) {
    wait.vetoed.clear();
    return true;
  }
  return (anywhere || !nodes.empty()) && fits(waiter.uid, wait, nodes, anywhere);
}

std::vector<std::string> WaitingPods::wake(const Fits& fits) {
  std::vector<std::string> woken;
  if (!has_gains()) return woken;
  for (auto next = queue_.begin(); next != queue_.end();) {
    if (woken.size() == kWakesPerRound) return woken;
    Waiter& waiter = (next++)->second;
    if (!has_chance(waiter, fits)) continue;
    woken.push_back(waiter.uid);
    if (waiter.wait.inherited) remove(woken.back());
  }
  node_gains_.clear();
  team_gains_.clear();
  general_gain_ = 0;
  return woken;
}

WaitingPods::Gains WaitingPods::take_gains() {
  Gains gains{.anywhere = std::exchange(general_gain_, 0) > 0};
  for (const auto& [node, when] : std::exchange(node_gains_, {})) gains.nodes.push_back(node);
  for (const auto& [team, when] : std::exchange(team_gains_, {})) gains.teams.insert(team);
  return gains;
}

}  // namespace slicefit::engine
