#pragma once

#include <thread>

#include "slicefit/kube/saved_state.hpp"

#include "core.hpp"

namespace slicefit::server {

/// Loads the teams' past use from a ConfigMap, and then saves it there now and then. A failure is
/// only logged: without it the queue is less fair for a while, and nothing more.
class StateKeeper {
 public:
  StateKeeper(kube::StatePlace place, Core& core, net::Client& api);

 private:
  [[nodiscard]] bool load();
  void save();

  kube::StatePlace place_;
  Core& core_;
  net::Client& api_;
  std::string saved_;
  std::jthread thread_;
};

}  // namespace slicefit::server
