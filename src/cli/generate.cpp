#include "slicefit/replay/generate.hpp"

#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"

#include "trace_args.hpp"

namespace slicefit::cli {
namespace {

constexpr int kMaxGeneratedNodes = 100'000;
constexpr int kMaxPods = 2'000'000;

struct GenerateArgs {
  replay::Recipe recipe{.workload = "mixed", .mix = "uniform", .links = "nvswitch"};
  TraceFolder out;
  std::optional<int> nodes, pods, seed;
  std::optional<double> load;
};

void run_generate(GenerateArgs args) {
  replay::Recipe& recipe = args.recipe;
  recipe.nodes = count_of("--node-count", args.nodes, 16, kMaxGeneratedNodes);
  recipe.pods = count_of("--pod-count", args.pods, 10'000, kMaxPods);
  recipe.seed = static_cast<std::uint64_t>(args.seed.value_or(1));
  check_load(args.load);
  recipe.load = args.load.value_or(0.9);
  args.out.check();
  const replay::Generated trace = generate(recipe, hardware::Catalogue());
  args.out.write(trace.nodes, trace.pods);
}

Flag choice(std::string name, std::string& value, std::string_view help,
            const std::vector<std::string>& choices) {
  return {std::move(name), &value, "NAME", fmt::format("{}: {}", help, fmt::join(choices, ", ")),
          false,           choices};
}

}  // namespace

Command generate_command() {
  auto args = std::make_shared<GenerateArgs>();
  return {"generate",
          "Write a made-up cluster and workload as a trace",
          "slicefit generate --workload mig --out trace",
          {args->out.flag(),
           args->out.force_flag(),
           choice("--workload", args->recipe.workload, "What runs", replay::workload_names()),
           choice("--mix", args->recipe.mix, "The MIG profiles asked for", replay::mix_names()),
           choice("--links", args->recipe.links, "The nodes for training", replay::link_names()),
           {"--node-count", &args->nodes, "N", "Nodes of 8 cards; the default is 16"},
           {"--pod-count", &args->pods, "N", "The default is 10000"},
           {"--load", &args->load, "X",
            "The part of the cards asked for at a time; the default is 0.9"},
           {"--seed", &args->seed, "S", "The default is 1"}},
          [args] { run_generate(*args); }};
}

}  // namespace slicefit::cli
