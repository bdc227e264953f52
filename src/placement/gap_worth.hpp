#pragma once

#include <vector>

#include "slicefit/placement/cutting_stock.hpp"

namespace slicefit::placement {

/// What the gap on a shared card is worth, for one mix of sizes. Immutable.
class GapWorth {
 public:
  explicit GapWorth(const SizeMix& mix);

  /// The most cards' worth of the mix that the gap can hold.
  [[nodiscard]] double usable(int free_milli) const {
    return usable_[static_cast<std::size_t>(free_milli)];
  }
  /// The same, but less for a gap that has to wait for a rare size.
  [[nodiscard]] double worth(int free_milli) const {
    return worth_[static_cast<std::size_t>(free_milli)];
  }

  /// True if this other mix is so close to ours that solving for it would change nothing.
  [[nodiscard]] bool suits(const SizeMix& mix) const;

 private:
  SizeMix shares_;
  double pods_;
  std::vector<double> usable_;
  std::vector<double> worth_;
};

}  // namespace slicefit::placement
