#include "daemon.hpp"

#include <cstdio>
#include <cstdlib>

namespace slicefit::cli {

void serve_until_stopped(server::Service& service) {
  std::fflush(stdout);
  wait_for_stop_signal();
  service.drain();
  // Unwinding would wait for the scheduler to close its idle connections, and nothing needs saving.
  std::quick_exit(0);
}

}  // namespace slicefit::cli
