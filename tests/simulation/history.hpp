#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Two replicas of the real engine, watch logic and Lease logic, on a simulated API server,
// scheduler, network and clock.
namespace slicefit::simulation {

/// Faults that can be planted in how a replica is put together, to show that they would be found.
enum class Bug : std::uint8_t {
  none,
  writes_past_deadline,
  takes_timeout_for_refusal,
  serves_before_listing,
  ignores_missed_deletes,
  never_audits,
  never_wakes,
};

inline constexpr std::array<std::string_view, 7> kBugNames{"none",
                                                           "writes-past-deadline",
                                                           "takes-timeout-for-refusal",
                                                           "serves-before-listing",
                                                           "ignores-missed-deletes",
                                                           "never-audits",
                                                           "never-wakes"};

struct Outcome {
  std::string violation{};  ///< Empty if the history was clean.
  int binds = 0;
  int terms = 0;
};

/// Depends on its arguments alone. With `trace` it prints every step.
[[nodiscard]] Outcome run_history(std::uint64_t seed, Bug bug, bool trace);

}  // namespace slicefit::simulation
