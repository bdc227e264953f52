// The cycle, time, settings, and the answers to effects.
#include "slicefit/engine/engine.hpp"

#include "parts.hpp"

namespace slicefit::engine {
namespace {

/// How long a pod is spared after an eviction of it has been refused.
constexpr std::chrono::seconds kShield{30};
constexpr std::size_t kLeastCyclesPerCheck = 1'000;

void renew_objective(Engine::Parts& parts, Scores* scores = nullptr) {
  parts.evaluator.set_objective(parts.baseline
                                    ? parts.baseline
                                    : std::make_shared<placement::WorthObjective>(
                                          parts.context.options->weights, parts.pricing.prices()),
                                scores);
}

void request_prices(Engine::Parts& parts) {
  auto reprice = parts.baseline ? std::nullopt : parts.pricing.request(parts.cluster.ledger());
  if (!reprice) return;
  reprice->weights = parts.context.options->weights;
  reprice->recent = parts.evaluator.scores().recent();
  parts.effects.emplace_back(std::move(*reprice));
}

void review_run_times(Engine::Parts& parts) {
  for (const std::string& uid : parts.run_times.review()) parts.queue.renew(uid);
}

/// A change to a pod does not make the scheduler look at its devices again.
void wake_claims(Engine::Parts& parts) {
  const auto needs_devices = [&](const Effect& effect) {
    const auto* wake = std::get_if<Wake>(&effect);
    const PodState* state = wake != nullptr ? parts.cluster.find(wake->pod.uid) : nullptr;
    const cluster::Holding* held = state != nullptr ? parts.holds.find(wake->pod.uid) : nullptr;
    return state != nullptr && (state->pod->claims || (held != nullptr && !held->record.empty() &&
                                                       !held->record.front().dra_id.empty()));
  };
  if (parts.claims.devices().any() && std::ranges::any_of(parts.effects, needs_devices))
    parts.effects.emplace_back(WakeClaims{});
}

}  // namespace

Engine::Engine(Options options, std::shared_ptr<const placement::Objective> baseline)
    : parts_(
          new Parts{{std::make_shared<const Options>(std::move(options))}, std::move(baseline)}) {
  renew_objective(*parts_);
  parts_->cluster.subscribe(parts_->untaken_nodes);
}

Engine::~Engine() = default;

void Engine::Parts::admit() {
  follow_claims();
  if (cluster.ready()) gang_keeper.review(!observes);
  if (cluster.ready() && !observes) run_times.enforce_limits();
  queue.refresh();
  if (!cluster.ready() || observes) return;
  guarantees.review();
  // Quota may come free with no change to a node, if its pod's node has gone.
  if (!freed.teams.empty()) planning.note_change();
  planning.review();
  admission.run();
}

std::vector<Effect> Engine::run_cycle() {
  Parts& parts = *parts_;
  // Not between ticks, where it would hold up the scheduler's calls.
  if (parts.context.now == parts.ticked_at) review_run_times(parts);
  // Before all else, so that room which an event has freed is held before any other call can ask
  // for it.
  parts.admit();
  if (!ready()) return std::exchange(parts.effects, {});
  if (parts.observes) {
    std::ignore = parts.queue.take_news();
  } else {
    parts.guarantees.review();
    parts.planning.review();
    parts.planning.request();
    if (parts.context.options->forecasts_starts) parts.start_times.request();
  }
  request_prices(parts);
  wake_claims(parts);
  // Seldom enough that it adds a fixed cost to a cycle, however many jobs wait.
  if (++parts.cycles_unchecked > kLeastCyclesPerCheck + 4 * parts.queue.pods()) {
    parts.cycles_unchecked = 0;
    check_invariants();
  }
  return std::exchange(parts.effects, {});
}

void Engine::check_invariants() const {
  parts_->queue.check_invariants();
  parts_->holds.check_invariants();
  parts_->nominator.check_invariants();
  parts_->planning.check_invariants();
}

bool Engine::ready() const { return parts_->cluster.ready(); }

void Engine::only_observe() { parts_->observes = true; }

void Engine::tick(Instant now) {
  Parts& parts = *parts_;
  parts.context.now = parts.ticked_at = now;
  // A pod may have outlived its hint since, which bears on the next that comes.
  review_run_times(parts);
  parts.holds.expire();
  parts.reservations.expire();
  if (parts.preemptions.expire()) parts.planning.note_change();
  while (!parts.shield_ends.empty() && parts.shield_ends.begin()->first <= now)
    parts.lift_vetoes(parts.shield_ends.extract(parts.shield_ends.begin()).value().second);
  parts.binder.tick();
  const auto may_be_bound = [&](const cluster::Pod& pod) {
    const cluster::Holding* held = parts.cluster.ledger().holding(pod.ref.uid);
    return held != nullptr && held->state >= cluster::HoldState::binding;
  };
  if (ready() && !parts.observes)
    std::ranges::move(parts.claims.take_chores(now, may_be_bound),
                      std::back_inserter(parts.effects));
  for (const std::string& uid : parts.cluster.take_forgotten()) withdraw(uid);
  if (ready()) parts.quotas.age_past_use();
}

void Engine::set_wall_clock(double seconds_since_1970, Instant now) {
  parts_->context.wall_offset = seconds_since_1970 - seconds_between({}, now);
}

Instant Engine::next_deadline() const {
  const Parts& parts = *parts_;
  if (!ready() || parts.observes) return kNever;
  if (parts.admission.has_backlog()) return parts.context.now;
  return std::min({parts.queue.next_deadline(), parts.reservations.next_deadline(),
                   parts.planning.next_deadline(), parts.gang_keeper.next_deadline(),
                   parts.run_times.next_deadline()});
}

void Engine::refresh_prices(Instant now) {
  if (ready()) parts_->pricing.tick(now);
}

void Engine::configure(Options options) {
  Parts& parts = *parts_;
  if (options == *parts.context.options) return;
  const bool changes_tenancy = options.tenancy != parts.context.tenancy();
  // The queue's jobs point into the old ones until they have been made again.
  const OptionsPtr old =
      std::exchange(parts.context.options, std::make_shared<const Options>(std::move(options)));
  renew_objective(parts);
  if (changes_tenancy) {
    parts.holds.take_back_all();
    parts.cluster.apply_settings();
    if (old->tenancy.classes != parts.context.tenancy().classes) set_idle({}, parts.context.now);
    parts.run_times.track_all();
    parts.reservations.apply_settings(old->tenancy.teams != parts.context.tenancy().teams);
    parts.quotas.set_past_use(parts.quotas.past_use());
  }
  parts.guarantees.start_over();
  parts.queue.update_if([](const cluster::Pod&) { return true; });
  parts.planning.note_change();
  parts.admit();
}

void Engine::set_avoidance(Avoidance avoidance) {
  Parts& parts = *parts_;
  auto neighbours =
      std::make_shared<const Neighbours>(std::move(avoidance), parts.cluster.ledger());
  const bool is_same = neighbours->has_same_rivals(*parts.evaluator.neighbours());
  parts.evaluator.set_neighbours(std::move(neighbours));
  if (is_same) return;
  parts.queue.update_if([](const cluster::Pod&) { return true; });
  parts.planning.note_change();
}

void Engine::set_prices(placement::PricesPtr prices, const Rescored& rescored) {
  parts_->pricing.accept(std::move(prices));
  // The old scores go with `rescored`, which its owner can drop outside the lock.
  renew_objective(*parts_, rescored.weights == parts_->context.options->weights
                               ? rescored.scores.get()
                               : nullptr);
}

Deferred<Plans> Engine::plan_defrag() const { return parts_->planning.plan_defrag(); }

Deferred<Plans> Engine::plan_defrag(const NodesToFree& wanted) const {
  return parts_->planning.plan_defrag(wanted);
}

std::vector<Evict> Engine::carry_out(const Plans& plans, Instant now) {
  parts_->context.now = now;
  parts_->admit();
  return parts_->planning.carry_out(*plans.details);
}

bool Engine::is_wanted(const Evict& effect) const {
  return !effect.for_pod || parts_->queue.contains(effect.for_pod->uid);
}

bool Engine::is_wanted(const Nominate& effect) const {
  const PodState* state = parts_->cluster.find(effect.pod.uid);
  return state != nullptr && (effect.node.empty() || !state->was_tried);
}

void Engine::nomination_failed(Instant now) {
  parts_->context.now = now;
  parts_->nominator.rest();
}

void Engine::eviction_failed(const std::string& uid, bool shield) {
  Parts& parts = *parts_;
  if (!parts.cluster.unmark_evicted(uid, shield ? parts.context.now + kShield : Instant())) return;
  parts.reservations.pod_stays(uid);
  parts.run_times.track(uid);
}

Deferred<Starts> Engine::forecast_starts() const { return parts_->start_times.forecast(); }

std::vector<ExpectedStart> Engine::note_starts(const Starts& starts) {
  return parts_->start_times.accept(starts);
}

void Engine::prime(const timing::Records& records) {
  parts_->run_times.adopt(records);
  parts_->queue.update_if([](const cluster::Pod&) { return true; });
}

void Engine::await_memory() { parts_->moves.await_memory(); }

void Engine::remember(Memory memory, Instant now) {
  parts_->context.now = now;
  parts_->quotas.set_past_use(std::move(memory.past_use));
  parts_->moves.remember(memory.moves);
  if (memory.run_times != timing::Records()) prime(memory.run_times);
  parts_->planning.note_change();
}

Memory Engine::memory() const {
  return {parts_->quotas.past_use(), parts_->moves.moves(), parts_->run_times.history().records()};
}

}  // namespace slicefit::engine
