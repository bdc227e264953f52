#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>

#include "slicefit/base/parallel.hpp"

// What a command owes its user before and during long work.
namespace slicefit::cli {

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
