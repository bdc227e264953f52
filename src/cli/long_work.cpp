#include "long_work.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <fmt/core.h>
#include <unistd.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

void show_progress(std::string_view verb, const base::Progress& progress,
                   const std::stop_token& stop) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  bool shown = false;
  for (auto pause = 2s; base::pause(stop, pause); pause = terminal ? 1s : 10s) {
    const std::size_t percent = 100 * progress.done / std::max<std::size_t>(1, progress.total);
    fmt::print(stderr, "{}: {}%{}", verb, std::min<std::size_t>(99, percent),
               terminal ? "\r" : "\n");
    shown = true;
  }
  if (shown && terminal) fmt::print(stderr, "\x1b[K");
}

}  // namespace

void check_outputs(std::initializer_list<std::string> outputs,
                   std::initializer_list<std::string> inputs) {
  std::error_code unreadable;
  std::vector<fs::path> taken;
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    for (const std::string& input : inputs) {
      if (!fs::equivalent(input, output, unreadable)) continue;
      throw base::InputError(fmt::format("{} would overwrite an input", output));
    }
    const fs::path path = fs::weakly_canonical(fs::absolute(output), unreadable);
    if (fs::exists(output, unreadable) && !fs::is_regular_file(output) &&
        !fs::is_directory(output)) {
      continue;  // A pipe or a device.
    }
    if (std::ranges::count(taken, path) > 0) {
      throw base::InputError(fmt::format("{} is named for two outputs", output));
    }
    taken.push_back(path);
    const int cause = fs::is_directory(path, unreadable)                      ? EISDIR
                      : access((path.parent_path() / ".").c_str(), W_OK) != 0 ? errno
                                                                              : 0;
    if (cause != 0) {
      throw base::InputError(
          fmt::format("cannot write {}: {}", output, std::generic_category().message(cause)));
    }
  }
}

void note(std::string_view text) { fmt::print(stderr, "Note: {}\n", base::printable(text)); }

ProgressLine::ProgressLine(std::string_view verb)
    : thread_([this, verb](const std::stop_token& stop) { show_progress(verb, progress_, stop); }) {
}

}  // namespace slicefit::cli
