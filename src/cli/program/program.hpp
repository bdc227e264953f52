#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace slicefit::cli {

/// A flag, or an argument if its name has no dashes. Commands describe theirs with these, so that
/// only one file pays for compiling the parser.
struct Flag {
  std::string name;
  std::variant<std::string*, bool*, std::optional<int>*, std::optional<double>*,
               std::vector<std::string>*>
      value;
  std::string placeholder;
  std::string help;
  bool required = false;
  std::vector<std::string> choices{};
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Flag> flags;
  /// Owns the values that the flags point to. Throws InputError for bad usage or input.
  std::function<void()> run;
};

[[nodiscard]] Flag log_level_flag(std::string& level);

/// Runs the subcommand that the arguments name, or else the program itself if that can be run.
/// Gives the exit status.
[[nodiscard]] int run_program(const Command& program, std::span<const Command> subcommands,
                              int argc, char** argv);

}  // namespace slicefit::cli
