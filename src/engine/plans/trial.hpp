#pragma once

#include <unordered_set>

#include "plans/disruptions.hpp"
#include "plans/peers.hpp"
#include "plans/victims.hpp"

namespace slicefit::engine {

/// A job that is planned for.
struct Applicant {
  JobPtr job{};
  Requester requester{};
  ReservationPtr own{};           ///< What is kept for it now, if anything.
  std::set<std::string> stuck{};  ///< Pods on whose end it is not to count.
  bool has_claimant = false;   ///< A job of another team waits that could evict it, if it borrowed.
  cluster::Tally replacing{};  ///< As `Quotas::replaced_by`.
};

/// Some nodes, by order; nothing for all.
using Domain = std::optional<std::vector<std::size_t>>;

/// A snapshot with the changes that a plan has made so far. It keeps references to its arguments.
class Trial {
 public:
  enum class When : std::uint8_t {
    now,
    later,  ///< Once the pods that are leaving, and those that the plan removes, have gone.
  };

  /// `scorer` must have the snapshot's objective.
  Trial(const ClusterSnapshot& snapshot, placement::Scorer& scorer)
      : snapshot_(snapshot), scorer_(scorer), disruptions_(snapshot) {}

  /// From now on it plans for this job, whose own reservation then counts against no quota.
  void plan_for(const Applicant& applicant, When when = When::later);

  [[nodiscard]] const ClusterSnapshot& snapshot() const { return snapshot_; }
  [[nodiscard]] const tenancy::Options& options() const { return snapshot_.options->tenancy; }
  [[nodiscard]] Disruptions& disruptions() { return disruptions_; }
  /// Null for one that has gone.
  [[nodiscard]] const NodeSnapshot* node(std::size_t order) const {
    return (*snapshot_.nodes)[order].get();
  }
  template <class Visit>
  void each_node(const Domain& domain, Visit visit) const {
    constexpr std::size_t kAhead = 8;
    const NodeSnapshots& all = *snapshot_.nodes;
    for (std::size_t at = 0; at < (domain ? domain->size() : all.size()); ++at) {
      // Most visits read only a node's first figures, and would wait longer for those than they
      // run.
      if (!domain && at + kAhead < all.size() && all[at + kAhead]) {
        __builtin_prefetch(&all[at + kAhead]->kind);
        __builtin_prefetch(&all[at + kAhead]->reserved);
      }
      if (const NodeSnapshot* each = node(domain ? (*domain)[at] : at)) visit(*each);
    }
  }

  // Tenants.

  [[nodiscard]] static Victim victim(const NodeSnapshot& node, std::size_t at);
  /// Nothing if it is not there.
  [[nodiscard]] std::optional<Victim> victim(std::size_t order, const std::string& uid) const;
  [[nodiscard]] const Tenant& tenant(const Victim& victim) const {
    return node(victim.node)->tenants[victim.at];
  }
  [[nodiscard]] cluster::Charges charges(const Victim& victim) const {
    return tenant(victim).charges(node(victim.node)->node());
  }
  [[nodiscard]] bool is_stuck(const Tenant& tenant) const {
    return stuck_ != nullptr && stuck_->contains(tenant.uid());
  }
  [[nodiscard]] bool is_gone(const Tenant& tenant) const {
    return (tenant.leaving && !is_stuck(tenant)) ||
           (!removed_.empty() && removed_.contains(&tenant));
  }
  /// True if it has run long enough, and no eviction of it has just been refused.
  [[nodiscard]] bool may_disturb(const Tenant& tenant);
  /// The first time at which that will be so of a tenant for which it was not.
  [[nodiscard]] Instant retry_at() const { return retry_at_; }
  /// The tenants, gone or not, that are members of the gang; and those of the workload.
  [[nodiscard]] const VictimSet& gang(const std::string& name);
  [[nodiscard]] const VictimSet& replicas(const std::string& workload);
  /// How many tenants the pod's gang needs, beside its members without GPUs.
  [[nodiscard]] int least_tenants(const cluster::Pod& pod);

  // Nodes.

  [[nodiscard]] bool has_changed(std::size_t order) const {
    return !changes_.empty() && changes_.contains(order);
  }
  [[nodiscard]] std::span<const Room> rooms_on(std::size_t order) const;
  /// With the plan's rooms. `later`, it is without `victims` too.
  [[nodiscard]] cluster::Usage usage(const NodeSnapshot& node, When when,
                                     const VictimSet& victims = {}) const;
  [[nodiscard]] Obstacles obstacles(const NodeSnapshot& node, const Member& member,
                                    const Requester& requester) const;
  /// True if the rules between pods let the member run there, beside those that have been given
  /// room.
  [[nodiscard]] bool peers_admit(const Member& member, std::size_t order) {
    return !peers_ || peers_->admit(member, order);
  }
  /// Here CPU and memory bind a member without GPUs too.
  [[nodiscard]] placement::Verdict verdict(const Member& member, const cluster::NodeState& state);
  [[nodiscard]] bool fits(const Member& member, const cluster::NodeState& state);
  /// How the node stands for the member now, leaving quotas aside.
  [[nodiscard]] Candidate judge(const NodeSnapshot& node, const Member& member,
                                const Requester& requester);
  /// The node as `candidate` was judged on it.
  [[nodiscard]] cluster::NodeState state_for(const Candidate& candidate, const Member& member,
                                             const Requester& requester) const;
  /// Nothing if the member does not fit `state`, or not within the quota.
  [[nodiscard]] std::optional<Room> room_on(const cluster::NodeState& state, std::size_t order,
                                            const Member& member, const tenancy::QuotaLeft& quota,
                                            placement::Effort effort) const;

  void add_room(Room room) { changes_[room.order].rooms.push_back(std::move(room)); }
  void take_back_room(std::size_t order) { changes_.at(order).rooms.pop_back(); }
  void remove(const Victim& victim);
  /// For pods without GPUs that are to leave.
  void free_host(std::size_t order, const cluster::Host& host) { changes_[order].freed += host; }

  // Quotas.

  [[nodiscard]] cluster::TeamUse& account(const std::string& team);
  /// Visits the accounts of the team and its departments, each with `tally` as that counts it.
  template <class Visit>
  void each_account(const std::string& team, const cluster::Tally& tally, Visit visit) {
    for (const tenancy::Team* each : options().lineage(team))
      visit(account(each->name), each->is_department ? tally.flat() : tally);
  }
  /// For the member, with these victims gone too.
  [[nodiscard]] tenancy::QuotaLeft quota_left(const Member& member, When when,
                                              const VictimSet& victims = {});
  /// These pinned pods of the job's team are to leave.
  void replace(const cluster::Tally& pods) { replacing_.add(pods); }
  /// Adds the room, and charges the member's team for it.
  void give(const Member& member, const Room& room);

 private:
  struct Changes {
    std::vector<Room> rooms;
    cluster::Host freed;
  };
  using Index = std::unordered_map<std::string_view, VictimSet>;

  [[nodiscard]] cluster::NodeState state_now(const NodeSnapshot& node) const;
  const VictimSet& look_up(std::optional<Index>& index, const std::string& key,
                           const std::string& (*key_of)(const cluster::Pod&));

  const ClusterSnapshot& snapshot_;
  placement::Scorer& scorer_;
  Disruptions disruptions_;
  const std::set<std::string>* stuck_ = nullptr;
  Instant retry_at_ = kNever;
  std::unordered_map<std::size_t, Changes> changes_;
  std::unordered_set<const Tenant*> removed_;
  std::unordered_map<std::string, cluster::TeamUse> accounts_;
  std::int64_t unpromised_taken_micro_ = 0;
  cluster::Tally replacing_;
  std::optional<Index> by_gang_;
  std::optional<Index> by_workload_;
  std::optional<std::unordered_map<std::string_view, int>> without_gpus_;  ///< By gang.
  std::optional<Peers> peers_;
};

}  // namespace slicefit::engine
