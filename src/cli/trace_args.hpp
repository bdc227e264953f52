#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "slicefit/replay/study.hpp"
#include "slicefit/replay/trace_writer.hpp"
#include "slicefit/settings/settings.hpp"

#include "command.hpp"

// What the commands that replay or write a trace have in common.
namespace slicefit::cli {

struct TraceArgs {
  std::string nodes, pods, config, format;
  std::optional<double> load;
  std::optional<int> seed;

  /// Those of the two files and the settings, then `own`, then the format.
  [[nodiscard]] std::vector<Flag> flags(const std::vector<Flag>& own);

  /// Throws InputError for a bad value or file.
  [[nodiscard]] replay::Scenario read(const settings::Settings& settings, replay::Mode mode) const;
  [[nodiscard]] std::uint64_t seed_or_one() const;
};

[[nodiscard]] Flag mode_flag(std::string& mode);

/// Throws InputError for a `--load` that is out of bounds.
void check_load(std::optional<double> load);

/// The folder that a command writes a trace into.
struct TraceFolder {
  std::string path;
  bool force = false;

  [[nodiscard]] Flag flag();
  [[nodiscard]] Flag force_flag();
  /// Throws InputError if a trace is there already, unless it may be replaced.
  void check() const;
  /// Also says what it wrote.
  void write(std::span<const cluster::NodePtr> nodes, std::span<const replay::PodRow> pods) const;
};

/// Throws InputError, before any long work, if an output could not be written or would replace an
/// input or another output. Empty paths are passed over.
void check_outputs(std::initializer_list<std::string> outputs,
                   std::initializer_list<std::string> inputs);

/// Tells the user something on standard error.
void note(std::string_view text);

/// Shows progress on standard error, once the work has taken a few seconds.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view verb);
  [[nodiscard]] base::Progress* progress() { return &progress_; }

 private:
  base::Progress progress_;
  std::jthread thread_;
};

}  // namespace slicefit::cli
