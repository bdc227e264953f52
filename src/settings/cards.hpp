#pragma once

#include <vector>

#include "slicefit/hardware/catalogue.hpp"

#include "setting.hpp"

namespace slicefit::settings {

/// Reads the `cards` key.
[[nodiscard]] std::vector<hardware::CardModel> read_cards(const Setting& list);

}  // namespace slicefit::settings
