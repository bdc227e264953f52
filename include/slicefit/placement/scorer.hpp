#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "slicefit/placement/place.hpp"

namespace slicefit::placement {

/// As much of an Outcome as ranking needs. It is small, since a call reads one for every node.
struct Verdict {
  std::optional<Refusal> refusal{};
  double cost = 0;  ///< Rounded, so that costs equal but for floating-point noise tie.
  std::int32_t charge_micro = 0;
  std::int32_t left_micro = 0;  ///< 0 if ties do not go to the fuller node.
};

[[nodiscard]] double rounded_cost(double cost);
[[nodiscard]] Verdict verdict_of(const Placement& placement, const Objective& objective);

/// Calls `place`, and remembers the verdict by node state and request shape: nodes in equal states
/// are scored once, and a node that has not changed is not scored again. Not thread-safe.
class Scorer {
 public:
  /// Scores one request on any number of nodes.
  class Round {
   public:
    [[nodiscard]] Verdict verdict(const cluster::NodeState& state);
    /// Quicker than `verdict` where the answer is mostly no.
    [[nodiscard]] bool fits(const cluster::NodeState& state) {
      return has_a_card(state) && !verdict(state).refusal;
    }
    /// False if no card has room for one device of the request's first ask.
    [[nodiscard]] bool has_a_card(const cluster::NodeState& state);

   private:
    friend class Scorer;
    Round(Scorer& scorer, const cluster::Request& request)
        : scorer_(scorer), request_(request), shape_(fingerprint(request)) {}

    Scorer& scorer_;
    const cluster::Request& request_;
    base::Fingerprint shape_;
  };

  /// Begins a new epoch: everything remembered is dropped.
  void set_objective(std::shared_ptr<const Objective> objective);
  [[nodiscard]] const Objective& objective() const { return *objective_; }

  [[nodiscard]] Round round(const cluster::Request& request) { return {*this, request}; }

 private:
  struct Slot {
    base::Fingerprint key = 0;
    std::uint64_t epoch = 0;  ///< The slot is free unless this is the Scorer's.
    Verdict verdict{};
  };

  /// The one that has the key, or else the free one where it belongs.
  [[nodiscard]] Slot& slot_of(base::Fingerprint key);
  void make_room();

  std::shared_ptr<const Objective> objective_;
  /// One flat table, so that a look costs one cache miss and a new epoch nothing.
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  /// By shape and kind of card: the forms in which that could serve the first ask.
  std::unordered_map<base::Fingerprint, std::vector<cluster::CardUse>> offers_;
  std::uint64_t epoch_ = 1;
  std::size_t remembered_ = 0;
};

}  // namespace slicefit::placement
