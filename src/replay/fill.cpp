#include "slicefit/replay/fill.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/replay/csv.hpp"
#include "slicefit/replay/policies.hpp"
#include "slicefit/replay/random.hpp"

namespace slicefit::replay {
namespace {

using cluster::in_cards;
using cluster::kCardMicro;

constexpr std::size_t kMaxInflatedPods = 2'000'000;

std::int64_t capacity_micro(const std::vector<cluster::NodePtr>& nodes) {
  std::int64_t micro = 0;
  for (const auto& node : nodes)
    micro += static_cast<std::int64_t>(node->cards.size()) * kCardMicro;
  return micro;
}

/// Says how much of a card a request stands for. A MIG profile or a size in MiB counts as on the
/// first model in the cluster that has it.
class Sizer {
 public:
  explicit Sizer(const std::vector<cluster::NodePtr>& nodes) {
    std::set<std::string> seen;
    for (const auto& node : nodes) {
      for (const cluster::Card& card : node->cards) {
        if (seen.insert(card.model->id).second) cards_.push_back(card);
      }
    }
  }

  [[nodiscard]] std::int64_t micro(const cluster::Request& request) const {
    std::int64_t total = 0;
    for (const cluster::Ask& ask : request.asks) total += ask.count * device_micro(ask);
    return total;
  }

 private:
  [[nodiscard]] std::int64_t device_micro(const cluster::Ask& ask) const {
    if (ask.memory_milli > 0) return kCardMicro * ask.memory_milli / cluster::kCardMilli;
    for (const cluster::Card& card : cards_) {
      if (const auto* profile = card.model->mig.find(ask.profile())) {
        return mig_partition(card, *profile, 0).size_micro;
      }
    }
    return kCardMicro;
  }

  std::vector<cluster::Card> cards_;
};

/// Replay has no clock, so prices are learned the moment that they are asked for.
void learn_prices(engine::Engine& engine) {
  for (const engine::Effect& effect : engine.take_effects()) {
    if (const auto* reprice = std::get_if<engine::Reprice>(&effect)) {
      engine.set_prices(std::make_shared<const placement::Prices>(reprice->demand, reprice->nodes));
    }
  }
}

void sum_up_nodes(const engine::Snapshot& snapshot, FillResult& result) {
  for (const engine::NodeView& node : snapshot.nodes) {
    result.stranded += stranded(node.state, *snapshot.prices);
    if (node.tenants.empty()) ++result.empty_nodes;
  }
}

}  // namespace

FillResult fill(const std::vector<cluster::NodePtr>& nodes, std::span<const cluster::Pod> pods,
                const std::string& policy, const engine::Options& options) {
  engine::Engine engine(options, baseline_named(policy));
  engine.replace_nodes(nodes);
  engine.replace_pods({}, {}, {});
  const Sizer sizer(nodes);
  const std::int64_t capacity = capacity_micro(nodes);
  std::int64_t requested = 0;
  std::int64_t allocated = 0;
  FillResult result{.policy = policy, .capacity_cards = in_cards(capacity)};
  for (const cluster::Pod& pod : pods) {
    const auto outcome = engine.schedule(pod, {});
    Decision& decision = result.decisions.emplace_back(Decision{pod.ref.name, {}, {}});
    if (const auto* binding = std::get_if<engine::WriteBinding>(&outcome)) {
      decision.node = binding->node;
      decision.devices = binding->record;
    } else {
      ++result.refused_pods;
      ++result.refused_by_size[size_label(pod.request)];
      ++result.refused_by_reason[std::get<placement::Refusal>(outcome)];
    }
    learn_prices(engine);
    requested += sizer.micro(pod.request);
    for (const cluster::Device& device : decision.devices) allocated += device.size_micro;
    if (requested >= capacity && !result.allocated_at_full_load) {
      result.allocated_at_full_load = in_cards(allocated);
    }
  }
  result.requested_cards = in_cards(requested);
  result.allocated_cards = in_cards(allocated);
  sum_up_nodes(engine.snapshot(), result);
  return result;
}

std::vector<cluster::Pod> shuffle_to_load(const std::vector<cluster::NodePtr>& nodes,
                                          std::vector<cluster::Pod> pods,
                                          std::optional<double> load, std::uint64_t seed) {
  Random random(seed);
  random.shuffle(pods);
  if (!load) return pods;
  const Sizer sizer(nodes);
  const double wanted = *load * static_cast<double>(capacity_micro(nodes));
  const std::size_t originals = pods.size();
  double requested = 0;
  std::size_t kept = 0;
  for (; requested < wanted; requested += static_cast<double>(sizer.micro(pods[kept++].request))) {
    if (kept < pods.size()) continue;
    if (requested == 0) throw base::InputError("--load needs at least one pod that asks for a GPU");
    if (kept > kMaxInflatedPods) {
      throw base::InputError(
          fmt::format("--load needs more than the limit of {} pods", kMaxInflatedPods));
    }
    cluster::Pod copy = pods[random.below(originals)];
    copy.ref.uid = fmt::format("copy-{}", kept);
    copy.ref.name += fmt::format("-copy-{}", kept - originals + 1);
    pods.push_back(std::move(copy));
  }
  pods.resize(kept);
  return pods;
}

std::string placements_csv(std::span<const Decision> decisions) {
  std::string text = "pod,event,node,gpus,mig_start\n";
  for (const Decision& decision : decisions) {
    std::vector<std::size_t> cards;
    std::vector<int> starts;
    for (const cluster::Device& device : decision.devices) {
      cards.push_back(device.card_index);
      if (device.mig_start >= 0) starts.push_back(device.mig_start);
    }
    text += fmt::format("{},{},{},{},{}\n", csv_cell(decision.pod),
                        decision.node.empty() ? "refused" : "placed", csv_cell(decision.node),
                        fmt::join(cards, "|"), fmt::join(starts, "|"));
  }
  return text;
}

}  // namespace slicefit::replay
