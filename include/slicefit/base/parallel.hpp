#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <stop_token>

namespace slicefit::base {

/// Runs `job(0)` to `job(count - 1)` on every core. If some throw, the lowest one's exception is
/// passed on once all have ended.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& job);

/// Sleeps, but no longer than until `stop` is asked for. Returns false if it was.
bool pause(const std::stop_token& stop, std::chrono::milliseconds duration);

/// How far long work has come, for another thread to show.
struct Progress {
  std::atomic<std::size_t> done = 0;
  std::atomic<std::size_t> total = 0;
};

}  // namespace slicefit::base
