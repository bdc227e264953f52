#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "slicefit/cluster/ledger.hpp"

namespace slicefit::tenancy {

/// A pod that could leave to make room.
struct Victim {
  const cluster::Ledger::Entry* entry = nullptr;
  std::size_t at = 0;  ///< Among the entry's holdings.
  std::int64_t priority = 0;
  std::int64_t age_seconds = 0;

  [[nodiscard]] const cluster::Holding& holding() const { return *entry->holdings[at]; }
  [[nodiscard]] const cluster::Seat& seat() const { return entry->seats[at]; }
};

using Victims = std::vector<Victim>;

/// Lower is cheaper, in the order of the members. Adding a victim never makes it cheaper.
struct VictimCost {
  std::int64_t highest_priority = std::numeric_limits<std::int64_t>::min();
  std::size_t pods = 0;
  std::int64_t micro = 0;
  std::int64_t age_seconds = 0;  ///< The work that is lost.

  auto operator<=>(const VictimCost&) const = default;
};

[[nodiscard]] VictimCost cost_of(std::span<const Victim> victims);

/// Finds the cheapest set of victims over several places. It is exact until it has taken a fixed
/// number of steps, and after that settles for sets from which no victim can be spared.
class VictimSearch {
 public:
  /// Whether there is room once these have left. It must hold for every superset too.
  using Fits = std::function<bool(const Victims&)>;
  /// For a set that makes room: false if it may not be taken. It may add victims that must go with
  /// it. Nothing that it accepts is beaten by a superset.
  using Settle = std::function<bool(Victims&)>;

  explicit VictimSearch(std::size_t most_victims = std::numeric_limits<std::size_t>::max())
      : most_victims_(most_victims) {}

  /// Tries the subsets of one place's `suspects`. True if one of them is the best so far.
  bool consider(Victims suspects, const Fits& fits, const Settle& settle);

  [[nodiscard]] const std::optional<Victims>& best() const { return best_; }

 private:
  [[nodiscard]] bool may_win(const Victims& chosen) const;
  bool offer(Victims chosen, const Settle& settle);
  bool extend(Victims& chosen, std::span<const Victim> rest, const Fits& fits,
              const Settle& settle);

  std::size_t most_victims_;
  std::size_t steps_ = 0;
  std::optional<Victims> best_;
  VictimCost best_cost_;
};

}  // namespace slicefit::tenancy
