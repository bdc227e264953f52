#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace slicefit::base {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

/// A UTF-8 file without its byte order mark; "-" is standard input.
/// Throws InputError if it is unreadable, not text, or larger than `limit_bytes`.
[[nodiscard]] std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes);

/// Replaces the file in one step, so that a failure leaves no half-written output.
void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace slicefit::base
