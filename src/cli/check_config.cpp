#include <memory>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/settings/settings.hpp"

#include "command.hpp"
#include "output.hpp"

namespace slicefit::cli {
namespace {

struct CheckConfigArgs {
  std::string file, config, format;
};

void check_config(const CheckConfigArgs& args) {
  if (args.file.empty() == args.config.empty()) throw base::InputError("name one settings file");
  const std::string& path = args.file.empty() ? args.config : args.file;
  const settings::Settings settings = settings::read_settings(path);
  const tenancy::Options& tenancy = settings.engine.tenancy;
  std::vector<std::string> notes;
  const hardware::Catalogue catalogue(settings.cards);
  for (const tenancy::Team& team : tenancy.teams) {
    for (const auto* bounds : {&team.guarantees, &team.limits}) {
      for (const tenancy::Bound& bound : *bounds) {
        if (bound.model.empty() || catalogue.find(bound.model)) continue;
        notes.push_back(
            fmt::format("team {} has a quota on {}, which is in no catalogue; it counts only cards "
                        "of exactly that name",
                        base::quote(team.name), base::quote(bound.model)));
      }
    }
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
  auto args = std::make_shared<CheckConfigArgs>();
  return {"check-config",
          "Check a settings file",
          "slicefit check-config config/slicefit.yaml",
          {{"file", &args->file, "FILE", "The settings file"},
           {"--config", &args->config, "FILE", "The same, as the other commands take it"},
           format_flag(args->format)},
          [args] { check_config(*args); }};
}

}  // namespace slicefit::cli
