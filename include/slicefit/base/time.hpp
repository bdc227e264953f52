#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace slicefit::base {

/// Seconds since 1970 from a time as Kubernetes writes it: "2026-03-01T12:00:00Z".
[[nodiscard]] std::optional<std::int64_t> parse_time(const std::string& text);
[[nodiscard]] std::string time_text(std::int64_t seconds);

/// Seconds from a whole number and one of the units s, m, h, d and w: "14d".
[[nodiscard]] std::optional<std::int64_t> parse_duration(std::string_view text);

[[nodiscard]] std::int64_t seconds_since_1970();

}  // namespace slicefit::base
