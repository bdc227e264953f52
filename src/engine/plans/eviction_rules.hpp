#pragma once

#include "plans/room_search.hpp"

namespace slicefit::engine {

/// Whom one job may evict.
///
/// A lower priority yields within a team, and across teams if it borrows. A job that lies wholly
/// within its guarantee takes back what others borrow, at any priority. No victim's job would lie
/// within its own team's guarantee if it came back at once, so nobody is evicted in return.
///
/// Between two jobs, only the teams and departments count that they do not share. An idle pod
/// yields to anyone.
///
/// While another team is owed cards, a job does not swap its own team's guaranteed use for borrowed
/// use. That team would reclaim it, the victim would come back, and the three would go round.
class EvictionRules final : public PriorityRules {
 public:
  enum class Reach : std::uint8_t {
    nobody,
    /// What kube-scheduler can add to its own victims: lower priorities on the node of the room.
    scheduler,
    all,
  };

  EvictionRules(Trial& trial, const Applicant& applicant, Reach reach);

  [[nodiscard]] bool may_leave(const Victim& victim) override;
  /// Where its department has room for the job, the other teams of that go last: they would reclaim
  /// from strangers in turn.
  [[nodiscard]] std::int64_t rank_of(const Tenant& tenant) const override;
  /// Adds the victims' gangs, and the pods that its limits need gone.
  [[nodiscard]] bool settle(const Member& member, const Room& room, VictimSet& victims) override;
  void commit(const Member& member, const Opening& opening) override;

  /// Adds the other members of each gang that these would leave with too few.
  void add_gangs(VictimSet& victims);
  /// True if the job may evict all of these, to be charged `more`.
  [[nodiscard]] bool allows(const cluster::Tally& more, const VictimSet& victims);
  /// True if no job of these or of earlier victims would, once all have left, lie within the
  /// guarantee of another team.
  [[nodiscard]] bool all_borrow(const VictimSet& victims);
  /// Takes them out of the trial.
  void evict(const VictimSet& victims);

  [[nodiscard]] bool yields_by_priority(const Tenant& tenant) const;
  /// True if its gang has too few members left.
  [[nodiscard]] bool breaks_gang(const Tenant& tenant, const VictimSet& victims);

 private:
  /// By team, what each victim's job would be charged if it came back.
  using Returns = std::map<const tenancy::Team*, std::vector<cluster::Tally>>;
  /// A team's running jobs that would lie outside its guarantee even alone.
  struct TooLarge {
    cluster::Tally use;
    std::unordered_set<const Tenant*> pods;
  };
  /// `left_of` or `lasting_use`.
  using Use = cluster::Tally (EvictionRules::*)(const tenancy::Team&, const VictimSet&);
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();

  // A level is a position in the job's lineage; the lineage's size stands for none.

  /// The first level that the tenant shares with the job.
  [[nodiscard]] std::size_t shared_level(const Tenant& tenant) const;
  /// The first within whose guarantee the job would lie, beside that much use.
  [[nodiscard]] std::size_t level_of(const cluster::Tally& more, const VictimSet& victims, Use use);
  /// The same if the job may reclaim, and its members so far lie there too.
  [[nodiscard]] std::size_t entitled_level(const cluster::Tally& more, const VictimSet& victims);
  /// The job has to be entitled below this level to evict the tenant; `kAny` if it need not be.
  [[nodiscard]] std::size_t level_needed(const Victim& victim) const;
  [[nodiscard]] const TooLarge& too_large_for(const tenancy::Team& team);
  /// The same as `left_of`, less the jobs that are too large. Those can be reclaimed at any time,
  /// and then leave the whole guarantee to the others.
  [[nodiscard]] cluster::Tally lasting_use(const tenancy::Team& team, const VictimSet& victims);
  /// The first of the job's own guarantees within which one of them lies, if that matters.
  [[nodiscard]] std::size_t level_taken(const VictimSet& victims);
  [[nodiscard]] bool yields_as_idle(const Tenant& tenant) const;
  /// True if a job of another team, waiting or running, could evict this one if it borrowed.
  [[nodiscard]] bool has_claimant();
  [[nodiscard]] bool is_on_own_guarantee(const Victim& victim) const;
  [[nodiscard]] bool may_reclaim(const Tenant& tenant) const;
  /// What the victim is charged, as that team or department counts it.
  [[nodiscard]] cluster::Tally charge_to(const tenancy::Team& team, const Victim& victim) const;
  [[nodiscard]] cluster::Tally left_of(const tenancy::Team& team, const VictimSet& victims);
  void add_returns(const VictimSet& victims, Returns& returns);
  [[nodiscard]] bool may_all_leave(const VictimSet& victims);
  /// Takes those of the suspects that help, in their order, until the quota allows `more`.
  [[nodiscard]] bool add_for_quota(const Member& member, const cluster::Charges& more,
                                   const VictimSet& suspects, VictimSet& victims);
  [[nodiscard]] bool make_quota(const Member& member, const cluster::Charges& more,
                                VictimSet& victims);
  [[nodiscard]] const VictimSet& relatives();

  const Job& job_;
  const std::string& team_;
  const tenancy::Lineage& lineage_;
  Reach reach_;
  bool by_priority_;
  bool entitled_;
  std::size_t first_level_;    ///< That at which the job is entitled, with no victims.
  std::size_t level_ = 0;      ///< Of the members that have room so far.
  std::size_t needed_ = kAny;  ///< The least `level_needed` of the victims so far,
  std::size_t taken_ = kAny;   ///< and their least `level_taken`.
  const tenancy::Team* roomy_department_ = nullptr;  ///< The widest that the job lies within.
  std::optional<bool> has_claimant_;
  Returns returns_;
  std::map<const tenancy::Team*, TooLarge> too_large_;
  std::optional<VictimSet> relatives_;  ///< Who may leave of its widest department, cheapest first.
};

}  // namespace slicefit::engine
