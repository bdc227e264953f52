#pragma once

#include <algorithm>
#include <map>

#include "slicefit/settings/settings.hpp"

#include "driver.hpp"

namespace slicefit::test {

using namespace std::chrono_literals;
using cluster::Pod;
using Names = std::vector<std::string>;

/// A cluster in which the watch shows every pod, and woken pods are tried again.
class World : public Driver {
 public:
  World(const Names& rows, const std::string& settings)
      : Driver(nodes(rows), settings::parse_settings(settings, "settings").engine) {
    wait();
  }

  /// Gives the node, or an empty text if the pod waits.
  std::string start(Pod pod) {
    pod.created = ++born_;
    engine.put_pod(pod, now);
    return attempt(pods[pod.ref.uid] = pod);
  }

  void end(const std::string& name) {
    engine.remove_pod(name, now);
    pods.erase(name);  // Last, since `name` may be its key.
    collect();
  }

  /// Gives the pods that were evicted meanwhile. They leave at once.
  Names pass(std::chrono::seconds time = 3s) {
    Names evicted;
    for (const auto until = now + time; now < until;) {
      for (const std::string& uid : wait(500ms)) {
        if (pods.contains(uid) && pods[uid].node.empty()) attempt(pods[uid]);
      }
      for (const engine::Eviction& each : std::exchange(evictions, {})) {
        evicted.push_back(each.pod.name);
        end(each.pod.uid);
      }
    }
    std::ranges::sort(evicted);
    return evicted;
  }

  bool runs(const std::string& name) { return pods.contains(name) && !pods[name].node.empty(); }

  std::map<std::string, Pod> pods;

 private:
  std::string attempt(Pod& pod) {
    pod.node = run(pod);
    if (pod.node.empty()) return "";
    pod.devices = last_binding.record;
    engine.put_pod(pod, now);
    return pod.node;
  }

  std::int64_t born_ = 0;
};

inline Pod work(const std::string& name, const cluster::Ask& ask, const std::string& team = "",
                int priority = 0) {
  Pod result = pod(name, {ask});
  result.team = team;
  result.priority = priority;
  return result;
}

inline std::string two_teams(const std::string& of_b, const std::string& of_a = "weight: 1") {
  return "classes: {fixed: {preemptible: false}}\nteams: [{name: a, namespaces: [default], " +
         of_a + "}, {name: b, namespaces: [default], " + of_b + "}]";
}

}  // namespace slicefit::test
