#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/hardware/catalogue.hpp"
#include "slicefit/hardware/fabric.hpp"
#include "slicefit/hardware/graph.hpp"
#include "slicefit/hardware/topo_matrix.hpp"

#include "command.hpp"
#include "output.hpp"

namespace slicefit::cli {
namespace {

using hardware::Topology;

struct TopologyArgs {
  std::string file, format;
  std::optional<int> pick;
};

void add_pick(const Topology& topology, int count, Json& report) {
  if (count < 1 || std::cmp_greater(count, topology.gpus())) {
    throw base::InputError(fmt::format("--pick {} is not from 1 to the {} GPUs in the matrix",
                                       count, topology.gpus()));
  }
  const hardware::Fabric fabric(topology, hardware::CardModel{}.nvlink_gb_per_s);
  const hardware::CardSet all = hardware::first_cards(topology.gpus());
  const hardware::CardSet picked =
      fabric.best_sets(all, all, static_cast<std::size_t>(count), 1).front();
  report["picked"] = hardware::members(picked);
  if (count > 1) report["bottleneck"] = to_string(fabric.bottleneck(picked));
}

Json report_on(const Topology& topology, const hardware::Graph& graph) {
  Json report{{"gpus", topology.gpus()},
              {"nics", topology.nics().size()},
              {"links", Json::array()},
              {"numa_groups", topology.numa_groups()},
              {"nvswitch", graph.has_nvswitch(0)},
              {"nvlink_groups", Json::array()}};
  for (std::size_t a = 0; a < topology.gpus(); ++a) {
    for (std::size_t b = a + 1; b < topology.gpus(); ++b) {
      report["links"].push_back({{"a", a}, {"b", b}, {"code", to_string(topology.link(a, b))}});
    }
  }
  for (const auto& domain : graph.nvlink_domains()) report["nvlink_groups"].push_back(domain.at(0));
  return report;
}

void print_report(const Topology& topology, const Json& report) {
  Table rows{{""}};
  for (std::size_t a = 0; a < topology.gpus(); ++a) {
    rows.front().push_back(fmt::format("GPU{}", a));
    auto& row = rows.emplace_back(1, fmt::format("GPU{}", a));
    for (std::size_t b = 0; b < topology.gpus(); ++b) {
      row.push_back(a == b ? "X" : to_string(topology.link(a, b)));
    }
  }
  print_table(rows);
  const Json& groups = report["nvlink_groups"];
  fmt::print("\nGPUs: {}   NICs: {}\nNUMA groups:   {}\nNVLink groups: {}{}\n", topology.gpus(),
             topology.nics().size(), report["numa_groups"].dump(),
             groups.empty() ? "none" : groups.dump(),
             report["nvswitch"].get<bool>() ? " (NVSwitch)" : "");
  if (!report.contains("picked")) return;
  fmt::print("Best {}:        {}{}\n", report["picked"].size(), report["picked"].dump(),
             report.contains("bottleneck") ? ", worst link " + text_at(report, "bottleneck") : "");
}

void show_topology(const TopologyArgs& args) {
  const Topology topology = hardware::read_topo_matrix(args.file);
  hardware::Graph graph;
  graph.add("node", topology);
  Json report = report_on(topology, graph);
  if (args.pick) add_pick(topology, *args.pick, report);
  if (args.format == "dot") return fmt::print("{}", graph.to_dot());
  args.format == "json" ? print_json(report) : print_report(topology, report);
}

}  // namespace

Command topology_command() {
  auto args = std::make_shared<TopologyArgs>();
  return {"topology",
          "Read the output of `nvidia-smi topo -m`",
          "nvidia-smi topo -m | slicefit topology - --pick 4",
          {{"file", &args->file, "FILE", "The matrix, or - for standard input", true},
           {"--pick", &args->pick, "N", "Show the N cards that a pod would get on the empty node"},
           format_flag(args->format, {"dot"})},
          [args] { show_topology(*args); }};
}

}  // namespace slicefit::cli
