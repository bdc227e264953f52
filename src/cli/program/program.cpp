#include "program.hpp"

#include <iostream>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "slicefit/base/error.hpp"

namespace slicefit::cli {
namespace {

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

void describe(CLI::App& app, const Command& command) {
  app.footer("Example:\n  " + command.example);
  for (const Flag& flag : command.flags) add_flag(app, flag);
}

int parse_and_run(const Command& program, std::span<const Command> subcommands, int argc,
                  char** argv) {
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " SLICEFIT_VERSION);
  describe(app, program);
  if (!subcommands.empty()) app.require_subcommand(0, 1);
  for (const Command& command : subcommands) {
    describe(*app.add_subcommand(command.name, command.summary), command);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  const Command* chosen = &program;
  for (const Command& command : subcommands) {
    if (app.got_subcommand(command.name)) chosen = &command;
  }
  if (!chosen->run) {
    std::cerr << app.help();
    return kBadInput;
  }
  chosen->run();
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot print");
  return 0;
}

}  // namespace

Flag log_level_flag(std::string& level) {
  level = "info";
  return {"--log-level", &level,
          "LEVEL",       "debug, info, warn or error",
          false,         {"debug", "info", "warn", "error"}};
}

int run_program(const Command& program, std::span<const Command> subcommands, int argc,
                char** argv) {
  try {
    return parse_and_run(program, subcommands, argc, argv);
  } catch (const base::InputError& error) {
    std::cerr << program.name << ": " << error.what() << '\n';
    return kBadInput;
  } catch (const std::exception& error) {
    std::cerr << program.name << ": " << error.what() << '\n';
    return kFailed;
  }
}

}  // namespace slicefit::cli
