#pragma once

#include <mutex>

#include "slicefit/kube/extender.hpp"

#include "worker.hpp"

namespace slicefit::server {

/// Between filter and prioritize, kube-scheduler scores the nodes itself. In that time this ranks
/// them from filter's own verdicts, and writes the answer. Thread-safe.
class LookAhead {
 public:
  /// Does nothing for a few nodes, which are as quickly judged again.
  void prepare(kube::NodesCall call, engine::FilterReply reply);
  /// Nothing unless the call is for the last pod filtered, with the nodes that passed, and the
  /// engine's stamp is still the same.
  [[nodiscard]] std::optional<std::string> take(const kube::NodesCall& call, std::uint64_t stamp);

 private:
  struct Job {
    Job(kube::NodesCall own_call, engine::FilterReply own_reply)
        : call(std::move(own_call)), reply(std::move(own_reply)) {}

    kube::NodesCall call;
    engine::FilterReply reply;
    std::chrono::steady_clock::time_point filtered = std::chrono::steady_clock::now();
    std::once_flag written{};
    std::string answer{};

    void write();
  };

  std::mutex mutex_;
  std::shared_ptr<Job> last_;
  Worker writer_;
};

}  // namespace slicefit::server
