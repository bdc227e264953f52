#include "layout/mig_pools.hpp"

#include <algorithm>
#include <map>

namespace slicefit::replay {
namespace {

std::vector<std::vector<int>> layouts_of(const MigPools& pools, std::size_t model) {
  std::vector<const hardware::MigProfile*> profiles;
  std::vector<std::size_t> served;
  for (std::size_t pool = 0; pool < pools.all.size(); ++pool) {
    if (const auto* profile = pools.profile_on(model, pool)) {
      profiles.push_back(profile);
      served.push_back(pool);
    }
  }
  std::vector<std::vector<int>> layouts;
  if (profiles.empty()) return layouts;
  for (const std::vector<int>& counts : hardware::full_layouts(profiles)) {
    std::vector<int>& layout = layouts.emplace_back(pools.all.size());
    for (std::size_t at = 0; at < served.size(); ++at) layout[served[at]] = counts[at];
  }
  return layouts;
}

}  // namespace

bool in_mig_mode(const cluster::Card& card) {
  return card.mode == cluster::CardMode::dynamic_mig ||
         (!card.partitions.empty() && !card.partitions.front().profile.empty());
}

MigPools::MigPools(const std::vector<cluster::NodePtr>& nodes, const Workload& workload,
                   Purpose purpose) {
  for (const auto& node : nodes) {
    for (const cluster::Card& card : node->cards) {
      if (card.model->mig.profiles.empty() || (purpose == Purpose::bound && !in_mig_mode(card)))
        continue;
      if (!model_of(card)) models.push_back({card});
      ++models[*model_of(card)].cards;
    }
  }
  std::map<std::string_view, bool> picky_by_profile;
  for (std::size_t at = 0; at < workload.arrivals.size(); ++at) {
    const cluster::Request& request = workload.row(at).request;
    if (request.asks.empty()) continue;
    picky_by_profile[request.asks.front().profile()] |=
        purpose == Purpose::plan && !request.filter->models.empty();
  }
  for (const auto& [profile, picky] : picky_by_profile) {
    for (std::size_t model = 0; model < models.size(); ++model) {
      if (models[model].card.model->mig.find(profile) == nullptr) continue;
      all.push_back({std::string(profile), picky ? std::optional(model) : std::nullopt});
      if (!picky) break;
    }
  }
  for (std::size_t model = 0; model < models.size(); ++model)
    models[model].layouts = layouts_of(*this, model);
}

std::optional<std::size_t> MigPools::pool_of(const cluster::Request& request,
                                             std::size_t turn) const {
  std::optional<std::size_t> chosen;
  std::uint64_t cards = 0;
  for (std::size_t pool = 0; !request.asks.empty() && pool < all.size(); ++pool) {
    if (all[pool].profile != request.asks.front().profile()) continue;
    if (!all[pool].model) return pool;
    const Model& model = models[*all[pool].model];
    if (!matches(*request.filter, model.card)) continue;
    const auto own = static_cast<std::uint64_t>(model.cards);
    cards += own;
    if (base::Hasher().add(turn, pool).value() % cards < own) chosen = pool;
  }
  return chosen;
}

std::optional<std::size_t> MigPools::model_of(const cluster::Card& card) const {
  const auto found = std::ranges::find_if(
      models, [&](const Model& each) { return each.card.model->id == card.model->id; });
  if (found == models.end()) return std::nullopt;
  return static_cast<std::size_t>(found - models.begin());
}

const hardware::MigProfile* MigPools::profile_on(std::size_t model, std::size_t pool) const {
  if (all[pool].model.value_or(model) != model) return nullptr;
  return models[model].card.model->mig.find(all[pool].profile);
}

}  // namespace slicefit::replay
