#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "slicefit/cluster/pod.hpp"

namespace slicefit::engine {

/// What a waiting pod waits for.
struct Wait {
  /// By a node's order in the ledger: false if the scheduler did not offer it. The scheduler itself
  /// retries the pod when that changes. Nodes past the end are newer, and count as offered.
  std::vector<bool> offered{};
  std::string team{};  ///< The team whose quota held it back, if one did.
  /// Where we vetoed a preemption. Any room there may make one work, though the pod does not fit
  /// yet.
  std::set<std::string> vetoed{};
  /// It was waiting before we started, perhaps for another scheduler, so it gets one wake-up only.
  bool inherited = false;
};

/// The pods that we refused, and the room that has appeared since.
///
/// kube-scheduler retries a pod when it sees room, which is often before we do, and then not again
/// for minutes. So we wake a pod when room appears that was not there at its last refusal. That
/// condition also keeps a pod that can never use the room from being woken in a loop.
class WaitingPods {
 public:
  /// Told a pod and the nodes that have gained room; says whether the pod now fits one.
  /// With `anywhere` set, any node may have become possible. It may update the wait.
  using Fits = std::function<bool(const std::string& uid, Wait& wait,
                                  const std::vector<std::string>& nodes, bool anywhere)>;

  void add(const cluster::Pod& pod, Wait wait);
  /// Adds to what the pod already waits for, if anything.
  void add_vetoes(const cluster::Pod& pod, std::set<std::string> nodes);
  void remove(const std::string& uid);

  void room_on(const std::string& node) { node_gains_[node] = ++clock_; }
  void room_in(const std::string& team) { team_gains_[team] = ++clock_; }
  void room_anywhere() { general_gain_ = ++clock_; }

  /// The next few pods to wake, by priority and then age.
  [[nodiscard]] std::vector<std::string> wake(const Fits& fits);

  [[nodiscard]] std::size_t size() const { return queue_.size(); }
  [[nodiscard]] bool contains(const std::string& uid) const { return keys_.contains(uid); }
  /// From 1; 0 for a pod that does not wait.
  [[nodiscard]] std::size_t position(const std::string& uid) const;

 private:
  using Key = std::tuple<std::int64_t, std::int64_t, std::uint64_t>;
  struct Waiter {
    std::string uid;
    Wait wait;
    std::uint64_t checked = 0;  ///< Room that appeared up to this time has been tried.
  };

  [[nodiscard]] bool has_chance(Waiter& waiter, const Fits& fits) const;

  std::map<Key, Waiter> queue_;
  std::unordered_map<std::string, Key> keys_;
  std::map<std::string, std::uint64_t> node_gains_;
  std::map<std::string, std::uint64_t> team_gains_;
  std::uint64_t general_gain_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace slicefit::engine
