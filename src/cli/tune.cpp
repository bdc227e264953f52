#include "slicefit/replay/tune.hpp"

#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/replay/report.hpp"

#include "figures.hpp"
#include "trace_args.hpp"

namespace slicefit::cli {
namespace {

using replay::Tuned;

constexpr int kDefaultTrials = 40;
constexpr int kMaxTrials = 10'000;

struct TuneArgs : TraceArgs {
  std::string mode, objective, out;
  std::optional<int> trials;
};

std::string verdict(const Tuned& tuned, const placement::Weights& start) {
  const replay::Measure& measure = *tuned.measure;
  if (tuned.best == start) {
    return "No weights that were tried beat the starting ones, so those are kept.";
  }
  const std::string change = fmt::format(
      "On the held-out part, the best weights found {} \"{}\" by {:.3f}{}, give or take {:.3f}.",
      tuned.gain < 0 ? "worsen" : "improve", measure.label, std::abs(tuned.gain),
      measure.unit == "%" ? " points" : measure.unit, tuned.noise);
  if (tuned.beyond_noise()) return change + "\nThat is beyond noise, so the settings use them.";
  return change + (-tuned.gain > tuned.noise
                       ? "\nSo the starting weights are kept."
                       : "\nThat is within noise, so the starting weights are kept.");
}

Json weights_json(const placement::Weights& weights) {
  Json json;
  for (const auto& [name, member] : placement::kWeightKeys) json[name] = weights.*member;
  return json;
}

std::string report_text(const Tuned& tuned, const placement::Weights& start) {
  Table weights{{"Weight", "starting", "best found"}};
  for (const auto& [name, member] : placement::kWeightKeys) {
    weights.push_back(
        {std::string(name), fmt::to_string(start.*member), fmt::to_string(tuned.best.*member)});
  }
  return fmt::format(
      "Searched on the first {:.0f}% of the trace, and checked on the rest with {} "
      "seeds.\n\n{}\n{}\n{}\n",
      100 * replay::kSearchedPart, tuned.after.runs.size(), table_text(weights),
      table_text(replay::figures_table(std::array{tuned.before, tuned.after})),
      verdict(tuned, start));
}

void run_tune(TuneArgs args) {
  // So that no settings are lost by leaving --config out.
  if (std::error_code unreadable;
      args.config.empty() && std::filesystem::is_regular_file(args.out, unreadable)) {
    args.config = args.out;
  }
  const replay::Mode mode = replay::parse_mode(args.mode).value();
  replay::Tuning tuning{args.objective, args.load, args.seed_or_one(),
                        count_of("--trials", args.trials, kDefaultTrials, kMaxTrials)};
  if (tuning.goal.empty())
    tuning.goal = std::array{"allocation", "loss", "wait"}.at(static_cast<std::size_t>(mode));
  if (tuning.goal == "wait" && mode != replay::Mode::queue) {
    throw base::InputError("--objective wait needs --mode queue");
  }
  // Each part of the trace has to fill the cluster, or every choice of weights would place it all.
  if (mode == replay::Mode::fill && !tuning.load) tuning.load = 1;
  check_outputs({args.out}, {args.nodes, args.pods});
  const std::string base_text =
      args.config.empty() ? "" : settings::read_settings_text(args.config);
  const settings::Settings settings = settings::parse_settings(base_text, args.config);
  const replay::Scenario trace = args.read(settings, mode);
  const Tuned tuned = tune(trace, settings.engine, tuning, ProgressLine("Tuning").progress());

  const placement::Weights& start = settings.engine.weights;
  const placement::Weights& chosen = tuned.beyond_noise() ? tuned.best : start;
  const std::string text = settings::with_weights(base_text, chosen);
  if (!args.out.empty()) base::write_text(args.out, text);
  if (args.format == "json") {
    return print_json({{"objective", tuning.goal},
                       {"measure", tuned.measure->key},
                       {"searched_gain", tuned.searched_gain},
                       {"gain", tuned.gain},
                       {"noise", tuned.noise},
                       {"beyond_noise", tuned.beyond_noise()},
                       {"verdict", verdict(tuned, start)},
                       {"weights", weights_json(chosen)},
                       {"best_weights", weights_json(tuned.best)},
                       {"before", figures_json(tuned.before.runs)},
                       {"after", figures_json(tuned.after.runs)},
                       {"settings", text}});
  }
  const std::string report = report_text(tuned, start);
  if (!args.out.empty()) return fmt::print("{}Wrote {}.\n", report, base::printable(args.out));
  fmt::print("{}\n{}", as_comment(report), text);
}

}  // namespace

Command tune_command() {
  auto args = std::make_shared<TuneArgs>();
  std::vector<std::string> goals;
  for (const replay::Goal& goal : replay::all_goals()) goals.emplace_back(goal.name);
  return {
      "tune", "Search the weights on a trace, and write them as settings",
      "slicefit tune --nodes trace/nodes.csv --pods trace/pods.csv --mode churn --out tuned.yaml",
      args->flags({
          mode_flag(args->mode),
          {"--objective", &args->objective, "NAME",
           fmt::format("{}. The default is allocation for fill, loss for churn and wait for queue",
                       fmt::join(goals, ", ")),
           false, goals},
          {"--load", &args->load, "X",
           "Top up or thin to X times the GPU capacity; for fill the default is 1"},
          {"--trials", &args->trials, "N", "How many weights to try; the default is 40"},
          {"--seed", &args->seed, "S", "The default is 1"},
          {"--out", &args->out, "FILE",
           "Write the settings here: those of --config, with new weights. Else they are printed"},
      }),
      [args] { run_tune(*args); }};
}

}  // namespace slicefit::cli
