#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "slicefit/hardware/catalogue.hpp"
#include "slicefit/sizing/memory.hpp"

namespace slicefit::sizing {

/// The most cards that one tensor-parallel group is given: those of one machine.
inline constexpr int kMaxGroup = 8;

/// A MIG instance, a card or a group of cards that serves a deployment.
struct Fit {
  hardware::ModelPtr card{};
  std::string profile{};  ///< Empty for whole cards.
  int cards = 1;
  std::int64_t taken_mib = 0;      ///< The cards' memory that nobody else can have; its price.
  std::int64_t kv_room_bytes = 0;  ///< On each device.
  std::int64_t max_concurrency = 0;
};

/// Cheapest first. Of two that take as much, the one on fewer cards comes first.
[[nodiscard]] std::vector<Fit> fits(const Deployment& deployment,
                                    std::span<const hardware::ModelPtr> cards);

}  // namespace slicefit::sizing
