#include "history.hpp"

#include "checks.hpp"
#include "claims.hpp"
#include "platform.hpp"
#include "scheduler.hpp"
#include "work.hpp"

namespace slicefit::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Millis kStep = 100ms;
constexpr Millis kCalmStep = 250ms;
constexpr auto kFaultsFor = 90s;
/// Longer than a freeze and a Lease, and than the rest after a reservation has lapsed.
constexpr auto kQuietFor = 45s;
/// Long enough for all the work to run, one job after another.
constexpr auto kLongestCalm = 20min;
/// Room is kept by right until a pod is overdue. One that has been moved late is expected to run
/// for several times as long as it had.
constexpr auto kLongestCalmWithEstimates = 60min;

class History {
 public:
  History(std::uint64_t seed, Bug bug, bool trace) : world_{replay::Random(seed), bug, trace} {
    world_.loses_events = world_.chance(50);
    // These go by the seed. A further draw would change every history, also those that are tests.
    world_.is_timed = seed % 4 == 2;
    world_.has_claims = seed % 8 > 5;
    world_.is_fleet = seed % 7 == 3 || seed % 7 == 5;
    if (seed % 5 < 3) world_.options.nominates_from_nodes = 0;
    if (world_.has_claims)
      world_.api.set_view([this](cluster::Pod& pod) { make_plain(world_, pod); });
    set_up_platform(world_);
  }

  Outcome run() {
    const Instant calm = world_.now + kFaultsFor;
    std::string& violation = world_.outcome.violation;
    while (violation.empty() && world_.now < calm) step(kStep);
    world_.faulty = false;
    world_.say("faults stop");
    while (violation.empty()) {
      for (Millis time{}; time < 5s; time += kCalmStep) step(kCalmStep);
      const std::string amiss = unrest();
      if (amiss.empty()) break;
      const bool may_last = world_.options.tenancy.patience < 1min && amiss.ends_with("others end");
      if (world_.now > calm + (may_last ? kLongestCalmWithEstimates : kLongestCalm) &&
          violation.empty())
        violation = amiss;
    }
    for (const auto& [name, stored] : world_.api.pods())
      world_.say(
          fmt::format("at the end, {} is on [{}]", stored.pod.ref.full_name(), stored.pod.node));
    world_.outcome.binds = world_.api.binds();
    world_.outcome.evictions += world_.api.evictions();
    return world_.outcome;
  }

 private:
  void step(Millis time) {
    world_.now += time;
    world_.api.set_time(world_.now.time_since_epoch() / 1s);
    while (!world_.due.empty() && world_.due.begin()->first <= world_.now) {
      const int binds = world_.api.binds();
      world_.due.extract(world_.due.begin()).mapped()();
      if (world_.api.binds() != binds && world_.outcome.violation.empty())
        world_.outcome.violation = check_safety(world_);
    }
    change_platform(world_);
    work_.step();
    if (world_.has_claims) tend_claims(world_);
    if (world_.fault(5)) world_.api.compact();
    for (auto& replica : replicas_) {
      if (!replica || replica->is_over() || world_.fault(1)) {
        replica = std::make_shared<Replica>(world_, "r" + std::to_string(++started_));
        world_.say("starts r" + std::to_string(started_));
      }
      if (world_.fault(1)) replica->freeze(Millis(world_.below(25'000)));
      replica->step();
    }
    if (world_.has_claims && world_.fault(15)) race();
    scheduler_.step(*replicas_.at(world_.below(2)));
    const int actions = world_.api.binds() + world_.api.evictions() + world_.outcome.evictions;
    if (std::exchange(actions_, actions) != actions || world_.faulty || work_.is_busy())
      quiet_since_ = world_.now;
  }

  /// A second scheduler, which has no extender, takes a device for a while.
  void race() {
    const std::string name = "rival-" + std::to_string(world_.claims.log().size());
    const cluster::Ask ask{.resource = world_.one_of({"nvidia.com/gpu", "nvidia.com/mig-1g.10gb"})};
    world_.claims.put(name, {"other", ask});
    const std::string node = world_.hardware[world_.random.below(world_.hardware.size())]->name;
    if (Replica& replica = *replicas_.at(world_.below(2)); !replica.is_frozen())
      replica.allocate(name, node, [](bool) {});
    world_.after(Millis(world_.below(15'000)), [this, name] { world_.claims.remove(name); });
  }

  /// What is still amiss; empty once all is quiet and as it should be.
  [[nodiscard]] std::string unrest() const {
    if (world_.now < quiet_since_ + kQuietFor)
      return "pods are still being evicted, bound or woken";
    const auto* leader = std::ranges::find_if(
        replicas_, [](const auto& each) { return each->engine().ready() && !each->is_frozen(); });
    return leader == replicas_.end() ? "no replica leads"
                                     : check_progress(world_, (*leader)->engine());
  }

  World world_;
  Work work_{world_};
  Scheduler scheduler_{world_};
  std::array<std::shared_ptr<Replica>, 2> replicas_;
  int started_ = 0;
  int actions_ = 0;
  Instant quiet_since_{};
};

}  // namespace

Outcome run_history(std::uint64_t seed, Bug bug, bool trace) {
  return History(seed, bug, trace).run();
}

}  // namespace slicefit::simulation
