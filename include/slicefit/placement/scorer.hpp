#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

#include "slicefit/placement/place.hpp"

namespace slicefit::placement {

/// As much of an Outcome as ranking needs.
struct Verdict {
  std::optional<Refusal> refusal{};
  double cost = 0;  ///< Rounded, so that costs equal but for floating-point noise tie.
  std::int64_t charge_micro = 0;
  std::int64_t left_micro = 0;  ///< 0 if ties do not go to the fuller node.
};

[[nodiscard]] double rounded_cost(double cost);
[[nodiscard]] Verdict verdict_of(const Placement& placement, const Objective& objective);

/// Calls `place`, and remembers the verdict by node state and request shape: nodes in equal states
/// are scored once, and a node that has not changed is not scored again. Not thread-safe.
class Scorer {
 public:
  /// Scores one request on any number of nodes. It must not outlive the Scorer's next call.
  class Round {
   public:
    [[nodiscard]] Verdict verdict(const cluster::NodeState& state);

   private:
    friend class Scorer;
    using Verdicts = std::unordered_map<base::Fingerprint, Verdict>;
    Round(Scorer& scorer, const cluster::Request& request, Verdicts& verdicts)
        : scorer_(scorer), request_(request), verdicts_(verdicts) {}

    Scorer& scorer_;
    const cluster::Request& request_;
    Verdicts& verdicts_;
  };

  /// Begins a new epoch: everything remembered is dropped.
  void set_objective(std::shared_ptr<const Objective> objective);
  [[nodiscard]] const Objective& objective() const { return *objective_; }

  [[nodiscard]] Round round(const cluster::Request& request);

 private:
  std::shared_ptr<const Objective> objective_;
  std::unordered_map<base::Fingerprint, Round::Verdicts> by_shape_;
  std::size_t remembered_ = 0;
};

}  // namespace slicefit::placement
