#include "plans/eviction_rules.hpp"

namespace slicefit::engine {
namespace {

using cluster::Tally;

/// An eviction is worth a long look.
constexpr std::size_t kMostNodesForVictims = 512;

bool may_preempt(const Job& job) {
  return std::ranges::all_of(job.members,
                             [](const MemberPtr& each) { return each->pod->may_preempt(); });
}

bool is_entitled(const Applicant& applicant, EvictionRules::Reach reach) {
  return reach == EvictionRules::Reach::all && may_preempt(*applicant.job) &&
         !applicant.job->policy().exempt && !applicant.requester.rank.borrows();
}

VictimRules::Limits limits_for(const Applicant& applicant, EvictionRules::Reach reach) {
  VictimRules::Limits limits{.most_nodes = kMostNodesForVictims,
                             .checks_constraints = reach != EvictionRules::Reach::scheduler};
  if (!is_entitled(applicant, reach)) limits.below_priority = applicant.job->priority;
  if (reach == EvictionRules::Reach::nobody)
    limits.below_priority = std::numeric_limits<std::int64_t>::min();
  return limits;
}

bool lists(const VictimSet& victims, const Victim& victim) {
  return std::ranges::find(victims, victim) != victims.end();
}

}  // namespace

EvictionRules::EvictionRules(Trial& trial, const Applicant& applicant, Reach reach)
    : PriorityRules(trial, limits_for(applicant, reach)),
      job_(*applicant.job),
      team_(job_.policy().team),
      lineage_(job_.policy().lineage),
      reach_(reach),
      by_priority_(reach != Reach::nobody && may_preempt(job_) &&
                   trial.options().preempts_by_priority),
      entitled_(is_entitled(applicant, reach)),
      first_level_(entitled_ ? static_cast<std::size_t>(applicant.requester.rank.level -
                                                        first_level(job_.policy()))
                             : lineage_.size()),
      has_claimant_(applicant.has_claimant ? std::optional(true) : std::nullopt) {
  Tally all;
  for (const MemberPtr& member : lineage_.size() > 1 ? job_.members : std::vector<MemberPtr>()) {
    if (!member->forms.empty()) all.add("", member->forms.front());
  }
  for (std::size_t level = 1; level < lineage_.size(); ++level) {
    const tenancy::Team& team = *lineage_[level];
    if (within_guarantee(team, trial.account(team.name).staying, all)) roomy_department_ = &team;
  }
}

std::int64_t EvictionRules::rank_of(const Tenant& tenant) const {
  const bool goes_last = roomy_department_ != nullptr && !tenant.is_idle() &&
                         tenant.team != team_ &&
                         trial().options().is_under(tenant.team, *roomy_department_);
  return tenant.priority - (goes_last ? Tenant::kIdlePriority : 0);
}

std::size_t EvictionRules::shared_level(const Tenant& tenant) const {
  const auto found = std::ranges::find_if(lineage_, [&](const tenancy::Team* team) {
    return trial().options().is_under(tenant.team, *team);
  });
  return static_cast<std::size_t>(found - lineage_.begin());
}

bool EvictionRules::yields_as_idle(const Tenant& tenant) const {
  return tenant.is_idle() && reach_ == Reach::all && may_preempt(job_);
}

bool EvictionRules::yields_by_priority(const Tenant& tenant) const {
  return by_priority_ && tenant.pod->priority < job_.priority;
}

bool EvictionRules::may_reclaim(const Tenant& tenant) const {
  // What Kueue has admitted is Kueue's to take back.
  return entitled_ && !trial().options().is_kueues(*tenant.pod);
}

bool EvictionRules::is_on_own_guarantee(const Victim& victim) const {
  const tenancy::Shape* shape = job_.policy().shape;
  const Tenant& tenant = trial().tenant(victim);
  // Such a pod would evict the job in return.
  const bool outranks = tenant.team == team_ && tenant.pod->priority > job_.priority;
  return shape != nullptr && may_reclaim(tenant) && !outranks &&
         std::ranges::any_of(trial().node(victim.node)->reserved, [&](const Reserved& each) {
           const Reservation& kept = *each.reservation;
           return kept.reason == Reservation::Reason::guarantee && kept.owner.team == team_ &&
                  kept.shape == shape->name && each.room->overlaps(tenant.uses);
         });
}

Tally EvictionRules::charge_to(const tenancy::Team& team, const Victim& victim) const {
  return Tally().add(team.is_department ? "" : trial().tenant(victim).shape,
                     trial().charges(victim));
}

Tally EvictionRules::left_of(const tenancy::Team& team, const VictimSet& victims) {
  Tally left = trial().account(team.name).staying;
  for (const Victim& each : victims) {
    if (trial().options().is_under(trial().tenant(each).team, team))
      left.add(charge_to(team, each), -1);
  }
  return left;
}

bool EvictionRules::breaks_gang(const Tenant& tenant, const VictimSet& victims) {
  return tenant.pod->gang.size > 1 &&
         std::ranges::count_if(trial().gang(tenant.pod->gang.name), [&](const Victim& each) {
           const Tenant& other = trial().tenant(each);
           return !other.leaving && !trial().is_gone(other) && !lists(victims, each);
         }) < trial().least_tenants(*tenant.pod);
}

void EvictionRules::add_gangs(VictimSet& victims) {
  std::set<std::string> seen;
  for (std::size_t at = 0; at < victims.size(); ++at) {
    const Tenant& tenant = trial().tenant(victims[at]);
    if (!seen.insert(tenant.pod->gang.name).second || !breaks_gang(tenant, victims)) continue;
    for (const Victim& each : trial().gang(tenant.pod->gang.name)) {
      const Tenant& other = trial().tenant(each);
      if (!other.leaving && !trial().is_gone(other) && !lists(victims, each))
        victims.push_back(each);
    }
  }
}

void EvictionRules::add_returns(const VictimSet& victims, Returns& returns) {
  const auto add = [&](const std::string& name, const Tally& tally) {
    for (const tenancy::Team* team : trial().options().lineage(name)) {
      if (std::ranges::count(lineage_, team) > 0) break;
      if (has_guarantee(*team) && std::ranges::count(returns[team], tally) == 0)
        returns[team].push_back(tally);
    }
  };
  // A gang comes back as soon as its fewest members fit, also those that yield in any case.
  struct Gang {
    int members = 0;
    Tally tally;
    bool needs_to_borrow = false;
  };
  std::map<std::pair<std::string, std::string>, Gang> gangs;
  std::map<std::string, bool> broken;
  for (const Victim& each : victims) {
    const Tenant& tenant = trial().tenant(each);
    if (tenant.team.empty() || tenant.team == team_) continue;
    const bool needs_to_borrow = !yields_as_idle(tenant) && !is_on_own_guarantee(each);
    const std::string& name = tenant.pod->gang.name;
    if (!broken.contains(name)) broken[name] = breaks_gang(tenant, victims);
    if (!broken[name]) {
      if (needs_to_borrow) add(tenant.team, Tally().add(tenant.shape, trial().charges(each)));
      continue;
    }
    Gang& gang = gangs[{tenant.team, name}];
    gang.needs_to_borrow = gang.needs_to_borrow || needs_to_borrow;
    if (gang.members++ < trial().least_tenants(*tenant.pod))
      gang.tally.add(tenant.shape, trial().charges(each));
  }
  for (const auto& [key, gang] : gangs) {
    if (gang.needs_to_borrow) add(key.first, gang.tally);
  }
}

bool EvictionRules::all_borrow(const VictimSet& victims) {
  Returns returns;
  add_returns(victims, returns);
  return std::ranges::all_of(returns, [&](const auto& each) {
    const tenancy::Team& team = *each.first;
    const Tally left = left_of(team, victims);
    const auto is_within = [&](const Tally& job) { return within_guarantee(team, left, job); };
    return std::ranges::none_of(each.second, is_within) &&
           std::ranges::none_of(returns_[&team], is_within);
  });
}

bool EvictionRules::may_leave(const Victim& victim) {
  const Tenant& tenant = trial().tenant(victim);
  const bool has_right =
      yields_as_idle(tenant) ||
      (!tenant.pinned && (yields_by_priority(tenant) || is_on_own_guarantee(victim) ||
                          (may_reclaim(tenant) && first_level_ < shared_level(tenant))));
  const cluster::Pod* pod = tenant.pod.get();
  const bool is_own = job_.is_gang && pod->gang.name == job_.pod().gang.name;
  if (!has_right || is_own || !trial().may_disturb(tenant) ||
      !trial().disruptions().allow({&pod, 1}))
    return false;
  // Whether a gang borrows shows only once all its members have been added.
  return pod->gang.size > 1 || all_borrow({victim});
}

std::size_t EvictionRules::level_of(const Tally& more, const VictimSet& victims, Use use) {
  const auto found = std::ranges::find_if(lineage_, [&](const tenancy::Team* team) {
    return within_guarantee(*team, (this->*use)(*team, victims), more);
  });
  return static_cast<std::size_t>(found - lineage_.begin());
}

std::size_t EvictionRules::entitled_level(const Tally& more, const VictimSet& victims) {
  return entitled_ ? std::max(level_, level_of(more, victims, &EvictionRules::left_of))
                   : lineage_.size();
}

std::size_t EvictionRules::level_needed(const Victim& victim) const {
  const Tenant& tenant = trial().tenant(victim);
  if (yields_as_idle(tenant)) return kAny;
  if (is_on_own_guarantee(victim)) return 1;
  return yields_by_priority(tenant) ? kAny : shared_level(tenant);
}

bool EvictionRules::has_claimant() {
  if (has_claimant_) return *has_claimant_;
  has_claimant_ = false;
  // The job's victim would reclaim from such a pod, which would then evict the job. A shape
  // reclaims its place even from a pod that is guaranteed.
  const bool has_shapes = !job_.policy().quota->shapes.empty();
  const auto outranks = [&](const Tenant& each) {
    return each.team != team_ && !each.pinned &&
           (each.pod->priority > job_.priority || (has_shapes && !each.team.empty()));
  };
  trial().each_node({}, [&](const NodeSnapshot& node) {
    if (std::ranges::any_of(node.tenants, outranks)) has_claimant_ = true;
  });
  return *has_claimant_;
}

const EvictionRules::TooLarge& EvictionRules::too_large_for(const tenancy::Team& team) {
  const auto [slot, is_new] = too_large_.try_emplace(&team);
  if (!is_new) return slot->second;
  std::unordered_map<std::string_view, TooLarge> jobs;
  trial().each_node({}, [&](const NodeSnapshot& node) {
    for (std::size_t at = 0; at < node.tenants.size(); ++at) {
      const Tenant& tenant = node.tenants[at];
      if (tenant.leaving || trial().is_gone(tenant) || tenant.pinned ||
          !trial().options().is_under(tenant.team, team))
        continue;
      TooLarge& job = jobs[tenant.pod->gang.size > 1 ? tenant.pod->gang.name : tenant.uid()];
      job.use.add(charge_to(team, Trial::victim(node, at)));
      job.pods.insert(&tenant);
    }
  });
  for (auto& [name, job] : jobs) {
    if (within_guarantee(team, {}, job.use)) continue;
    slot->second.use.add(job.use);
    slot->second.pods.merge(job.pods);
  }
  return slot->second;
}

Tally EvictionRules::lasting_use(const tenancy::Team& team, const VictimSet& victims) {
  const TooLarge& too_large = too_large_for(team);
  VictimSet others = victims;
  std::erase_if(others,
                [&](const Victim& each) { return too_large.pods.contains(&trial().tenant(each)); });
  return left_of(team, others).add(too_large.use, -1);
}

std::size_t EvictionRules::level_taken(const VictimSet& victims) {
  if (lineage_.empty() || !has_claimant()) return kAny;
  for (std::size_t level = 0; level < lineage_.size(); ++level) {
    if (!has_guarantee(*lineage_[level])) continue;
    const Tally left = lasting_use(*lineage_[level], victims);
    const bool is_taken = std::ranges::any_of(victims, [&](const Victim& each) {
      const Tenant& tenant = trial().tenant(each);
      return !yields_as_idle(tenant) && shared_level(tenant) <= level &&
             within_guarantee(*lineage_[level], left, charge_to(*lineage_[level], each));
    });
    if (is_taken) return level;
  }
  return kAny;
}

bool EvictionRules::allows(const Tally& more, const VictimSet& victims) {
  const std::size_t level = entitled_level(more, victims);
  const std::size_t taken = std::min(taken_, level_taken(victims));
  if (level >= needed_ ||
      (taken != kAny && level_of(more, victims, &EvictionRules::lasting_use) > taken))
    return false;
  return std::ranges::all_of(victims,
                             [&](const Victim& each) { return level < level_needed(each); }) &&
         may_all_leave(victims);
}

bool EvictionRules::may_all_leave(const VictimSet& victims) {
  std::vector<const cluster::Pod*> pods;
  for (const Victim& each : victims) {
    if (!may_leave(each)) return false;
    pods.push_back(trial().tenant(each).pod.get());
  }
  return all_borrow(victims) && trial().disruptions().allow(pods);
}

const VictimSet& EvictionRules::relatives() {
  if (relatives_) return *relatives_;
  relatives_.emplace();
  trial().each_node({}, [&](const NodeSnapshot& node) {
    if (lineage_.size() < 2 && node.lowest_priority >= job_.priority) return;
    for (std::size_t at = 0; at < node.tenants.size(); ++at) {
      const Tenant& tenant = node.tenants[at];
      const bool yields = tenant.team == team_ ? yields_by_priority(tenant) || tenant.is_idle()
                                               : shared_level(tenant) < lineage_.size();
      if (yields && !tenant.leaving && may_leave(Trial::victim(node, at)))
        relatives_->push_back(Trial::victim(node, at));
    }
  });
  std::ranges::sort(*relatives_, {}, [](const Victim& each) {
    return std::tuple(cost_of({&each, 1}), each.node, each.at);
  });
  return *relatives_;
}

bool EvictionRules::add_for_quota(const Member& member, const cluster::Charges& more,
                                  const VictimSet& suspects, VictimSet& victims) {
  tenancy::QuotaLeft quota = trial().quota_left(member, Trial::When::later, victims);
  for (std::size_t next = 0; quota.check(more) && next < suspects.size();) {
    const Victim& each = suspects[next++];
    const Tenant& tenant = trial().tenant(each);
    const tenancy::Team* full = quota.over_limit(more);
    const bool helps = full != nullptr ? trial().options().is_under(tenant.team, *full)
                                       : tenant.pinned && tenant.team == team_;
    if (!helps || lists(victims, each) || trial().is_gone(tenant)) continue;
    VictimSet with_it = victims;
    with_it.push_back(each);
    add_gangs(with_it);
    if (!may_all_leave(with_it)) continue;
    victims = std::move(with_it);
    quota = trial().quota_left(member, Trial::When::later, victims);
    // Those that have been passed over may help with what is in the way now.
    if (quota.over_limit(more) != full) next = 0;
  }
  return !quota.check(more);
}

bool EvictionRules::make_quota(const Member& member, const cluster::Charges& more,
                               VictimSet& victims) {
  if (!trial().quota_left(member, Trial::When::later, victims).check(more)) return true;
  const std::size_t for_room = victims.size();
  if (!add_for_quota(member, more, relatives(), victims)) {
    if (lineage_.size() < 2) return false;
    // A sibling's small pods may have used up what it borrows, and so shield a large one.
    VictimSet largest_first = relatives();
    std::ranges::sort(largest_first, {}, [](const Victim& each) {
      return std::tuple(-each.micro, each.node, each.at);
    });
    victims.resize(for_room);
    if (!add_for_quota(member, more, largest_first, victims)) return false;
  }
  // A large one that came late may have made small ones needless.
  for (std::size_t at = victims.size(); at-- > for_room;) {
    VictimSet fewer = victims;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(at));
    if (!trial().quota_left(member, Trial::When::later, fewer).check(more))
      victims = std::move(fewer);
  }
  return true;
}

bool EvictionRules::settle(const Member& member, const Room& room, VictimSet& victims) {
  const cluster::Charges more = room.charges();
  add_gangs(victims);
  if (!make_quota(member, more, victims)) return false;
  add_gangs(victims);
  const auto is_elsewhere = [&](const Victim& each) { return each.node != room.order; };
  if (reach_ == Reach::scheduler && std::ranges::any_of(victims, is_elsewhere)) return false;
  return allows(Tally().add(member.policy.shape_name(), more), victims);
}

void EvictionRules::evict(const VictimSet& victims) {
  add_returns(victims, returns_);
  taken_ = std::min(taken_, level_taken(victims));
  for (const Victim& each : victims) {
    const Tenant& tenant = trial().tenant(each);
    if (entitled_) needed_ = std::min(needed_, level_needed(each));
    trial().each_account(tenant.team, Tally().add(tenant.shape, trial().charges(each)),
                         [](cluster::TeamUse& use, const Tally& own) { use.staying.add(own, -1); });
    if (tenant.pinned && tenant.team == team_)
      trial().replace(Tally().add(tenant.shape, trial().charges(each)));
    for (auto& [team, too_large] : too_large_) {
      if (too_large.pods.erase(&tenant) > 0) too_large.use.add(charge_to(*team, each), -1);
    }
    trial().disruptions().spend(*tenant.pod);
    trial().remove(each);
  }
}

void EvictionRules::commit(const Member& member, const Opening& opening) {
  level_ = entitled_level(Tally().add(member.policy.shape_name(), opening.room.charges()),
                          opening.victims);
  evict(opening.victims);
  trial().give(member, opening.room);
}

}  // namespace slicefit::engine
