#include "command.hpp"

#include <fmt/format.h>

#include "slicefit/base/error.hpp"

namespace slicefit::cli {

Flag format_flag(std::string& format, std::vector<std::string> more) {
  more.insert(more.begin(), {"table", "json"});
  format = more.front();
  return {"-o,--format", &format, fmt::to_string(fmt::join(more, "|")), "How to print the result",
          false,         more};
}

Flag config_flag(std::string& path) { return {"--config", &path, "FILE", "The settings file"}; }

std::size_t count_of(std::string_view flag, std::optional<int> value, int fallback, int most) {
  if (value && (*value < 1 || *value > most)) {
    throw base::InputError(fmt::format("{} must be from 1 to {}", flag, most));
  }
  return static_cast<std::size_t>(value.value_or(fallback));
}

}  // namespace slicefit::cli
