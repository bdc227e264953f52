#include "slicefit/tenancy/quota.hpp"

#include <algorithm>
#include <cmath>

#include "slicefit/hardware/catalogue.hpp"

namespace slicefit::tenancy {
namespace {

using cluster::Charges;

bool bears_on(const Bound& bound, const Charges& more) { return more.of(bound.model).micro > 0; }

bool holds(const Bound& bound, const Charges& used, const Charges& more) {
  const auto amount = bound.in_memory ? &cluster::Charge::memory_mib : &cluster::Charge::micro;
  return !bears_on(bound, more) ||
         used.of(bound.model).*amount + more.of(bound.model).*amount <= bound.amount;
}

/// A MIG instance counts as on the built-in card where it is the smallest part, or else as a card.
std::int64_t micro_of(const Shape& shape) {
  static const hardware::Catalogue kBuiltin;
  const cluster::Ask& ask = shape.request.asks.front();
  const auto& named = shape.request.filter.models;
  std::int64_t each = cluster::kCardMicro;
  for (const hardware::ModelPtr& model : kBuiltin.models()) {
    const auto* profile = ask.profile().empty() ? nullptr : model->mig.find(ask.profile());
    if (profile == nullptr || (!named.empty() && named.front() != model->id)) continue;
    each = std::min(each, cluster::kCardMicro * profile->memory_slices / model->mig.memory_slices);
  }
  return each * shape.count * ask.count;
}

}  // namespace

bool within_limits(const Team& team, const Charges& used, const Charges& more) {
  return (!team.limit_micro || holds({.amount = *team.limit_micro}, used, more)) &&
         std::ranges::all_of(team.limits,
                             [&](const Bound& each) { return holds(each, used, more); });
}

bool has_amount(const Team& team) { return team.guaranteed_micro > 0 || !team.guarantees.empty(); }

bool within_guarantee(const Team& team, const cluster::TeamUse::Part& used,
                      const std::string& shape, const Charges& more) {
  if (const auto found = std::ranges::find(team.shapes, shape, &Shape::name);
      found != team.shapes.end()) {
    return used.pods_of(shape) < found->count;
  }
  const bool overall = team.guaranteed_micro > 0;
  return (overall ? holds({.amount = team.guaranteed_micro}, used.plain, more)
                  : std::ranges::any_of(team.guarantees,
                                        [&](const Bound& each) { return bears_on(each, more); })) &&
         std::ranges::all_of(team.guarantees,
                             [&](const Bound& each) { return holds(each, used.plain, more); });
}

std::int64_t guaranteed_micro(const Team& team, std::int64_t card_mib) {
  std::map<std::string, std::int64_t> least;
  if (team.guaranteed_micro > 0) least[""] = team.guaranteed_micro;
  for (const Bound& bound : team.guarantees) {
    const std::int64_t micro =
        bound.in_memory ? bound.amount * cluster::kCardMicro / std::max<std::int64_t>(1, card_mib)
                        : bound.amount;
    std::int64_t& own = least.try_emplace(bound.model, micro).first->second;
    own = std::min(own, micro);
  }
  std::int64_t micro = 0;
  for (const auto& [model, amount] : least)
    micro += model.empty() || !least.contains("") ? amount : 0;
  for (const Shape& shape : team.shapes) micro += micro_of(shape);
  return micro;
}

void add_use(PastUse& past, const std::string& team, double cards,
             std::chrono::duration<double> elapsed, std::chrono::seconds half_life) {
  double& mean = past[team];
  mean = cards + (mean - cards) * std::exp2(-elapsed / half_life);
}

}  // namespace slicefit::tenancy
