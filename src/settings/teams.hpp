#pragma once

#include <vector>

#include "slicefit/tenancy/tenancy.hpp"

#include "setting.hpp"

namespace slicefit::settings {

/// Throws InputError, also for a team whose guarantee its own limit rules out.
[[nodiscard]] std::vector<tenancy::Team> read_teams(const Setting& list,
                                                    const hardware::Catalogue& catalogue);

}  // namespace slicefit::settings
