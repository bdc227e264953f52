#include "reports/metrics.hpp"

#include <array>
#include <mutex>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "reports/gauges.hpp"

namespace slicefit::server {
namespace {

struct CounterSpec {
  const char* name;
  const char* label;
  const char* help;
};

constexpr std::array kCounters{
    CounterSpec{"slicefit_refusals_total", "reason",
                "Filter calls that passed no node, by the most common reason."},
    CounterSpec{"slicefit_binds_total", "result", "Bind calls, by what came of them."},
    CounterSpec{"slicefit_wakes_total", "result", "Writes that make the scheduler retry a pod."},
    CounterSpec{"slicefit_lists_total", "resource", "Complete lists read from the API server."},
    CounterSpec{"slicefit_settings_reloads_total", "result", "Changes seen in the settings file."},
    CounterSpec{"slicefit_evictions_total", "cause", "slicefit's own evictions; or refused."},
    CounterSpec{"slicefit_neighbour_checks_total", "result",
                "Looks at Prometheus for noisy neighbours and hot cards."},
    CounterSpec{"slicefit_audits_total", "resource", "Lists that were held against the ledger."},
    CounterSpec{"slicefit_drift_total", "kind",
                "Pods that an audit found missing from the ledger, or leaked in it."},
    CounterSpec{"slicefit_rankings_total", "made",
                "Answers to prioritize: ahead of the call, or afresh."},
    CounterSpec{
        "slicefit_allocations_total", "result",
        "Allocations of DRA claims: changed, kept or denied; or cleared, as no pod had them."},
    CounterSpec{"slicefit_idle_checks_total", "result", "Looks at Prometheus for idle pods."},
    CounterSpec{"slicefit_nominations_total", "result",
                "Writes of a pod's nominated node: done, withdrawn, outdated or failed."}};

}  // namespace

struct Metrics::Families {
  prometheus::Registry registry;
  std::vector<prometheus::Family<prometheus::Counter>*> counters;
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("slicefit_calls_total")
                                                       .Help("Scheduler calls, by HTTP status.")
                                                       .Register(registry);
  prometheus::Family<prometheus::Histogram>& seconds = prometheus::BuildHistogram()
                                                           .Name("slicefit_call_duration_seconds")
                                                           .Help("Time to answer the scheduler.")
                                                           .Register(registry);
  prometheus::Gauge& apart = gauge(registry, "slicefit_pairs_kept_apart",
                                   "Pairs of workloads that are given no card in common.")
                                 .Add({});
  prometheus::Gauge& hot =
      gauge(registry, "slicefit_hot_cards", "Cards that are the last choice, as they measure hot.")
          .Add({});
  prometheus::Family<prometheus::Gauge>& shadow =
      gauge(registry, "slicefit_shadow_pods",
            "Pods that would run or wait under slicefit, and really do the other.");
  std::mutex mutex;  ///< Guards the findings.
  std::vector<insight::Finding> findings;
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  for (const CounterSpec& spec : kCounters) {
    families_->counters.push_back(
        &prometheus::BuildCounter().Name(spec.name).Help(spec.help).Register(families_->registry));
  }
  // Prometheus sees no increase in a series that begins at 1, and alerts wait for these.
  count(Counter::reloads, "rejected", 0);
  for (const char* kind : {"missing", "leaked"}) count(Counter::drift, kind, 0);
}

Metrics::~Metrics() = default;

void Metrics::count(Counter counter, const std::string& label, std::size_t times) {
  const auto index = static_cast<std::size_t>(counter);
  families_->counters[index]
      ->Add({{kCounters.at(index).label, label}})
      .Increment(static_cast<double>(times));
}

void Metrics::observe_call(const std::string& verb, int status,
                           std::chrono::duration<double> took) {
  static const prometheus::Histogram::BucketBoundaries kBuckets{
      0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5};
  families_->calls.Add({{"verb", verb}, {"code", std::to_string(status)}}).Increment();
  families_->seconds.Add({{"verb", verb}}, kBuckets).Observe(took.count());
}

void Metrics::set_findings(std::vector<insight::Finding> findings) {
  const std::scoped_lock lock(families_->mutex);
  families_->findings = std::move(findings);
}

void Metrics::set_shadow(std::size_t would_run, std::size_t would_wait) {
  families_->shadow.Add({{"would", "run"}}).Set(static_cast<double>(would_run));
  families_->shadow.Add({{"would", "wait"}}).Set(static_cast<double>(would_wait));
}

void Metrics::set_avoidance(const engine::Avoidance& avoidance) {
  families_->apart.Set(static_cast<double>(avoidance.apart.size()));
  families_->hot.Set(static_cast<double>(avoidance.hot_cards.size()));
}

std::string Metrics::render(const engine::Snapshot& snapshot, const TenantsOf& tenants_of) const {
  std::unique_lock lock(families_->mutex);
  const std::vector<insight::Finding> findings = families_->findings;
  lock.unlock();
  return prometheus::TextSerializer().Serialize(families_->registry.Collect()) +
         gauges_text(snapshot, tenants_of, findings);
}

}  // namespace slicefit::server
