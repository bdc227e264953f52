#include "runs/driver.hpp"

namespace slicefit::replay {
namespace {

using Seconds = std::chrono::duration<double>;

/// A trace's clock may start anywhere, and run for longer than the engine's can count.
constexpr Seconds kLongest{4e9};

}  // namespace

Driver::Driver(const Scenario& scenario, const Run& run, engine::Options options)
    : workload_(scenario.workload) {
  Policy made = make_policy(run.policy, scenario.nodes, workload_, scenario.seed);
  options.keeps_domains_whole = !made.baseline;
  if (made.baseline) options.tenancy.orders_by_run_time = false;
  options.forecasts_starts =
      options.forecasts_starts && !made.baseline && workload_.mode == Mode::queue;
  standalone_.emplace(std::move(options), made.baseline, workload_.mode == Mode::queue);
  engine().replace_nodes(std::move(made.nodes));
  engine().replace_pods({}, {}, {});
  engine().prime(run.run_times);
}

double Driver::next_deadline() {
  const Seconds since = engine().next_deadline().time_since_epoch();
  return since < kLongest ? std::max(now_, workload_.arrivals.front().begins + since.count())
                          : kNever;
}

void Driver::advance(double now) {
  const Seconds since = std::min(Seconds(now - workload_.arrivals.front().begins), kLongest);
  clock_ = std::max(clock_, engine::Instant(std::chrono::round<engine::Instant::duration>(since)));
  // Rounding must not leave the clock just short of a deadline that has come.
  if (next_deadline() <= now) clock_ = std::max(clock_, engine().next_deadline());
  now_ = now;
  engine().tick(clock_);
}

void Driver::submit(std::size_t pod, std::size_t gang_size) {
  cluster::Pod made = workload_.pod(pod);
  // A pod that is preempted keeps its place in the queue.
  made.created = static_cast<std::int64_t>(std::min(
      workload_.arrivals[pod].begins - workload_.arrivals.front().begins, kLongest.count()));
  made.arrival = pod + 1;
  made.gang.size = static_cast<int>(gang_size);
  standalone_->submit(std::move(made));
}

Driver::Events Driver::settle() {
  Events events = standalone_->settle(clock_);
  for (const engine::Standalone::Event& event : events) {
    if (const auto* binding = std::get_if<engine::WriteBinding>(&event.what)) {
      const std::size_t pod = pod_of(binding->pod);
      const Arrival& arrival = workload_.arrivals[pod];
      const double limit = workload_.mode == Mode::fill
                               ? kNever
                               : workload_.row(pod).timing->limit_seconds.value_or(kNever);
      ends_[pod] = std::min(arrival.ends + (now_ - arrival.begins), now_ + limit);
      if (ends_[pod] != kNever) endings_.emplace(ends_[pod], pod);
    } else if (const auto& eviction = std::get<engine::Eviction>(event.what);
               eviction.cause != engine::Cause::move) {
      ends_[pod_of(eviction.pod)] = kNever;
    }
  }
  drop_void_endings();
  return events;
}

void Driver::drop_void_endings() {
  while (!endings_.empty() && endings_.top().first != ends_[endings_.top().second]) endings_.pop();
}

std::size_t Driver::end_next() {
  const std::size_t pod = endings_.top().second;
  ends_[pod] = kNever;
  drop_void_endings();
  withdraw(pod);
  return pod;
}

}  // namespace slicefit::replay
