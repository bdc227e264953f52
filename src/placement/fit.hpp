#pragma once

#include <cstdint>

#include "slicefit/cluster/grant.hpp"

namespace slicefit::placement {

/// How one shape of demand sits on one kind of card, boiled down for counting.
struct Fit {
  enum class Form : std::uint8_t { none, whole, share, instance, replica };

  Form form = Form::none;
  std::uint8_t partitions = 0;  ///< For replicas: bit i is set if partition i serves the shape.
  std::int32_t size_micro = 0;
  const hardware::MigProfile* profile = nullptr;  ///< For instances.
};

/// `shape` has one ask.
[[nodiscard]] Fit fit_of(const cluster::Node& node, std::size_t card,
                         const cluster::Request& shape);

/// How many more devices of the shape the card could take.
[[nodiscard]] int room_for(const Fit& fit, const cluster::Card& card, const cluster::CardUse& use,
                           std::int32_t free_micro);

}  // namespace slicefit::placement
