#pragma once

#include <chrono>

#include "slicefit/engine/engine.hpp"

#include "support/builders.hpp"

namespace slicefit::test {

/// An engine with a clock that moves only when told, and prices that are learned at once.
class Driver {
 public:
  explicit Driver(const std::vector<cluster::NodePtr>& all, engine::Options options = {})
      : engine(std::move(options)), nodes_(all) {
    for (const auto& each : all) names.push_back(each->name);
    engine.replace_nodes(all);
    engine.replace_pods({}, now, now);
  }

  engine::FilterReply filter(const cluster::Pod& pod) {
    auto reply = engine.filter(pod, names, now, now);
    collect();
    return reply;
  }

  /// Filter, prioritize and a successful bind, all at one set of prices. Gives the node, or an
  /// empty text.
  std::string run(const cluster::Pod& pod) {
    std::string node;
    if (const auto passed = engine.filter(pod, names, now, now).passed; !passed.empty()) {
      node = names[passed.size() == 1 ? passed.front() : engine.prioritize(pod, names).front()];
      last_binding = std::get<engine::WriteBinding>(engine.begin_bind(pod.ref, node));
      engine.finish_bind(pod.ref.uid, engine::WriteResult::done, "", now);
    }
    collect();
    return node;
  }

  /// Moves the clock, and gives the pods that were woken.
  std::vector<std::string> wait(std::chrono::milliseconds time = std::chrono::milliseconds(50)) {
    engine.tick(now += time);
    engine.refresh_prices(now);
    collect();
    return std::exchange(woken_, {});
  }

  [[nodiscard]] std::size_t holdings() const {
    std::size_t count = 0;
    for (const auto& view : engine.snapshot().nodes) count += view.tenants.size();
    return count;
  }

  engine::Engine engine;
  engine::Instant now{std::chrono::hours(1)};
  std::vector<std::string_view> names;
  engine::WriteBinding last_binding;
  std::vector<engine::Settle> settles;
  std::vector<engine::Nominate> nominations;
  std::vector<engine::Eviction> evictions;
  std::vector<std::string> warnings;  ///< Their reasons.

  engine::Victims preempt(const cluster::Pod& pod, const engine::Victims& proposed) {
    engine::Victims allowed = engine.begin_preempt(pod, proposed, now)();
    engine.finish_preempt(pod.ref.uid, proposed, allowed, now);
    collect();
    return allowed;
  }

  /// Runs cycles, and answers their effects, until there are no more.
  void collect() {
    for (auto effects = engine.run_cycle(); !effects.empty(); effects = engine.run_cycle()) {
      for (const engine::Effect& effect : effects) answer(effect);
    }
    engine.check_invariants();
  }

 private:
  void answer(const engine::Effect& effect) {
    if (const auto* wake = std::get_if<engine::Wake>(&effect)) woken_.push_back(wake->pod.uid);
    if (const auto* warn = std::get_if<engine::Warn>(&effect)) warnings.push_back(warn->reason);
    if (const auto* settle = std::get_if<engine::Settle>(&effect)) settles.push_back(*settle);
    if (const auto* own = std::get_if<engine::Nominate>(&effect)) nominations.push_back(*own);
    if (const auto* evict = std::get_if<engine::Evict>(&effect))
      evictions.insert(evictions.end(), evict->evictions.begin(), evict->evictions.end());
    if (const auto* plans = std::get_if<engine::MakePlans>(&effect))
      engine.carry_out(plans->run(), now);
    if (const auto* job = std::get_if<engine::Reprice>(&effect)) {
      const auto prices = job->solve();
      engine.set_prices(prices, job->rescore(prices));
    }
  }

  std::vector<cluster::NodePtr> nodes_;  ///< Own the names.
  std::vector<std::string> woken_;
};

}  // namespace slicefit::test
