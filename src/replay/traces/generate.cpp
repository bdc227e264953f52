#include "slicefit/replay/generate.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/replay/random.hpp"
#include "slicefit/replay/trace.hpp"

namespace slicefit::replay {
namespace {

using hardware::Link;
using hardware::Path;

constexpr double kMeanLifeSeconds = 3'600;
constexpr double kLifeSigma = 1.2;

/// One kind of pod. Its CPUs are drawn from half to one and a half times these.
struct WorkKind {
  double weight;
  int cards;
  int milli;
  double cpus;
  std::string_view profile{};
  std::string_view models{};
};

struct Mix {
  std::string_view name;
  std::array<double, 6> weights;
};

constexpr auto kMixes = std::to_array<Mix>({
    {"uniform", {1, 1, 1, 1, 1, 1}},
    {"small", {.30, .25, .20, .10, .10, .05}},
    {"large", {.05, .10, .10, .20, .25, .30}},
    {"bimodal", {.30, .15, .05, .05, .15, .30}},
    {"inference", {.50, .10, .20, .10, .04, .06}},
});

/// The DGX-1's hybrid cube mesh: the NVLinks between each two cards.
constexpr std::array<std::string_view, 8> kCubeMesh{"01122000", "10210200", "12020010", "21200001",
                                                    "20000112", "02001021", "00101202", "00012120"};

/// One kind of node, with the work that is meant for it.
struct NodePool {
  std::string row;  ///< Of the node file, after the name.
  std::vector<WorkKind> work;
};

NodePool fractional_pool() {
  return {"64000,524288,8,L40S,,",
          {{6, 1, 100, 1},
           {10, 1, 180, 1},
           {14, 1, 250, 2},
           {12, 1, 330, 2},
           {14, 1, 450, 3},
           {8, 1, 600, 4},
           {10, 1, 700, 4},
           {6, 1, 850, 5},
           {18, 1, 1000, 6},
           {2, 2, 1000, 12}}};
}

NodePool mig_pool(std::string_view mix) {
  const auto& w = std::ranges::find(kMixes, mix, &Mix::name)->weights;
  return {"256000,2097152,8,A100-80GB,,dynamic",
          {{w[0], 1, 0, 1, "1g.10gb"},
           {w[1], 1, 0, 1, "1g.20gb"},
           {w[2], 1, 0, 2, "2g.20gb"},
           {w[3], 1, 0, 3, "3g.40gb"},
           {w[4], 1, 0, 4, "4g.40gb"},
           {w[5], 1, 0, 7, "7g.80gb"}}};
}

NodePool training_pool(std::string_view links) {
  const std::string_view model = links == "dgx1"      ? "V100-32GB"
                                 : links == "bridged" ? "A100-80GB"
                                                      : "H100-80GB";
  return {fmt::format("128000,1048576,8,{},{},", model, links),
          {{50, 1, 1000, 8}, {25, 2, 1000, 16}, {15, 4, 1000, 32}, {10, 8, 1000, 64}}};
}

/// Node i is of pool i, in turn.
std::vector<NodePool> pools_of(const Recipe& recipe) {
  if (recipe.workload == "fractional") return {fractional_pool()};
  if (recipe.workload == "mig") return {mig_pool(recipe.mix)};
  if (recipe.workload == "training") return {training_pool(recipe.links)};
  NodePool fast = training_pool("nvswitch");
  for (WorkKind& work : fast.work) work.models = work.cards >= 4 ? "H100-80GB" : "";
  return {fast, fractional_pool(), mig_pool(recipe.mix), training_pool("bridged")};
}

PodRow draw_pod(const WorkKind& work, Random& random) {
  const auto halves = static_cast<double>(1 + random.below(3));
  const auto cpu_milli = static_cast<std::int64_t>(work.cpus * halves * 500);
  cluster::Ask ask{.count = work.cards, .memory_milli = work.milli % cluster::kCardMilli};
  if (!work.profile.empty()) ask.resource = cluster::mig_resource(work.profile);
  PodRow row{.request = {.host = {cpu_milli, cpu_milli * 4 * static_cast<std::int64_t>(base::kMiB)},
                         .asks = {ask}},
             .gpu_milli = work.milli};
  if (!work.models.empty()) row.request.filter.edit().models.emplace_back(work.models);
  return row;
}

double cards_of(const WorkKind& work, const cluster::Node& node) {
  if (work.profile.empty()) return work.cards * work.milli / 1000.0;
  const cluster::Card& card = node.cards.front();
  return cluster::in_cards(mig_partition(card, require_profile(card, work.profile), 0).size_micro);
}

}  // namespace

std::vector<std::string> workload_names() { return {"fractional", "mig", "training", "mixed"}; }
std::vector<std::string> link_names() { return {"nvswitch", "dgx1", "bridged"}; }

std::vector<std::string> mix_names() {
  std::vector<std::string> names;
  names.reserve(kMixes.size());
  for (const Mix& mix : kMixes) names.emplace_back(mix.name);
  return names;
}

hardware::Topology made_up_links(std::string_view name, std::size_t cards) {
  hardware::Topology topology(cards);
  for (std::size_t a = 0; a < cards; ++a) {
    topology.set_numa(a, a < cards / 2 ? 0 : 1);
    for (std::size_t b = 0; b < a; ++b) {
      int nvlinks = 18;
      if (name == "dgx1") nvlinks = kCubeMesh.at(a).at(b) - '0';
      if (name == "bridged") nvlinks = a / 2 != b / 2 ? 0 : (cards > 4 ? 12 : 4);
      const Path pcie = topology.numa(a) == topology.numa(b) ? Path::node : Path::sys;
      topology.set_link(a, b, nvlinks > 0 ? Link{Path::nvlink, nvlinks} : Link{pcie});
    }
  }
  return topology;
}

Generated generate(const Recipe& recipe, const hardware::Catalogue& catalogue) {
  const std::vector<NodePool> pools = pools_of(recipe);
  std::string rows = "sn,cpu_milli,memory_mib,gpu,model,topology,mig\n";
  for (std::size_t node = 0; node < recipe.nodes; ++node) {
    rows += fmt::format("node-{},{}\n", node + 1, pools[node % pools.size()].row);
  }
  Generated result{parse_nodes(rows, "the generated nodes", catalogue,
                               [](const std::string& name) { return made_up_links(name, 8); }),
                   {}};
  // Each pool's work comes at the rate that loads its own nodes.
  std::vector<const WorkKind*> kinds;
  std::vector<double> rates;
  for (std::size_t at = 0; at < std::min(pools.size(), recipe.nodes); ++at) {
    const std::size_t nodes = (recipe.nodes - at + pools.size() - 1) / pools.size();
    const auto cards = static_cast<double>(nodes * result.nodes[at]->cards.size());
    double weighted_cards = 0;
    for (const WorkKind& work : pools[at].work) {
      weighted_cards += work.weight * cards_of(work, *result.nodes[at]);
    }
    for (const WorkKind& work : pools[at].work) {
      kinds.push_back(&work);
      rates.push_back(recipe.load * cards * work.weight / weighted_cards / kMeanLifeSeconds);
    }
  }
  const double rate = std::accumulate(rates.begin(), rates.end(), 0.0);
  const auto in_milliseconds = [](double seconds) { return std::round(seconds * 1000) / 1000; };
  Random random(recipe.seed);
  double now = 0;
  for (std::size_t pod = 0; pod < recipe.pods; ++pod) {
    now += random.exponential() / rate;
    PodRow& row = result.pods.emplace_back(draw_pod(*kinds[random.weighted(rates, rate)], random));
    const double life = std::exp(kLifeSigma * (random.normal() - kLifeSigma / 2));
    row.name = fmt::format("pod-{}", pod + 1);
    row.begins = in_milliseconds(now);
    row.ends = in_milliseconds(now + kMeanLifeSeconds * life);
  }
  return result;
}

}  // namespace slicefit::replay
