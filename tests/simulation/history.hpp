#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// Two replicas of the real engine, watch logic and Lease logic, on a simulated API server,
// scheduler, controllers, network and clock.
namespace slicefit::simulation {

/// Faults that can be planted, to show that they would be found.
enum class Bug : std::uint8_t {
  none,
  writes_past_deadline,
  takes_timeout_for_refusal,
  serves_before_listing,
  ignores_missed_deletes,
  never_audits,
  never_wakes,
  never_wakes_claims,
  // These lie in the engine, so only `simulate-planted` has them. See plant.cmake.
  entitles_by_member,
  bars_repairs,
  keeps_reservation,
};

inline constexpr std::array<std::string_view, 11> kBugNames{"none",
                                                            "writes-past-deadline",
                                                            "takes-timeout-for-refusal",
                                                            "serves-before-listing",
                                                            "ignores-missed-deletes",
                                                            "never-audits",
                                                            "never-wakes",
                                                            "never-wakes-claims",

                                                            "entitles-by-member",
                                                            "bars-repairs",
                                                            "keeps-reservation"};

struct Outcome {
  std::string violation{};  ///< Empty if the history was clean.
  int binds = 0;
  int evictions = 0;
  int terms = 0;
  int nominations = 0;  ///< That the scheduler has tried and slicefit has passed.
};

/// Depends on its arguments alone. With `trace` it prints every step.
[[nodiscard]] Outcome run_history(std::uint64_t seed, Bug bug, bool trace);

}  // namespace slicefit::simulation
