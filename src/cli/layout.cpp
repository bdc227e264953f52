#include "slicefit/replay/layout.hpp"

#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/replay/bounds.hpp"
#include "slicefit/replay/policies.hpp"
#include "slicefit/replay/report.hpp"
#include "slicefit/replay/trace_writer.hpp"
#include "slicefit/replay/tune.hpp"

#include "figures.hpp"
#include "trace_args.hpp"

namespace slicefit::cli {
namespace {

constexpr int kMaxNodes = 1'000'000;

struct LayoutArgs : TraceArgs {
  std::string nodes_out, configs_out;
  std::optional<int> most_nodes;
  std::optional<double> tolerance;
};

struct Outcome {
  std::vector<cluster::NodePtr> changed{};
  std::array<replay::Study::Entry, 2> held_out{{{"now", {{}}}, {"planned", {{}}}}};
  std::optional<double> floor_percent{};
  bool dynamic_now = false;
  std::string verdict{};

  [[nodiscard]] double loss(std::size_t which) const {
    return replay::measure("loss_percent").of(held_out.at(which).runs.front()).value_or(0);
  }
};

Outcome plan(const LayoutArgs& args, const settings::Settings& settings) {
  replay::LayoutLimits limits{count_of("--max-nodes", args.most_nodes, kMaxNodes, kMaxNodes)};
  limits.tolerance_points = args.tolerance.value_or(limits.tolerance_points);
  if (!(limits.tolerance_points >= 0)) throw base::InputError("--tolerance must be 0 or more");
  replay::Scenario trace = args.read(settings, replay::Mode::churn);
  if (args.load) trace = replay::Draws{args.load, args.seed_or_one()}.draw(trace, 0);
  ProgressLine line("Planning");
  line.progress()->total = 2 * trace.workload.arrivals.size();
  Outcome outcome{plan_layouts(searched_part(trace), limits)};
  for (const auto& node : trace.nodes) {
    outcome.dynamic_now |=
        std::ranges::count(node->cards, cluster::CardMode::dynamic_mig, &cluster::Card::mode) > 0;
  }
  std::array scenarios{held_out_part(trace), held_out_part(trace)};
  scenarios[1].nodes = replay::with_changes(trace.nodes, outcome.changed);
  const replay::Run run{.policy = std::string(replay::kOwnPolicy),
                        .options = settings.engine,
                        .progress = line.progress()};
  base::in_parallel(scenarios.size() + 1, [&](std::size_t job) {
    if (job == scenarios.size()) {
      outcome.floor_percent = repack_floor_percent(scenarios[1]);
    } else {
      outcome.held_out.at(job).runs = {simulate(scenarios.at(job), run)};
    }
  });
  return outcome;
}

/// Also drops a plan that the replay shows to be no gain.
std::string judge(Outcome& outcome) {
  if (outcome.changed.empty()) return "The present layouts serve this demand as well as any.";
  std::string change =
      fmt::format("Changing {} takes the loss from {:.2f}% to {:.2f}%.",
                  base::counted(static_cast<double>(outcome.changed.size()), "node"),
                  outcome.loss(0), outcome.loss(1));
  if (outcome.loss(1) < outcome.loss(0)) return change;
  if (outcome.dynamic_now)
    return change + " Static layouts do no better than the dynamic MIG that you have.";
  outcome.changed.clear();
  return change + " That is no gain, so keep the present layouts.";
}

/// As one word to a POSIX shell.
std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; };
  if (std::ranges::all_of(text, plain) && !text.starts_with('-')) return std::string(text);
  std::string word = "'";
  for (const char c : base::printable(text)) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

void print_plan(const Outcome& outcome, const replay::MigConfigs& configs) {
  fmt::print("Planned on the first {:.0f}% of the trace. Replayed on the rest:\n\n{}\n{}\n",
             100 * replay::kSearchedPart, table_text(replay::figures_table(outcome.held_out)),
             outcome.verdict);
  if (outcome.floor_percent) {
    fmt::print("With free rearranging of MIG instances it would be {:.2f}%.\n",
               *outcome.floor_percent);
  }
  if (outcome.changed.empty()) return;
  fmt::print(
      "\nAdd these to MIG Manager's config. The device plugin needs the mixed strategy.\n\n{}"
      "\nThen drain and label each of these nodes, and uncordon it once its\n"
      "nvidia.com/mig.config.state is success. slicefit has changed nothing.\n\n",
      configs.yaml);
  for (const auto& [node, label] : configs.labels) {
    fmt::print(
        "kubectl drain --ignore-daemonsets -- {0}\n"
        "kubectl label --overwrite -- node {0} nvidia.com/mig.config={1}\n",
        shell_word(node), label);
  }
}

void run_layout(const LayoutArgs& args) {
  check_outputs({args.nodes_out, args.configs_out}, {args.nodes, args.pods, args.config});
  if (args.nodes == "-" && !args.nodes_out.empty()) {
    throw base::InputError("--nodes-out needs --nodes to be a file");
  }
  Outcome outcome = plan(args, settings::read_settings(args.config));
  outcome.verdict = judge(outcome);
  const replay::MigConfigs configs = replay::mig_configs(outcome.changed);
  std::vector<base::TextFile> files;
  if (!args.nodes_out.empty()) {
    files.push_back(
        {args.nodes_out, replay::with_mig_cells(args.nodes, args.nodes_out, outcome.changed)});
  }
  if (!args.configs_out.empty()) files.push_back({args.configs_out, configs.yaml});
  base::write_texts(files);
  if (args.format != "json") return print_plan(outcome, configs);
  Json drain = Json::array();
  Json layouts = Json::object();
  for (const auto& node : outcome.changed) {
    drain.push_back(node->name);
    layouts[node->name] = replay::mig_cell(*node);
  }
  print_json(
      {{"verdict", outcome.verdict},
       {"gain_points", outcome.loss(0) - outcome.loss(1)},
       {"before", figures_json(outcome.held_out[0].runs)},
       {"after", figures_json(outcome.held_out[1].runs)},
       {"repack_floor_percent", outcome.floor_percent ? Json(*outcome.floor_percent) : Json()},
       {"drain", std::move(drain)},
       {"layouts", std::move(layouts)},
       {"labels", configs.labels},
       {"mig_configs", configs.yaml}});
}

}  // namespace

Command layout_command() {
  auto args = std::make_shared<LayoutArgs>();
  return {"layout", "Plan the static MIG layouts that serve a trace best; it changes nothing",
          "slicefit layout --nodes trace/nodes.csv --pods trace/pods.csv --nodes-out planned.csv",
          args->flags({
              {"--nodes-out", &args->nodes_out, "FILE", "Write the node file with the new layouts"},
              {"--configs-out", &args->configs_out, "FILE", "Write MIG Manager's config"},
              {"--max-nodes", &args->most_nodes, "N",
               "Change at most N nodes, unless more than that are in dynamic MIG"},
              {"--tolerance", &args->tolerance, "POINTS",
               "Stop changing nodes this close to the least loss; the default is 0.1"},
              {"--load", &args->load, "X",
               "Plan for X times the GPU capacity, by topping up or thinning"},
              {"--seed", &args->seed, "S", "For --load; the default is 1"},
          }),
          [args] { run_layout(*args); }};
}

}  // namespace slicefit::cli
