#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "slicefit/base/parallel.hpp"

namespace slicefit::server {

/// Since 1970.
[[nodiscard]] inline double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

using base::pause;

/// Threads that begin jobs in order. Jobs that have not begun when it is destroyed are dropped.
class Worker {
 public:
  using Job = std::function<void(const std::stop_token&)>;

  explicit Worker(std::size_t threads = 1);

  /// Does nothing if a job with this key is still waiting, so a stall cannot grow the queue.
  void post(const std::string& key, Job job);
  void wait_until_idle();
  /// Ends the threads. Jobs posted afterwards never run.
  void stop();

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable ended_;
  std::deque<std::pair<std::string, Job>> jobs_;
  std::set<std::string> keys_;
  int running_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace slicefit::server
