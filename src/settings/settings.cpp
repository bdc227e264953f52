#include "slicefit/settings/settings.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>

#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"

#include "cards.hpp"
#include "setting.hpp"

namespace slicefit::settings {
namespace {

constexpr double kMaxWeight = 1'000;
constexpr int kMaxMinNodes = 1'000;
constexpr double kMaxQuotaCards = 1'000'000;

void read_version(const Setting& value) {
  if (value.integer(1, 1'000'000) == kSettingsVersion) return;
  throw value.error(fmt::format("{} is newer than this slicefit, which reads {}", value.text(),
                                kSettingsVersion));
}

void read_weights(const Setting& map, placement::Weights& weights) {
  Setting::Readers readers;
  for (const auto& [name, member] : placement::kWeightKeys) {
    readers.emplace_back(name, [&weight = weights.*member](const Setting& value) {
      weight = value.number(0, kMaxWeight);
    });
  }
  map.read(readers);
}

cluster::Policy read_policy(const Setting& value) {
  const auto policy = cluster::parse_policy(value.text());
  if (!policy)
    throw value.error(fmt::format("{} is neither pack nor spread", base::quote(value.text())));
  return *policy;
}

std::vector<cluster::Isolation> read_isolations(const Setting& list) {
  std::vector<cluster::Isolation> isolations;
  for (const Setting& item : list.items()) {
    const auto isolation = cluster::parse_isolation(item.text());
    if (!isolation) {
      throw item.error(
          fmt::format("{} is not whole, mig, mps or time-slice", base::quote(item.text())));
    }
    if (std::ranges::count(isolations, *isolation) > 0) throw item.error("given twice");
    isolations.push_back(*isolation);
  }
  if (isolations.empty()) throw list.error("an empty list would let no pod run");
  return isolations;
}

void read_classes(const Setting& map, std::vector<tenancy::WorkClass>& classes) {
  for (const auto& [name, entry] : map.entries()) {
    tenancy::WorkClass& work = classes.emplace_back(tenancy::WorkClass{name});
    entry.read({{"isolation", [&](auto& v) { work.isolations = read_isolations(v); }},
                {"preemptible", [&](auto& v) { work.preemptible = v.flag(); }},
                {"minNodes",
                 [&](auto& v) { work.min_nodes = static_cast<int>(v.integer(1, kMaxMinNodes)); }}});
  }
}

std::optional<std::int64_t> read_amount(const Setting& map) {
  std::optional<std::int64_t> micro;
  map.read({{"gpus", [&](auto& v) {
               micro = std::llround(v.number(0, kMaxQuotaCards) * cluster::kCardMicro);
             }}});
  return micro;
}

void read_teams(const Setting& list, std::vector<tenancy::Team>& teams) {
  for (const Setting& entry : list.items()) {
    tenancy::Team team;
    entry.read(
        {{"name", [&](auto& v) { team.name = v.text(); }},
         {"namespaces", [&](auto& v) { team.namespaces = v.texts(); }},
         {"guaranteed", [&](auto& v) { team.guaranteed_micro = read_amount(v).value_or(0); }},
         {"limit", [&](auto& v) { team.limit_micro = read_amount(v); }}});
    if (team.name.empty()) throw entry.error("a team needs a name");
    if (std::ranges::count(teams, team.name, &tenancy::Team::name) > 0) {
      throw entry.error(fmt::format("team {} is given twice", base::quote(team.name)));
    }
    if (team.limit_micro && team.guaranteed_micro > *team.limit_micro) {
      throw entry.error("guaranteed is above limit");
    }
    if (team.namespaces.empty()) team.namespaces = {team.name};
    teams.push_back(std::move(team));
  }
}

YAML::Node load(const std::string& text, const std::string& source) {
  const auto fail = [&](const YAML::Mark& mark, std::string_view what) {
    return base::InputError(fmt::format("{}:{}: {}", source, std::max(mark.line, 0) + 1, what));
  };
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto given = [](const YAML::Node& document) { return !document.IsNull(); };
    const auto first = std::ranges::find_if(documents, given);
    if (first == documents.end()) return {};
    if (const auto second = std::find_if(first + 1, documents.end(), given);
        second != documents.end()) {
      throw fail(second->Mark(), "a second YAML document; the settings are one");
    }
    return *first;
  } catch (const YAML::DeepRecursion& error) {
    throw fail(error.mark, "nested too deeply");
  } catch (const YAML::Exception& error) {
    throw fail(error.mark, fmt::format("not valid YAML: {}", base::printable(error.msg)));
  }
}

}  // namespace

Settings parse_settings(const std::string& text, const std::string& source) {
  Settings settings;
  engine::Options& engine = settings.engine;
  Setting(load(text, source), source, "", 1)
      .read({{"version", read_version},
             {"weights", [&](auto& v) { read_weights(v, engine.weights); }},
             {"policy", [&](auto& v) { engine.policy = read_policy(v); }},
             {"fastPath", [&](auto& v) { engine.fast_path = v.flag(); }},
             {"classes", [&](auto& v) { read_classes(v, engine.tenancy.classes); }},
             {"teams", [&](auto& v) { read_teams(v, engine.tenancy.teams); }},
             {"cards", [&](auto& v) { settings.cards = read_cards(v); }}});
  return settings;
}

std::string read_settings_text(const std::filesystem::path& path) {
  return base::read_text(path, base::kMiB);
}

Settings read_settings(const std::filesystem::path& path) {
  return path.empty() ? Settings{} : parse_settings(read_settings_text(path), path.string());
}

}  // namespace slicefit::settings
