#pragma once

#include <map>
#include <vector>

namespace slicefit::placement {

/// How often each share size, in thousandths of a card, is asked for.
using SizeMix = std::map<int, double>;

struct CuttingStock {
  double cards = 0;  ///< The fewest cards that hold the mix, counting fractions of a layout.
  /// By free thousandths, 0 to 1000: the most cards' worth of the mix that such a gap can hold.
  std::vector<double> gap_worth{};
};

/// The mix in at most `sizes` sizes: neighbours on an ever coarser grid are merged into the most
/// frequent of them.
[[nodiscard]] SizeMix coarsened(SizeMix mix, std::size_t sizes);

/// Solves the cutting-stock LP by column generation. Its dual prices say how much of a card each
/// size really costs, given what else there is to fill the rest with.
[[nodiscard]] CuttingStock solve_cutting_stock(const SizeMix& mix);

}  // namespace slicefit::placement
