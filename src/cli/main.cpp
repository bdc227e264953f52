#include <csignal>
#include <iostream>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "slicefit/base/error.hpp"

#include "command.hpp"

namespace {

using slicefit::cli::Command;
using slicefit::cli::Flag;

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

void add_flag(CLI::App& app, const Flag& flag) {
  const auto add = [&]<class Value>(Value* value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return app.add_flag(flag.name, *value, flag.help);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      return app.add_option(flag.name, *value, flag.help)->default_str(*value);
    } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
      return app.add_option(flag.name, *value, flag.help);
    } else {
      return app.add_option_function<typename Value::value_type>(
          flag.name, [value](const auto& given) { *value = given; }, flag.help);
    }
  };
  CLI::Option* option = std::visit(add, flag.value)->required(flag.required);
  if (!flag.placeholder.empty()) option->type_name(flag.placeholder);
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices).description(""));
}

int run(int argc, char** argv) {
  namespace cli = slicefit::cli;
  const std::vector<Command> commands{cli::serve_command(),        cli::scheduler_config_command(),
                                      cli::check_config_command(), cli::status_command(),
                                      cli::explain_command(),      cli::demo_command(),
                                      cli::topology_command(),     cli::replay_command(),
                                      cli::generate_command(),     cli::export_command(),
                                      cli::tune_command(),         cli::layout_command()};
  CLI::App app("A GPU scheduler extender for Kubernetes that puts each pod where it wastes least.",
               "slicefit");
  app.set_version_flag("--version", "slicefit " SLICEFIT_VERSION);
  app.footer("Example:\n  slicefit demo");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* own = app.add_subcommand(command.name, command.summary);
    own->footer("Example:\n  " + command.example);
    for (const Flag& flag : command.flags) add_flag(*own, flag);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    command.run();
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot print");
    return 0;
  }
  std::cerr << app.help();
  return kBadInput;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const slicefit::base::InputError& error) {
    std::cerr << "slicefit: " << error.what() << '\n';
    return kBadInput;
  } catch (const std::exception& error) {
    std::cerr << "slicefit: " << error.what() << '\n';
    return kFailed;
  }
}
