#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace slicefit::base {

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lower(std::string_view text);

/// The trimmed, non-empty pieces between any of `separators`.
[[nodiscard]] std::vector<std::string> split(std::string_view text, std::string_view separators);

/// Every line, blank ones too, whether lines end in LF, CRLF or CR.
[[nodiscard]] std::vector<std::string_view> lines(std::string_view text);

/// Nothing unless all of `text` is a decimal integer that fits.
[[nodiscard]] std::optional<std::int64_t> parse_integer(std::string_view text);

/// `text` with control characters replaced, so that it cannot steer a terminal or split a log line.
[[nodiscard]] std::string printable(std::string_view text);

/// "1 card", "2 cards", "0.5 cards".
[[nodiscard]] std::string counted(double count, std::string_view noun);

/// A number from 0 to 1 in at most four decimals, never rounded up.
[[nodiscard]] std::string fraction_text(double fraction);

/// A user's value for a message: printable, shortened and in quotes.
[[nodiscard]] std::string quote(std::string_view text);

}  // namespace slicefit::base
