// A pod's whole cards are chosen first, as one set, by their links. Its other devices are then
// tried in every combination that is not a mirror image of one tried before.
#include "search.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include <boost/container/static_vector.hpp>

#include "slicefit/cluster/device_request.hpp"
#include "slicefit/placement/scorer.hpp"

namespace slicefit::placement {
namespace {

using cluster::Ask;
using cluster::CardPolicy;
using cluster::Draft;
using cluster::Grant;

using hardware::CardSet;
using hardware::contains;
using hardware::only;

/// A step is a look at one offer or one grant. This many take a few milliseconds.
constexpr std::size_t kMaxSteps = 1'000'000;
/// How many finished drafts are compared. For one device, that is all of them.
constexpr int kQuickDrafts = 64;
constexpr int kFullDrafts = 5'000;
/// How many sets of whole cards are tried on a node whose cards differ.
constexpr std::size_t kMaxMixedSets = 70;

/// One ask with the offers that it could take on this node, fullest cards first.
struct Want {
  std::size_t ask = 0;
  int count = 0;
  std::vector<Grant> offers{};
  CardSet cards = 0;
};

bool one_device(const cluster::Request& request) {
  return request.asks.size() == 1 && request.asks.front().count == 1;
}

bool is_constrained(const Ask& ask) {
  return ask.is_claim() && !ask.claim.front()->constraints.empty();
}

/// One container's devices are all whole cards, all MIG instances or all shares. A claim's
/// may be any mix.
bool same_form(const Grant& a, const Grant& b) {
  return a.listed >= 0 || a.isolation == b.isolation || (a.use.memory > 0 && b.use.memory > 0);
}

class Search {
 public:
  Search(const cluster::NodeState& state, const cluster::Request& request,
         const Objective& objective, Effort effort)
      : state_(state),
        node_(*state.node),
        request_(request),
        objective_(objective),
        fabric_(objective.habits().weighs_links || request.filter->nvlink ? node_.fabric.get()
                                                                          : nullptr),
        draft_(node_, state.usage, request),
        phases_(1 + static_cast<std::size_t>(request.last_phase())),
        drafts_left_(effort == Effort::full || one_device(request) ? kFullDrafts : kQuickDrafts) {}

  SearchResult run() {
    if (!request_.filter->one_numa) try_cards(~CardSet{0});
    std::map<int, CardSet> domains;
    for (std::size_t card = 0; request_.filter->one_numa && card < node_.cards.size(); ++card) {
      domains[node_.cards[card].numa] |= only(card);
    }
    for (const auto& [domain, cards] : domains) {
      wholes_.clear();
      pieces_.clear();
      try_cards(cards);
    }
    return {std::move(best_), steps_ > kMaxSteps, lacked_nvlink_, broke_constraint_};
  }

 private:
  /// Lower is better: the worst link, the pod's own card policy, the cost, how little is reused
  /// between phases, how empty the cards are, and their memory.
  using Key = std::tuple<double, std::int64_t, double, std::int64_t, double, std::int64_t>;

  void try_cards(CardSet allowed) {
    if (!gather(allowed)) return;
    const std::size_t settled = draft_.grants().size();
    for (const CardSet set : whole_sets()) {
      if (deal_whole_cards(set)) extend(0, 0, 0);
      while (draft_.grants().size() > settled) draft_.undo();
    }
  }

  /// The cards that the pod may use, each after a number that puts the preferred ones first.
  using OpenCards =
      boost::container::static_vector<std::pair<std::int64_t, std::size_t>, hardware::kMaxCards>;

  /// Sorts the asks into `wholes_` and `pieces_`. False if one of them cannot be served at all.
  bool gather(CardSet allowed) {
    if (request_.asks.empty()) return true;
    const OpenCards cards = open_cards(allowed);
    for (const std::size_t ask : asks_by_lifetime(request_)) {
      Want want = want_of(ask, cards);
      if (want.offers.empty()) return false;
      if (!is_constrained(request_.asks[ask]) &&
          std::ranges::all_of(want.offers, [](const Grant& offer) { return offer.use.whole; })) {
        wholes_.push_back(std::move(want));
      } else if (node_.stack != cluster::Stack::stock) {
        pieces_.push_back(std::move(want));
      } else {
        for (int device = 0; device < want.count; ++device) {
          if (!draft_.add_as_plugin(ask)) return false;
        }
      }
    }
    // Large pieces have the fewest places, so a dead end shows soonest when they go first.
    std::ranges::sort(pieces_, {}, [&](const Want& want) {
      const Grant& offer = want.offers.front();
      return std::pair(-used_micro(node_.cards[offer.card], offer.use), want.ask);
    });
    return true;
  }

  [[nodiscard]] OpenCards open_cards(CardSet among) const {
    OpenCards cards;
    std::optional<base::Fingerprint> kind;
    bool allowed = false;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      const cluster::Card& spec = node_.cards[card];
      if (!spec.healthy || use(card).whole || !contains(among, card)) continue;
      if (request_.card_policy == CardPolicy::idle_only && !use(card).idle()) continue;
      if (std::exchange(kind, spec.kind) != spec.kind || request_.filter->names_cards()) {
        allowed = matches(*request_.filter, spec);
      }
      const std::int64_t used = objective_.habits().fuller_cards ? used_micro(spec, use(card)) : 0;
      if (allowed)
        cards.emplace_back(request_.card_policy == CardPolicy::emptiest ? used : -used, card);
    }
    std::ranges::sort(cards);
    return cards;
  }

  [[nodiscard]] Want want_of(std::size_t index, const OpenCards& cards) const {
    const Ask& ask = request_.asks[index];
    Want want{.ask = index, .count = ask.count};
    std::optional<base::Fingerprint> kind;
    std::vector<Grant> of_kind;
    for (const auto& [order, card] : cards) {
      if (std::exchange(kind, node_.cards[card].kind) != node_.cards[card].kind ||
          request_.filter->by_identity) {
        of_kind = offers(node_, card, request_, index);
        std::erase_if(of_kind,
                      [&](const Grant& offer) { return !is_acceptable(node_, ask, offer); });
        want.offers.reserve(cards.size() * of_kind.size());
      }
      for (Grant& offer : of_kind) {
        offer.card = card;
        if (!has_room(node_.cards[card], use(card), offer.use)) continue;
        // A share that reserves no cores would still starve on a card whose cores are all taken.
        if (use(card).core_milli >= node_.cards[card].core_milli) continue;
        want.offers.push_back(offer);
        want.cards |= only(card);
      }
    }
    return want;
  }

  [[nodiscard]] const cluster::CardUse& use(std::size_t card) const {
    return state_.usage.cards[card];
  }

  [[nodiscard]] bool overlap(const Want& a, const Want& b) const {
    const Ask& first = request_.asks[a.ask];
    const Ask& second = request_.asks[b.ask];
    return first.first_phase <= second.last_phase && second.first_phase <= first.last_phase;
  }

  /// The sets of cards worth trying for the pod's whole-card asks together.
  [[nodiscard]] std::vector<CardSet> whole_sets() const {
    if (wholes_.empty()) return {0};
    CardSet eligible = 0;
    std::size_t peak = 0;
    for (const Want& want : wholes_) {
      eligible |= want.cards;
      const int phase = request_.asks[want.ask].first_phase;
      int together = 0;
      for (const Want& other : wholes_) {
        const Ask& ask = request_.asks[other.ask];
        if (ask.first_phase <= phase && phase <= ask.last_phase) together += other.count;
      }
      peak = std::max(peak, static_cast<std::size_t>(together));
    }
    // The stock plugin serves each container by itself, from all the cards that are free.
    if (node_.stack == cluster::Stack::stock) return {eligible};
    const auto kind = node_.cards[hardware::lowest(eligible)].kind;
    const bool alike = std::ranges::all_of(hardware::members(eligible), [&](std::size_t card) {
      return node_.cards[card].kind == kind;
    });
    const bool one_will_do = alike && (wholes_.size() == 1 || !request_.filter->by_identity);
    return pick(eligible, idle_cards(node_, state_.usage), peak, one_will_do ? 1 : kMaxMixedSets);
  }

  [[nodiscard]] std::vector<CardSet> pick(CardSet eligible, CardSet idle, std::size_t count,
                                          std::size_t limit) const {
    if (node_.stack == cluster::Stack::stock && node_.fabric) {
      const auto set = node_.fabric->plugin_set(eligible, count);
      return set ? std::vector{*set} : std::vector<CardSet>{};
    }
    return fabric_ != nullptr ? fabric_->best_sets(eligible, idle, count, limit)
                              : hardware::subsets(eligible, count, limit);
  }

  /// Gives each container its part of `set`, keeping the cards of one container close.
  bool deal_whole_cards(CardSet set) {
    std::vector<CardSet> dealt;
    for (const Want& want : wholes_) {
      CardSet open = set;
      for (std::size_t at = 0; at < dealt.size(); ++at) {
        if (overlap(want, wholes_[at])) open &= ~dealt[at];
      }
      // The kubelet hands on the cards of a container that has ended before it asks for more.
      const CardSet reusable = open & want.cards & draft_.cards();
      if (node_.stack == cluster::Stack::stock &&
          std::cmp_greater_equal(hardware::size_of(reusable), want.count)) {
        open = reusable;
      }
      const auto picked = pick(open & want.cards, open, static_cast<std::size_t>(want.count), 1);
      if (picked.empty()) return false;
      dealt.push_back(picked.front());
      // A DRA driver may list a card twice.
      CardSet left = picked.front();
      for (const Grant& offer : want.offers) {
        if (contains(left, offer.card) && !draft_.try_add(offer)) return false;
        left &= ~only(offer.card);
      }
    }
    return true;
  }

  /// Chooses device number `device` of piece `piece`, from its offers at `first_offer` or later.
  void extend(std::size_t piece, int device, std::size_t first_offer) {
    if (piece == pieces_.size()) return consider();
    const Want& want = pieces_[piece];
    if (device == want.count) return extend(piece + 1, 0, repeats(piece + 1) ? first_offer : 0);
    if (!draft_.grants().empty() && !rest_may_fit(piece, device, first_offer)) return;
    CardSet passed = 0;
    for (std::size_t at = first_offer; at < want.offers.size(); ++at) {
      const Grant& offer = want.offers[at];
      if (device > 0 && !same_form(offer, draft_.grants().back())) continue;
      passed |= only(offer.card);
      if (has_twin(offer.card, passed, want)) continue;
      steps_ += phases_ * (1 + draft_.grants().size());
      if (steps_ > kMaxSteps || drafts_left_ <= 0) return;
      const bool is_allowed = offer.listed < 0 || meets_constraints(draft_, offer);
      broke_constraint_ = broke_constraint_ || !is_allowed;
      if (!is_allowed || !draft_.try_add(offer)) continue;
      extend(piece, device + 1, at);
      draft_.undo();
    }
  }

  /// True if a piece is one device just like the piece before, so that their order makes no odds.
  [[nodiscard]] bool repeats(std::size_t piece) const {
    if (piece == pieces_.size() || pieces_[piece].count > 1) return false;
    Ask ask = request_.asks[pieces_[piece].ask];
    const Ask& before = request_.asks[pieces_[piece - 1].ask];
    ask.container = before.container;
    return ask == before;
  }

  /// False if what is still to be placed is too much in all, or one piece of it has no room left.
  /// With init containers devices can be reused, so nothing is ruled out.
  bool rest_may_fit(std::size_t piece, int device, std::size_t first_offer) {
    if (phases_ > 1) return true;
    std::int64_t spare_memory = 0;
    for (std::size_t card = 0; card < node_.cards.size(); ++card) {
      spare_memory += node_.cards[card].capacity() - draft_.after().cards[card].memory;
    }
    for (; piece < pieces_.size(); ++piece, device = 0, first_offer = 0) {
      const Want& want = pieces_[piece];
      const auto offers = std::span(want.offers).subspan(first_offer);
      const int missing = want.count - device;
      steps_ += offers.size();
      spare_memory -= missing * std::ranges::min(want.offers, {}, [](const Grant& offer) {
                                  return offer.use.memory;
                                }).use.memory;
      if (count_room(node_, draft_.after().cards, offers, missing) < missing) return false;
    }
    return spare_memory >= 0;
  }

  /// True if another of `cards` would give the same result as `card` in every respect.
  [[nodiscard]] bool has_twin(std::size_t card, CardSet cards, const Want& want) const {
    const auto untouched = [&](std::size_t which) {
      return std::ranges::count(draft_.grants(), which, &Grant::card) == 0;
    };
    if (fabric_ != nullptr && (links_matter(want) || idle_unsplit(card))) return false;
    if (request_.filter->by_identity) return false;
    if (objective_.habits().sees_tenants && !use(card).idle()) return false;
    for (CardSet rest = cards & ~only(card); rest != 0; rest &= rest - 1) {
      const std::size_t other = hardware::lowest(rest);
      if (node_.cards[other].kind == node_.cards[card].kind && use(other) == use(card) &&
          untouched(other) && untouched(card)) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool idle_unsplit(std::size_t card) const {
    return node_.cards[card].mode == cluster::CardMode::shareable && use(card).idle();
  }

  /// Shares on several cards talk to each other. MIG instances cannot.
  [[nodiscard]] bool links_matter(const Want& want) const {
    return want.count > 1 && std::ranges::any_of(want.offers, [](const Grant& offer) {
             return offer.use.memory > 0;
           });
  }

  [[nodiscard]] CardSet linked_cards() const {
    CardSet cards = 0;
    for (const Grant& grant : draft_.grants()) {
      if (grant.use.whole || (grant.use.memory > 0 && request_.asks[grant.ask].count > 1)) {
        cards |= only(grant.card);
      }
    }
    return cards;
  }

  [[nodiscard]] std::int64_t against_card_policy() const {
    const CardPolicy policy = request_.card_policy;
    if (policy != CardPolicy::emptiest && policy != CardPolicy::fullest) return 0;
    std::int64_t used = 0;
    for (const Grant& grant : draft_.grants()) {
      used += used_micro(node_.cards[grant.card], use(grant.card));
    }
    return policy == CardPolicy::emptiest ? used : -used;
  }

  /// Keeps the finished draft if it is the best so far.
  void consider() {
    std::optional<hardware::Link> bottleneck;
    double quality = 1;
    if (const CardSet linked = linked_cards(); hardware::size_of(linked) > 1) {
      if (node_.fabric) bottleneck = node_.fabric->bottleneck(linked);
      const bool may_be_linked = bottleneck
                                     ? bottleneck->path == hardware::Path::nvlink
                                     : node_.cards[hardware::lowest(linked)].model->has_nvlink;
      if (request_.filter->nvlink && !may_be_linked) {
        lacked_nvlink_ = true;
        return;
      }
      quality = bottleneck && fabric_ != nullptr ? fabric_->quality(*bottleneck)
                                                 : hardware::kUnknownLinkQuality;
    }
    --drafts_left_;
    if (!appraiser_) appraiser_ = objective_.appraise(state_);
    const Terms cost = appraiser_(draft_, quality);
    double fullness = 0;
    std::int64_t memory_mib = 0;
    for (const Grant& grant : draft_.grants()) {
      const cluster::Card& card = node_.cards[grant.card];
      if (objective_.habits().fuller_cards) {
        fullness += static_cast<double>(used_micro(card, draft_.after().cards[grant.card]));
      }
      memory_mib += card.memory_mib;
    }
    const std::int64_t charge = draft_.charge_micro();
    const Key key{-quality,
                  against_card_policy(),
                  rounded_cost(cost.total()),
                  phases_ > 1 ? charge : 0,
                  -fullness,
                  memory_mib};
    if (best_ && key >= best_key_) return;
    best_key_ = key;
    best_ = {draft_.grants(), cost, charge, free_micro(node_, draft_.after()), bottleneck};
  }

  const cluster::NodeState& state_;
  const cluster::Node& node_;
  const cluster::Request& request_;
  const Objective& objective_;
  const hardware::Fabric* fabric_;  ///< Null if links are unknown or not weighed.
  Draft draft_;
  std::size_t phases_;
  int drafts_left_;
  Objective::Appraiser appraiser_;
  std::vector<Want> wholes_;
  std::vector<Want> pieces_;
  std::size_t steps_ = 0;
  bool lacked_nvlink_ = false;
  bool broke_constraint_ = false;
  std::optional<Placement> best_;
  Key best_key_;
};

}  // namespace

SearchResult search(const cluster::NodeState& state, const cluster::Request& request,
                    const Objective& objective, Effort effort) {
  return Search(state, request, objective, effort).run();
}

int count_room(const cluster::Node& node, std::span<const cluster::CardUse> uses,
               std::span<const Grant> offers, int wanted) {
  int count = 0;
  cluster::CardUse use;
  for (std::size_t at = 0; at < offers.size() && count < wanted; ++at) {
    const Grant& offer = offers[at];
    if (at == 0 || offers[at - 1].card != offer.card) use = uses[offer.card];
    for (; count < wanted && has_room(node.cards[offer.card], use, offer.use); ++count) {
      use += offer.use;
      use.whole = use.whole || offer.use.memory > 0;  // One share to a card.
    }
  }
  return count;
}

}  // namespace slicefit::placement
