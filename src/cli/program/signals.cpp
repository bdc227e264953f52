#include "signals.hpp"

#include <csignal>

#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace slicefit::cli {
namespace {

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

void prepare_to_serve(const std::string& log_level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("slicefit"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(log_level));
  // glibc would give each connection's thread an arena, and each arena keeps its peak.
  mallopt(M_ARENA_MAX, 4);
  // Each call for thousands of nodes takes a megabyte or two, which would be faulted in every time.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void wait_for_stop_signal() {
  const sigset_t signals = stop_signals();
  int received = 0;
  sigwait(&signals, &received);
  spdlog::info("stopping");
}

bool stop_signal_within(std::chrono::milliseconds time) {
  const sigset_t signals = stop_signals();
  const timespec wait{time.count() / 1'000, time.count() % 1'000 * 1'000'000};
  if (sigtimedwait(&signals, nullptr, &wait) < 0) return false;
  spdlog::info("stopping");
  return true;
}

}  // namespace slicefit::cli
