#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "slicefit/agent/agent.hpp"
#include "slicefit/kube/reflector.hpp"
#include "slicefit/net/client.hpp"

namespace slicefit::agent {

/// The agent's side of the API server: its own Node, the pods on it, and events. Thread-safe.
class ApiLink {
 public:
  using Pods = std::map<std::string, cluster::Pod>;  ///< By full name; none has finished.

  ApiLink(const Options& options, bool with_pods);

  /// Waits for a change or for the next look at the machine, and gives the Node. It waits on until
  /// all has been listed. Nothing once `stop` is asked for. Throws InputError if there is no Node.
  [[nodiscard]] std::optional<kube::OwnNode> next_turn(const std::stop_token& stop);

  [[nodiscard]] Pods pods();
  /// The pod of that name as it is now, unless it has finished or is not on this node. Throws
  /// std::runtime_error if the API server does not say.
  [[nodiscard]] std::optional<cluster::Pod> fetch(const cluster::PodRef& name);

  /// Makes the annotations these, if they are not. An empty one is removed, unless it is an
  /// inventory that someone else wrote. A failure is logged, and a later call tries again.
  void publish(const std::string& inventory, const std::string& report);

  /// Logs it, and leaves an event on the pod or else the node.
  void warn(const std::optional<cluster::PodRef>& pod, std::string reason, std::string message);

 private:
  void apply(kube::Kind kind, kube::Change change);

  std::string node_;
  net::Client api_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool news_ = false;
  std::set<kube::Kind> unlisted_;
  std::optional<kube::OwnNode> own_;
  Pods pods_;
  std::chrono::steady_clock::time_point publish_after_{};
  std::vector<std::jthread> watches_;
};

}  // namespace slicefit::agent
