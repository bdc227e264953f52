#include "slicefit/replay/sample.hpp"

#include <fmt/core.h>

#include "slicefit/replay/fill.hpp"
#include "slicefit/replay/trace.hpp"

namespace slicefit::replay {
namespace {

using hardware::Link;
using hardware::Path;

constexpr std::string_view kNodes = R"(sn,cpu_milli,memory_mib,gpu,model,topology,stack,mig
h100-a,192000,2097152,8,H100-80GB,nvswitch,,
h100-b,192000,2097152,8,H100-80GB,nvswitch,,
h100-c,192000,2097152,8,H100-80GB,nvswitch,,
h100-d,192000,2097152,8,H100-80GB,nvswitch,,
a6000-a,96000,524288,4,RTX-A6000,bridged,,
a6000-b,96000,524288,4,RTX-A6000,bridged,,
mig-a,128000,1048576,4,A100-80GB,,,dynamic
mig-b,128000,1048576,4,A100-80GB,,,dynamic
l40s-a,64000,524288,4,L40S,,,
l40s-b,64000,524288,4,L40S,,,
l4-a,64000,262144,4,L4,,stock,
l4-b,64000,262144,4,L4,,stock,
)";

struct Work {
  std::string_view name;
  int weight;
  int cpus;
  int cards;
  int milli;
  std::string_view profile;
};

constexpr auto kWork = std::to_array<Work>({
    {"train", 3, 96, 8, 1000, ""},
    {"finetune", 2, 32, 4, 1000, ""},
    {"finetune", 5, 16, 2, 1000, ""},
    {"serve", 16, 8, 1, 1000, ""},
    {"serve", 8, 6, 1, 700, ""},
    {"embed", 10, 4, 1, 500, ""},
    {"notebook", 12, 2, 1, 300, ""},
    {"notebook", 8, 2, 1, 200, ""},
    {"chat", 2, 8, 1, 0, "7g.80gb"},
    {"chat", 3, 6, 1, 0, "4g.40gb"},
    {"speech", 5, 4, 1, 0, "3g.40gb"},
    {"rerank", 7, 3, 1, 0, "2g.20gb"},
    {"ocr", 14, 2, 1, 0, "1g.10gb"},
});

hardware::Topology sample_topology(const std::string& name) {
  const bool nvswitch = name == "nvswitch";
  hardware::Topology topology(nvswitch ? 8 : 4);
  for (std::size_t a = 0; a < topology.gpus(); ++a) {
    topology.set_numa(a, a < topology.gpus() / 2 ? 0 : 1);
    for (std::size_t b = 0; b < a; ++b) {
      const Link bridged = a / 2 == b / 2 ? Link{Path::nvlink, 4} : Link{Path::sys};
      topology.set_link(a, b, nvswitch ? Link{Path::nvlink, 18} : bridged);
    }
  }
  return topology;
}

}  // namespace

std::vector<cluster::NodePtr> sample_cluster(const hardware::Catalogue& catalogue) {
  return parse_nodes(kNodes, "the built-in cluster", catalogue, sample_topology);
}

std::vector<cluster::Pod> sample_workload(const std::vector<cluster::NodePtr>& nodes, double load,
                                          std::uint64_t seed) {
  std::string rows = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,mig_profile\n";
  for (const Work& work : kWork) {
    for (int copy = 0; copy < work.weight; ++copy) {
      rows += fmt::format("{},{},{},{},{},{}\n", work.name, work.cpus * 1000, work.cpus * 4096,
                          work.cards, work.milli, work.profile);
    }
  }
  auto pods = shuffle_to_load(nodes, parse_pods(rows, "the built-in workload"), load, seed);
  for (std::size_t at = 0; at < pods.size(); ++at) {
    const std::string& kind = pods[at].ref.name;
    const std::string name = fmt::format("{}-{}", kind.substr(0, kind.find('-')), at + 1);
    pods[at].ref = {name, "default", name};
  }
  return pods;
}

}  // namespace slicefit::replay
