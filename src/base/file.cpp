#include "slicefit/base/file.hpp"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include <fmt/core.h>
#include <unistd.h>

#include "slicefit/base/error.hpp"

namespace slicefit::base {
namespace {

namespace fs = std::filesystem;

InputError failure(std::string_view action, const fs::path& path, int code) {
  return InputError(fmt::format("cannot {} {}: {}", action, path.string(),
                                std::generic_category().message(code)));
}

bool write_in_place(const fs::path& path, std::string_view text) {
  std::ofstream out(path, std::ios::binary);
  out << text;
  out.close();
  return !out.fail();
}

/// Tells `visit` the text so far after each block, and once more at the end. It may take text away.
template <class Visit>
void read_blocks(const fs::path& path, Visit visit) {
  std::ifstream in(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  if (!in) throw failure("read", path, errno);

  std::string text;
  std::array<char, 65536> block{};
  for (bool first = true; in.read(block.data(), block.size()) || in.gcount() > 0; first = false) {
    std::string_view piece(block.data(), static_cast<std::size_t>(in.gcount()));
    if (piece.find('\0') != std::string_view::npos) {
      throw InputError(fmt::format("{} is not UTF-8 text; save it as UTF-8", path.string()));
    }
    if (first && piece.starts_with("\xEF\xBB\xBF")) piece.remove_prefix(3);
    text += piece;
    // Some parsers take a lone CR for no line end at all, and would read the file as one comment.
    for (auto at = text.find('\r', text.size() - piece.size()); at != std::string::npos;
         at = text.find('\r', at + 1)) {
      if ((at + 1 < text.size() ? text[at + 1] : in.peek()) != '\n') text[at] = '\n';
    }
    visit(text, false);
  }
  if (in.bad()) throw failure("read", path, errno);
  visit(text, true);
}

}  // namespace

std::string read_text(const fs::path& path, std::size_t limit_bytes) {
  std::string all;
  read_blocks(path, [&](std::string& text, bool last) {
    if (text.size() > limit_bytes) {
      throw InputError(
          fmt::format("{} is larger than the limit of {} MiB", path.string(), limit_bytes / kMiB));
    }
    if (last) all = std::move(text);
  });
  return all;
}

void read_lines(const fs::path& path, const std::function<void(std::string_view lines)>& visit) {
  read_blocks(path, [&](std::string& text, bool last) {
    const std::size_t whole = last ? text.size() : text.rfind('\n') + 1;
    if (text.size() - whole > kMiB) {
      throw InputError(fmt::format("{} has a line longer than the limit of 1 MiB", path.string()));
    }
    if (whole > 0) visit(std::string_view(text).substr(0, whole));
    text.erase(0, whole);
  });
}

fs::path make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw failure("make the folder", path, error.value());
  return path;
}

void write_texts(std::span<const TextFile> files) {
  std::error_code ignored;
  std::vector<std::pair<fs::path, fs::path>> drafts;
  const auto check = [&](bool done, const fs::path& path) {
    if (done) return;
    const int cause = errno;
    for (const auto& [draft, target] : drafts) fs::remove(draft, ignored);
    throw failure("write", path, cause);
  };
  for (const auto& [path, text] : files) {
    const auto existing = fs::symlink_status(path, ignored);
    // A link, pipe or device is written through; renaming over it would replace it.
    const bool through = fs::exists(existing) && !fs::is_regular_file(existing);
    if (!through) drafts.emplace_back(fmt::format("{}.{}.tmp", path.string(), ::getpid()), path);
    check(write_in_place(through ? path : drafts.back().first, text), path);
    if (fs::is_regular_file(existing))
      fs::permissions(drafts.back().first, existing.permissions(), ignored);
  }
  for (const auto& [draft, target] : drafts) {
    check(std::rename(draft.c_str(), target.c_str()) == 0, target);
  }
}

void write_text(const fs::path& path, std::string text) {
  write_texts(std::array{TextFile{path, std::move(text)}});
}

}  // namespace slicefit::base
