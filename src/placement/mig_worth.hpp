#pragma once

#include <utility>
#include <vector>

#include "slicefit/hardware/mig.hpp"

namespace slicefit::placement {

/// The open starts of a card about whose demand nothing is known; 1 if it is empty.
[[nodiscard]] double open_starts(const hardware::MigGeometry& geometry, hardware::SliceMask used);

/// What a card in dynamic MIG is worth, for one geometry and one mix of profiles. An empty card is
/// worth 1. Immutable.
class MigWorth {
 public:
  /// `asked` is by profile: how many instances of it pods have asked for.
  MigWorth(hardware::MigGeometry geometry, const std::vector<double>& asked);

  /// The starts that are open now, each weighted by its profile's demand and size.
  [[nodiscard]] double now(hardware::SliceMask used) const;

  /// The starts that the card will offer in the near future, as its instances leave and others
  /// come. So one instance about to leave a card empty costs less than four that must all go.
  [[nodiscard]] double ahead(hardware::SliceMask used, hardware::StartSet starts) const;

  /// True if this other mix is so close to ours that solving for it would change nothing.
  [[nodiscard]] bool suits(const std::vector<double>& asked) const;

 private:
  void look_ahead();

  hardware::MigGeometry geometry_;
  std::vector<double> shares_;
  /// By the slices in use, then by the instances' starts. Empty if there are too many layouts.
  std::vector<std::vector<std::pair<hardware::StartSet, double>>> ahead_;
};

}  // namespace slicefit::placement
