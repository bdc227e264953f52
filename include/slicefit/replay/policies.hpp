#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "slicefit/placement/objective.hpp"

namespace slicefit::replay {

inline constexpr std::string_view kOwnPolicy = "slicefit";

[[nodiscard]] std::vector<std::string_view> policy_names();

/// The objective of a baseline policy, or null for slicefit's own.
/// Throws InputError for any other name.
[[nodiscard]] std::shared_ptr<const placement::Objective> baseline_named(std::string_view name);

}  // namespace slicefit::replay
