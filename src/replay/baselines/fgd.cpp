#include "baselines/fgd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

namespace slicefit::replay {
namespace {

using cluster::CardUse;

/// The most frequent classes are taken until they cover this part of the pods.
constexpr double kCovered = 0.95;

/// Pods with the same CPU, GPUs and models. Memory plays no part.
struct Class {
  cluster::Request request;
  double share = 0;
};

/// What one class needs of one kind of card.
struct Need {
  std::int64_t micro = cluster::kCardMicro + 1;  ///< More than a card, if it cannot run there.
  std::vector<CardUse> uses{};  ///< For MIG and replicas: one of these must have room too.
};

std::vector<Class> typical_classes(const Workload& workload) {
  std::vector<Class> classes;
  std::unordered_map<base::Fingerprint, std::size_t> index;
  double pods = 0;
  for (std::size_t at = 0; at < workload.arrivals.size(); ++at) {
    if (workload.arrivals[at].copy > 0) continue;
    cluster::Request request = workload.row(at).request;
    request.host.memory_bytes = 0;
    const auto [slot, added] = index.try_emplace(fingerprint(request), classes.size());
    if (added) classes.push_back({std::move(request)});
    classes[slot->second].share += 1;
    pods += 1;
  }
  std::ranges::sort(classes, {}, [&](const Class& each) {
    return std::pair(-each.share, index.at(fingerprint(each.request)));
  });
  std::size_t kept = 0;
  double covered = 0;
  for (; covered < kCovered * pods; ++kept) covered += classes[kept].share;
  classes.resize(kept);
  for (Class& each : classes) each.share /= covered;
  return classes;
}

Need need_of(const cluster::Node& node, std::size_t card, const cluster::Request& request) {
  Need need;
  if (request.asks.empty() || !matches(*request.filter, node.cards[card])) return need;
  for (const cluster::Grant& offer : offers(node, card, request, 0)) {
    need.micro = std::min(need.micro, used_micro(node.cards[card], offer.use));
    if (!offer.use.whole && offer.use.memory == 0) need.uses.push_back(offer.use);
  }
  return need;
}

class Fgd final : public placement::Objective {
 public:
  Fgd(const std::vector<cluster::NodePtr>& nodes, const Workload& workload)
      : Objective({.fuller_cards = false}), classes_(typical_classes(workload)) {
    for (const auto& node : nodes) {
      for (std::size_t card = 0; card < node->cards.size(); ++card) {
        const auto [slot, added] = needs_.try_emplace(node->cards[card].kind);
        for (std::size_t at = 0; added && at < classes_.size(); ++at) {
          slot->second.push_back(need_of(*node, card, classes_[at].request));
        }
      }
    }
  }

  [[nodiscard]] Appraiser appraise(const cluster::NodeState& state) const override {
    return [this, before = fragments(*state.node, state.usage)](const cluster::Draft& draft,
                                                                double /*link_quality*/) {
      const double gain = before - fragments(draft.node(), draft.after());
      // Whole-number scores tie often, and FGD packs a point or two worse without those ties.
      return placement::Terms{.fragmentation = -std::floor(100 / (1 + std::exp(-gain)))};
    };
  }

 private:
  struct OpenCard {
    std::size_t index;
    std::int64_t free_micro;
    const Need* needs;  ///< By class.
  };

  /// The free GPU of the node that a pod of a random class could not use, in cards.
  [[nodiscard]] double fragments(const cluster::Node& node, const cluster::Usage& usage) const {
    std::array<OpenCard, hardware::kMaxCards> open;
    std::size_t count = 0;
    std::int64_t all_free = 0;
    for (std::size_t at = 0; at < node.cards.size(); ++at) {
      const std::int64_t free = free_micro(node.cards[at], usage.cards[at]);
      if (free > 0) open.at(count++) = {at, free, needs_.at(node.cards[at].kind).data()};
      all_free += free;
    }
    if (all_free == 0) return 0;
    const std::int64_t cpu_milli = free_host(node, usage).cpu_milli;
    double sum = 0;
    for (std::size_t at = 0; at < classes_.size(); ++at) {
      const cluster::Request& request = classes_[at].request;
      std::int64_t usable = 0;
      int takers = 0;
      for (const OpenCard& card : std::span(open).first(count)) {
        const Need& need = card.needs[at];
        const auto has_room_for = [&](const CardUse& more) {
          return has_room(node.cards[card.index], usage.cards[card.index], more);
        };
        if (need.micro > card.free_micro) continue;
        if (!need.uses.empty() && std::ranges::none_of(need.uses, has_room_for)) continue;
        usable += card.free_micro;
        ++takers;
      }
      const bool fits =
          takers > 0 && takers >= request.asks.front().count && request.host.cpu_milli <= cpu_milli;
      sum += classes_[at].share * cluster::in_cards(all_free - (fits ? usable : 0));
    }
    return sum;
  }

  std::vector<Class> classes_;
  std::unordered_map<base::Fingerprint, std::vector<Need>> needs_;  ///< By kind of card.
};

}  // namespace

std::shared_ptr<const placement::Objective> fgd_objective(
    const std::vector<cluster::NodePtr>& nodes, const Workload& workload) {
  return std::make_shared<Fgd>(nodes, workload);
}

}  // namespace slicefit::replay
