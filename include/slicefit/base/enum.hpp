#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

namespace slicefit::base {

/// `names` has the name of each value, in their order.
template <class Enum>
[[nodiscard]] std::optional<Enum> parse_enum(std::span<const std::string_view> names,
                                             std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace slicefit::base
