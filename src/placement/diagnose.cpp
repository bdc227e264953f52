#include "diagnose.hpp"

#include <algorithm>
#include <bit>
#include <optional>

namespace slicefit::placement {
namespace {

using cluster::Ask;
using cluster::Card;
using cluster::CardMode;
using cluster::CardUse;
using cluster::Grant;
using cluster::Isolation;
using cluster::NodeState;

/// How many of `offers`, all on one card, fit beside `use`, up to `wanted`.
int capacity_for(const Card& card, CardUse use, const std::vector<Grant>& offers, int wanted) {
  int count = 0;
  for (const Grant& offer : offers) {
    const bool cores_left = offer.claim.memory == 0 || use.core_milli < cluster::kCardMilli;
    while (count < wanted && cores_left && has_room(card, use, offer.claim)) {
      if (offer.claim.memory > 0) return 1;
      use += offer.claim;
      ++count;
    }
  }
  return count;
}

/// One ask held against the cards of one node.
class AskCheck {
 public:
  AskCheck(const NodeState& state, const cluster::Request& request, std::size_t ask)
      : node_(*state.node), usage_(state.usage), ask_(request.asks[ask]) {
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      if (!matches(request.filter, node_.cards[card])) continue;
      matching_.push_back(card);
      auto all = offers(node_, card, request, ask);
      offered_ = offered_ || !all.empty();
      std::erase_if(all, [&](const Grant& offer) { return !ask_.accepts(offer.isolation); });
      if (!all.empty()) offers_.push_back(std::move(all));
    }
  }

  /// Why the ask would not fit even if the node were empty.
  [[nodiscard]] std::optional<Refusal> lasting() const {
    if (matching_.empty()) return Refusal::wrong_model;
    if (!offered_) return why_not_offered();
    if (offers_.empty()) return Refusal::isolation_not_allowed;
    if (!enough([](const Card&, const CardUse&) { return CardUse{}; }))
      return Refusal::too_few_cards;
    return std::nullopt;
  }

  /// Why it does not fit now.
  [[nodiscard]] std::optional<Refusal> passing() const {
    const auto if_healthy = [](const Card& card, const CardUse& use) {
      return card.healthy ? use : CardUse{.whole = true};
    };
    if (enough(if_healthy)) return std::nullopt;
    if (enough([](const Card&, const CardUse& use) { return use; })) return Refusal::unhealthy;
    if (ask_.shares()) return why_no_share();
    const Grant& offer = offers_.front().front();
    if (offer.claim.whole) return Refusal::no_free_cards;
    if (offer.claim.slices != 0) return why_no_instance();
    return offer.isolation == Isolation::mig ? Refusal::no_mig_room : Refusal::no_free_replicas;
  }

 private:
  /// True if the ask would fit were each card used as `assume` says.
  template <class Assume>
  [[nodiscard]] bool enough(Assume assume) const {
    int count = 0;
    for (const auto& offers : offers_) {
      const Card& card = node_.cards[offers.front().card];
      count +=
          capacity_for(card, assume(card, usage_.cards[offers.front().card]), offers, ask_.count);
    }
    return count >= ask_.count;
  }

  [[nodiscard]] Refusal why_not_offered() const {
    if (!ask_.profile().empty()) return Refusal::no_such_profile;
    if (ask_.sized() && node_.stack == cluster::Stack::stock) return Refusal::cannot_share;
    for (const std::size_t at : matching_) {
      const Card& card = node_.cards[at];
      if (card.mode != CardMode::shareable || ask_.memory_mib == 0) continue;
      return card.memory_mib == 0 ? Refusal::unknown_memory : Refusal::card_too_small;
    }
    return Refusal::no_such_resource;
  }

  [[nodiscard]] Refusal why_no_share() const {
    std::int64_t free = 0;
    std::int64_t needed = 0;
    int with_memory = 0;
    int with_cores = 0;
    for (const auto& offers : offers_) {
      const Card& card = node_.cards[offers.back().card];
      const CardUse& use = usage_.cards[offers.back().card];
      const CardUse& claim = offers.back().claim;
      needed = claim.memory * ask_.count;
      if (!card.healthy || use.whole) continue;
      free += card.capacity() - use.memory;
      if (use.memory + claim.memory > card.capacity()) continue;
      ++with_memory;
      if (use.core_milli + std::max(claim.core_milli, 1) <= cluster::kCardMilli) ++with_cores;
    }
    if (with_cores >= ask_.count) return Refusal::other_sharing_mode;
    if (with_memory >= ask_.count) return Refusal::no_gpu_cores;
    return free >= needed ? Refusal::fragmented_memory : Refusal::no_gpu_memory;
  }

  [[nodiscard]] Refusal why_no_instance() const {
    int free = 0;
    for (const auto& offers : offers_) {
      const Card& card = node_.cards[offers.front().card];
      const CardUse& use = usage_.cards[offers.front().card];
      if (!card.healthy || (use.media && offers.front().claim.media)) continue;
      // A slice that no start of this profile reaches is of no use to it, wherever the others lie.
      hardware::SliceMask reachable = 0;
      for (const Grant& offer : offers) reachable |= offer.claim.slices;
      free +=
          std::min(card.model->mig.memory_slices - std::popcount(use.slices),
                   std::popcount(reachable) - (std::popcount(offers.front().claim.slices) == 1
                                                   ? std::popcount<unsigned>(use.slices & reachable)
                                                   : 0));
    }
    const int needed = std::popcount(offers_.front().front().claim.slices) * ask_.count;
    return free >= needed ? Refusal::fragmented_mig : Refusal::no_mig_room;
  }

  const cluster::Node& node_;
  const cluster::Usage& usage_;
  const Ask& ask_;
  std::vector<std::size_t> matching_;
  bool offered_ = false;
  std::vector<std::vector<Grant>> offers_;  ///< The acceptable ones, by card.
};

}  // namespace

Refusal diagnose(const NodeState& state, const cluster::Request& request) {
  std::optional<Refusal> passing;
  for (std::size_t ask = 0; ask < request.asks.size(); ++ask) {
    const AskCheck check(state, request, ask);
    if (const auto lasting = check.lasting()) return *lasting;
    if (!passing) passing = check.passing();
  }
  return passing.value_or(Refusal::containers_do_not_fit);
}

}  // namespace slicefit::placement
