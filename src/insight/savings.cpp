// Replays pods' stays on single cards, so that the figure counts cards and not nodes.
#include <algorithm>
#include <cmath>

#include "slicefit/replay/policies.hpp"
#include "slicefit/replay/simulation.hpp"

#include "stays.hpp"

namespace slicefit::insight {
namespace {

using cluster::Isolation;

cluster::Ask ask_for(const Size& size, const hardware::CardModel& card, bool advised) {
  cluster::Ask ask;
  if (card.mig.find(size.profile) != nullptr) {
    ask.resource = cluster::mig_resource(size.profile);
  } else if (size.cards < 1) {
    ask.isolations = {size.isolation == Isolation::mps ? Isolation::mps : Isolation::time_slice};
    ask.memory_mib = advised ? size.memory_mib : 0;
    ask.memory_milli =
        advised ? 0 : std::max(1, static_cast<int>(size.cards * cluster::kCardMilli));
    ask.core_milli = cluster::kMilliPerPercent * size.core_percent;
  }
  return ask;
}

/// Adds a node for each mode that the card has, and gives the name by which pods ask for it.
std::string add_nodes(const hardware::ModelPtr& model, std::vector<cluster::NodePtr>& nodes) {
  // Two unknown cards of one name may differ in memory.
  const std::string product = "card" + std::to_string(nodes.size());
  for (const auto mode : {cluster::CardMode::shareable, cluster::CardMode::dynamic_mig}) {
    if (mode == cluster::CardMode::dynamic_mig && model->mig.profiles.empty()) continue;
    const std::string name = std::to_string(nodes.size());
    const cluster::Card card{.uuid = name,
                             .product = product,
                             .model = model,
                             .memory_mib = model->memory_mib,
                             .mode = mode};
    nodes.push_back(
        cluster::seal({.name = name, .stack = cluster::Stack::enforced, .cards = {card}}));
  }
  return product;
}

}  // namespace

double cards_in_replay(const std::vector<Advice>& workloads, const engine::Options& options,
                       bool as_advised) {
  replay::Scenario scenario{.workload = {.mode = replay::Mode::churn}};
  std::map<hardware::ModelPtr, std::string> products;
  std::map<base::Fingerprint, std::size_t> shapes;
  std::vector<cluster::Pod> rows;
  std::vector<std::pair<const Stay*, std::size_t>> order;
  for (const Advice& advice : workloads) {
    for (const Stay& stay : advice.stays) {
      if (!products.contains(stay.card)) products[stay.card] = add_nodes(stay.card, scenario.nodes);
      const bool advised = as_advised && advice.advised;
      const cluster::Request request{
          .asks = {ask_for(advised ? *advice.advised : stay.held, *stay.card, advised)},
          .filter = cluster::CardFilter{.models = {products[stay.card]}}};
      const auto [shape, added] = shapes.try_emplace(fingerprint(request), rows.size());
      if (added) rows.push_back({.ref = {.name = "pod"}, .request = request});
      order.emplace_back(&stay, shape->second);
    }
  }
  // Not in the order of the report, which would put large pods first and so pack better than life.
  std::ranges::sort(order, {}, [](const auto& each) {
    return std::tie(each.first->use->first, *each.first->key);
  });
  for (const auto& [stay, row] : order) {
    scenario.workload.arrivals.push_back(
        {row, 0, static_cast<double>(stay->use->first), static_cast<double>(stay->use->last)});
  }
  scenario.workload.rows = std::make_shared<const std::vector<cluster::Pod>>(std::move(rows));
  return cards_needed(scenario, {.policy = std::string(replay::kOwnPolicy),
                                 .options = {.weights = options.weights}});
}

}  // namespace slicefit::insight
