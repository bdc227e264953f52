#include "diagnose.hpp"

#include <algorithm>
#include <bit>

#include "search.hpp"

namespace slicefit::placement {
namespace {

using cluster::Ask;
using cluster::Card;
using cluster::CardMode;
using cluster::CardUse;
using cluster::Grant;
using cluster::Isolation;
using cluster::NodeState;

/// One ask held against the cards of one node.
class AskCheck {
 public:
  AskCheck(const NodeState& state, const cluster::Request& request, std::size_t ask)
      : node_(*state.node), uses_(state.usage.cards), ask_(request.asks[ask]) {
    Ask without_model = ask_.model_mib > 0 ? ask_ : Ask{.isolations = {}};
    without_model.model_mib = 0;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      if (!matches(*request.filter, node_.cards[card])) continue;
      matching_ |= hardware::only(card);
      for (const Grant& offer : offers(node_, card, request, ask)) {
        offered_ = true;
        if (is_acceptable(node_, ask_, offer)) offers_.push_back(offer);
        suits_but_for_model_ = suits_but_for_model_ ||
                               (ask_.model_mib > 0 && is_acceptable(node_, without_model, offer));
      }
    }
  }

  /// Why the ask would not fit even if the node were empty.
  [[nodiscard]] std::optional<Refusal> lasting() const {
    if (matching_ == 0) return Refusal::wrong_model;
    if (offers_.empty() && (suits_but_for_model_ || (ask_.elastic && !offered_))) {
      const Card& card = node_.cards[hardware::lowest(matching_)];
      if (card.memory_mib == 0) return Refusal::unknown_memory;
      const bool other_form =
          !offered_ && node_.stack == cluster::Stack::stock && card.memory_mib >= ask_.model_mib;
      return other_form ? Refusal::no_such_resource : Refusal::model_too_large;
    }
    if (!offered_) return why_not_offered();
    if (offers_.empty()) {
      const bool wants_share = node_.stack == cluster::Stack::stock && ask_.sized() &&
                               !ask_.elastic && (ask_.shares() || ask_.implied);
      return wants_share ? Refusal::cannot_share : Refusal::isolation_not_allowed;
    }
    if (!enough(std::vector<CardUse>(uses_.size()))) return Refusal::too_few_cards;
    return std::nullopt;
  }

  /// Why it does not fit now.
  [[nodiscard]] std::optional<Refusal> passing() const {
    std::vector<CardUse> uses = uses_;
    const auto enough_without = [&](auto closed) {
      for (std::size_t at = 0; at < uses.size(); ++at) {
        uses[at].whole = uses[at].whole || closed(node_.cards[at], uses[at]);
      }
      return enough(uses);
    };
    if (enough_without([](auto& card, auto& use) { return use.core_milli >= card.core_milli; })) {
      if (!enough_without([](auto& card, auto&) { return card.cordoned; }))
        return Refusal::cordoned;
      if (!enough_without([](auto& card, auto&) { return !card.healthy; }))
        return Refusal::unhealthy;
      return std::nullopt;
    }
    // Where the node has several forms for the ask, the one that needs least tells most.
    const Grant offer = std::ranges::max(offers_, {}, &Grant::isolation);
    if (offer.use.memory > 0) return why_no_share();
    if (offer.use.whole) return Refusal::no_free_cards;
    if (offer.use.slices != 0) return why_no_instance(offer);
    return offer.isolation == Isolation::mig ? Refusal::no_mig_room : Refusal::no_free_replicas;
  }

 private:
  [[nodiscard]] bool enough(const std::vector<CardUse>& uses) const {
    return count_room(node_, uses, offers_, ask_.count) >= ask_.count;
  }

  /// The first offer of this form on each healthy card that nobody holds whole.
  template <class Amount>
  [[nodiscard]] std::vector<Grant> open_cards(Amount CardUse::* form) const {
    std::vector<Grant> first;
    for (const Grant& offer : offers_) {
      if (!node_.cards[offer.card].healthy || uses_[offer.card].whole) continue;
      if (offer.use.*form == 0) continue;
      if (first.empty() || first.back().card != offer.card) first.push_back(offer);
    }
    return first;
  }

  [[nodiscard]] Refusal why_not_offered() const {
    if (ask_.is_claim()) return Refusal::no_matching_device;
    if (!ask_.profile().empty()) return Refusal::no_such_profile;
    if (ask_.sized() && node_.stack != cluster::Stack::enforced) return Refusal::cannot_share;
    for (const std::size_t at : hardware::members(matching_)) {
      const Card& card = node_.cards[at];
      if (!ask_.sized() || (card.mode == CardMode::shareable && ask_.memory_mib == 0)) continue;
      return card.memory_mib == 0 ? Refusal::unknown_memory : Refusal::card_too_small;
    }
    return Refusal::no_such_resource;
  }

  [[nodiscard]] Refusal why_no_share() const {
    double shares_in_all = 0;
    int with_memory = 0;
    int with_cores = 0;
    int with_place = 0;
    const std::vector<Grant> open = open_cards(&CardUse::memory);
    for (const Grant& offer : open) {
      const Card& card = node_.cards[offer.card];
      const CardUse& use = uses_[offer.card];
      const std::int64_t free = card.capacity() - use.memory;
      shares_in_all += static_cast<double>(free) / static_cast<double>(offer.use.memory);
      if (offer.use.memory > free) continue;
      ++with_memory;
      if (use.core_milli + std::max(offer.use.core_milli, 1) > card.core_milli) continue;
      ++with_cores;
      if (use.shares + offer.use.shares <= card.max_shares) ++with_place;
    }
    if (with_place >= ask_.count) return Refusal::other_sharing_mode;
    if (with_cores >= ask_.count) return Refusal::too_many_shares;
    if (with_memory >= ask_.count) return Refusal::no_gpu_cores;
    const bool scattered = shares_in_all >= ask_.count && std::ssize(open) > ask_.count;
    return scattered ? Refusal::fragmented_memory : Refusal::no_gpu_memory;
  }

  /// Fragmented if there are enough free slices, of those that some start of the profile reaches.
  [[nodiscard]] Refusal why_no_instance(const Grant& example) const {
    unsigned reachable = 0;
    for (const Grant& offer : offers_) reachable |= offer.use.slices;
    int free = 0;
    for (const Grant& offer : open_cards(&CardUse::slices)) {
      const CardUse& use = uses_[offer.card];
      if (!(use.media && offer.use.media)) free += std::popcount(reachable & ~unsigned{use.slices});
    }
    const int needed = std::popcount(example.use.slices) * ask_.count;
    return free >= needed ? Refusal::fragmented_mig : Refusal::no_mig_room;
  }

  const cluster::Node& node_;
  const std::vector<CardUse>& uses_;
  const Ask& ask_;
  hardware::CardSet matching_ = 0;
  bool offered_ = false;
  bool suits_but_for_model_ = false;
  std::vector<Grant> offers_;  ///< The acceptable ones.
};

}  // namespace

std::optional<Refusal> diagnose(const NodeState& state, const cluster::Request& request) {
  std::optional<Refusal> passing;
  for (std::size_t ask = 0; ask < request.asks.size(); ++ask) {
    const AskCheck check(state, request, ask);
    if (const auto lasting = check.lasting()) return lasting;
    if (!passing) passing = check.passing();
  }
  return passing;
}

}  // namespace slicefit::placement
