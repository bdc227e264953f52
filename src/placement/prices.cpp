#include "slicefit/placement/prices.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "gap_worth.hpp"
#include "mig_worth.hpp"
#include "scarcity.hpp"

namespace slicefit::placement {
namespace {

using cluster::Card;
using cluster::CardUse;
using cluster::in_cards;
using cluster::kCardMicro;
using cluster::NodeState;

/// CPU is ample while it is taken at less than this part of the pace at which cards are.
constexpr double kAmplePace = 0.85;
/// Room begins to be plentiful when this part of it is free, and is fully so at the second.
constexpr double kSomeToSpare = 0.25;
constexpr double kMuchToSpare = 0.4;

/// The prices of one kind of card.
struct KindPrices {
  std::shared_ptr<const GapWorth> gaps{};  ///< Null if no share was asked for.
  std::shared_ptr<const MigWorth> mig{};   ///< Null unless it is in dynamic MIG.
  double contention = 0;
};

int in_milli(std::int64_t micro) {
  return static_cast<int>(micro * cluster::kCardMilli / kCardMicro);
}

SizeMix share_mix(const Market& market, const Market::Kind& kind) {
  SizeMix mix;
  for (std::size_t type = 0; type < market.types.size(); ++type) {
    if (!kind.takes(type) || kind.uses[type].front().memory == 0) continue;
    const int size = in_milli(used_micro(kind.card(), kind.uses[type].front()));
    mix[std::max(1, size)] += market.types[type].devices;
  }
  return mix;
}

std::vector<double> profile_mix(const Market& market, const Market::Kind& kind) {
  const hardware::MigGeometry& mig = kind.card().model->mig;
  std::vector<double> instances(mig.profiles.size());
  for (std::size_t type = 0; type < market.types.size(); ++type) {
    if (!kind.takes(type)) continue;
    // A claim may get a whole card, which is worth as much as the largest profile.
    const int profile = kind.profiles[type];
    instances[profile >= 0 ? static_cast<std::size_t>(profile) : instances.size() - 1] +=
        market.types[type].devices;
  }
  return instances;
}

double cpu_shortage(std::span<const NodeState> nodes, double free_cards) {
  double cards = 0;
  double cpu = 0;
  double used_cpu = 0;
  for (const NodeState& state : nodes) {
    cards += static_cast<double>(state.node->cards.size());
    cpu += static_cast<double>(state.node->allocatable.cpu_milli);
    used_cpu += static_cast<double>(state.usage.host.cpu_milli);
  }
  if (cpu == 0 || cards <= free_cards) return 0;
  const double pace = used_cpu / cpu / (1 - free_cards / cards);
  return std::clamp((pace - kAmplePace) / (1 - kAmplePace), 0.0, 1.0);
}

double plenty_of_mig(std::span<const NodeState> nodes) {
  double cards = 0;
  double free = 0;
  for (const NodeState& state : nodes) {
    for (std::size_t at = 0; state.node->excluded.empty() && at < state.node->cards.size(); ++at) {
      const Card& card = state.node->cards[at];
      if (!is_cut_up(card) || !card.healthy) continue;
      ++cards;
      free += in_cards(free_micro(card, state.usage.cards[at]));
    }
  }
  if (cards == 0) return 0;
  return std::clamp((free / cards - kSomeToSpare) / (kMuchToSpare - kSomeToSpare), 0.0, 1.0);
}

}  // namespace

struct Prices::Tables {
  Tables(const Forecast& forecast, std::span<const NodeState> nodes)
      : market(forecast.shapes, nodes),
        scarcity(market, nodes),
        turnover(forecast.turnover),
        mig_plenty(plenty_of_mig(nodes)) {}

  Market market;
  Scarcity scarcity;
  double turnover;
  double mig_plenty;
  std::vector<KindPrices> kinds{market.kinds.size() + 1};  ///< The last is for any other kind.
  Appetite appetite;
  std::array<double, hardware::kMaxCards + 1> pods_needing{};

  [[nodiscard]] const KindPrices& of(const Card& card) const { return kinds[market.kind_of(card)]; }

  void price_cards(const Tables* previous) {
    const std::vector<double> pressure = contention(market);
    std::map<SizeMix, std::shared_ptr<const GapWorth>> solved;
    for (std::size_t at = 0; at < market.kinds.size(); ++at) {
      const Market::Kind& kind = market.kinds[at];
      const KindPrices known = previous != nullptr ? previous->of(kind.card()) : KindPrices{};
      kinds[at].contention = pressure[at];
      if (kind.card().mode == cluster::CardMode::dynamic_mig) {
        const std::vector<double> mix = profile_mix(market, kind);
        kinds[at].mig = known.mig && known.mig->suits(mix)
                            ? known.mig
                            : std::make_shared<const MigWorth>(kind.card().model->mig, mix);
      } else if (const SizeMix mix = share_mix(market, kind); !mix.empty()) {
        auto& gaps = solved[mix];
        if (!gaps && known.gaps && known.gaps->suits(mix)) gaps = known.gaps;
        if (!gaps) gaps = std::make_shared<const GapWorth>(mix);
        kinds[at].gaps = gaps;
      }
    }
  }

  void learn_appetite(std::span<const NodeState> nodes) {
    const double cards = market.asked_cards;
    double cpu_squares = 0;
    for (const Market::Want& want : market.wants) {
      const auto cpu = static_cast<double>(want.host.cpu_milli);
      for (std::size_t need = 0;
           need < pods_needing.size() && static_cast<double>(need) <= want.size; ++need) {
        pods_needing.at(need) += want.pods;
      }
      appetite.cpu_milli += want.pods * cpu;
      appetite.memory_bytes += want.pods * static_cast<double>(want.host.memory_bytes);
      cpu_squares += want.pods * cpu * cpu / want.size;
    }
    if (cards == 0) return;
    appetite.cpu_milli /= cards;
    appetite.memory_bytes /= cards;
    if (appetite.cpu_milli == 0) return;
    appetite.cpu_shortage = cpu_shortage(nodes, market.free_cards);
    appetite.spread =
        std::sqrt(std::max(0.0, cpu_squares / cards / std::pow(appetite.cpu_milli, 2) - 1));
  }
};

Prices::Prices() : Prices({}, {}) {}
Prices::~Prices() = default;

Prices::Prices(const Forecast& forecast, std::span<const NodeState> nodes, const Prices* previous)
    : tables_(std::make_unique<Tables>(forecast, nodes)) {
  tables_->price_cards(previous != nullptr ? previous->tables_.get() : nullptr);
  tables_->learn_appetite(nodes);
}

Prices::CardWorth Prices::card_worth(const Card& card, const CardUse& use) const {
  if (use.whole || !card.healthy) return {};
  const std::int64_t free = free_micro(card, use);
  const KindPrices& kind = tables_->of(card);
  double worth = in_cards(free);
  if (kind.mig) {
    worth = kind.mig->ahead(use.slices, use.starts);
  } else if (use.slices != 0) {
    worth = open_starts(card.model->mig, use.slices);
  } else if (kind.gaps && free < kCardMicro) {
    worth = kind.gaps->worth(in_milli(free));
  }
  return {free, worth, kind.contention * worth};
}

double Prices::usable(const Card& card, const CardUse& use) const {
  const CardWorth rest = card_worth(card, use);
  if (rest.free_micro == 0 || rest.free_micro == kCardMicro) return in_cards(rest.free_micro);
  const KindPrices& kind = tables_->of(card);
  if (kind.mig) return kind.mig->now(use.slices);
  return kind.gaps ? kind.gaps->usable(in_milli(rest.free_micro)) : rest.worth;
}

std::optional<std::size_t> Prices::type_of(const cluster::Request& request) const {
  const auto& index = tables_->market.type_index;
  const auto found = index.find(device_type(request));
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

const std::vector<Market::CardUses>* Prices::uses(const Card& card) const {
  const Market& market = tables_->market;
  const std::size_t kind = market.kind_of(card);
  return kind < market.kinds.size() ? &market.kinds[kind].uses : nullptr;
}

double Prices::scarcity(const cluster::Node& node, const cluster::Usage& usage) const {
  return tables_->scarcity.of(node, usage);
}

double Prices::pods_needing(std::size_t cards) const { return tables_->pods_needing.at(cards); }

double Prices::turnover() const { return tables_->turnover; }

double Prices::mig_plenty() const { return tables_->mig_plenty; }

const Prices::Appetite& Prices::appetite() const { return tables_->appetite; }

}  // namespace slicefit::placement
