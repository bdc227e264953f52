#include "waiting.hpp"

namespace slicefit::engine {
namespace {

/// Waking in small batches lets the first pods take the room, so the rest need no write at all.
constexpr std::size_t kWakesPerRound = 16;

}  // namespace

void WaitingPods::add(const cluster::Pod& pod, const std::string& team) {
  const auto key = keys_.try_emplace(pod.ref.uid, ~pod.priority, pod.created, ++clock_).first;
  queue_[key->second] = {pod.ref.uid, team, clock_};
}

void WaitingPods::remove(const std::string& uid) {
  const auto found = keys_.find(uid);
  if (found == keys_.end()) return;
  queue_.erase(found->second);
  keys_.erase(found);
}

std::vector<std::string> WaitingPods::wake(const Fits& fits) {
  std::vector<std::string> woken;
  if (node_gains_.empty() && team_gains_.empty() && general_gain_ == 0) return woken;
  for (auto& [key, waiter] : queue_) {
    if (woken.size() == kWakesPerRound) return woken;
    std::vector<std::string> nodes;
    for (const auto& [node, when] : node_gains_) {
      if (when > waiter.checked) nodes.push_back(node);
    }
    const auto team = team_gains_.find(waiter.team);
    const bool anywhere = general_gain_ > waiter.checked ||
                          (team != team_gains_.end() && team->second > waiter.checked);
    waiter.checked = clock_;
    if ((anywhere || !nodes.empty()) && fits(waiter.uid, nodes, anywhere)) {
      woken.push_back(waiter.uid);
    }
  }
  node_gains_.clear();
  team_gains_.clear();
  general_gain_ = 0;
  return woken;
}

std::size_t WaitingPods::position(const std::string& uid) const {
  const auto found = keys_.find(uid);
  if (found == keys_.end()) return 0;
  return static_cast<std::size_t>(std::distance(queue_.begin(), queue_.find(found->second))) + 1;
}

}  // namespace slicefit::engine
