#pragma once

#include "plans/plan.hpp"

namespace slicefit::engine {

/// Who may move, and where to. A pod that moves is evicted, and its replacement is steered to room
/// that has been kept for it.
class MoveRules final : public VictimRules {
 public:
  /// With `spares_idle`, no replacement opens a card that is idle. The nodes `to_clear` are the
  /// last choice for one.
  MoveRules(Trial& trial, std::size_t most_moves, bool spares_idle, Domain to_clear = {});

  /// For people; null if it may move, as far as it alone decides that.
  [[nodiscard]] const char* why_it_stays(const Victim& victim);
  /// The same for these together: the budgets have to allow it, and each service keep a ready
  /// replica.
  [[nodiscard]] const char* why_they_stay(const VictimSet& victims);
  [[nodiscard]] bool may_move(const Victim& victim) { return why_it_stays(victim) == nullptr; }

  [[nodiscard]] bool may_leave(const Victim& victim) override;
  [[nodiscard]] bool settle(const Member& member, const Room& room, VictimSet& victims) override;
  void commit(const Member& member, const Opening& opening) override;

  /// Offers `take` the rooms for the victim's replacement within `domain`, the best first, until it
  /// gives true. With `every_card` that is one for each card that differs, and else for each node.
  bool offer_targets(const Victim& victim, const Domain& domain, bool every_card,
                     const std::function<bool(const Departure&)>& take);
  /// Room beside `vacated` for each victim's replacement, the largest first.
  [[nodiscard]] std::optional<std::vector<Departure>> find_targets(const Room& vacated,
                                                                   VictimSet victims);
  /// Enters the moves in the trial.
  void keep(const VictimSet& victims, const std::vector<Departure>& moves);
  /// True if the room is free now, and nobody else's.
  [[nodiscard]] bool is_free(const Victim& victim, const Room& target);

  [[nodiscard]] const std::vector<Departure>& moves() const { return moves_; }

 private:
  const Member& replacement_of(const Tenant& tenant);
  /// What its replacement may take once it has left.
  tenancy::QuotaLeft quota_for(const Victim& victim);
  /// A target allows for one move of a workload. With more, those that stay have to span enough.
  bool keeps_its_span(const Victim& victim, const VictimSet& victims);
  /// The other nodes of its workload, while that spans no more than its class asks for.
  std::set<std::size_t> crowded_nodes(const Victim& victim, const tenancy::PodPolicy& policy);

  bool spares_idle_;
  Domain to_clear_;
  std::unordered_map<const Tenant*, Member> replacements_;
  std::unordered_map<base::Fingerprint, bool> has_place_;
  std::vector<Departure> moves_;
};

}  // namespace slicefit::engine
