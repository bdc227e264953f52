#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "slicefit/cluster/holding.hpp"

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
  /// Equal for pods that are alike in all that the queue sees. If the first gets no room, none
  /// does.
  base::Fingerprint line = 0;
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

  /// By priority, then age.
  using Key = std::tuple<std::int64_t, std::int64_t, std::uint64_t>;
  struct Line {
    std::map<Key, std::string> pods;
    cluster::Instant plan_after{};  ///< Until then, evictions are taken to be of no use to it.
  };
  /// The room that has appeared.
  struct Gains {
    std::vector<std::string> nodes{};
    std::set<std::string> teams{};
    bool anywhere = false;
  };

  void add(const cluster::Pod& pod, Wait wait);
  void remove(const std::string& uid);

  void room_on(const std::string& node) { node_gains_[node] = ++clock_; }
  void room_in(const std::string& team) { team_gains_[team] = ++clock_; }
  void room_anywhere() { general_gain_ = ++clock_; }

  /// The next few pods to wake, by priority and then age.
  [[nodiscard]] std::vector<std::string> wake(const Fits& fits);

  [[nodiscard]] std::size_t size() const { return queue_.size(); }
  /// Only while a pod waits.
  [[nodiscard]] std::int64_t top_priority() const { return -std::get<0>(queue_.begin()->first); }
  [[nodiscard]] bool contains(const std::string& uid) const { return keys_.contains(uid); }
  [[nodiscard]] Wait& wait_of(const std::string& uid) { return queue_.at(keys_.at(uid)).wait; }
  [[nodiscard]] std::map<base::Fingerprint, Line>& lines() { return lines_; }

  [[nodiscard]] bool has_gains() const {
    return !node_gains_.empty() || !team_gains_.empty() || general_gain_ > 0;
  }
  /// For a caller that hands out the room itself, in place of `wake`.
  [[nodiscard]] Gains take_gains();

 private:
  struct Waiter {
    std::string uid;
    Wait wait;
    std::uint64_t checked = 0;  ///< Room that appeared up to this time has been tried.
  };

  void leave_line(const Key& key);
  [[nodiscard]] bool has_chance(Waiter& waiter, const Fits& fits) const;

  std::map<Key, Waiter> queue_;
  std::unordered_map<std::string, Key> keys_;
  std::map<base::Fingerprint, Line> lines_;
  std::map<std::string, std::uint64_t> node_gains_;
  std::map<std::string, std::uint64_t> team_gains_;
  std::uint64_t general_gain_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace slicefit::engine
