#include "slicefit/base/time.hpp"

#include <array>
#include <cstring>
#include <ctime>

#include <fmt/chrono.h>

#include "slicefit/base/text.hpp"

namespace slicefit::base {

std::optional<std::int64_t> parse_time(const std::string& text) {
  std::tm parts{};
  const char* end = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (end != nullptr && *end == '.') end += 1 + std::strspn(end + 1, "0123456789");
  if (end != nullptr) end = strptime(end, "%z", &parts);
  if (end == nullptr || *end != '\0') return std::nullopt;
  const std::int64_t offset = parts.tm_gmtoff;
  return timegm(&parts) - offset;
}

std::string time_text(std::int64_t seconds) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(seconds));
}

std::optional<std::int64_t> parse_duration(std::string_view text) {
  constexpr std::string_view kUnits = "smhdw";
  constexpr std::array<std::int64_t, 5> kSeconds{1, 60, 3'600, 86'400, 604'800};
  if (text.empty() || kUnits.find(text.back()) == std::string_view::npos) return std::nullopt;
  const auto count = parse_integer(text.substr(0, text.size() - 1));
  if (!count || *count < 0 || *count > 1'000'000'000) return std::nullopt;
  return *count * kSeconds.at(kUnits.find(text.back()));
}

std::int64_t seconds_since_1970() { return std::time(nullptr); }

}  // namespace slicefit::base
