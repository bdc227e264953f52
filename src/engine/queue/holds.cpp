#include "queue/holds.hpp"

#include "slicefit/base/error.hpp"

namespace slicefit::engine {
namespace {

using namespace std::chrono_literals;
using cluster::HoldState;

/// The scheduler takes pods one at a time, so a hold lasts longer for each that is ahead of it.
constexpr auto kTimePerPod = 100ms;
/// How far the scheduler's watch may be behind ours.
constexpr auto kSchedulerLag = 2s;

/// True if the scheduler may pass its node only once other members have been bound. It then tries
/// the pod again by itself.
bool goes_in_turn(const cluster::Pod& pod) {
  const auto& rules = pod.constraints->peers;
  return rules && pod.gang.size > 1 &&
         (!rules->spread.empty() ||
          (!rules->affinity.empty() && !rules->is_drawn_to(pod.ref.ns, pod.labels)));
}

}  // namespace

void Holds::put(cluster::Holding holding, std::chrono::seconds time, bool steered) {
  const std::string uid = holding.owner.uid;
  // The gang's keeper ends that of a placeholder.
  const Instant until = cluster_.pod(uid).is_placeholder
                            ? kNever
                            : context_.now + time + kTimePerPod * std::ssize(all_);
  all_[uid] = {until, steered};
  holding.state = HoldState::reserved;
  holding.expires = until;
  queue_.take_out(uid);
  cluster_.hold(std::move(holding));
}

bool Holds::put(const cluster::Pod& pod, const tenancy::PodPolicy& policy, const Room& room,
                std::chrono::seconds time) {
  const Entry* entry = cluster_.ledger().entry_at(room.order);
  cluster::Holding holding = holding_for(pod, policy, room.node->name, HoldState::reserved);
  holding.record = room.record;
  if (entry == nullptr || !room.fits(entry->state.usage) || !seat_beside(entry->state, holding))
    return false;
  put(std::move(holding), time, true);
  return true;
}

const cluster::Holding* Holds::find(const std::string& uid) const {
  const cluster::Holding* held = cluster_.ledger().holding(uid);
  return held != nullptr && held->state == HoldState::reserved ? held : nullptr;
}

std::vector<std::string> Holds::fellows_of(const std::string& uid) const {
  const cluster::Pod& pod = cluster_.pod(uid);
  std::vector<std::string> uids;
  for (const std::string& each :
       cluster_.in_gang(pod) ? cluster_.gangs().members_of(pod.gang.name) : std::set{uid}) {
    if (find(each) != nullptr) uids.push_back(each);
  }
  return uids;
}

bool Holds::follow_offer(const std::string& uid, const Offer& offer) {
  const Entry* entry = cluster_.ledger().entry(find(uid)->node);
  const std::vector<std::string> fellows = fellows_of(uid);
  const auto goes_first = [&, turn = all_.at(uid).turn](const std::string& each) {
    return turn > 0 && all_.at(each).turn < turn && !cluster_.pod(each).is_placeholder;
  };
  if (std::ranges::any_of(fellows, goes_first)) return false;
  std::optional<Instant>& missed_at = all_.at(uid).missed_at;
  if ((entry != nullptr && offer[entry->order]) || goes_in_turn(cluster_.pod(uid))) {
    missed_at.reset();
  } else if (context_.now >= missed_at.emplace(missed_at.value_or(context_.now)) + kSchedulerLag) {
    end_in_vain(uid, offer);
    return true;
  }
  return std::ranges::none_of(
      fellows, [&](const std::string& each) { return all_.at(each).missed_at.has_value(); });
}

void Holds::end_in_vain(const std::string& uid, Offer offer) {
  const Entry* entry = cluster_.ledger().entry(find(uid)->node);
  const std::size_t order = entry != nullptr ? entry->order : cluster_.ledger().nodes_seen();
  take_back(uid);
  queue_.put_back_in_doubt(uid, order, std::move(offer));
}

void Holds::extend(const std::string& uid, Instant until) {
  cluster::Holding holding = *cluster_.ledger().holding(uid);
  holding.state = HoldState::reserved;
  holding.expires = all_.at(uid).until = until;
  cluster_.hold(std::move(holding));
}

bool Holds::keep_after_failed_bind(const std::string& uid) {
  const auto found = all_.find(uid);
  const cluster::Pod& pod = cluster_.pod(uid);
  if (found == all_.end() || found->second.until <= context_.now || pod.terminating) return false;
  if (std::exchange(found->second.has_failed, true) && !cluster_.in_gang(pod)) return false;
  extend(uid, found->second.until);
  return true;
}

void Holds::take_back(const std::string& uid) {
  if (find(uid) == nullptr) return;
  for (const std::string& each : fellows_of(uid)) {
    all_.erase(each);
    cluster_.release(each);
    queue_.put_back(each);
  }
}

void Holds::take_back_all() {
  for (const auto& [uid, hold] : std::map(all_)) take_back(uid);
}

void Holds::expire() {
  for (const std::string& uid : cluster_.ledger().expired(context_.now)) {
    const cluster::Holding* held = cluster_.ledger().holding(uid);
    if (held != nullptr && held->state == HoldState::tentative) {
      cluster_.release(uid);
      continue;
    }
    if (held == nullptr || *held->expires > context_.now) continue;
    const std::vector<std::string> fellows = fellows_of(uid);
    // A gang that is being bound keeps its room for as long as that goes on.
    Instant until{};
    for (const std::string& each : cluster_.gangs().members_of(cluster_.pod(uid).gang.name)) {
      if (!cluster_.pod(each).node.empty())
        until = std::max(until, cluster_.find(each)->bound_at + context_.tenancy().gang_hold);
    }
    if (until > context_.now) {
      extend(uid, until);
      continue;
    }
    end_in_vain(uid, Offer(cluster_.ledger().nodes_seen()));
    // Its wake-up may have been lost.
    for (const std::string& each : fellows) {
      if (!cluster_.pod(each).is_placeholder) effects_.emplace_back(Wake{cluster_.pod(each).ref});
    }
  }
}

void Holds::check_invariants() const {
  for (const auto& [uid, hold] : all_) {
    const cluster::Holding* held = cluster_.ledger().holding(uid);
    base::invariant(
        held != nullptr && held->state >= HoldState::reserved && held->state <= HoldState::unknown,
        "an admitted pod holds room until it is bound");
    base::invariant(held->state != HoldState::reserved || held->expires == hold.until,
                    "every hold ends");
  }
}

}  // namespace slicefit::engine
