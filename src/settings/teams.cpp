#include "teams.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/tenancy/quota.hpp"

#include "departments.hpp"

namespace slicefit::settings {
namespace {

using hardware::Catalogue;
using tenancy::Bound;

constexpr double kMaxCards = 1'000'000;
constexpr std::int64_t kMaxMemoryMib = std::int64_t{1} << 40;
constexpr int kMaxShapeCount = 1'000;

Setting::Readers amount_readers(const std::string& model, const std::string& as_written,
                                std::vector<Bound>& bounds) {
  return {
      {"gpus",
       [&bounds, model, as_written](const Setting& v) {
         bounds.push_back({model, false, std::llround(v.number(0, kMaxCards) * cluster::kCardMicro),
                           as_written});
       }},
      {"memoryMiB", [&bounds, model, as_written](const Setting& v) {
         bounds.push_back({model, true, v.integer(0, kMaxMemoryMib), as_written});
       }}};
}

tenancy::Shape read_shape(const Setting& entry, const Catalogue& catalogue) {
  tenancy::Shape shape;
  std::optional<std::int64_t> cards;
  std::string profile;
  hardware::ModelPtr model;
  entry.read(
      {{"gpus", [&](auto& v) { cards = v.integer(1, hardware::kMaxCards); }},
       {"mig", [&](auto& v) { profile = v.text(); }},
       {"model", [&](auto& v) { model = catalogue.find_or_unknown(v.text()); }},
       {"count", [&](auto& v) { shape.count = static_cast<int>(v.integer(1, kMaxShapeCount)); }}});
  if (cards.has_value() == !profile.empty()) throw entry.error("a shape needs either gpus or mig");
  const auto has_profile = [&](const hardware::ModelPtr& each) {
    return (!model || each == model) && each->mig.find(profile) != nullptr;
  };
  if (!cards && std::ranges::none_of(catalogue.models(), has_profile)) {
    throw entry.error(fmt::format("{} has the MIG profile {}",
                                  model ? "no card of that model" : "no known card",
                                  base::quote(profile)));
  }
  shape.request.asks = {cards ? cluster::Ask{.count = static_cast<int>(*cards)}
                              : cluster::Ask{.resource = cluster::mig_resource(profile)}};
  shape.request.asks.front().any_stack = true;
  if (cards) shape.request.asks.front().isolations = {cluster::Isolation::whole};
  if (model) shape.request.filter.edit().models = {model->id};
  shape.name = size_label(shape.request) + (model ? " of " + model->id : "") +
               (cards > 1 ? " on one node" : "");
  return shape;
}

/// Gives the amount in cards of any model, and leaves the others in `bounds`.
std::optional<std::int64_t> read_quota(const Setting& map, const Catalogue& catalogue,
                                       std::vector<Bound>& bounds,
                                       std::vector<tenancy::Shape>* shapes) {
  Setting::Readers readers = amount_readers("", "", bounds);
  readers.emplace_back("models", [&](const Setting& models) {
    for (const auto& [name, entry] : models.entries()) {
      const std::string id = catalogue.find_or_unknown(name)->id;
      if (id.empty() || std::ranges::count(bounds, id, &Bound::model) > 0)
        throw entry.error("the model is given twice, or has no name");
      entry.read(amount_readers(id, name, bounds));
    }
  });
  if (shapes != nullptr) {
    readers.emplace_back("shapes", [&](const Setting& list) {
      for (const Setting& entry : list.items()) {
        tenancy::Shape shape = read_shape(entry, catalogue);
        if (std::ranges::count(*shapes, shape.name, &tenancy::Shape::name) > 0)
          throw entry.error("given twice; raise its count");
        shapes->push_back(std::move(shape));
      }
    });
  }
  map.read(readers);
  if (bounds.empty() || !bounds.front().model.empty() || bounds.front().in_memory)
    return std::nullopt;
  const std::int64_t micro = bounds.front().amount;
  bounds.erase(bounds.begin());
  return micro;
}

bool is_above_limit(const tenancy::Team& team) {
  tenancy::Team in_cards = team;
  std::erase_if(in_cards.guarantees, [](const Bound& each) { return each.in_memory; });
  if (team.limit_micro && guaranteed_micro(in_cards, 1) > *team.limit_micro) return true;
  return std::ranges::any_of(team.limits, [&](const Bound& limit) {
    std::int64_t promised = 0;
    for (const Bound& each : team.guarantees) {
      const bool under_it =
          each.in_memory == limit.in_memory && (limit.model.empty() || limit.model == each.model);
      if (under_it) promised = std::max(promised, each.amount);
    }
    tenancy::Team shapes;
    std::ranges::copy_if(
        team.shapes, std::back_inserter(shapes.shapes), [&](const tenancy::Shape& each) {
          return !limit.in_memory && each.request.filter->models == std::vector{limit.model};
        });
    return promised + guaranteed_micro(shapes, 1) > limit.amount;
  });
}

}  // namespace

std::vector<tenancy::Team> read_teams(const Setting& list, const Catalogue& catalogue) {
  std::vector<tenancy::Team> teams;
  std::vector<TeamEntry> entries;
  for (const Setting& entry : list.items()) {
    tenancy::Team team;
    TeamEntry& said = entries.emplace_back(TeamEntry{entry});
    entry.read(
        {{"name", [&](auto& v) { team.name = v.text(); }},
         {"parent", [&](auto& v) { said.parent = v.text(); }},
         {"namespaces",
          [&](auto& v) {
            team.namespaces = v.texts();
            said.has_namespaces = true;
          }},
         {"guaranteed",
          [&](auto& v) {
            said.has_guarantee = true;
            team.guaranteed_micro =
                read_quota(v, catalogue, team.guarantees, &team.shapes).value_or(0);
          }},
         {"limit",
          [&](auto& v) { team.limit_micro = read_quota(v, catalogue, team.limits, nullptr); }},
         {"weight", [&](auto& v) { team.weight = v.number(0.001, 1'000'000); }}});
    if (team.name.empty()) throw entry.error("a team needs a name");
    if (std::ranges::count(teams, team.name, &tenancy::Team::name) > 0) {
      throw entry.error(fmt::format("team {} is given twice", base::quote(team.name)));
    }
    if (is_above_limit(team)) throw entry.error("guaranteed is above limit");
    teams.push_back(std::move(team));
  }
  link_departments(teams, entries);
  for (std::size_t at = 0; at < teams.size(); ++at) {
    tenancy::Team& team = teams[at];
    if (team.namespaces.empty() && !(team.is_department && entries[at].has_namespaces))
      team.namespaces = {team.name};
  }
  return teams;
}

}  // namespace slicefit::settings
