#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/settings/settings.hpp"

#include "command.hpp"
#include "output.hpp"

namespace slicefit::cli {
namespace {

struct Args {
  std::string file, config, format;
};

void check_config(const Args& args) {
  if (args.file.empty() == args.config.empty()) throw base::InputError("name one settings file");
  const std::string& path = args.file.empty() ? args.config : args.file;
  const settings::Settings settings = settings::read_settings(path);
  const tenancy::Options& tenancy = settings.engine.tenancy;
  std::vector<std::string> notes;
  if (std::ranges::any_of(tenancy.teams,
                          [](const auto& team) { return team.guaranteed_micro > 0; })) {
    notes.emplace_back(
        "a team's limit is enforced, but no room is kept or reclaimed for its guarantee");
  }
  if (args.format == "json") {
    return print_json({{"file", path},
                       {"valid", true},
                       {"classes", tenancy.classes.size()},
                       {"teams", tenancy.teams.size()},
                       {"cards", settings.cards.size()},
                       {"notes", notes}});
  }
  fmt::print("{} is valid (classes: {}, teams: {}, cards: {})\n", path, tenancy.classes.size(),
             tenancy.teams.size(), settings.cards.size());
  for (const std::string& note : notes) fmt::print("Note: {}\n", note);
}

}  // namespace

Command check_config_command() {
  auto args = std::make_shared<Args>();
  return {"check-config",
          "Check a settings file",
          "slicefit check-config config/slicefit.yaml",
          {{"file", &args->file, "FILE", "The settings file"},
           {"--config", &args->config, "FILE", "The same, as the other commands take it"},
           format_flag(args->format)},
          [args] { check_config(*args); }};
}

}  // namespace slicefit::cli
