#pragma once

#include <vector>

#include "slicefit/hardware/catalogue.hpp"

namespace slicefit::hardware {

[[nodiscard]] std::vector<CardModel> builtin_cards();

}  // namespace slicefit::hardware
