#include "state/run_times.hpp"

#include <cmath>

#include "slicefit/base/time.hpp"

namespace slicefit::engine {
namespace {

using timing::Basis;
using timing::kForever;
using timing::RunTime;

constexpr std::size_t kPodsPerReview = 16;
/// A job lets later ones go first for this part of its card-seconds, which levels off at 16 weeks.
constexpr double kYield = 0.5;
constexpr double kLongestYield = 112 * 86'400.0;
/// A job of which nothing is known counts as this many average ones, so that silence does not pay.
constexpr double kUnknownFactor = 3;
/// Starting any pod takes about this long, so shorter runs are not told apart.
constexpr double kShortestRun = 60;

double yield_of(const RunTime& run, double cards) {
  const double card_seconds = cards * std::max(0.0, run.mean() - kShortestRun);
  return kLongestYield * std::tanh(kYield * card_seconds / kLongestYield);
}

}  // namespace

timing::Run RunTimes::run_of(const cluster::Pod& pod) const {
  const cluster::Holding* held = cluster_.ledger().holding(pod.ref.uid);
  const tenancy::Team* team =
      pod.timing->expected_seconds ? tenancy::team_of(pod, context_.tenancy()) : nullptr;
  const int members = pod.gang.size == cluster::kUnknownSize ? 1 : std::max(1, pod.gang.size);
  // A label that the settings do not know would let a team shed its record.
  const std::string& name = team != nullptr      ? team->name
                            : pod.ref.ns.empty() ? pod.team
                                                 : pod.ref.ns;
  const std::int64_t micro =
      held != nullptr ? cluster_.ledger().seat_of(pod.ref.uid)->charge_micro : 0;
  return {*pod.timing, name, cluster::in_cards(micro) * members, 1.0 / members};
}

std::optional<std::chrono::seconds> RunTimes::class_limit_of(const cluster::Pod& pod) const {
  if (context_.tenancy().classes.empty()) return std::nullopt;
  const auto tracked = tracked_.find(pod.ref.uid);
  const std::string& name = tracked != tracked_.end() && !tracked->second.bound_as.empty()
                                ? tracked->second.bound_as
                                : pod.class_name;
  const tenancy::WorkClass* found = context_.tenancy().work_class(name);
  return found != nullptr ? found->max_run_time : std::nullopt;
}

double RunTimes::limit_of(const cluster::Pod& pod) const {
  double limit = pod.timing->limit_seconds.value_or(kForever);
  const auto heed_kueue = [&](std::optional<double> seconds) {
    if (seconds && context_.tenancy().trusts_kueue(pod)) limit = std::min(limit, *seconds);
  };
  heed_kueue(pod.timing->kueue_limit_seconds);
  if (const auto own = class_limit_of(pod))
    limit = std::min(limit, static_cast<double>(own->count()));
  for (const std::string* key : {&pod.timing->owner, &pod.gang.membership->group}) {
    const cluster::Group* group = key->empty() ? nullptr : cluster_.gangs().find_group(*key);
    if (group == nullptr) continue;
    limit = std::min(limit, group->limit_seconds.value_or(kForever));
    heed_kueue(group->kueue_limit_seconds);
    if (!group->deadline) continue;
    const auto from = static_cast<double>(std::max(pod.created, pod.started));
    limit = std::min(limit, std::max(0.0, static_cast<double>(*group->deadline) - from));
  }
  return limit + pod.timing->grace_seconds;
}

RunTime RunTimes::estimate(const cluster::Pod& pod) const {
  const double limit = limit_of(pod);
  // A service's pod that reaches a limit is made again, and its room does not come free.
  if (pod.runs_for_good()) return {Basis::service};
  RunTime run = history_.estimate(run_of(pod)).value_or(RunTime());
  run.limit = limit;
  return run.median < limit
             ? run
             : RunTime{limit < kForever ? Basis::limit : run.basis, kForever, 1, limit};
}

std::optional<double> RunTimes::age_of(const PodState& state) const {
  const cluster::Holding* held = cluster_.ledger().holding(state.pod->ref.uid);
  if (held == nullptr || held->state != cluster::HoldState::bound || held->is_leaving())
    return std::nullopt;
  return seconds_between(state.bound_at, context_.now);
}

bool RunTimes::renew(const PodState& state) {
  const RunTime run = estimate(*state.pod);
  if (run.is_near(state.run_time)) return false;
  cluster_.set_run_time(state.pod->ref.uid, run);
  return true;
}

void RunTimes::set_limit(const std::string& uid, Tracked& tracked, Instant at) {
  limits_.erase({std::exchange(tracked.limit_at, at), uid});
  if (at != kNever) limits_.emplace(at, uid);
}

void RunTimes::track(const std::string& uid) {
  const PodState& state = *cluster_.find(uid);
  const cluster::Pod& pod = *state.pod;
  if ((pod.request.asks.empty() && pod.gang.name.empty()) || pod.is_placeholder || pod.is_claim)
    return;
  const auto limit = class_limit_of(pod);
  if (!pod.timing.is_set() && !limit && !pod.runs_for_good() && !tracked_.contains(uid)) return;
  const auto [slot, added] = tracked_.try_emplace(uid, Tracked{typical_yield_});
  if (added && pod.node.empty() && !pod.timing->problem.empty())
    effects_.emplace_back(Warn{pod.ref, "BadRunTimeHint", pod.timing->problem});
  renew(state);
  if (!limit || !age_of(state) || !context_.options->evicts)
    return set_limit(uid, slot->second, kNever);
  if (slot->second.bound_as.empty()) slot->second.bound_as = pod.class_name;
  const Instant due = state.bound_at + *limit;
  set_limit(uid, slot->second, std::max(due, state.shielded_until));
}

void RunTimes::track_all() {
  for (const auto& [uid, state] : cluster_.pods()) track(uid);
}

void RunTimes::adopt(const timing::Records& records) {
  history_.adopt(records);
  typical_yield_ = typical_yield();
  track_all();
}

void RunTimes::learn_from(const std::string& uid, const cluster::Pod* last) {
  const PodState* state = cluster_.find(uid);
  const cluster::Holding* held = cluster_.ledger().holding(uid);
  if (held == nullptr || held->state < cluster::HoldState::bound || held->request.asks.empty())
    return;
  if (last == nullptr) last = state->pod.get();
  if (last->runs_for_good()) return;
  // The pod's own times are in whole seconds, and may lack its end.
  const double stated =
      last->started > 0 ? static_cast<double>(last->ended.value_or(0) - last->started) : 0;
  const double seconds = std::max(stated, seconds_between(state->bound_at, context_.now));
  // A run that was cut short says something only if it was long already.
  const double usual = std::min(state->run_time.left(0) - last->timing->grace_seconds,
                                last->timing->expected_seconds.value_or(kForever));
  if ((held->evicted || last->disrupted) && seconds < usual) return;
  history_.add(run_of(*state->pod), seconds);
  constexpr double kStep = 1.25;
  const double yield = typical_yield();
  if (yield > kStep * typical_yield_ || kStep * yield < typical_yield_) typical_yield_ = yield;
}

void RunTimes::forget(const std::string& uid) {
  const auto found = tracked_.find(uid);
  if (found == tracked_.end()) return;
  set_limit(uid, found->second, kNever);
  tracked_.erase(found);
}

std::vector<std::string> RunTimes::review() {
  std::vector<std::string> changed;
  if (tracked_.empty() && cursor_.empty()) return changed;
  auto next = tracked_.upper_bound(cursor_);
  for (std::size_t seen = 0; next != tracked_.end() && seen < kPodsPerReview; ++next, ++seen) {
    const PodState& state = *cluster_.find(cursor_ = next->first);
    if (state.run_time.basis == Basis::service) continue;
    const auto age = age_of(state);
    if (age && !state.pod->request.asks.empty()) history_.add_running(run_of(*state.pod), *age);
    const bool has_moved =
        std::exchange(next->second.typical_yield, typical_yield_) != typical_yield_;
    if ((renew(state) || (has_moved && state.run_time.has_known_end())) && !age)
      changed.push_back(cursor_);
  }
  if (next != tracked_.end()) return changed;
  cursor_.clear();
  history_.use_running();
  return changed;
}

void RunTimes::enforce_limits() {
  while (next_deadline() <= context_.now) {
    const std::string uid = limits_.begin()->second;
    const PodState& state = *cluster_.find(uid);
    set_limit(uid, tracked_.at(uid), kNever);
    if (!age_of(state)) continue;
    const std::chrono::seconds limit = class_limit_of(*state.pod).value();
    effects_.emplace_back(Evict{
        .gain = "running longer than " + base::duration_text(static_cast<double>(limit.count())),
        .evictions = {{state.pod->ref, cluster_.ledger().holding(uid)->node, Cause::time_limit}}});
    cluster_.mark_evicted(uid);
  }
}

double RunTimes::typical_yield() const {
  return yield_of(history_.typical(), kUnknownFactor * history_.typical_cards());
}

double RunTimes::yield_seconds(const RunTime& run, double cards) const {
  if (!run.has_known_end() || !context_.tenancy().orders_by_run_time) return 0;
  return yield_of(run, cards) - typical_yield_;
}

}  // namespace slicefit::engine
