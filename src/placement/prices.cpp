#include "slicefit/placement/prices.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "slicefit/placement/cutting_stock.hpp"

#include "fit.hpp"

namespace slicefit::placement {
namespace {

using cluster::Card;
using cluster::CardMode;
using cluster::CardUse;
using cluster::in_cards;
using cluster::kCardMicro;
using cluster::NodeState;

constexpr std::size_t kMaxPricedShapes = 512;
constexpr std::size_t kMaxShareSizes = 64;
constexpr std::int64_t kMicroPerMilli = kCardMicro / cluster::kCardMilli;
/// Every MIG profile counts as if this many pods had asked for it, so that the first instances on a
/// card already leave room for profiles that nobody has asked for yet.
constexpr double kMigPriorPods = 1;

/// The prices of one kind of card.
struct Kind {
  cluster::NodePtr node;  ///< Has such a card, at `card`.
  std::size_t card = 0;
  std::vector<Fit> fits{};             ///< By device type.
  std::vector<double> gap_worth{};     ///< By free thousandths; empty if no share was asked for.
  std::vector<double> profile_pods{};  ///< By MIG profile.
};

/// A shape, ready for counting how many more of it a node could take.
struct Priced {
  std::size_t type = 0;  ///< Shapes that differ only in count, CPU and memory share a device type.
  double per_device = 0;
  double per_cpu = 0;
  double per_byte = 0;
  double weight = 0;
  double size = 0;  ///< In cards.
  double price = 0;
};

double inverse(std::int64_t amount) {
  // The nudge keeps an exact multiple from rounding down to one copy fewer.
  return amount > 0 ? (1 + 1e-12) / static_cast<double>(amount) : 1e9;
}

double copies(const Priced& shape, const std::vector<int>& room, const cluster::Host& free) {
  const double most = std::min({room[shape.type] * shape.per_device,
                                (static_cast<double>(free.cpu_milli) + 1e-3) * shape.per_cpu,
                                (static_cast<double>(free.memory_bytes) + 1e-3) * shape.per_byte});
  return static_cast<int>(most);
}

/// Over profiles: demand, times slices squared, times the starts still open.
double open_starts(const Card& card, const std::vector<double>& pods, const CardUse& use) {
  double sum = 0;
  const auto& profiles = card.model->mig.profiles;
  for (std::size_t at = 0; at < profiles.size(); ++at) {
    const hardware::MigProfile& profile = profiles[at];
    const bool media = profile.takes_media();
    const double asked = (at < pods.size() ? pods[at] : 0) + (media ? 0 : kMigPriorPods);
    if (media && use.media) continue;
    sum += asked * profile.memory_slices * profile.memory_slices *
           std::popcount(legal_starts(profile, use.slices));
  }
  return sum;
}

SizeMix most_frequent(SizeMix mix) {
  while (mix.size() > kMaxShareSizes) {
    mix.erase(std::ranges::min_element(mix, {}, &SizeMix::value_type::second));
  }
  return mix;
}

}  // namespace

struct Prices::Tables {
  std::vector<cluster::Request> types;
  std::vector<Priced> shapes;
  std::vector<Kind> kinds;
  std::unordered_map<base::Fingerprint, std::size_t> kind_index;
  Appetite appetite;
  std::array<double, hardware::kMaxCards + 1> pods_needing{};

  [[nodiscard]] const Kind* kind_of(const Card& card) const {
    const auto found = kind_index.find(card.kind);
    return found == kind_index.end() ? nullptr : &kinds[found->second];
  }

  /// How many more devices of each type the node's cards could take.
  [[nodiscard]] std::vector<int> room_on(const cluster::Node& node,
                                         const cluster::Usage& usage) const {
    std::vector<int> room(types.size());
    for (std::size_t at = 0; at < node.cards.size(); ++at) {
      const Card& card = node.cards[at];
      const CardUse& use = usage.cards[at];
      const auto free = static_cast<std::int32_t>(free_micro(card, use));
      const Kind* kind = free > 0 ? kind_of(card) : nullptr;
      if (kind == nullptr) continue;
      int alike = 1;
      for (; at + 1 < node.cards.size() && node.cards[at + 1].kind == card.kind &&
             usage.cards[at + 1] == use;
           ++at) {
        ++alike;
      }
      for (std::size_t type = 0; type < room.size(); ++type) {
        room[type] += alike * room_for(kind->fits[type], card, use, free);
      }
    }
    return room;
  }

  void list_shapes(std::span<const Shape> demand) {
    std::unordered_map<base::Fingerprint, std::size_t> type_index;
    for (const Shape& shape : demand) {
      cluster::Request type = shape.request;
      type.host = {};
      type.asks.front().count = 1;
      const auto [slot, added] = type_index.try_emplace(fingerprint(type), types.size());
      if (added) types.push_back(std::move(type));
      shapes.push_back({.type = slot->second,
                        .per_device = inverse(shape.request.asks.front().count),
                        .per_cpu = inverse(shape.request.host.cpu_milli),
                        .per_byte = inverse(shape.request.host.memory_bytes),
                        .weight = shape.weight});
    }
  }

  void list_kinds(std::span<const NodeState> nodes) {
    for (const NodeState& state : nodes) {
      for (std::size_t card = 0; card < state.node->cards.size(); ++card) {
        if (!kind_index.try_emplace(state.node->cards[card].kind, kinds.size()).second) continue;
        Kind& kind = kinds.emplace_back(Kind{state.node, card});
        for (const auto& type : types) kind.fits.push_back(fit_of(*state.node, card, type));
      }
    }
  }

  void price_cards(std::span<const Shape> demand) {
    std::map<SizeMix, std::vector<double>> solved;
    for (Kind& kind : kinds) {
      const auto& profiles = kind.node->cards[kind.card].model->mig.profiles;
      kind.profile_pods.resize(profiles.size());
      SizeMix mix;
      for (std::size_t at = 0; at < shapes.size(); ++at) {
        const Fit& fit = kind.fits[shapes[at].type];
        const double devices = shapes[at].weight * demand[at].request.asks.front().count;
        if (fit.form == Fit::Form::share) {
          mix[std::max(1, static_cast<int>(fit.size_micro / kMicroPerMilli))] += devices;
        } else if (fit.form == Fit::Form::instance) {
          kind.profile_pods[static_cast<std::size_t>(fit.profile - profiles.data())] += devices;
        }
      }
      if (mix.empty()) continue;
      const auto [slot, added] = solved.try_emplace(most_frequent(std::move(mix)));
      if (added) slot->second = solve_cutting_stock(slot->first).gap_worth;
      kind.gap_worth = slot->second;
    }
  }

  /// Sets each shape's size, as the mean over the kinds of card that take it, and the appetite.
  void size_shapes(std::span<const Shape> demand) {
    double cards = 0;
    double cpu_squares = 0;
    for (std::size_t at = 0; at < shapes.size(); ++at) {
      Priced& shape = shapes[at];
      int takers = 0;
      for (const Kind& kind : kinds) {
        shape.size += in_cards(kind.fits[shape.type].size_micro);
        takers += kind.fits[shape.type].form == Fit::Form::none ? 0 : 1;
      }
      if (takers == 0) continue;
      const cluster::Request& request = demand[at].request;
      shape.size *= static_cast<double>(request.asks.front().count) / takers;
      const auto cpu = static_cast<double>(request.host.cpu_milli);
      cards += shape.weight * shape.size;
      for (std::size_t need = 0;
           need < pods_needing.size() && static_cast<double>(need) <= shape.size; ++need) {
        pods_needing.at(need) += shape.weight;
      }
      appetite.cpu_milli += shape.weight * cpu;
      appetite.memory_bytes += shape.weight * static_cast<double>(request.host.memory_bytes);
      cpu_squares += shape.weight * cpu * cpu / shape.size;
    }
    if (cards == 0) return;
    appetite.cpu_milli /= cards;
    appetite.memory_bytes /= cards;
    if (appetite.cpu_milli == 0) return;
    appetite.spread =
        std::sqrt(std::max(0.0, cpu_squares / cards / std::pow(appetite.cpu_milli, 2) - 1));
  }

  /// By device type: the demand, in cards, that can only run where this type can.
  [[nodiscard]] std::vector<double> confined_demand() const {
    std::vector<double> own(types.size());
    for (const Priced& shape : shapes) own[shape.type] += shape.weight * shape.size;
    std::vector<double> confined(types.size());
    for (std::size_t outer = 0; outer < types.size(); ++outer) {
      for (std::size_t inner = 0; inner < types.size(); ++inner) {
        const bool within = std::ranges::all_of(kinds, [&](const Kind& kind) {
          return kind.fits[inner].form == Fit::Form::none ||
                 kind.fits[outer].form != Fit::Form::none;
        });
        if (within) confined[outer] += own[inner];
      }
    }
    return confined;
  }

  void price_scarcity(std::span<const NodeState> nodes) {
    std::vector<double> supply(shapes.size());
    double free_cards = 0;
    for (const NodeState& state : nodes) {
      if (!state.node->sidelined.empty()) continue;
      free_cards += in_cards(free_micro(*state.node, state.usage));
      const auto room = room_on(*state.node, state.usage);
      const cluster::Host free = free_host(*state.node, state.usage);
      for (std::size_t at = 0; at < shapes.size(); ++at)
        supply[at] += copies(shapes[at], room, free);
    }
    const auto confined = confined_demand();
    double total = 0;
    for (std::size_t at = 0; at < shapes.size(); ++at) {
      Priced& shape = shapes[at];
      if (supply[at] == 0) continue;
      shape.price = shape.weight * confined[shape.type] / (supply[at] * supply[at]);
      total += shape.price * supply[at];
    }
    std::erase_if(shapes, [](const Priced& shape) { return shape.price == 0; });
    for (Priced& shape : shapes) shape.price *= free_cards / total;
  }
};

Prices::Prices() : tables_(std::make_unique<Tables>()) {}
Prices::~Prices() = default;

Prices::Prices(const std::vector<Shape>& demand, std::span<const NodeState> nodes) : Prices() {
  const auto priced = std::span(demand).first(std::min(demand.size(), kMaxPricedShapes));
  tables_->list_shapes(priced);
  tables_->list_kinds(nodes);
  tables_->price_cards(priced);
  tables_->size_shapes(priced);
  tables_->price_scarcity(nodes);
}

double Prices::card_worth(const Card& card, const CardUse& use) const {
  const std::int64_t free = free_micro(card, use);
  if (free == 0 || free == kCardMicro) return in_cards(free);
  const Kind* kind = tables_->kind_of(card);
  if (card.mode == CardMode::dynamic_mig) {
    static const std::vector<double> kNoDemand;
    const auto& pods = kind != nullptr ? kind->profile_pods : kNoDemand;
    return open_starts(card, pods, use) / open_starts(card, pods, {});
  }
  if (kind == nullptr || kind->gap_worth.empty()) return in_cards(free);
  return kind->gap_worth[static_cast<std::size_t>(free / kMicroPerMilli)];
}

double Prices::scarcity(const cluster::Node& node, const cluster::Usage& usage) const {
  if (tables_->shapes.empty()) return 0;
  const auto room = tables_->room_on(node, usage);
  const cluster::Host free = free_host(node, usage);
  double sum = 0;
  for (const Priced& shape : tables_->shapes) {
    if (room[shape.type] > 0) sum += shape.price * copies(shape, room, free);
  }
  return sum;
}

double Prices::pods_needing(std::size_t cards) const { return tables_->pods_needing.at(cards); }

const Prices::Appetite& Prices::appetite() const { return tables_->appetite; }

}  // namespace slicefit::placement
