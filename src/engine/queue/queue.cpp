#include "queue/queue.hpp"

#include "slicefit/base/error.hpp"

namespace slicefit::engine {
namespace {

/// No UID holds a line break.
std::string gang_id(const std::string& gang) { return "\ngang\n" + gang; }

}  // namespace

void Queue::enter(const std::string& uid, bool checked) {
  take_out(uid);
  const PodState& state = *cluster_.find(uid);
  Wait& wait = waits_.try_emplace(uid, Wait{context_.now}).first->second;
  wait.member = describe(state, wait.offers);
  wait.job = cluster_.in_gang(*state.pod) ? gang_id(state.pod->gang.name) : uid;
  records_[wait.job].pods.insert(uid);
  ++pods_;
  outdated_.try_emplace(wait.job, true).first->second &= checked;
}

void Queue::add(const std::string& uid, std::optional<Offer> offer, bool checked) {
  const auto [slot, added] = waits_.try_emplace(uid, Wait{context_.now});
  arrivals_ += added ? 1 : 0;
  slot->second.offers.set(std::move(offer));
  enter(uid, checked);
}

void Queue::put_back(const std::string& uid) { enter(uid, false); }

void Queue::put_back_in_doubt(const std::string& uid, std::size_t order, Offer offer) {
  const Instant until =
      waits_.try_emplace(uid, Wait{context_.now}).first->second.offers.strike(order, context_.now);
  doubts_.emplace(until, uid);
  doubts_.emplace(until + Offers::kAvoidedFor, uid);
  add(uid, std::move(offer), false);
  // Else each replica in turn would idle the room, to learn the same.
  const cluster::Pod& pod = cluster_.pod(uid);
  if (pod.has_known_needs() || pod.workload.empty()) return;
  for (auto& [other, wait] : waits_) {
    if (!wait.member || wait.member->pod->workload != pod.workload) continue;
    wait.offers.doubt(until);
    doubts_.emplace(until, other);
    enter(other, true);
  }
}

void Queue::take_out(const std::string& uid) {
  const auto found = waits_.find(uid);
  if (found == waits_.end() || !std::exchange(found->second.member, nullptr)) return;
  records_.at(found->second.job).pods.erase(uid);
  outdated_.try_emplace(found->second.job, true);
  --pods_;
}

void Queue::forget(const std::string& uid) {
  take_out(uid);
  waits_.erase(uid);
  vetoes_.erase(uid);
}

void Queue::update(const std::string& uid) {
  if (contains(uid)) enter(uid, true);
}

void Queue::renew(const std::string& uid) {
  if (contains(uid)) enter(uid, false);
}

void Queue::update_gang(const std::string& gang) {
  if (records_.contains(gang_id(gang))) outdated_.try_emplace(gang_id(gang), true);
}

void Queue::update_if(const std::function<bool(const cluster::Pod&)>& is_affected) {
  for (const auto& [uid, wait] : waits_) {
    if (wait.member && is_affected(*wait.member->pod)) enter(uid, false);
  }
}

void Queue::set_vetoes(const std::string& uid, std::set<std::size_t> orders) {
  if (contains(uid) && waits_.at(uid).offers.add(orders)) update(uid);
  vetoes_[uid] = std::move(orders);
}

std::vector<std::string> Queue::take_vetoed(const std::vector<std::size_t>& orders) {
  std::vector<std::string> uids;
  if (orders.empty()) return uids;
  std::erase_if(vetoes_, [&](const auto& each) {
    const bool has_room = std::ranges::any_of(
        each.second, [&](std::size_t order) { return std::ranges::binary_search(orders, order); });
    if (has_room && contains(each.first)) uids.push_back(each.first);
    return has_room;
  });
  return uids;
}

void Queue::index(base::Fingerprint key, const Job& job, bool enters) {
  for (std::size_t at = 0; at < job.members.size(); ++at) {
    if (at > 0 && job.members[at]->kind == job.members[at - 1]->kind) continue;
    cluster::Request gpus = job.members[at]->policy.request;
    const cluster::Host host = std::exchange(gpus.host, {});
    const auto askers = by_gpus_.try_emplace(fingerprint(gpus), Askers{gpus}).first;
    cluster::Host& least = askers->second.classes.try_emplace(key, host).first->second;
    least = {std::min(least.cpu_milli, host.cpu_milli),
             std::min(least.memory_bytes, host.memory_bytes)};
    if (!enters) askers->second.classes.erase(key);
    if (askers->second.classes.empty()) by_gpus_.erase(askers);
  }
}

void Queue::rebuild(const std::string& id, bool checked) {
  Record& record = records_.at(id);
  const JobPtr old =
      std::exchange(record.job, record.pods.empty() ? nullptr : build(id, record.pods));
  const base::Fingerprint old_class = record.job_class;
  const bool is_same = old && record.job && old->kind == record.job->kind;
  if (record.apart && !is_same) changed_jobs_.insert(id);
  const bool was_unchecked = old && unchecked_.contains(old_class);
  const bool was_head = old && classes_.at(old_class).head() == old;
  if (old) classes_.at(old_class).jobs.erase(old->age);
  if (const JobPtr& job = record.job) {
    record.job_class = base::Hasher().add(job->kind, record.apart ? id : "").value();
    const auto [slot, added] = classes_.try_emplace(record.job_class);
    if (added) index(record.job_class, *job, true);
    slot->second.jobs.emplace(job->age, job);
    // A gang is tried as a whole only here, and a job behind another gets no room that that lacks.
    const bool is_head = slot->second.head() == job;
    const bool may_backfill = old && job->stay_seconds < old->stay_seconds;
    if (is_head && (!checked || was_unchecked || may_backfill || (job->is_gang && !is_same)))
      unchecked_.insert(record.job_class);
    if (is_head) news_.insert(record.job_class);
  }
  if (was_head) news_.insert(old_class);
  if (old && classes_.at(old_class).jobs.empty()) {
    index(old_class, *old, false);
    classes_.erase(old_class);
    unchecked_.erase(old_class);
  }
  if (!record.job) records_.erase(id);
}

void Queue::refresh() {
  while (next_deadline() <= context_.now) update(doubts_.extract(doubts_.begin()).value().second);
  if (std::exchange(kinds_version_, cluster_.kinds_version()) != cluster_.kinds_version()) {
    for (const auto& [uid, wait] : waits_) update(uid);
  }
  if (std::exchange(trees_version_, cluster_.trees().version()) != cluster_.trees().version()) {
    for (const std::string& gang : cluster_.gangs().names()) update_gang(gang);
  }
  // Whoever takes these next has yet to see them.
  for (const std::string& gang : cluster_.gangs().changed()) update_gang(gang);
  for (const auto& [id, checked] : std::exchange(outdated_, {})) rebuild(id, checked);
}

void Queue::set_apart(const std::string& id) {
  records_.at(id).apart = true;
  rebuild(id, false);
}

bool Queue::contains(const std::string& uid) const {
  const auto found = waits_.find(uid);
  return found != waits_.end() && found->second.member;
}

JobPtr Queue::job(const std::string& id) const {
  const auto found = records_.find(id);
  return found == records_.end() ? nullptr : found->second.job;
}

std::optional<base::Fingerprint> Queue::class_of(const std::string& id) const {
  return job(id) ? std::optional(records_.at(id).job_class) : std::nullopt;
}

JobPtr Queue::job_of(const std::string& uid) const {
  return contains(uid) ? job(waits_.at(uid).job) : nullptr;
}

std::vector<std::pair<Rank, JobPtr>> Queue::jobs() const {
  std::vector<std::pair<Rank, JobPtr>> all;
  for (const auto& [key, own] : classes_) {
    const Rank rank = quotas_.rank_of(*own.head());
    for (const auto& [age, job] : own.jobs) all.emplace_back(rank, job);
  }
  std::ranges::sort(all, {},
                    [](const auto& each) { return std::pair(each.first, each.second->age); });
  return all;
}

void Queue::check_invariants() const {
  std::size_t in_classes = 0;
  for (const auto& [key, own] : classes_) {
    base::invariant(!own.jobs.empty(), "no class is empty");
    for (const auto& [age, job] : own.jobs) {
      const auto record = records_.find(job->id);
      base::invariant(
          record != records_.end() && record->second.job == job && record->second.job_class == key,
          "each job is in its own class");
      in_classes += job->waiting.size();
    }
  }
  base::invariant(in_classes == pods_ && outdated_.empty(), "each waiting pod is in one job");
  for (const auto& [uid, wait] : waits_) {
    const PodState* state = cluster_.find(uid);
    base::invariant(state != nullptr, "the queue keeps nothing of a pod that is gone");
    base::invariant(
        !wait.member || (!state->pod->terminating && cluster_.ledger().holding(uid) == nullptr),
        "a pod that waits holds nothing, and is not being deleted");
  }
}

}  // namespace slicefit::engine
