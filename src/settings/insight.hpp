#pragma once

#include "slicefit/insight/options.hpp"

#include "setting.hpp"

namespace slicefit::settings {

[[nodiscard]] insight::Source read_source(const Setting& map);
[[nodiscard]] insight::AdviceOptions read_advice(const Setting& map);
[[nodiscard]] insight::NeighbourOptions read_neighbours(const Setting& map,
                                                        const insight::Source& source);

}  // namespace slicefit::settings
