// A bill from a trace.
#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/insight/bill.hpp"

namespace slicefit::insight {
namespace {

constexpr const char* kUnknownModel = "(unknown)";

/// A trace does not say where a pod ran, so its model is known only if one alone would take it.
class TraceCharges {
 public:
  explicit TraceCharges(const replay::Scenario& trace)
      : sizes_(sizes_of(trace.workload, trace.nodes)) {
    for (const cluster::NodePtr& node : trace.nodes) {
      if (!kinds_.contains(node->kind)) kinds_[node->kind] = cluster::empty_state(node);
    }
  }

  using Found = std::pair<std::string, cluster::Charge>;

  const Found& of(cluster::Request request, std::size_t row) {
    request.host = {};
    const auto [slot, added] = known_.try_emplace(fingerprint(request));
    if (!added) return slot->second;
    std::map<std::string, cluster::Charge> by_model;
    for (const auto& [kind, state] : kinds_) {
      for (const cluster::Card& card : state.node->cards) {
        cluster::Request narrowed = request;
        narrowed.filter.edit().models = {card.model->id};
        if (by_model.contains(card.model->id) || !matches(*request.filter, card)) continue;
        const auto placed = try_place(state, narrowed, any_, placement::Effort::quick);
        if (!placed) continue;
        std::int64_t micro = 0;
        for (const cluster::Device& device : describe(*state.node, narrowed, placed->grants))
          micro += device.size_micro;
        by_model[card.model->id] = {micro, micro * card.memory_mib / cluster::kCardMicro};
      }
    }
    return slot->second = by_model.size() == 1 ? Found(*by_model.begin())
                                               : Found(kUnknownModel, {sizes_[row].micro});
  }

 private:
  std::vector<replay::Size> sizes_;
  std::map<base::Fingerprint, cluster::NodeState> kinds_;
  std::map<base::Fingerprint, Found> known_;
  placement::WorthObjective any_{{}, std::make_shared<placement::Prices>()};
};

/// The times of the trace within the period, with the rest of that as gaps.
std::pair<double, double> clip(std::span<const replay::Arrival> stays,
                               std::optional<base::Range> period, Bill& bill) {
  if (stays.empty()) throw base::InputError("the trace has no pods");
  const double first = stays.front().begins - stays.front().waited;
  double last = first;
  for (const replay::Arrival& each : stays)
    last = std::max(last, each.ends == replay::kNever ? each.begins : each.ends);
  bill.from = period ? static_cast<double>(period->first) : first;
  bill.to = period ? static_cast<double>(period->last) : last;
  if (last <= bill.from || bill.to <= first) {
    throw base::InputError(fmt::format(
        "the trace has nothing in that time; as seconds since 1970, it runs from {} to {}",
        base::time_text(std::llround(first)), base::time_text(std::llround(last))));
  }
  if (bill.from < first) bill.gaps.push_back({bill.from, first});
  if (last < bill.to) bill.gaps.push_back({last, bill.to});
  return {std::max(first, bill.from), std::min(last, bill.to)};
}

}  // namespace

Bill bill_of(const replay::Scenario& trace, const tenancy::Options& options,
             std::optional<base::Range> period) {
  Bill bill;
  std::vector<replay::Arrival> stays = trace.workload.arrivals;
  for (replay::Arrival& each : stays) {
    each.begins += each.waited;
    each.ends += each.waited;
  }
  const auto [from, to] = clip(stays, period, bill);
  Meter meter(from);
  TraceCharges charges(trace);
  std::multimap<double, std::tuple<std::size_t, cluster::Charge, int>> changes;
  double open_ended = 0;
  double unknown = 0;
  for (const replay::Arrival& each : stays) {
    cluster::Pod pod = (*trace.workload.rows)[each.row];
    if (pod.request.asks.empty() || std::min(each.ends, to) <= std::max(each.begins, from))
      continue;
    const std::size_t slash = pod.ref.name.find('/');
    const std::string ns = slash == std::string::npos ? "" : pod.ref.name.substr(0, slash);
    if (pod.team.empty()) pod.ref.ns = ns;
    const tenancy::PodPolicy policy = policy_of(pod, options);
    const auto& [model, charge] = charges.of(policy.request, each.row);
    const std::size_t number =
        meter.open({pod.team.empty() ? policy.team : pod.team, "", ns, pod.class_name, model},
                   policy.shape_name());
    changes.emplace(std::max(each.begins, from), std::tuple(number, charge, +1));
    changes.emplace(std::min(each.ends, to), std::tuple(number, charge, -1));
    open_ended += each.ends == replay::kNever ? 1 : 0;
    unknown += model == kUnknownModel ? 1 : 0;
  }
  for (const auto& [time, change] : changes) {
    if (!options.teams.empty()) meter.settle(options, time);
    const auto& [number, charge, sign] = change;
    meter.add(number, charge, sign, time);
  }
  meter.settle(options, to);
  bill.held = meter.totals();
  if (open_ended > 0)
    bill.notes.push_back(fmt::format("With no deletion_time, and counted to the trace's end: {}.",
                                     base::counted(open_ended, "pod")));
  if (unknown > 0)
    bill.notes.push_back(fmt::format(
        "The model is unknown for {} that several models would take, or none. The column gpu_spec "
        "names it.",
        base::counted(unknown, "pod")));
  return bill;
}

}  // namespace slicefit::insight
