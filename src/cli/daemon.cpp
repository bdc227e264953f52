#include "daemon.hpp"

#include <cstdio>
#include <cstdlib>

namespace slicefit::cli {

void serve_until_stopped(server::Service& service) {
  std::fflush(stdout);
  while (!stop_signal_within(std::chrono::milliseconds(50))) {
    if (!service.tend()) return service.drain();
  }
  service.drain();
  // Unwinding would wait for the watches to end, and nothing needs saving.
  std::quick_exit(0);
}

}  // namespace slicefit::cli
