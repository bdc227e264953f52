#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"
#include "slicefit/hardware/catalogue.hpp"

#include "traces/trace_columns.hpp"

namespace slicefit::replay {
namespace {

using Row = CsvTable::Row;

bool looks_like_profile(std::string_view name) {
  const auto dot = name.find("g.");
  const auto gb = name.find("gb");
  return dot != std::string_view::npos && gb != std::string_view::npos && gb > dot &&
         base::parse_integer(name.substr(0, dot)) &&
         base::parse_integer(name.substr(dot + 2, gb - dot - 2));
}

std::optional<cluster::Ask> read_ask(const Row& row) {
  const std::string profile = base::lower(row.text("mig_profile"));
  cluster::Ask ask{.container = "main"};
  if (!profile.empty()) {
    if (!looks_like_profile(profile)) {
      throw row.error("mig_profile",
                      fmt::format("{} is not a profile such as 3g.40gb", base::quote(profile)));
    }
    ask.resource = cluster::mig_resource(profile);
    ask.count = std::max(1, static_cast<int>(row.number("num_gpu", cluster::kMaxPodDevices, 1)));
    return ask;
  }
  ask.count = static_cast<int>(row.number("num_gpu", cluster::kMaxPodDevices));
  const auto milli = static_cast<int>(row.number("gpu_milli", cluster::kCardMilli,
                                                 ask.count == 0 ? std::optional(0) : std::nullopt));
  if ((ask.count == 0) != (milli == 0)) {
    throw row.error("gpu_milli", fmt::format("{} with num_gpu {}; both are 0 for a pod without "
                                             "GPUs, and a whole card is 1000",
                                             milli, ask.count));
  }
  if (ask.count == 0) return std::nullopt;
  if (milli < cluster::kCardMilli) ask.memory_milli = milli;
  return ask;
}

/// Applies the columns for requests that `gpu_milli` can only come near.
void refine(const Row& row, cluster::Ask& ask) {
  if (row.number("slicefit_replica", 1, 0) == 1) {
    ask.resource += cluster::kSharedSuffix;
    ask.memory_milli = 0;
  }
  if (ask.resource != cluster::kGpuResource) return;
  ask.memory_mib = row.number("slicefit_share_mib", hardware::kMaxCardMemoryMib, 0);
  if (ask.memory_mib > 0) ask.memory_milli = 0;
  ask.core_milli = static_cast<int>(row.number("slicefit_core_milli", cluster::kCardMilli, 0));
}

base::Shared<cluster::Timing> read_timing(const Row& row) {
  // Accounting tools write 0 for "none".
  const auto seconds = [&](std::string_view column) {
    const auto value = row.seconds(column);
    if (value && *value < 0) throw row.error(column, "a run time cannot be negative");
    return value == 0.0 ? std::nullopt : value;
  };
  cluster::Timing timing{.limit_seconds = seconds("deadline_seconds"),
                         .expected_seconds = seconds("expected_seconds"),
                         .workload = cluster::workload_key(row.text("workload"))};
  if (!timing.limit_seconds && !timing.expected_seconds && timing.workload.empty()) return {};
  return timing;
}

cluster::Pod read_pod(const Row& row) {
  using Limits = std::numeric_limits<std::int32_t>;
  cluster::Pod pod{.ref = {.name = std::string(row.required("name"))},
                   .request = {.host = read_host(row)},
                   .class_name = std::string(row.text("class")),
                   .team = std::string(row.text("team")),
                   .priority = row.number("priority", Limits::max(), 0, Limits::min())};
  pod.gang.name = row.text("gang");
  pod.timing = read_timing(row);
  pod.controller = cluster::Controller::job;  // Any trace pod may move.
  if (auto ask = read_ask(row)) {
    refine(row, *ask);
    pod.shares_time = ask->memory_milli > 0;
    pod.request.asks.push_back(std::move(*ask));
    std::vector<std::string> models;
    std::ranges::transform(base::split(row.text("gpu_spec"), "|,"), std::back_inserter(models),
                           hardware::model_key);
    std::ranges::sort(models);
    models.erase(std::unique(models.begin(), models.end()), models.end());
    if (!models.empty()) pod.request.filter.edit().models = std::move(models);
  }
  return pod;
}

Arrival read_times(const Row& row, std::size_t index) {
  const auto begins = row.seconds("creation_time");
  if (!begins) throw row.error("creation_time", "the cell is empty, and this mode goes by it");
  const double ends = row.seconds("deletion_time").value_or(kNever);
  if (ends < *begins) throw row.error("deletion_time", "it is before creation_time");
  const double waited = row.seconds("waited_seconds").value_or(0);
  if (waited < 0) throw row.error("waited_seconds", "a wait cannot be negative");
  return {index, 0, *begins, ends, waited};
}

/// A recording names a gang as its pods do, and names come again: for a retry, or for the next run.
/// So a pod that comes once a member has ended begins a new gang.
void split_runs(std::vector<cluster::Pod>& pods, const std::vector<Arrival>& arrivals) {
  std::unordered_map<std::string, std::pair<int, double>> runs;
  for (const Arrival& each : arrivals) {
    std::string& name = pods[each.row].gang.name;
    if (name.empty()) continue;
    auto& [run, first_end] = runs.try_emplace(name, 0, kNever).first->second;
    if (each.begins >= first_end) std::tie(run, first_end) = std::pair(run + 1, kNever);
    if (each.ends > each.begins) first_end = std::min(first_end, each.ends);
    if (run > 0) name += fmt::format("\n{}", run);
  }
}

}  // namespace

Workload parse_pods(std::string_view text, std::string source, Mode mode) {
  std::vector<std::string_view> columns{"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"};
  if (mode != Mode::fill) columns.emplace_back("creation_time");
  const CsvTable table(text, std::move(source), columns);
  std::vector<cluster::Pod> pods;
  pods.reserve(table.rows().size());
  std::vector<Arrival> arrivals;
  std::unordered_map<std::string_view, std::size_t> by_id;
  for (const Row& row : table.rows()) {
    const std::string_view id = row.text("slicefit_id");
    const std::size_t at =
        id.empty() ? pods.size() : by_id.try_emplace(id, pods.size()).first->second;
    pods.resize(std::max(pods.size(), at + 1));
    arrivals.resize(pods.size());
    pods[at] = read_pod(row);
    arrivals[at] = mode == Mode::fill ? Arrival{at} : read_times(row, at);
  }
  std::ranges::sort(arrivals, {},
                    [](const Arrival& each) { return std::pair(each.begins, each.row); });
  if (mode != Mode::fill && std::ranges::count(table.columns(), "slicefit_id") > 0)
    split_runs(pods, arrivals);
  return {mode, std::make_shared<const std::vector<cluster::Pod>>(std::move(pods)),
          std::move(arrivals)};
}

Workload read_pods(const std::filesystem::path& path, Mode mode) {
  return parse_pods(base::read_text(path, kMaxTraceBytes), path.string(), mode);
}

}  // namespace slicefit::replay
