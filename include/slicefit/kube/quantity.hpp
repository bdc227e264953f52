#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace slicefit::kube {

struct Quantity {
  std::int64_t value = 0;  ///< Rounded up, as Kubernetes does, and capped at `kHostCeiling`.
  bool exact = true;       ///< False if rounding changed it.
};

/// Reads a Kubernetes quantity ("1500m", "2Gi", "1e3", "12k") and multiplies it by `scale`.
/// Nothing if the text is not one, or is negative.
[[nodiscard]] std::optional<Quantity> parse_quantity(std::string_view text, int scale = 1);

}  // namespace slicefit::kube
