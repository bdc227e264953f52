#include "slicefit/settings/settings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"

#include "cards.hpp"
#include "document.hpp"
#include "gangs.hpp"
#include "insight.hpp"
#include "setting.hpp"
#include "teams.hpp"

namespace slicefit::settings {
namespace {

constexpr int kMaxMinNodes = 1'000;

void read_version(const Setting& value) {
  if (value.integer(1, 1'000'000) == kSettingsVersion) return;
  throw value.error(fmt::format("{} is newer than this slicefit, which reads {}", value.text(),
                                kSettingsVersion));
}

void read_weights(const Setting& map, placement::Weights& weights) {
  Setting::Readers readers;
  for (const auto& [name, member] : placement::kWeightKeys) {
    readers.emplace_back(name, [&weight = weights.*member](const Setting& value) {
      weight = value.number(0, placement::kMaxWeight);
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
    entry.read(
        {{"isolation", [&](auto& v) { work.isolations = read_isolations(v); }},
         {"preemptible", [&](auto& v) { work.preemptible = v.flag(); }},
         {"movable", [&](auto& v) { work.movable = v.flag(); }},
         {"maxRunTime", [&](auto& v) { work.max_run_time = v.duration_or_never(1); }},
         {"reclaimIdleAfter", [&](auto& v) { work.reclaim_idle_after = v.duration_or_never(1); }},
         {"minNodes",
          [&](auto& v) { work.min_nodes = static_cast<int>(v.integer(1, kMaxMinNodes)); }}});
  }
}

/// The position of its text among the choices.
std::size_t read_choice(const Setting& value, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, base::lower(value.text()));
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  throw value.error(
      fmt::format("{} is not one of {}", base::quote(value.text()), fmt::join(choices, ", ")));
}

std::vector<std::string> read_trust(const Setting& value) {
  if (!value.is_scalar()) return value.texts();
  return value.flag() ? std::vector<std::string>{"*"} : std::vector<std::string>();
}

void read_queue(const Setting& map, tenancy::Options& options) {
  map.read(
      {{"reserveAfter", [&](auto& v) { options.reserve_after = v.duration_or_never(0); }},
       {"patience", [&](auto& v) { options.patience = v.duration_or_never(1); }},
       {"order",
        [&](auto& v) { options.orders_by_run_time = read_choice(v, {"short-first", "age"}) == 0; }},
       {"backfill",
        [&](auto& v) {
          options.backfill =
              static_cast<tenancy::Backfill>(read_choice(v, {"never", "limits", "estimates"}));
        }},
       {"halfLife", [&](auto& v) { options.half_life = v.duration(1); }},
       {"trustKueue", [&](auto& v) { options.kueue_namespaces = read_trust(v); }}});
}

void read_preemption(const Setting& map, tenancy::Options& options) {
  map.read({{"byPriority", [&](auto& v) { options.preempts_by_priority = v.flag(); }},
            {"minRunTime", [&](auto& v) { options.min_run_time = v.duration(0); }}});
}

std::optional<int> count_or_unlimited(const Setting& value) {
  if (base::lower(value.text()) == "unlimited") return std::nullopt;
  return static_cast<int>(value.integer(0, 10'000));
}

void read_defrag(const Setting& map, tenancy::Options& options) {
  map.read({{"automatic", [&](auto& v) { options.defrags_by_itself = v.flag(); }},
            {"freeCards", [&](auto& v) { options.frees_cards = v.flag(); }},
            {"freeNodes", [&](auto& v) { options.frees_nodes = v.flag(); }},
            {"movesPerHour", [&](auto& v) { options.moves_per_hour = count_or_unlimited(v); }},
            {"movesPerHundredPods",
             [&](auto& v) { options.moves_per_hundred_pods = count_or_unlimited(v); }}});
}

void read_sizing(const Setting& map, sizing::Options& options) {
  const auto read_models = [&](const Setting& models) {
    for (const auto& [name, config] : models.entries()) {
      const std::string json = config.long_text();
      try {
        options.models.push_back(sizing::parse_model(json, name));
      } catch (const base::InputError& error) {
        throw config.error(error.what());
      }
    }
  };
  map.read({{"overheadMiB", [&](auto& v) { options.overhead.fixed_mib = v.number(0, 1 << 20); }},
            {"overheadPercent", [&](auto& v) { options.overhead.percent = v.number(0, 1'000); }},
            {"models", read_models}});
}

}  // namespace

Settings parse_settings(const std::string& text, const std::string& source) {
  Settings settings;
  engine::Options& engine = settings.engine;
  Setting(load_document(text, source), source, "", 1)
      .read({{"version", read_version},
             {"weights", [&](auto& v) { read_weights(v, engine.weights); }},
             {"policy", [&](auto& v) { engine.policy = read_policy(v); }},
             {"fastPath", [&](auto& v) { engine.fast_path = v.flag(); }},
             {"nominateFromNodes",
              [&](auto& v) {
                engine.nominates_from_nodes = static_cast<std::size_t>(v.integer(0, 1'000'000));
              }},
             {"classes", [&](auto& v) { read_classes(v, engine.tenancy.classes); }},
             {"cards", [&](auto& v) { settings.cards = read_cards(v); }},
             {"teams",
              [&](auto& v) {
                engine.tenancy.teams = read_teams(v, hardware::Catalogue(settings.cards));
              }},
             {"sizing", [&](auto& v) { read_sizing(v, engine.tenancy.sizing); }},
             {"prometheus", [&](auto& v) { settings.insight.prometheus = read_source(v); }},
             {"prices",
              [&](auto& v) {
                settings.insight.prices = read_prices(v, hardware::Catalogue(settings.cards));
              }},
             {"advice", [&](auto& v) { settings.insight.advice = read_advice(v); }},
             {"neighbours",
              [&](auto& v) {
                settings.insight.neighbours = read_neighbours(v, settings.insight.prometheus);
              }},
             {"queue", [&](auto& v) { read_queue(v, engine.tenancy); }},
             {"gangs", [&](auto& v) { read_gangs(v, engine.tenancy); }},
             {"preemption", [&](auto& v) { read_preemption(v, engine.tenancy); }},
             {"defrag", [&](auto& v) { read_defrag(v, engine.tenancy); }}});
  return settings;
}

std::string read_settings_text(const std::filesystem::path& path) {
  return base::read_text(path, base::kMiB);
}

Settings read_settings(const std::filesystem::path& path) {
  return path.empty() ? Settings{} : parse_settings(read_settings_text(path), path.string());
}

}  // namespace slicefit::settings
