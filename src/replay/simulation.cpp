#include "slicefit/replay/simulation.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "driver.hpp"
#include "tally.hpp"

namespace slicefit::replay {
namespace {

using placement::Refusal;

class Simulation {
 public:
  Simulation(const Scenario& scenario, const Run& run)
      : workload_(scenario.workload),
        run_(run),
        driver_(scenario, run),
        tally_(scenario, run, driver_.engine()) {}

  Result run() {
    for (std::size_t pod = 0; pod < workload_.arrivals.size(); ++pod) {
      const double now = workload_.arrivals[pod].begins;
      while (driver_.next_ending() <= now) end_pods();
      tally_.advance(now);
      arrive(pod, now);
      tally_.arrived(pod, waiting_pods_);
      if (run_.progress != nullptr) ++run_.progress->done;
    }
    while (waiting_pods_ > 0 && driver_.next_ending() != kNever) end_pods();
    give_up();
    return tally_.finish();
  }

 private:
  /// Waiting pods that are alike in all that placement sees. If the first does not fit, none does.
  struct Line {
    std::deque<std::size_t> pods;
    Refusal refusal = Refusal::no_inventory;
  };

  std::optional<Refusal> try_start(std::size_t pod, double now) {
    const auto outcome = driver_.start(pod, now);
    if (const auto* refusal = std::get_if<Refusal>(&outcome)) return *refusal;
    tally_.placed(pod, std::get<engine::WriteBinding>(outcome));
    return std::nullopt;
  }

  void arrive(std::size_t pod, double now) {
    const auto refusal = try_start(pod, now);
    if (!refusal) return;
    if (workload_.mode != Mode::queue) {
      driver_.withdraw(pod);
      return tally_.refused(pod, *refusal);
    }
    const cluster::Pod& row = workload_.row(pod);
    Line& line = lines_[base::Hasher()
                            .add(fingerprint(row.request), row.priority, row.team, row.class_name)
                            .value()];
    line.pods.push_back(pod);
    line.refusal = *refusal;
    ++waiting_pods_;
  }

  /// Ends all the pods whose time comes first, and gives their room to those that wait: by priority
  /// and then age, passing over any that do not fit, as kube-scheduler does.
  void end_pods() {
    const double now = driver_.next_ending();
    tally_.advance(now);
    while (driver_.next_ending() == now) tally_.left(driver_.end_next());
    std::map<std::pair<std::int64_t, std::size_t>, Line*> heads;
    const auto offer = [&](Line& line) {
      heads[{-workload_.row(line.pods.front()).priority, line.pods.front()}] = &line;
    };
    for (auto& [key, line] : lines_) offer(line);
    while (!heads.empty()) {
      Line& line = *heads.extract(heads.begin()).mapped();
      if (const auto refusal = try_start(line.pods.front(), now)) {
        line.refusal = *refusal;
        continue;
      }
      line.pods.pop_front();
      --waiting_pods_;
      if (!line.pods.empty()) offer(line);
    }
    std::erase_if(lines_, [](const auto& entry) { return entry.second.pods.empty(); });
  }

  /// Nothing more will leave, so those that still wait never start.
  void give_up() {
    std::map<std::size_t, Refusal> in_order;
    for (const auto& [key, line] : lines_) {
      for (const std::size_t pod : line.pods) in_order[pod] = line.refusal;
    }
    for (const auto& [pod, refusal] : in_order) tally_.refused(pod, refusal);
  }

  const Workload& workload_;
  const Run& run_;
  Driver driver_;
  Tally tally_;
  std::map<base::Fingerprint, Line> lines_;
  std::size_t waiting_pods_ = 0;
};

}  // namespace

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
