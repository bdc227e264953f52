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

bool within_limits(const Team& team, const Charges& used, const Charges& more) {
  return (!team.limit_micro || holds({.amount = *team.limit_micro}, used, more)) &&
         std::ranges::all_of(team.limits,
                             [&](const Bound& each) { return holds(each, used, more); });
}

/// What counts against the team's amounts: all but the pods that have a place in a shape.
Charges beyond_shapes(const Team& team, const cluster::Tally& tally) {
  Charges charges = tally.plain;
  for (const auto& [name, shaped] : tally.shapes) {
    const auto shape = std::ranges::find(team.shapes, name, &Shape::name);
    const int surplus = shaped.pods - (shape != team.shapes.end() ? shape->count : 0);
    if (surplus > 0) charges.add(shaped.charges.part(surplus, shaped.pods));
  }
  return charges;
}

}  // namespace

bool has_amount(const Team& team) { return team.guaranteed_micro > 0 || !team.guarantees.empty(); }

bool within_guarantee(const Team& team, const cluster::Tally& used, const cluster::Tally& more) {
  const Charges before = beyond_shapes(team, used);
  Charges added = beyond_shapes(team, cluster::Tally(used).add(more));
  if (added.add(before, -1).of().micro <= 0) return true;
  const auto bears = [&](const Bound& each) { return bears_on(each, added); };
  const auto is_kept = [&](const Bound& each) { return holds(each, before, added); };
  return (team.guaranteed_micro > 0 ? is_kept({.amount = team.guaranteed_micro})
                                    : std::ranges::any_of(team.guarantees, bears)) &&
         std::ranges::all_of(team.guarantees, is_kept);
}

bool takes_unpromised(const PodPolicy& policy) {
  return !policy.preemptible && policy.shape == nullptr &&
         (policy.quota == nullptr || policy.quota->is_department || !has_amount(*policy.quota));
}

Unpromised unpromised_micro(const Options& options, cluster::Charge capacity,
                            const std::function<cluster::Tally(const Team&)>& pinned_of) {
  Lineage deepest_first;
  for (const Team& team : options.teams) deepest_first.push_back(&team);
  std::ranges::sort(deepest_first, std::greater(), [](auto* team) { return team->above.size(); });
  const auto parent_of = [](const Team* team) { return team->above.empty() ? "" : team->above[0]; };
  // By department, and for the cluster: what the teams below are guaranteed, and the same with what
  // is taken for good beyond that.
  std::map<std::string, std::int64_t> promised;
  std::map<std::string, std::int64_t> spoken{{"", pinned_of({}).plain.of().micro}};
  Unpromised left;
  for (const Team* team : deepest_first) {
    const std::int64_t own = guaranteed_micro(*team, capacity.memory_mib);
    const cluster::Tally pinned = pinned_of(*team);
    std::int64_t& inside = spoken[team->name];
    if (!team->is_department) inside = own;
    if (team->is_department || !has_amount(*team)) inside += pinned.plain.of().micro;
    left[team->name] = std::max<std::int64_t>(0, own - inside);
    promised[parent_of(team)] += std::max(own, promised[team->name]);
    // A department's own figure has its teams' pods, which this counts already.
    spoken[parent_of(team)] +=
        std::max(own, inside) - (team->above.empty() ? 0 : pinned.total().of().micro);
  }
  if (promised[""] == 0 || promised[""] > capacity.micro) return {};
  left[""] = capacity.micro - spoken[""];
  std::ranges::reverse(deepest_first);
  for (const Team* team : deepest_first) {
    std::int64_t& own = left[team->name] += left[parent_of(team)];
    if (team->is_department && team->limit_micro)
      own = std::min(own, *team->limit_micro - spoken[team->name]);
  }
  return left;
}

QuotaLeft::QuotaLeft(const PodPolicy& policy, std::vector<Charges> used, cluster::Tally pinned,
                     std::optional<std::int64_t> unpromised_micro,
                     const cluster::Tally& replacing) {
  if (policy.exempt || policy.request.asks.empty()) return;
  policy_ = &policy;
  used_ = std::move(used);
  if (takes_unpromised(policy)) {
    // A pod that leaves a shape frees room that is promised.
    if (unpromised_micro) unpromised_micro_ = *unpromised_micro + replacing.plain.of().micro;
  } else if (!policy.preemptible) {
    pinned_ = std::move(pinned.add(replacing, -1));
  }
  detailed_ = pinned_ || unpromised_micro_;
  for (std::size_t at = 0; at < used_.size(); ++at) {
    const Team& team = *policy.lineage[at];
    if (team.limit_micro)
      headroom_micro_ =
          std::clamp<std::int64_t>(*team.limit_micro - used_[at].of().micro, 0, headroom_micro_);
    detailed_ = detailed_ || !team.limits.empty();
  }
}

const Team* QuotaLeft::over_limit(const Charges& more) const {
  for (std::size_t at = 0; at < used_.size(); ++at) {
    if (!within_limits(*policy_->lineage[at], used_[at], more)) return policy_->lineage[at];
  }
  return nullptr;
}

std::optional<placement::Refusal> QuotaLeft::check(const Charges& more) const {
  if (policy_ == nullptr) return std::nullopt;
  const Team* team = policy_->quota;
  if (over_limit(more) != nullptr) return placement::Refusal::over_quota;
  const bool borrows =
      (pinned_ &&
       !within_guarantee(*team, *pinned_, cluster::Tally().add(policy_->shape_name(), more))) ||
      (unpromised_micro_ && more.of().micro > *unpromised_micro_);
  return borrows ? std::optional(placement::Refusal::over_guarantee) : std::nullopt;
}

// A MIG instance counts as on the built-in card where it is the smallest part, or else as a card.
std::int64_t guaranteed_micro(const Shape& shape) {
  static const hardware::Catalogue kBuiltin;
  const cluster::Ask& ask = shape.request.asks.front();
  const auto& named = shape.request.filter->models;
  std::int64_t each = cluster::kCardMicro;
  for (const hardware::ModelPtr& model : kBuiltin.models()) {
    const auto* profile = ask.profile().empty() ? nullptr : model->mig.find(ask.profile());
    if (profile == nullptr || (!named.empty() && named.front() != model->id)) continue;
    each = std::min(each, cluster::kCardMicro * profile->memory_slices / model->mig.memory_slices);
  }
  return each * shape.count * ask.count;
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
  for (const Shape& shape : team.shapes) micro += guaranteed_micro(shape);
  return micro;
}

void add_use(PastUse& past, const std::string& team, double cards,
             std::chrono::duration<double> elapsed, std::chrono::seconds half_life) {
  double& mean = past[team];
  mean = cards + (mean - cards) * std::exp2(-elapsed / half_life);
}

}  // namespace slicefit::tenancy
