#include <memory>

#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/replay/trace.hpp"

#include "command.hpp"
#include "daemon.hpp"

namespace slicefit::cli {
namespace {

constexpr int kDefaultTraceMib = 64;
/// The most that `replay` reads.
constexpr int kMaxTraceMib = 256;

struct Args {
  std::string config;
  std::string listen = "127.0.0.1:8888";
  std::string read_listen;
  std::string kubeconfig;
  std::string nodes;
  std::string trace;
  std::string state;
  std::optional<int> trace_mib;
  std::string log_level;
};

void serve(const Args& args) {
  if (!args.nodes.empty() && !args.kubeconfig.empty()) {
    throw base::InputError("give --kubeconfig or --nodes, not both");
  }
  server::Options options{.listen = server::parse_address(args.listen),
                          .settings_file = args.config,
                          .state_config_map = args.state};
  if (!args.read_listen.empty()) options.read_listen = server::parse_address(args.read_listen);
  if (!args.trace.empty()) {
    if (!args.nodes.empty())
      throw base::InputError("--trace needs a cluster to watch, not --nodes");
    options.trace = {args.trace, base::kMiB * count_of("--trace-mib", args.trace_mib,
                                                       kDefaultTraceMib, kMaxTraceMib)};
  }
  if (!args.nodes.empty()) {
    options.cluster = [&](const auto& catalogue) {
      return replay::read_nodes(args.nodes, catalogue);
    };
  } else {
    options.cluster = args.kubeconfig.empty() ? net::in_cluster_connection()
                                              : net::read_kubeconfig(args.kubeconfig);
  }
  prepare_to_serve(args.log_level);
  server::Service service(std::move(options));
  spdlog::info("slicefit {} is serving on {}", SLICEFIT_VERSION, service.address().url());
  serve_until_stopped(service);
}

}  // namespace

Command serve_command() {
  auto args = std::make_shared<Args>();
  return {
      "serve",
      "Run the extender that kube-scheduler calls",
      "slicefit serve --kubeconfig ~/.kube/config --config config/slicefit.yaml",
      {{"--kubeconfig", &args->kubeconfig, "FILE",
        "How to reach the cluster; in a pod, leave it out"},
       {"--nodes", &args->nodes, "FILE",
        "Serve these nodes with no Kubernetes; binds are only recorded"},
       config_flag(args->config),
       {"--listen", &args->listen, "HOST:PORT", "The loopback address for the scheduler's calls"},
       {"--read-listen", &args->read_listen, "HOST:PORT",
        "Any address, for health, metrics, status and explain alone"},
       {"--state", &args->state, "NAMESPACE/NAME",
        "Keep the teams' past use and the pairs kept apart in this ConfigMap"},
       {"--trace", &args->trace, "FOLDER", "Keep a trace of the pods that come and go, for replay"},
       {"--trace-mib", &args->trace_mib, "N",
        "Drop the trace's oldest pods past this size; the default is 64"},
       log_level_flag(args->log_level)},
      [args] { serve(*args); }};
}

}  // namespace slicefit::cli
