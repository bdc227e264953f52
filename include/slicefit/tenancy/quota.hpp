#pragma once

#include <chrono>
#include <map>
#include <string>

#include "slicefit/cluster/charge.hpp"
#include "slicefit/tenancy/tenancy.hpp"

namespace slicefit::tenancy {

[[nodiscard]] bool within_limits(const Team& team, const cluster::Charges& used,
                                 const cluster::Charges& more);

/// True if the team is guaranteed an amount, and not only shapes.
[[nodiscard]] bool has_amount(const Team& team);

/// True if one more pod, of this `shape` or of none, lies within the team's guarantee. For an
/// amount, at least one must bear on the pod's cards, and all that do must hold.
[[nodiscard]] bool within_guarantee(const Team& team, const cluster::TeamUse::Part& used,
                                    const std::string& shape, const cluster::Charges& more);

/// The cards that the team's guarantee comes to, taking a card to have `card_mib`.
[[nodiscard]] std::int64_t guaranteed_micro(const Team& team, std::int64_t card_mib);

/// How many cards each team has lately used, on average.
using PastUse = std::map<std::string, double>;

/// Takes in that the team has used `cards` for `elapsed`.
void add_use(PastUse& past, const std::string& team, double cards,
             std::chrono::duration<double> elapsed, std::chrono::seconds half_life);

}  // namespace slicefit::tenancy
