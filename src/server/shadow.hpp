#pragma once

#include <map>
#include <mutex>
#include <set>

#include "slicefit/kube/reflector.hpp"

#include "core.hpp"

namespace slicefit::server {

/// Where the cluster and slicefit's copy of it differ.
struct Divergence {
  struct Pod {
    std::string name;
    std::string size;
    std::string node;        ///< On the side where it runs.
    bool uncertain = false;  ///< It has needs that only kube-scheduler can check.
  };

  engine::Snapshot twin{};
  std::size_t followed = 0;      ///< The pods whose place slicefit has decided.
  std::vector<Pod> would_run{};  ///< The cluster's scheduler has given up on them for now.
  std::vector<Pod> would_wait{};
};

/// A second ledger, in which slicefit places each GPU pod that was not bound when it started. Other
/// pods lie where they really are, and every pod leaves when it really does. Thread-safe.
class Shadow {
 public:
  explicit Shadow(engine::Options options);

  /// For changes to nodes and settings. Call `retry` after them.
  [[nodiscard]] Core& twin() { return twin_; }
  void note_pods(kube::Change change, engine::Instant listed);
  /// Places the waiting pods that fit, by priority and then age.
  void retry();

  [[nodiscard]] Divergence divergence();

 private:
  struct Followed {
    cluster::Pod pod;  ///< As if it were not bound.
    std::string real_node{};
    std::string twin_node{};
    bool given_up = false;
  };
  using Place = std::tuple<std::int64_t, std::int64_t, std::string>;

  [[nodiscard]] static Place place_of(const cluster::Pod& pod);
  /// Takes note of where it really is, and makes it a pod that waits. True if it is new.
  bool follow(cluster::Pod& pod);
  void unfollow(const std::string& uid);
  bool place(Followed& followed);
  void place_waiting();

  Metrics unseen_;
  Core twin_;
  std::mutex mutex_;                          ///< Guards the rest. Taken before the twin's.
  std::map<std::string, Followed> followed_;  ///< By UID.
  std::set<Place> waiting_;
};

}  // namespace slicefit::server
