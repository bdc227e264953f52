#pragma once

#include <map>
#include <string>

#include "slicefit/hardware/catalogue.hpp"

namespace slicefit::kube {

/// One of slicefit's ranks then outweighs the scheduler's own resource and image scores.
inline constexpr int kExtenderWeight = 31;

struct SchedulerOptions {
  std::string url{};
  std::string kubeconfig{};  ///< Empty for in-cluster credentials.
  std::string scheduler_name = "slicefit";
  bool all_pods = false;    ///< Send pods without GPUs to slicefit too.
  bool static_mig = false;  ///< Every MIG profile is advertised by its node.
  bool score_only = false;  ///< slicefit only ranks, and the scheduler can do without it.
  std::string pool{};       ///< KEY=VALUE: the label of the nodes to use.
  std::string lease{};      ///< NAMESPACE/NAME, for several replicas of the scheduler.
  std::string tls_ca{};     ///< Files for mutual TLS: all three or none.
  std::string tls_certificate{};
  std::string tls_key{};
};

/// The resources that have to go to slicefit, each with whether the scheduler is to ignore it.
[[nodiscard]] std::map<std::string, bool> managed_resources(const SchedulerOptions& options,
                                                            const hardware::Catalogue& catalogue);

/// A KubeSchedulerConfiguration, as YAML, under which packing beats the scheduler's spreading and a
/// pod's own preferences beat packing. Throws InputError on a bad URL or name.
[[nodiscard]] std::string scheduler_config(const SchedulerOptions& options,
                                           const hardware::Catalogue& catalogue);

}  // namespace slicefit::kube
