#include "slicefit/replay/simulation.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "runs/driver.hpp"
#include "runs/freeing.hpp"
#include "runs/tally.hpp"

namespace slicefit::replay {
namespace {

constexpr int kMovesPerHundred = 3;

engine::Options options_of(const Run& run, Mode mode) {
  engine::Options options = run.options;
  if (run.moves) options.tenancy = with_moves(std::move(options.tenancy));
  options.evicts = mode != Mode::fill;
  // kube-scheduler keeps no room for a pod that waits, so the baselines do not either.
  if (run.policy != kOwnPolicy || mode != Mode::queue) options.tenancy.reserve_after.reset();
  return options;
}

/// Brings a workload's pods to the engine's queue and takes them away, and counts what happens.
class Simulation {
 public:
  Simulation(const Scenario& scenario, const Run& run)
      : scenario_(scenario),
        workload_(scenario.workload),
        run_(run),
        driver_(scenario, run, options_of(run, workload_.mode)),
        tally_(scenario, run, driver_.engine()) {
    for (std::size_t pod = 0; pod < workload_.arrivals.size(); ++pod) {
      if (!workload_.gang(pod).empty()) ++gang_sizes_[workload_.gang(pod)];
    }
  }

  Result run() {
    for (std::size_t pod = 0; pod < workload_.arrivals.size(); ++pod) {
      const double now = workload_.arrivals[pod].begins;
      while (next_event() <= now) pass_time();
      advance(now);
      arrive(pod);
      tally_.arrived(pod, waiting_.size());
      if (run_.progress != nullptr) ++run_.progress->done;
    }
    while (!waiting_.empty() && next_event() != kNever) pass_time();
    // Nothing more will happen, so those that still wait never start.
    refuse_waiting();
    Result result = tally_.finish();
    if (run_.free_nodes > 0) result.freeing = free_nodes(driver_, scenario_, run_);
    return result;
  }

 private:
  [[nodiscard]] double next_event() {
    return std::min(driver_.next_ending(), driver_.next_deadline());
  }

  void advance(double now) {
    tally_.advance(now);
    driver_.advance(now);
  }

  /// Goes to the next event, and ends all the pods whose time that is.
  void pass_time() {
    const double now = std::max(next_event(), workload_.arrivals.front().begins);
    advance(now);
    while (driver_.next_ending() <= now) tally_.left(driver_.end_next());
    settle();
  }

  void arrive(std::size_t pod) {
    std::vector job{pod};
    if (const std::string gang = workload_.gang(pod); !gang.empty()) {
      gathering_[gang].push_back(pod);
      if (gathering_[gang].size() < gang_sizes_.at(gang)) return;
      job = std::move(gathering_.extract(gang).mapped());
    }
    if (workload_.mode == Mode::queue) tally_.submitted(job);
    for (const std::size_t member : job) {
      driver_.submit(member, job.size());
      set_waiting(member, true);
    }
    settle();
    if (workload_.mode != Mode::queue) refuse_waiting();
  }

  void settle() {
    for (const engine::Standalone::Event& event : driver_.settle()) {
      if (const auto* binding = std::get_if<engine::WriteBinding>(&event.what)) {
        set_waiting(Driver::pod_of(binding->pod), false);
        tally_.placed(Driver::pod_of(binding->pod), *binding);
        continue;
      }
      const auto& eviction = std::get<engine::Eviction>(event.what);
      tally_.displaced(Driver::pod_of(eviction.pod), eviction);
      if (workload_.mode == Mode::queue && eviction.cause != engine::Cause::move &&
          eviction.cause != engine::Cause::time_limit)
        set_waiting(Driver::pod_of(eviction.pod), true);
    }
    for (const engine::ExpectedStart& start : driver_.forecasts())
      tally_.forecast(Driver::pod_of(start.pod), start);
  }

  void set_waiting(std::size_t pod, bool waits) {
    if (waits) waiting_.insert(pod);
    if (!waits) waiting_.erase(pod);
    if (workload_.mode == Mode::queue) tally_.waits(pod, waits ? +1 : -1);
  }

  void refuse_waiting() {
    for (const std::size_t pod : waiting_)
      tally_.refused(pod, driver_.engine().why_waiting(std::to_string(pod)));
    for (const std::size_t pod : std::exchange(waiting_, {})) driver_.withdraw(pod);
  }

  const Scenario& scenario_;
  const Workload& workload_;
  const Run& run_;
  Driver driver_;
  Tally tally_;
  std::map<std::string, std::size_t> gang_sizes_;
  std::map<std::string, std::vector<std::size_t>>
      gathering_;  ///< By gang, the members that have come.
  std::set<std::size_t> waiting_;
};

}  // namespace

tenancy::Options with_moves(tenancy::Options options) {
  options.defrags_by_itself = true;
  options.frees_cards = false;
  options.moves_per_hour.reset();
  options.moves_per_hundred_pods = options.moves_per_hundred_pods.value_or(kMovesPerHundred);
  return options;
}

timing::Records run_times_in(const Workload& workload, const std::vector<cluster::NodePtr>& nodes) {
  const std::vector<Size> sizes = sizes_of(workload, nodes);
  std::map<std::string_view, double> members;
  for (const cluster::Pod& row : *workload.rows) ++members[row.gang.name];
  timing::History history;
  for (const Arrival& each : workload.arrivals) {
    const cluster::Pod& row = (*workload.rows)[each.row];
    // In a recording, a pod that never started has no duration.
    if (each.ends == kNever || each.ends == each.begins || row.request.asks.empty()) continue;
    const double pods = row.gang.name.empty() ? 1 : members.at(row.gang.name);
    const std::int64_t micro = sizes[each.row].micro;
    history.add(
        {*row.timing, row.team, pods * (micro > 0 ? cluster::in_cards(micro) : 1), 1 / pods},
        each.ends - each.begins);
  }
  return history.records();
}

std::size_t Scenario::first_counted() const {
  const std::vector<Arrival>& all = workload.arrivals;
  if (all.empty()) return 0;
  const auto by_time =
      std::ranges::lower_bound(all, counted_from, {}, &Arrival::begins) - all.begin();
  return std::clamp(static_cast<std::size_t>(by_time),
                    static_cast<std::size_t>(warm_up * static_cast<double>(all.size())),
                    all.size() - 1);
}

Result simulate(const Scenario& scenario, const Run& run) {
  return Simulation(scenario, run).run();
}

}  // namespace slicefit::replay
