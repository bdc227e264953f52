#include "market.hpp"

#include "slicefit/cluster/grant.hpp"

namespace slicefit::placement {
namespace {

void add_type(Market::Kind& kind, cluster::Request shape) {
  shape.asks.front().count = 1;  // Some forms are open only to a lone device.
  Market::CardUses& uses = kind.uses.emplace_back();
  int& profile = kind.profiles.emplace_back(-1);
  if (!kind.card().healthy || !matches(*shape.filter, kind.card())) return;
  for (const cluster::Grant& offer : offers(*kind.node, kind.index, shape, 0)) {
    if (!is_acceptable(*kind.node, shape.asks.front(), offer)) continue;
    if (uses.empty()) profile = offer.mig_profile;
    uses.push_back(offer.use);
  }
}

}  // namespace

Market::Market(const std::vector<Shape>& demand, std::span<const cluster::NodeState> nodes) {
  for (const cluster::NodeState& state : nodes) {
    for (std::size_t at = 0; at < state.node->cards.size(); ++at) {
      const cluster::Card& card = state.node->cards[at];
      const std::size_t kind = kind_of(card);
      if (kind == kinds.size()) {
        kinds.push_back({state.node, at});
        kind_keys.push_back(card.kind);
      }
      if (!state.node->excluded.empty() || state.usage.cards[at].whole) continue;
      kinds[kind].free_cards += cluster::in_cards(free_micro(card, state.usage.cards[at]));
    }
  }
  for (const Kind& kind : kinds) free_cards += kind.free_cards;
  for (const Shape& shape : demand) {
    const auto [slot, added] = type_index.try_emplace(shape.type, types.size());
    if (added) {
      Type& type = types.emplace_back(Type{shape.request});
      int takers = 0;
      for (Kind& kind : kinds) {
        add_type(kind, *shape.request);
        const CardUses& uses = kind.uses.back();
        if (uses.empty()) continue;
        type.size += cluster::in_cards(used_micro(kind.card(), uses.front()));
        ++takers;
      }
      type.size /= std::max(1, takers);
    }
    Type& type = types[slot->second];
    const int count = shape.request->asks.front().count;
    if (type.size == 0) continue;
    type.devices += shape.weight * count;
    wants.push_back({slot->second, count, shape.request->host, shape.weight, count * type.size});
    asked_cards += shape.weight * wants.back().size;
  }
}

}  // namespace slicefit::placement
