#include "slicefit/replay/surprises.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"

namespace slicefit::replay {
namespace {

/// In `fill` mode, a load above this mostly means a trace whose pods were meant to leave.
constexpr double kOddLoad = 3;

std::optional<std::string> pods_that_never_fit(const Scenario& trace) {
  std::map<base::Fingerprint, cluster::NodeState> kinds;
  for (const auto& node : trace.nodes) {
    if (!kinds.contains(node->kind)) kinds[node->kind] = cluster::empty_state(node);
  }
  const placement::WorthObjective any({}, std::make_shared<placement::Prices>());
  std::map<base::Fingerprint, bool> fits;
  const cluster::Pod* first = nullptr;
  double count = 0;
  for (const cluster::Pod& pod : *trace.workload.rows) {
    const auto [known, added] = fits.try_emplace(fingerprint(pod.request));
    if (added) {
      known->second =
          pod.request.asks.empty() || std::ranges::any_of(kinds, [&](const auto& kind) {
            return try_place(kind.second, pod.request, any, placement::Effort::quick).has_value();
          });
    }
    if (!known->second && count++ == 0) first = &pod;
  }
  if (first == nullptr) return std::nullopt;
  const auto& models = first->request.filter->models;
  return fmt::format(
      "even an empty cluster has no room for {}, which cards needed leaves out. The first is {}, "
      "for {}{}, with {:g} CPUs and {} MiB",
      base::counted(count, "pod"), base::quote(first->ref.name), size_label(first->request),
      models.empty() ? ""
                     : fmt::format(" of {} (a model is named in full, as in A100-80GB)",
                                   fmt::join(models, "|")),
      static_cast<double>(first->request.host.cpu_milli) / 1000,
      first->request.host.memory_bytes >> 20);
}

}  // namespace

std::vector<std::string> surprises(const Scenario& trace) {
  const Workload& workload = trace.workload;
  if (workload.arrivals.empty()) return {"the trace has no pods"};
  std::vector<std::string> found;
  if (auto never = pods_that_never_fit(trace)) found.push_back(std::move(*never));
  if (workload.mode == Mode::fill) {
    if (load_of(workload, trace.nodes) > kOddLoad) {
      found.emplace_back(
          "in fill mode no pod leaves, and these ask for many times the cluster; if they have "
          "times, try --mode churn");
    }
  } else if (std::ranges::count(workload.arrivals, kNever, &Arrival::ends) ==
             std::ssize(workload.arrivals)) {
    found.emplace_back("no pod has a deletion_time, so none ever leaves");
  }
  return found;
}

}  // namespace slicefit::replay
