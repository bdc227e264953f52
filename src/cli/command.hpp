#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace slicefit::cli {

/// A flag, or an argument if its name has no dashes. Commands describe theirs with these, so that
/// only main.cpp pays for compiling the parser.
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

[[nodiscard]] Flag format_flag(std::string& format, std::vector<std::string> more = {});
[[nodiscard]] Flag config_flag(std::string& path);
[[nodiscard]] Flag server_flag(std::string& url);

/// Throws InputError unless `value`, if given, is from 1 to `most`. Gives it, or else `fallback`.
[[nodiscard]] std::size_t count_of(std::string_view flag, std::optional<int> value, int fallback,
                                   int most);

[[nodiscard]] Command serve_command();
[[nodiscard]] Command scheduler_config_command();
[[nodiscard]] Command check_config_command();
[[nodiscard]] Command status_command();
[[nodiscard]] Command explain_command();
[[nodiscard]] Command demo_command();
[[nodiscard]] Command topology_command();
[[nodiscard]] Command replay_command();
[[nodiscard]] Command generate_command();
[[nodiscard]] Command export_command();
[[nodiscard]] Command tune_command();
[[nodiscard]] Command layout_command();

}  // namespace slicefit::cli
