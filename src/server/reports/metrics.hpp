#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "slicefit/engine/views.hpp"
#include "slicefit/insight/neighbours.hpp"

namespace slicefit::server {

/// What `/metrics` shows; docs/operating.md lists the series. Thread-safe.
class Metrics {
 public:
  /// Each counter has one label, whose value `count` takes.
  enum class Counter : std::uint8_t {
    refusals,
    binds,
    wakes,
    lists,
    reloads,
    evictions,
    neighbour_checks,
    audits,
    drift,
    rankings,
    allocations,
    idle_checks,
    nominations
  };

  Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  void count(Counter counter, const std::string& label, std::size_t times = 1);
  void observe_call(const std::string& verb, int status, std::chrono::duration<double> took);

  void set_findings(std::vector<insight::Finding> findings);
  void set_shadow(std::size_t would_run, std::size_t would_wait);
  void set_avoidance(const engine::Avoidance& avoidance);

  using TenantsOf = std::function<std::vector<engine::TenantView>(const std::string& node)>;

  /// The counters, and gauges worked out from `snapshot`, in Prometheus' text format. Tenants are
  /// fetched a node at a time, so that a scrape neither copies them all nor holds up the scheduler.
  [[nodiscard]] std::string render(const engine::Snapshot& snapshot,
                                   const TenantsOf& tenants_of) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace slicefit::server
