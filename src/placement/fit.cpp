#include "fit.hpp"

#include <bit>

namespace slicefit::placement {

Fit fit_of(const cluster::Node& node, std::size_t card, const cluster::Request& shape) {
  const cluster::Card& spec = node.cards[card];
  const cluster::Ask& ask = shape.asks.front();
  Fit fit;
  if (!spec.healthy || !matches(shape.filter, spec)) return fit;
  for (const cluster::Grant& offer : offers(node, card, shape, 0)) {
    if (!is_acceptable(ask, offer)) continue;
    fit.size_micro = std::max(1, static_cast<std::int32_t>(used_micro(spec, offer.claim)));
    if (offer.claim.whole) {
      fit.form = Fit::Form::whole;
    } else if (offer.claim.memory > 0) {
      fit.form = Fit::Form::share;
    } else if (offer.claim.slices != 0) {
      fit.form = Fit::Form::instance;
      fit.profile = spec.model->mig.find(ask.profile());
    } else {
      fit.form = Fit::Form::replica;
      for (std::size_t at = 0; at < spec.partitions.size(); ++at) {
        fit.partitions |= static_cast<std::uint8_t>(offer.claim.replicas.at(at) << at);
      }
    }
  }
  return fit;
}

int room_for(const Fit& fit, const cluster::Card& card, const cluster::CardUse& use,
             std::int32_t free_micro) {
  int room = 0;
  switch (fit.form) {
    case Fit::Form::none: break;
    case Fit::Form::whole:
    case Fit::Form::share: room = free_micro / fit.size_micro; break;
    case Fit::Form::instance:
      for (hardware::SliceMask used = use.slices; legal_starts(*fit.profile, used) != 0; ++room) {
        used |= slices_of(*fit.profile, std::countr_zero(legal_starts(*fit.profile, used)));
      }
      if (fit.profile->takes_media()) room = std::min(room, use.media ? 0 : 1);
      break;
    case Fit::Form::replica:
      for (std::size_t at = 0; at < card.partitions.size(); ++at) {
        if (((fit.partitions >> at) & 1) == 0) continue;
        room += card.partitions[at].replicas - use.replicas.at(at);
      }
      break;
  }
  return room;
}

}  // namespace slicefit::placement
