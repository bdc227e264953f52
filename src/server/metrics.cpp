#include "metrics.hpp"

#include <array>
#include <mutex>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "slicefit/insight/store.hpp"
#include "slicefit/placement/worth.hpp"

namespace slicefit::server {
namespace {

using cluster::in_cards;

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
                "Pods that an audit found missing from the ledger, or leaked in it."}};

auto& gauge(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

void add_node_gauges(prometheus::Registry& registry, const engine::Snapshot& snapshot) {
  auto& nodes = gauge(registry, "slicefit_nodes", "GPU nodes, by stack; or sidelined.");
  auto& cards = gauge(registry, "slicefit_cards", "Cards, healthy or not.");
  auto& allocated = gauge(registry, "slicefit_allocated_cards", "Capacity that pods hold.");
  auto& free = gauge(registry, "slicefit_free_cards", "Capacity that could be given out.");
  auto& stranded =
      gauge(registry, "slicefit_stranded_cards", "Free capacity that recent work cannot use.");
  auto& overcommitted = gauge(registry, "slicefit_overcommitted_nodes",
                              "Nodes whose pods claim more than their cards hold.")
                            .Add({});
  for (const engine::NodeView& view : snapshot.nodes) {
    overcommitted.Increment(view.state.overcommitted ? 1 : 0);
    const cluster::Node& node = *view.state.node;
    nodes
        .Add({{"stack", node.sidelined.empty() ? std::string(to_string(node.stack)) : "sidelined"}})
        .Increment();
    for (std::size_t at = 0; at < node.cards.size(); ++at) {
      const cluster::Card& card = node.cards[at];
      const prometheus::Labels model{{"model", card.model->id}};
      const cluster::CardUse& use = view.state.usage.cards[at];
      cards.Add(model).Increment();
      allocated.Add(model).Increment(in_cards(used_micro(card, use)));
      free.Add(model).Increment(view.state.overcommitted ? 0 : in_cards(free_micro(card, use)));
    }
    const placement::Stranded lost = placement::stranded(view.state, *snapshot.prices);
    stranded.Add({{"cause", "fragments"}}).Increment(lost.by_fragments);
    stranded.Add({{"cause", "host"}}).Increment(lost.by_host);
  }
}

/// The record from which `advise` and `neighbours` learn who held what, and when. It is written a
/// node at a time, since a registry would take 3 KiB for each device.
class DeviceGauge {
 public:
  explicit DeviceGauge(bool in_bytes)
      : in_bytes_(in_bytes),
        family_{{in_bytes ? insight::kHeldMemoryMetric : insight::kHeldCardsMetric,
                 in_bytes ? "The memory of a card that a pod holds, if known."
                          : "The part of a card that a pod holds.",
                 prometheus::MetricType::Gauge,
                 {}}},
        header_size_(serializer_.Serialize(family_).size()) {}

  void add(const std::string& node, const std::vector<engine::TenantView>& tenants) {
    std::map<Labels, double> values;
    for (const engine::TenantView& tenant : tenants) {
      for (const cluster::Device& device : tenant.seat.devices) {
        if (tenant.state < cluster::HoldState::bound || (in_bytes_ && device.memory_mib == 0))
          continue;
        values[labels_of(node, tenant, device)] +=
            in_bytes_ ? static_cast<double>(device.memory_mib << 20) : in_cards(device.size_micro);
      }
    }
    if (values.empty()) return;
    family_.front().metric.clear();
    for (const auto& [labels, value] : values) {
      prometheus::ClientMetric& metric = family_.front().metric.emplace_back();
      metric.label = labels;
      metric.gauge.value = value;
    }
    text.append(serializer_.Serialize(family_), text.empty() ? 0 : header_size_);
  }

  std::string text;

 private:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  /// In the order of their names.
  [[nodiscard]] Labels labels_of(const std::string& node, const engine::TenantView& tenant,
                                 const cluster::Device& device) const {
    if (in_bytes_) {
      return {{"card", device.card_uuid},
              {"container", device.container},
              {"namespace", tenant.pod.ns},
              {"pod", tenant.pod.name}};
    }
    return {{"accuracy", std::string(to_string(tenant.seat.accuracy))},
            {"card", device.card_uuid},
            {"class", tenant.class_name},
            {"container", device.container},
            {"isolation", std::string(to_string(device.isolation))},
            {"namespace", tenant.pod.ns},
            {"node", node},
            {"pod", tenant.pod.name},
            {"team", tenant.team},
            {"workload", tenant.app}};
  }

  bool in_bytes_;
  prometheus::TextSerializer serializer_;
  std::vector<prometheus::MetricFamily> family_;
  std::size_t header_size_;
};

/// Counts the holdings into `registry`, and gives the devices as text.
std::string tenant_gauges(prometheus::Registry& registry, const engine::Snapshot& snapshot,
                          const Metrics::TenantsOf& tenants_of) {
  auto& holdings = gauge(registry, "slicefit_holdings", "Pods that hold GPUs.");
  DeviceGauge cards(false);
  DeviceGauge bytes(true);
  for (const engine::NodeView& view : snapshot.nodes) {
    const std::string& node = view.state.node->name;
    const std::vector<engine::TenantView> tenants = tenants_of(node);
    for (const engine::TenantView& tenant : tenants) {
      holdings
          .Add({{"state", std::string(to_string(tenant.state))},
                {"accuracy", std::string(to_string(tenant.seat.accuracy))}})
          .Increment();
    }
    cards.add(node, tenants);
    bytes.add(node, tenants);
  }
  return std::move(cards.text) + bytes.text;
}

void add_findings(prometheus::Registry& registry, const std::vector<insight::Finding>& findings) {
  auto& ratio = gauge(registry, "slicefit_neighbour_slowdown_ratio",
                      "A pod's latency beside a suspect, over that without.");
  for (const insight::Finding& each : findings) {
    const auto slash = each.pod.find('/');
    ratio
        .Add({{"namespace", each.pod.substr(0, slash)},
              {"pod", each.pod.substr(slash + 1)},
              {"workload", each.workload},
              {"suspect", each.suspect}})
        .Set(each.ratio);
  }
}

void add_team_gauges(prometheus::Registry& registry, const engine::Snapshot& snapshot) {
  auto& used = gauge(registry, "slicefit_team_used_cards", "Capacity that a team's pods hold.");
  auto& limit = gauge(registry, "slicefit_team_limit_cards", "A team's limit.");
  auto& guaranteed = gauge(registry, "slicefit_team_guaranteed_cards", "A team's guarantee.");
  auto& waiting = gauge(registry, "slicefit_team_waiting_pods", "A team's pods that wait.");
  for (const engine::TeamView& view : snapshot.teams) {
    const prometheus::Labels team{{"team", view.team.name}};
    used.Add(team).Set(in_cards(view.used_micro));
    guaranteed.Add(team).Set(in_cards(view.guaranteed_micro));
    waiting.Add(team).Set(static_cast<double>(view.waiting_pods));
    if (view.team.limit_micro) limit.Add(team).Set(in_cards(*view.team.limit_micro));
  }
}

void add_shortage_gauges(prometheus::Registry& registry, const engine::Snapshot& snapshot) {
  auto& lacking = gauge(registry, "slicefit_lacking_cards",
                        "What waiting pods ask for, of those that their quotas allow.");
  // An autoscaler has to tell no shortage from no answer.
  lacking.Add({{"model", "any"}});
  for (const engine::NodeView& view : snapshot.nodes) {
    for (const cluster::Card& card : view.state.node->cards)
      lacking.Add({{"model", card.model->id}});
  }
  for (const auto& [model, micro] : snapshot.lacking_micro)
    lacking.Add({{"model", model}}).Set(in_cards(micro));
}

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
  prometheus::Registry gauges;
  gauge(gauges, "slicefit_ready", "1 once the cluster has been read.")
      .Add({})
      .Set(snapshot.ready ? 1 : 0);
  gauge(gauges, "slicefit_waiting_pods", "GPU pods that found no room and still wait.")
      .Add({})
      .Set(static_cast<double>(snapshot.waiting_pods));
  add_node_gauges(gauges, snapshot);
  add_team_gauges(gauges, snapshot);
  {
    const std::scoped_lock lock(families_->mutex);
    add_findings(gauges, families_->findings);
  }
  add_shortage_gauges(gauges, snapshot);
  std::string devices = tenant_gauges(gauges, snapshot, tenants_of);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) +
         serializer.Serialize(gauges.Collect()) + std::move(devices);
}

}  // namespace slicefit::server
