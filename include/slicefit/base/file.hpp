#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace slicefit::base {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

/// A UTF-8 file without its byte order mark; "-" is standard input.
/// Throws InputError if it is unreadable, not text, or larger than `limit_bytes`.
[[nodiscard]] std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes);

/// As `read_text`, for a file of any size: `visit` is told its lines, many at a time.
void read_lines(const std::filesystem::path& path,
                const std::function<void(std::string_view lines)>& visit);

/// Makes the folder if it is not there, and gives it. Throws InputError.
std::filesystem::path make_folder(const std::filesystem::path& path);

struct TextFile {
  std::filesystem::path path;
  std::string text;
};

/// Writes all the files aside, and only then puts each in place in one step. So a failure leaves no
/// half-written output. Throws InputError.
void write_texts(std::span<const TextFile> files);
void write_text(const std::filesystem::path& path, std::string text);

}  // namespace slicefit::base
