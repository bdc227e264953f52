#include <cmath>
#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/replay/fill.hpp"
#include "slicefit/replay/policies.hpp"
#include "slicefit/replay/trace.hpp"
#include "slicefit/settings/settings.hpp"

#include "command.hpp"
#include "output.hpp"

namespace slicefit::cli {
namespace {

using replay::FillResult;

constexpr double kMaxLoad = 100;

struct Args {
  std::string nodes, pods, config, placements, format;
  std::string mode = "fill";
  std::string policy{replay::kOwnPolicy};
  std::optional<double> load;
  std::optional<int> seed;
};

double percent(double cards, const FillResult& result) {
  return result.capacity_cards > 0 ? std::round(1e6 * cards / result.capacity_cards) / 1e4 : 0;
}

Json result_json(const FillResult& result) {
  const auto at_full = result.allocated_at_full_load;
  Json reasons = Json::object();
  for (const auto& [refusal, pods] : result.refused_by_reason)
    reasons[text_of(refusal).code] = pods;
  return {{"policy", result.policy},
          {"placed_pods", result.decisions.size() - result.refused_pods},
          {"refused_pods", result.refused_pods},
          {"refused_by_size", result.refused_by_size},
          {"refused_by_reason", reasons},
          {"allocated_cards", result.allocated_cards},
          {"allocated_percent", percent(result.allocated_cards, result)},
          {"allocated_percent_at_full_load", at_full ? Json(percent(*at_full, result)) : Json()},
          {"stranded_cards",
           {{"fragments", result.stranded.by_fragments}, {"host", result.stranded.by_host}}},
          {"empty_nodes", result.empty_nodes}};
}

void print_results(const std::vector<FillResult>& results, std::size_t nodes) {
  const FillResult& first = results.front();
  fmt::print("Nodes: {2}   Cards: {1}   Pods: {3}   Load: {0:.1f}%\n\n",
             percent(first.requested_cards, first), first.capacity_cards, nodes,
             first.decisions.size());
  Table rows{
      {"POLICY", "ALLOCATED", "AT 100% LOAD", "REFUSED PODS", "STRANDED CARDS", "EMPTY NODES"}};
  for (const FillResult& result : results) {
    const auto at_full = result.allocated_at_full_load;
    rows.push_back({result.policy, fmt::format("{:.2f}%", percent(result.allocated_cards, result)),
                    at_full ? fmt::format("{:.2f}%", percent(*at_full, result)) : "not reached",
                    fmt::to_string(result.refused_pods),
                    fmt::format("{:.1f}", result.stranded.by_fragments + result.stranded.by_host),
                    fmt::to_string(result.empty_nodes)});
  }
  print_table(rows);
  Table reasons{{"POLICY", "REFUSED PODS", "ON THE NODE THAT CAME CLOSEST"}};
  for (const FillResult& result : results) {
    for (const auto& [refusal, pods] : result.refused_by_reason) {
      reasons.push_back(
          {result.policy, fmt::to_string(pods), std::string(text_of(refusal).sentence)});
    }
  }
  print_section(reasons);
}

std::vector<std::string> checked_policies(const Args& args) {
  std::vector<std::string> policies = base::split(args.policy, ",");
  if (policies.empty()) policies.emplace_back();
  for (const std::string& policy : policies) std::ignore = replay::baseline_named(policy);
  if (policies.size() > 1 && !args.placements.empty()) {
    throw base::InputError("--placements takes the decisions of one --policy");
  }
  return policies;
}

void check_output(const Args& args) {
  std::error_code unreadable;
  for (const std::string& input : {args.nodes, args.pods, args.config}) {
    if (!std::filesystem::equivalent(input, args.placements, unreadable)) continue;
    throw base::InputError(fmt::format("--placements would overwrite the input {}", input));
  }
}

void run_replay(const Args& args) {
  if (args.load && !(*args.load > 0 && *args.load <= kMaxLoad)) {
    throw base::InputError(
        fmt::format("--load must be above 0 and at most {}; 1.3 is 130%", kMaxLoad));
  }
  const std::vector<std::string> policies = checked_policies(args);
  check_output(args);
  const settings::Settings settings = settings::read_settings(args.config);
  const auto nodes = replay::read_nodes(args.nodes, hardware::Catalogue(settings.cards));
  auto pods = replay::read_pods(args.pods);
  if (args.load || args.seed) {
    pods = replay::shuffle_to_load(nodes, std::move(pods), args.load,
                                   static_cast<std::uint64_t>(args.seed.value_or(1)));
  }
  std::vector<FillResult> results;
  Json reports = Json::array();
  for (const std::string& policy : policies) {
    reports.push_back(
        result_json(results.emplace_back(replay::fill(nodes, pods, policy, settings.engine))));
  }
  if (!args.placements.empty()) {
    base::write_text(args.placements, replay::placements_csv(results.front().decisions));
  }
  if (args.format != "json") return print_results(results, nodes.size());
  print_json({{"mode", args.mode},
              {"nodes", nodes.size()},
              {"cards", results.front().capacity_cards},
              {"pods", pods.size()},
              {"requested_cards", results.front().requested_cards},
              {"results", reports}});
}

}  // namespace

Command replay_command() {
  auto args = std::make_shared<Args>();
  return {
      "replay",
      "Run a trace through the placement routine, with no cluster",
      "slicefit replay --nodes config/nodes.csv --pods config/pods.csv --policy slicefit,spread",
      {{"--nodes", &args->nodes, "FILE", "CSV: sn,cpu_milli,memory_mib,gpu,model", true},
       {"--pods", &args->pods, "FILE", "CSV: name,cpu_milli,memory_mib,num_gpu,gpu_milli", true},
       {"--mode",
        &args->mode,
        "MODE",
        "fill: pods come in file order and never leave",
        false,
        {"fill"}},
       {"--policy", &args->policy, "P,...",
        fmt::to_string(fmt::join(replay::policy_names(), ", "))},
       config_flag(args->config),
       {"--load", &args->load, "X", "Shuffle, then top up or thin to X times the GPU capacity"},
       {"--seed", &args->seed, "S", "Shuffle with this seed; with --load alone it is 1"},
       {"--placements", &args->placements, "FILE", "Write every decision to this CSV"},
       format_flag(args->format)},
      [args] { run_replay(*args); }};
}

}  // namespace slicefit::cli
