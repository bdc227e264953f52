// simulate FIRST COUNT [BUG] runs the histories of COUNT seeds, and prints every step if that is 1.
// It fails if one breaks a rule or, with a planted bug, if none does: then it stops at the first.
#include <algorithm>
#include <atomic>
#include <vector>

#include <fmt/format.h>

#include "slicefit/base/parallel.hpp"
#include "slicefit/base/text.hpp"

#include "history.hpp"

using namespace slicefit;
using namespace slicefit::simulation;

namespace {

std::string_view planted;

int run(std::int64_t first, std::size_t count, Bug bug) {
  std::vector<Outcome> outcomes(count);
  std::atomic<bool> found = false;
  base::in_parallel(count, [&](std::size_t at) {
    if (found) return;
    outcomes[at] = run_history(first + at, bug, count == 1);
    if (bug != Bug::none && !outcomes[at].violation.empty()) found = true;
  });
  int broken = 0;
  Outcome total;
  for (std::size_t at = 0; at < count; ++at) {
    total.binds += outcomes[at].binds;
    total.evictions += outcomes[at].evictions;
    total.nominations += outcomes[at].nominations;
    total.terms += outcomes[at].terms;
    if (!outcomes[at].violation.empty() && ++broken <= 5)
      fmt::print("seed {}: {}\n", first + at, outcomes[at].violation);
  }
  fmt::print(
      "{} of {} histories broke a rule; they had {} binds, {} nominated pods and {} evictions in "
      "{} terms\n",
      broken, count, total.binds, total.nominations, total.evictions, total.terms);
  return (broken > 0) == (bug != Bug::none) && total.binds > 0 ? 0 : 1;
}

}  // namespace

/// For the engine that plant.cmake has changed.
bool is_planted(std::string_view bug) { return bug == planted; }

int main(int argc, char** argv) try {
  const auto first = base::parse_integer(argc > 2 ? argv[1] : "").value_or(-1);
  const auto count = base::parse_integer(argc > 2 ? argv[2] : "").value_or(0);
  const auto* bug = std::ranges::find(kBugNames, argc > 3 ? argv[3] : "none");
  if (first >= 0 && count > 0 && bug != kBugNames.end()) {
    planted = *bug;
    return run(first, count, static_cast<Bug>(bug - kBugNames.begin()));
  }
  fmt::print(stderr, "usage: simulate FIRST COUNT [{}]\n", fmt::join(kBugNames, "|"));
  return 2;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
