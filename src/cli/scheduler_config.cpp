#include "slicefit/kube/scheduler_config.hpp"

#include <memory>

#include <fmt/core.h>

#include "slicefit/settings/settings.hpp"

#include "command.hpp"

namespace slicefit::cli {

Command scheduler_config_command() {
  struct Args {
    kube::SchedulerOptions options;
    std::string config;
  };
  auto args = std::make_shared<Args>();
  kube::SchedulerOptions& options = args->options;
  return {
      "scheduler-config",
      "Print a KubeSchedulerConfiguration that uses slicefit",
      "slicefit scheduler-config --url http://127.0.0.1:8888 > scheduler.yaml",
      {{"--url", &options.url, "URL", "Where the scheduler finds slicefit", true},
       {"--kubeconfig", &options.kubeconfig, "FILE",
        "What the scheduler connects with; in a pod, leave it out"},
       {"--scheduler-name", &options.scheduler_name, "NAME", "The schedulerName that pods give"},
       {"--all-pods", &options.all_pods, "",
        "Rank nodes for pods without GPUs too, so that they strand fewer cards"},
       {"--static-mig", &options.static_mig, "",
        "No node has dynamic MIG, so the scheduler can count profiles and preempt for them"},
       {"--score-only", &options.score_only, "",
        "For serve --mode score-only: an outage of slicefit blocks nothing"},
       {"--pool", &options.pool, "KEY=VALUE",
        "Use only the nodes with this label; give serve the same"},
       {"--lease", &options.lease, "NAMESPACE/NAME",
        "Elect one of several schedulers by this Lease; give its name to serve --scheduler-lease"},
       {"--tls-ca", &options.tls_ca, "FILE", "For mutual TLS: the CA of slicefit's certificate"},
       {"--tls-cert", &options.tls_certificate, "FILE", "The scheduler's own certificate"},
       {"--tls-key", &options.tls_key, "FILE", "Its key"},
       config_flag(args->config)},
      [args] {
        const hardware::Catalogue catalogue(settings::read_settings(args->config).cards);
        fmt::print("{}", kube::scheduler_config(args->options, catalogue));
      }};
}

}  // namespace slicefit::cli
