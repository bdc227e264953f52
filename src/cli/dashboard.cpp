#include <memory>

#include <fmt/core.h>

#include "server_args.hpp"

namespace slicefit::cli {

Command dashboard_command() {
  auto args = std::make_shared<ServerArgs>();
  return {"dashboard", "Say how to open the dashboard of the active replica",
          "kubectl slicefit dashboard", args->flags({}), [args] {
            if (!args->through_cluster()) {
              std::ignore = args->fetch("/v1/overview");
              return fmt::print("{}/\n", args->url_or_default());
            }
            const doctor::Replica replica = args->active_replica(args->connect());
            fmt::print(
                "Run this, and open http://127.0.0.1:{2}/\n  kubectl -n {0} port-forward {1} {2}\n",
                replica.ns, replica.name, replica.read_port);
          }};
}

}  // namespace slicefit::cli
