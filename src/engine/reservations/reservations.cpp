#include "reservations/reservations.hpp"

#include <algorithm>

namespace slicefit::engine {
namespace {

using Reason = Reservation::Reason;

/// How long room is kept for the replacement of a pod that is moved.
constexpr std::chrono::minutes kMoveTime{2};

bool is_charged(const Reservation& reservation) {
  return (reservation.reason == Reason::preemption || reservation.reason == Reason::move) &&
         !reservation.lapsed;
}

Instant backfill_until(const Reservations::Blockers& blockers) {
  Instant until = Instant::min();
  for (const auto& [uid, blocker] : blockers) {
    if (!blocker.has_backfilled) until = std::max(until, blocker.ends);
  }
  // A job whose end is not known is gone by `kNever`.
  return std::min(until, kNever - Instant::duration(1));
}

}  // namespace

Instant Reservations::deadline_of(const Status& status) const {
  const Reservation& reservation = *status.reservation;
  if (reservation.reason == Reason::move) return status.progress_at + kMoveTime;
  const auto& patience = context_.tenancy().patience;
  if (!reservation.is_for_job() || reservation.lapsed || !patience) return kNever;
  const Instant impatient_at = status.progress_at + *patience;
  Instant deadline = impatient_at;
  for (const auto& [uid, blocker] : status.blockers) {
    if (!blocker.overdue_at) return impatient_at;
    deadline = std::max(deadline, *blocker.overdue_at);
  }
  return deadline;
}

void Reservations::set_deadline(const std::string& owner, Status& status, Instant deadline) {
  deadlines_.erase({status.deadline, owner});
  status.deadline = deadline;
  if (deadline != kNever) deadlines_.emplace(deadline, owner);
}

void Reservations::index(const std::string& owner, Status& status, int sign) {
  const Reservation& reservation = *status.reservation;
  const auto enter = [sign](auto& set, const auto& key) {
    if (sign > 0) set.insert(key);
    if (sign < 0) set.erase(key);
  };
  for (const Room& room : reservation.rooms) {
    if (room.order >= by_node_.size()) by_node_.resize(room.order + 1);
    if (sign > 0) by_node_[room.order].push_back({status.reservation, &room});
    if (sign < 0)
      std::erase_if(by_node_[room.order], [&](const Reserved& each) { return each.room == &room; });
    if (sign < 0) freed_.nodes.insert(room.order);
    for (cluster::NodeSet* changed : subscribers_) changed->insert(room.order);
  }
  if (reservation.is_for_job()) changed_owners_.insert(owner);
  if (!reservation.lapsed) enter(owners_.at(static_cast<std::size_t>(reservation.reason)), owner);
  for (const auto& [uid, blocker] : status.blockers) enter(blocked_, std::pair(uid, owner));
  set_deadline(owner, status, sign > 0 ? deadline_of(status) : kNever);
  if (!is_charged(reservation)) return;
  cluster::TeamUse& kept = charges_[reservation.owner.team];
  kept.add(reservation.charges, reservation.pinned, sign);
  if (kept.all.of().micro == 0) charges_.erase(reservation.owner.team);
  if (sign < 0) freed_.add_quota(reservation.owner.team, reservation.pinned);
}

template <class Change>
void Reservations::update(const std::string& owner, Change change) {
  Status& status = all_.at(owner);
  index(owner, status, -1);
  Reservation changed = *status.reservation;
  change(changed, status);
  status.reservation = std::make_shared<const Reservation>(std::move(changed));
  index(owner, status, +1);
}

void Reservations::put(Reservation reservation, Blockers blockers) {
  const std::string owner = reservation.owner.job;
  const auto [slot, added] = all_.try_emplace(owner);
  Status& status = slot->second;
  if (!added) index(owner, status, -1);
  if (added || status.reservation->lapsed || status.reservation->reason != reservation.reason) {
    status.progress_at = context_.now;
    status.has_progressed = false;
  }
  reservation.backfill_until = backfill_until(blockers);
  status.reservation = std::make_shared<const Reservation>(std::move(reservation));
  status.blockers = std::move(blockers);
  status.planned_at = context_.now;
  status.stale = false;
  index(owner, status, +1);
}

void Reservations::confirm(const std::string& owner, Blockers blockers) {
  Status& status = all_.at(owner);
  status.planned_at = context_.now;
  status.blockers = std::move(blockers);
  set_deadline(owner, status, deadline_of(status));
  renew_backfill(owner);
}

void Reservations::renew_backfill(const std::string& owner) {
  const Status& status = all_.at(owner);
  const Instant until = backfill_until(status.blockers);
  const Instant was = status.reservation->backfill_until;
  // Each change has the waiting jobs tried again, which a slightly later end is not worth.
  const bool is_later = until > std::max(was, context_.now) &&
                        (was <= context_.now || until - was > (was - context_.now) / 4);
  if (is_later || (until < was && was > context_.now))
    update(owner, [&](Reservation& reservation, Status&) { reservation.backfill_until = until; });
}

void Reservations::remove(const std::string& owner) {
  const auto found = all_.find(owner);
  if (found == all_.end()) return;
  index(found->first, found->second, -1);
  all_.erase(found);
}

void Reservations::mark_stale(const std::string& owner) {
  all_.at(owner).stale = true;
  changed_owners_.insert(owner);
}

void Reservations::node_changed(std::size_t order, const cluster::NodePtr& node) {
  std::set<std::string> there;
  for (const Reserved& each : on(order)) there.insert(each.reservation->owner.job);
  for (const std::string& owner : there) {
    update(owner, [&](Reservation& reservation, Status& status) {
      std::erase_if(reservation.rooms, [&](const Room& room) {
        return room.order == order && (!node || !has_same_cards(*room.node, *node));
      });
      for (Room& room : reservation.rooms) room.node = room.order == order ? node : room.node;
      status.stale = reservation.is_for_job();
    });
    if (all_.at(owner).reservation->rooms.empty()) remove(owner);
  }
}

void Reservations::pod_left(const std::string& uid) {
  for (auto next = blocked_.lower_bound({uid, {}}); next != blocked_.end() && next->first == uid;
       next = blocked_.lower_bound({uid, {}})) {
    const std::string owner = blocked_.extract(next).value().second;
    Status& status = all_.at(owner);
    const bool was_first_there = !status.blockers.extract(uid).mapped().has_backfilled;
    // If its job is not admitted now, something else has come to keep it out, such as a quota.
    if (status.blockers.empty()) mark_stale(owner);
    if (was_first_there) {
      status.progress_at = context_.now;
      status.has_progressed = true;
    }
    set_deadline(owner, status, deadline_of(status));
    renew_backfill(owner);
    if (!was_first_there || !status.reservation->lapsed) continue;
    // At once, so that the room which has just come free is kept. Others may have come meanwhile.
    update(owner, [](Reservation& reservation, Status& own) {
      reservation.lapsed = false;
      own.stuck.clear();
      own.stale = true;
    });
  }
}

void Reservations::pod_stays(const std::string& uid) {
  remove(move_key(uid));
  for (auto next = blocked_.lower_bound({uid, {}}); next != blocked_.end() && next->first == uid;
       ++next)
    mark_stale(next->second);
}

void Reservations::apply_settings(bool has_other_teams) {
  for (const std::string& owner :
       has_other_teams ? owners(Reason::guarantee) : std::set<std::string>())
    remove(owner);
  for (auto& [owner, status] : all_) {
    status.stale = status.reservation->is_for_job();
    set_deadline(owner, status, deadline_of(status));
  }
}

void Reservations::expire() {
  while (next_deadline() <= context_.now) {
    const std::string owner = deadlines_.begin()->second;
    if (all_.at(owner).reservation->reason == Reason::move) {
      remove(owner);
      continue;
    }
    update(owner, [&](Reservation& reservation, Status& status) {
      reservation.lapsed = true;
      status.progress_at = context_.now;
      for (const auto& [uid, blocker] : status.blockers) {
        if (blocker.overdue_at <= context_.now) status.stuck.insert(uid);
      }
    });
  }
}

const Reservations::Status* Reservations::find(const std::string& owner) const {
  const auto found = all_.find(owner);
  return found == all_.end() ? nullptr : &found->second;
}

ReservationPtr Reservations::move_for(const cluster::Pod& pod,
                                      const tenancy::PodPolicy& policy) const {
  if (pod.workload.empty() || policy.refusal || pod.terminating) return nullptr;
  for (const std::string& owner : owners(Reason::move)) {
    const ReservationPtr& kept = all_.at(owner).reservation;
    if (kept->workload == pod.workload && kept->request == policy.request) return kept;
  }
  return nullptr;
}

void Reservations::add_charges(const tenancy::Team& team, const std::string& but_job,
                               cluster::TeamUse& use) const {
  const auto counted = [&](const cluster::Tally& tally) {
    return team.is_department ? tally.flat() : tally;
  };
  for (const auto& [name, kept] : charges_) {
    if (!context_.tenancy().is_under(name, team)) continue;
    use.all.add(kept.all);
    use.staying.add(counted(kept.staying));
    use.pinned.add(counted(kept.pinned));
  }
  const Status* own = find(but_job);
  if (own != nullptr && is_charged(*own->reservation) &&
      context_.tenancy().is_under(own->reservation->owner.team, team))
    use.add(counted(own->reservation->charges), own->reservation->pinned, -1);
}

}  // namespace slicefit::engine
