#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "slicefit/cluster/usage.hpp"
#include "slicefit/placement/demand.hpp"

namespace slicefit::placement {

/// What free capacity is worth to the work that has been coming. Immutable once learned.
class Prices {
 public:
  /// With nothing learned, a card is worth its free part.
  Prices();

  /// Solves small programs for each kind of card, so call it off the request path. Answers that
  /// still hold are taken over from `previous`.
  Prices(const Forecast& forecast, std::span<const cluster::NodeState> nodes,
         const Prices* previous = nullptr);

  Prices(const Prices&) = delete;
  Prices& operator=(const Prices&) = delete;
  ~Prices();

  /// The rest of one card.
  struct CardWorth {
    std::int64_t free_micro = 0;
    double worth = 0;       ///< The demand that it can hold, now or soon: 1 if it is empty.
    double contention = 0;  ///< The part that work which can run nowhere else will come for.
  };
  [[nodiscard]] CardWorth card_worth(const cluster::Card& card, const cluster::CardUse& use) const;

  /// How much of the rest of the card the demand could use as it is now.
  [[nodiscard]] double usable(const cluster::Card& card, const cluster::CardUse& use) const;

  /// The type of device that a request with one ask wants, if it was among the demand.
  [[nodiscard]] std::optional<std::size_t> type_of(const cluster::Request& request) const;
  /// By that type: the ways in which one such device can lie on the card. Null for a kind of card
  /// that has not been seen yet.
  [[nodiscard]] const std::vector<std::vector<cluster::CardUse>>* uses(
      const cluster::Card& card) const;

  /// The node's room for pods of several devices, priced by how rare that room is.
  [[nodiscard]] double scarcity(const cluster::Node& node, const cluster::Usage& usage) const;

  /// The CPU and memory that GPU pods ask for with each card.
  struct Appetite {
    double cpu_milli = 0;
    double memory_bytes = 0;
    double spread = 0;  ///< How much CPU per card varies among pods: deviation over mean.
    /// 1 if the GPU nodes' CPU will run out before their cards, going by what has been taken of
    /// each; 0 if it is ample.
    double cpu_shortage = 0;
  };
  [[nodiscard]] const Appetite& appetite() const;

  /// How many pods have lately asked for at least this many cards.
  [[nodiscard]] double pods_needing(std::size_t cards) const;
  [[nodiscard]] double turnover() const;
  /// 1 if much of the cards that are cut up is free, and 0 if little is.
  [[nodiscard]] double mig_plenty() const;

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

using PricesPtr = std::shared_ptr<const Prices>;

}  // namespace slicefit::placement
