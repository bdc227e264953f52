// A small evolution strategy on the logarithms of the weights. Every candidate runs on the same
// draws, and the best few run again on fresh ones, so that luck on a draw is not taken for merit.
#include "slicefit/replay/tune.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/replay/policies.hpp"
#include "slicefit/replay/random.hpp"

namespace slicefit::replay {
namespace {

using placement::Weights;

constexpr auto kGoals = std::to_array<Goal>({{"allocation", "allocated_percent"},
                                             {"loss", "loss_percent"},
                                             {"wait", "mean_wait_seconds"},
                                             {"bandwidth", "bottleneck_gb_per_s"},
                                             {"cards", "cards_needed"}});

constexpr std::size_t kLeastPods = 20;
constexpr std::size_t kBrood = 8;
constexpr std::size_t kFinalists = 4;
constexpr std::size_t kSearchSeeds = 2;
constexpr std::size_t kFinalSeeds = 4;
constexpr std::size_t kCheckSeeds = 8;
/// Student's t for 95%, two-sided, with one degree of freedom less than there are check seeds.
constexpr double kStudentT = 2.365;
constexpr double kFirstStep = 1.2;
constexpr double kLastStep = 0.4;
constexpr double kLeastWeight = 0.001;
constexpr double kMostWeight = 20;

/// `fragmentation` only sets the scale of the others, and `isolation` is a choice of policy.
std::vector<double Weights::*> open_weights(const Scenario& trace) {
  std::vector<double Weights::*> open{&Weights::scarcity, &Weights::whole_card,
                                      &Weights::whole_node, &Weights::host, &Weights::cpu_remnant};
  const auto kind = [](const auto& node) {
    return node->cards.empty() ? 0 : node->cards.front().kind;
  };
  const auto& nodes = trace.nodes;
  if (std::ranges::any_of(nodes,
                          [&](const auto& node) { return kind(node) != kind(nodes.front()); })) {
    open.push_back(&Weights::contention);
  }
  if (std::ranges::any_of(nodes, [](const auto& node) { return node->fabric != nullptr; })) {
    open.push_back(&Weights::topology);
  }
  if (trace.workload.mode != Mode::fill) open.push_back(&Weights::drain);
  if (std::ranges::any_of(*trace.workload.rows,
                          [](const auto& row) { return row.timing.is_set(); }) &&
      trace.workload.mode != Mode::fill)
    open.push_back(&Weights::timing);
  return open;
}

/// To two digits, so that the weights written are exactly those that were tried.
double tidy(double weight) {
  const std::string text = fmt::format("{:.1e}", std::clamp(weight, kLeastWeight, kMostWeight));
  std::from_chars(text.data(), text.data() + text.size(), weight);
  return weight;
}

class Tuner {
 public:
  Tuner(const Scenario& trace, const engine::Options& options, const Tuning& tuning,
        base::Progress* progress)
      : options_(options),
        tuning_(tuning),
        progress_(progress),
        measure_(measure(std::ranges::find(kGoals, tuning.goal, &Goal::name)->measure)),
        searched_(searched_part(trace)),
        held_out_(held_out_part(trace)),
        open_(open_weights(trace)),
        random_(tuning.seed) {}

  Tuned run() {
    if (progress_ != nullptr) {
      progress_->total +=
          (1 + tuning_.trials) * kSearchSeeds + (1 + kFinalists) * kFinalSeeds + 2 * kCheckSeeds;
    }
    Tuned tuned{.measure = &measure_};
    const std::vector<Weights> finalists = search();
    const std::vector<double> merits = merits_of(finalists, draws(searched_, kFinalSeeds));
    const auto best = std::ranges::max_element(merits);
    tuned.best = finalists[static_cast<std::size_t>(best - merits.begin())];
    tuned.searched_gain = *best - merits.front();

    auto runs = results_of({options_.weights, tuned.best}, draws(held_out_, kCheckSeeds));
    std::vector<double> gains;
    gains.reserve(kCheckSeeds);
    for (std::size_t seed = 0; seed < kCheckSeeds; ++seed) {
      gains.push_back(merit(runs[1][seed]) - merit(runs[0][seed]));
    }
    const Spread spread = spread_of(gains).value();
    tuned.gain = spread.mean;
    tuned.noise = kStudentT * spread.deviation / std::sqrt(kCheckSeeds);
    tuned.before = {"starting weights", std::move(runs[0])};
    tuned.after = {"best found", std::move(runs[1])};
    return tuned;
  }

 private:
  /// The starting weights, and then the best others.
  std::vector<Weights> search() {
    const std::vector<Scenario> scenarios = draws(searched_, kSearchSeeds);
    std::vector<Weights> tried{options_.weights};
    std::vector<double> merits = merits_of(tried, scenarios);
    while (tried.size() <= tuning_.trials) {
      const double done = static_cast<double>(tried.size()) / static_cast<double>(tuning_.trials);
      const Weights parent =
          tried[static_cast<std::size_t>(std::ranges::max_element(merits) - merits.begin())];
      std::vector<Weights> brood(std::min(kBrood, tuning_.trials + 1 - tried.size()));
      for (Weights& child : brood) child = mutated(parent, std::lerp(kFirstStep, kLastStep, done));
      std::ranges::copy(merits_of(brood, scenarios), std::back_inserter(merits));
      std::ranges::copy(brood, std::back_inserter(tried));
    }
    std::vector<Weights> finalists{tried.front()};
    while (finalists.size() <= std::min(kFinalists, tuning_.trials)) {
      const auto best = std::max_element(merits.begin() + 1, merits.end());
      finalists.push_back(tried[static_cast<std::size_t>(best - merits.begin())]);
      *best = -HUGE_VAL;
    }
    return finalists;
  }

  /// Changes one weight for certain, and each other one now and then.
  Weights mutated(Weights weights, double step) {
    const std::size_t certain = random_.below(open_.size());
    for (std::size_t at = 0; at < open_.size(); ++at) {
      if (at != certain && random_.below(3) != 0) continue;
      double& weight = weights.*open_[at];
      weight =
          tidy((weight > 0 ? weight : Weights{}.*open_[at]) * std::exp(step * random_.normal()));
    }
    return weights;
  }

  /// Draws that no earlier call has given.
  std::vector<Scenario> draws(const Scenario& part, std::size_t count) {
    std::vector<Scenario> scenarios;
    while (scenarios.size() < count) {
      scenarios.push_back(Draws{tuning_.load, tuning_.seed}.draw(part, draws_made_++));
    }
    return scenarios;
  }

  /// By candidate, then scenario.
  std::vector<std::vector<Result>> results_of(const std::vector<Weights>& candidates,
                                              const std::vector<Scenario>& scenarios) {
    std::vector results(candidates.size(), std::vector<Result>(scenarios.size()));
    base::in_parallel(candidates.size() * scenarios.size(), [&](std::size_t job) {
      const Scenario& scenario = scenarios[job % scenarios.size()];
      Run run{std::string(kOwnPolicy), options_};
      run.options.weights = candidates[job / scenarios.size()];
      Result& result = results[job / scenarios.size()][job % scenarios.size()];
      result = simulate(scenario, run);
      if (measure_.key == "cards_needed") result.cards_needed = cards_needed(scenario, run);
      if (progress_ != nullptr) ++progress_->done;
    });
    return results;
  }

  [[nodiscard]] double merit(const Result& result) const {
    const auto figure = measure_.of(result);
    if (!figure) {
      throw base::InputError(fmt::format(
          "a part of the trace cannot show the objective {}: it needs GPU pods, and for bandwidth "
          "multi-card pods on nodes with a topology",
          tuning_.goal));
    }
    return measure_.more_is_better ? *figure : -*figure;
  }

  std::vector<double> merits_of(const std::vector<Weights>& candidates,
                                const std::vector<Scenario>& scenarios) {
    std::vector<double> merits;
    for (const std::vector<Result>& runs : results_of(candidates, scenarios)) {
      double& mean = merits.emplace_back();
      for (const Result& run : runs) mean += merit(run) / static_cast<double>(runs.size());
    }
    return merits;
  }

  const engine::Options& options_;
  const Tuning& tuning_;
  base::Progress* progress_;
  const Measure& measure_;
  Scenario searched_;
  Scenario held_out_;
  std::vector<double Weights::*> open_;
  Random random_;
  std::size_t draws_made_ = 0;
};

std::size_t searched_pods(const Scenario& trace) {
  const std::size_t pods = trace.workload.arrivals.size();
  if (pods < kLeastPods) {
    throw base::InputError(
        fmt::format("the trace has {} pods; it takes {} to search on one part and check on another",
                    pods, kLeastPods));
  }
  const auto cut = static_cast<std::size_t>(kSearchedPart * static_cast<double>(pods));
  if (trace.workload.mode == Mode::fill) return cut;
  const std::vector<Arrival>& all = trace.workload.arrivals;
  const auto same_time = std::ranges::equal_range(all, all[cut].begins, {}, &Arrival::begins);
  const auto first = same_time.begin() == all.begin() ? same_time.end() : same_time.begin();
  if (first == all.end()) {
    throw base::InputError("the trace's pods all come at one time, so it cannot be split by time");
  }
  return static_cast<std::size_t>(first - all.begin());
}

}  // namespace

Scenario searched_part(const Scenario& trace) {
  return {trace.nodes, trace.workload.part(0, searched_pods(trace))};
}

Scenario held_out_part(const Scenario& trace) {
  const std::size_t searched = searched_pods(trace);
  if (trace.workload.mode != Mode::fill) {
    return {.nodes = trace.nodes,
            .workload = trace.workload,
            .counted_from = trace.workload.arrivals[searched].begins};
  }
  return {trace.nodes, trace.workload.part(searched, trace.workload.arrivals.size())};
}

std::span<const Goal> all_goals() { return kGoals; }

Tuned tune(const Scenario& trace, const engine::Options& options, const Tuning& tuning,
           base::Progress* progress) {
  return Tuner(trace, options, tuning, progress).run();
}

}  // namespace slicefit::replay
