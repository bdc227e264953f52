#include "departments.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"
#include "slicefit/tenancy/quota.hpp"

namespace slicefit::settings {
namespace {

using tenancy::Team;

constexpr std::size_t kMostLevels = 16;

/// By model, and whether it is in memory. The empty model stands for all together.
using Amounts = std::map<std::pair<std::string, bool>, std::int64_t>;

Amounts stated(std::optional<std::int64_t> micro, const std::vector<tenancy::Bound>& bounds) {
  Amounts amounts;
  if (micro) amounts[{"", false}] = *micro;
  for (const tenancy::Bound& each : bounds) amounts[{each.model, each.in_memory}] = each.amount;
  return amounts;
}

/// With its shapes, and with the sums of its models where it gives none for all.
Amounts guaranteed(const Team& team) {
  const Amounts own =
      stated(team.guaranteed_micro > 0 ? std::optional(team.guaranteed_micro) : std::nullopt,
             team.guarantees);
  Amounts all = own;
  for (const auto& [key, amount] : own) {
    if (!own.contains({"", key.second})) all[{"", key.second}] += amount;
  }
  for (const tenancy::Shape& shape : team.shapes) {
    all[{"", false}] += guaranteed_micro(shape);
    for (const std::string& model : shape.request.filter->models)
      all[{model, false}] += guaranteed_micro(shape);
  }
  return all;
}

void check_within(const Amounts& below, const Amounts& most, const Setting& entry,
                  std::string_view what) {
  for (const auto& [key, amount] : below) {
    if (!most.contains(key) || amount <= most.at(key)) continue;
    const auto text = [&, is_memory = key.second](std::int64_t each) {
      return is_memory ? fmt::format("{} MiB", each)
                       : base::counted(cluster::in_cards(each), "card");
    };
    throw entry.error(fmt::format("its teams are guaranteed {}{}, which is more than its {} of {}",
                                  text(amount), key.first.empty() ? "" : " of " + key.first, what,
                                  text(most.at(key))));
  }
}

/// In cards if its teams have any, and by model if all of theirs are.
void inherit_guarantee(Team& department, Amounts below) {
  const bool in_memory = below[{"", false}] == 0;
  const std::int64_t all = below[{"", in_memory}];
  std::int64_t by_model = 0;
  for (const auto& [key, amount] : below) {
    if (key.first.empty() || key.second != in_memory) continue;
    department.guarantees.push_back({key.first, in_memory, amount, key.first});
    by_model += amount;
  }
  if (by_model == all) return;
  department.guarantees.clear();
  if (in_memory) department.guarantees = {{.in_memory = true, .amount = all}};
  if (!in_memory) department.guaranteed_micro = all;
}

/// `below` is what its teams are guaranteed together.
void settle_guarantee(Team& department, const TeamEntry& said, Amounts below) {
  if (!department.shapes.empty())
    throw said.entry.error("a parent has no shapes; give them to one of its teams");
  check_within(below, stated(department.limit_micro, department.limits), said.entry, "limit");
  if (!said.has_guarantee) return inherit_guarantee(department, std::move(below));
  Amounts own = guaranteed(department);
  const bool is_by_model =
      department.guaranteed_micro == 0 &&
      std::ranges::count(department.guarantees, "", &tenancy::Bound::model) == 0;
  for (const auto& [key, amount] : below) {
    // Cards and memory cannot be compared without the cluster.
    const bool is_in_other_unit =
        !own.contains({"", key.second}) && own.contains({"", !key.second});
    if (!is_in_other_unit && (key.first.empty() || is_by_model)) own.try_emplace(key, 0);
  }
  check_within(below, own, said.entry, "own guarantee");
}

}  // namespace

void link_departments(std::span<Team> teams, std::span<const TeamEntry> entries) {
  std::map<std::string_view, std::size_t> by_name;
  for (std::size_t at = 0; at < teams.size(); ++at) by_name[teams[at].name] = at;
  std::multimap<std::size_t, std::size_t, std::greater<>> deepest_first;
  for (std::size_t at = 0; at < teams.size(); ++at) {
    std::vector<std::string>& above = teams[at].above;
    for (const TeamEntry* next = &entries[at]; !next->parent.empty();) {
      const std::string& parent = next->parent;
      if (!by_name.contains(parent))
        throw next->entry.error(fmt::format("its parent {} is no team", base::quote(parent)));
      const bool is_cycle = parent == teams[at].name || std::ranges::count(above, parent) > 0;
      above.push_back(parent);
      if (is_cycle)
        throw next->entry.error(base::printable(fmt::format(
            "the parents make a cycle: {}, {}", teams[at].name, fmt::join(above, ", "))));
      if (above.size() == kMostLevels)
        throw entries[at].entry.error(
            fmt::format("the teams are nested deeper than the limit of {} levels", kMostLevels));
      teams[by_name.at(parent)].is_department = true;
      next = &entries[by_name.at(parent)];
    }
    deepest_first.emplace(above.size(), at);
  }
  std::map<std::string, Amounts> below;
  for (const auto& [depth, at] : deepest_first) {
    Team& team = teams[at];
    if (team.is_department) settle_guarantee(team, entries[at], below[team.name]);
    Amounts own = below[team.name];
    for (const auto& [key, amount] : guaranteed(team)) own[key] = std::max(own[key], amount);
    for (const auto& [key, amount] : own) below[entries[at].parent][key] += amount;
  }
}

}  // namespace slicefit::settings
