#include "slicefit/replay/sacct.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"
#include "slicefit/replay/csv.hpp"

#include "traces/gres.hpp"

namespace slicefit::replay {
namespace {

constexpr std::int64_t kMostNodesOfAJob = 10'000;
constexpr std::size_t kMostSlurmPods = 2'000'000;
constexpr std::array<std::string_view, 3> kSacctColumns{"jobid", "submit", "alloctres"};

/// What a job was given, over all its nodes.
struct Tres {
  std::int64_t cpus = 0;
  std::int64_t memory_mib = 0;
  std::int64_t nodes = 1;
  std::map<std::string, std::int64_t> gpus{};  ///< By type; under the empty one, those of none.
  bool has_shards = false;
};

/// "62.50G"; without a unit it is MiB.
std::optional<std::int64_t> parse_slurm_memory(std::string_view text) {
  double amount = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  const std::string_view unit(end, text.data() + text.size());
  const std::size_t power = unit.empty() ? 1 : std::string_view("kmgtp").find(unit);
  if (error != std::errc() || unit.size() > 1 || power == std::string_view::npos)
    return std::nullopt;
  const double mib = std::ldexp(amount, 10 * (static_cast<int>(power) - 1));
  return mib >= 0 && mib < 1e12 ? std::optional(std::llround(mib)) : std::nullopt;
}

Tres read_tres(const CsvTable::Row& row) {
  constexpr std::string_view kTyped = "gres/gpu:";
  Tres tres;
  for (const std::string& item : base::split(base::lower(row.text("alloctres")), ",")) {
    const std::size_t equals = item.rfind('=');
    const std::string name = item.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : item.substr(equals + 1);
    const auto amount = name == "mem" ? parse_slurm_memory(value) : base::parse_integer(value);
    tres.has_shards = tres.has_shards || name.starts_with("gres/shard") || name == "gres/mps";
    std::int64_t* own = nullptr;
    if (name == "cpu") own = &tres.cpus;
    if (name == "mem") own = &tres.memory_mib;
    if (name == "node") own = &tres.nodes;
    if (name == "gres/gpu" || name.starts_with(kTyped))
      own = &tres.gpus[name.substr(std::min(name.size(), kTyped.size()))];
    // A table that is not parsable cuts a long cell short, and marks that with a plus.
    if (value.empty() || item.ends_with('+') || (own != nullptr && !(amount >= 0 && amount < 1e12)))
      throw row.error("alloctres", fmt::format("{} is not a resource and its amount, as in cpu=8",
                                               base::quote(item)));
    if (own != nullptr) *own = *amount;
  }
  if (tres.nodes < 1 || tres.nodes > kMostNodesOfAJob)
    throw row.error("alloctres", fmt::format("a job has 1 to {} nodes", kMostNodesOfAJob));
  // The untyped count is that of all types together.
  for (const auto& [type, count] : std::map(tres.gpus)) tres.gpus[""] -= type.empty() ? 0 : count;
  std::erase_if(tres.gpus, [](const auto& each) { return each.second <= 0; });
  return tres;
}

/// True for a cell that has no figure, as for a time that has not come.
bool is_unset(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kWords{
      "", "none", "unknown", "unlimited", "partition_limit", "invalid"};
  return std::ranges::count(kWords, base::lower(cell)) > 0;
}

/// From "[DD-]HH:MM:SS" or "MM:SS" in `column`, or else from the number in its raw twin.
std::optional<double> read_span(const CsvTable::Row& row, const std::string& column,
                                std::int64_t raw_unit_seconds) {
  constexpr std::int64_t kMost = 4'000'000'000;
  if (const std::string raw = column + "raw"; !is_unset(row.text(raw)))
    return static_cast<double>(row.number(raw, kMost) * raw_unit_seconds);
  const std::string_view cell = row.text(column);
  if (is_unset(cell)) return std::nullopt;
  const std::vector<std::string> parts = base::split(cell, "-:");
  const auto colons = static_cast<std::size_t>(std::ranges::count(cell, ':'));
  const bool has_days = cell.find('-') < cell.find(':');
  bool is_good =
      colons >= (has_days ? 2 : 1) && colons <= 2 && parts.size() == colons + (has_days ? 2 : 1);
  double seconds = 0;
  for (std::size_t at = 0; is_good && at < parts.size(); ++at) {
    const std::int64_t number = base::parse_integer(parts[at]).value_or(-1);
    is_good = number >= 0 && number <= kMost;
    seconds = seconds * (has_days && at == 1 ? 24 : 60) + static_cast<double>(number);
  }
  if (is_good) return seconds;
  throw row.error(column, fmt::format("{} is not a time such as 1-12:00:00", base::quote(cell)));
}

bool is_running(const CsvTable::Row& row) {
  const std::string state = base::lower(row.text("state"));
  return row.has("end") ? is_unset(row.text("end")) : state == "running" || state == "suspended";
}

/// How long it has run; nothing if it still does, and that is not known.
std::optional<double> read_run_time(const CsvTable::Row& row) {
  // The times have no zone, so only this is right across a change of the clocks.
  if (const auto elapsed = read_span(row, "elapsed", 1); elapsed || is_running(row)) return elapsed;
  if (!row.has("start") || !row.has("end"))
    throw row.error("elapsed", "the header needs this column, or Start and End");
  const std::int64_t seconds = row.time("end") - row.time("start");
  if (seconds < 0) throw row.error("end", "it is before Start; have sacct print Elapsed too");
  return static_cast<double>(seconds);
}

class SacctReader {
 public:
  SacctReader(std::span<const cluster::NodePtr> nodes,
              const std::map<std::string, std::string>& models)
      : types_(nodes, models) {}

  void add(const CsvTable::Row& row) {
    const std::string id(row.required("jobid"));
    // Several outputs may have been put in one file, or a remark below them.
    if (base::lower(id) == "jobid" ||
        std::ranges::count(row.cells(), "") + 1 == std::ssize(row.cells()))
      return;
    if (id.front() < '0' || id.front() > '9' || row.text("submit").empty())
      throw row.error("jobid", "this is no whole row of a job; does a cell have a line break?");
    if (id.find('.') != std::string::npos) return;  // A step lies within its job.
    const Tres tres = read_tres(row);
    const bool has_started =
        !row.text("alloctres").empty() && !(row.has("start") && is_unset(row.text("start")));
    if (!has_started || tres.gpus.empty()) {
      left_out_[id] = !has_started      ? "never started"
                      : tres.has_shards ? "with shards or MPS, whose size Slurm does not record"
                                        : "without GPUs";
      return;
    }
    PodRow job{.team = std::string(row.text(row.text("account").empty() ? "user" : "account")),
               .deadline_seconds = read_span(row, "timelimit", 60),
               .begins = static_cast<double>(row.time("submit"))};
    if (const auto seconds = read_run_time(row)) job.ends = job.begins + *seconds;
    if (row.has("start"))
      job.waited_seconds = std::max(0.0, static_cast<double>(row.time("start")) - job.begins);
    if (is_running(row)) running_.insert(id);
    if (!is_running(row)) running_.erase(id);
    if (!row.text("jobname").empty())
      job.workload = fmt::format("{}/{}", row.text("user"), row.text("jobname"));
    std::vector<PodRow>& pods = runs_[{id, row.time("submit"), std::string(row.text("start"))}];
    pods_ -= pods.size();
    pods = pods_of(row, job, tres);
    if ((pods_ += pods.size()) > kMostSlurmPods)
      throw row.error("jobid", fmt::format("more than the limit of {} pods", kMostSlurmPods));
  }

  SlurmJobs finish() {
    SlurmJobs jobs;
    std::map<std::string_view, int> runs_of;
    for (auto& [key, pods] : runs_) {
      const std::string& id = std::get<0>(key);
      left_out_.erase(id);
      const int run = ++runs_of[id];
      const std::string name = run > 1 ? fmt::format("{}-run{}", id, run) : id;
      for (std::size_t at = 0; at < pods.size(); ++at) {
        PodRow& pod = jobs.pods.emplace_back(std::move(pods[at]));
        pod.name = pods.size() > 1
                       ? fmt::format("{}-{:0{}}", name, at, fmt::to_string(pods.size() - 1).size())
                       : name;
        if (pods.size() > 1) pod.gang = name;
      }
    }
    std::ranges::sort(jobs.pods, {},
                      [](const PodRow& pod) { return std::tie(pod.begins, pod.name); });
    std::map<std::string_view, double> counts;
    for (const auto& [id, why] : left_out_) ++counts[why];
    for (const auto& [why, count] : counts)
      jobs.notes.push_back(fmt::format("left out: {} {}", base::counted(count, "job"), why));
    if (!running_.empty())
      jobs.notes.push_back(fmt::format(
          "still running: {}. Such a job lasts as long as its Elapsed, or else has no end",
          base::counted(static_cast<double>(running_.size()), "job")));
    for (const std::string& type : types_.unknown())
      jobs.notes.push_back(fmt::format(
          "the GPU type {} fits no card of the nodes; --gres TYPE=MODEL says which it is",
          base::quote(type)));
    return jobs;
  }

 private:
  /// One for each node, and at least one for each type of GPU.
  std::vector<PodRow> pods_of(const CsvTable::Row& row, const PodRow& job, const Tres& tres) {
    std::int64_t gpus = 0;
    for (const auto& [type, count] : tres.gpus) gpus += count;
    std::vector<PodRow> pods;
    for (const auto& [type, count] : tres.gpus) {
      const Gres& gres = types_.of(type);
      const std::int64_t parts = std::clamp<std::int64_t>(
          std::llround(1.0 * static_cast<double>(tres.nodes * count) / static_cast<double>(gpus)),
          1, count);
      if (count > parts * cluster::kMaxPodDevices)
        throw row.error("alloctres", fmt::format("more than the limit of {} GPUs on a node",
                                                 cluster::kMaxPodDevices));
      for (std::int64_t part = 0; part < parts; ++part) {
        cluster::Ask ask{.count = static_cast<int>((count + parts - 1 - part) / parts)};
        if (!gres.profile.empty()) ask.resource = cluster::mig_resource(gres.profile);
        pods.emplace_back(job).request = {.asks = {ask},
                                          .filter = cluster::CardFilter{.models = gres.models}};
      }
    }
    pods.resize(std::max(pods.size(), static_cast<std::size_t>(tres.nodes)), job);
    for (PodRow& pod : pods)
      pod.request.host = {tres.cpus * 1000 / std::ssize(pods), tres.memory_mib / std::ssize(pods)
                                                                   << 20};
    return pods;
  }

  GresTypes types_;
  /// By id, submission and start. A job that was queued again has several.
  std::map<std::tuple<std::string, std::int64_t, std::string>, std::vector<PodRow>> runs_;
  std::size_t pods_ = 0;
  std::set<std::string> running_;
  std::map<std::string, std::string_view> left_out_;  ///< Why, by id.
};

}  // namespace

SlurmJobs read_sacct(const std::filesystem::path& path, std::span<const cluster::NodePtr> nodes,
                     const std::map<std::string, std::string>& models) {
  SacctReader reader(nodes, models);
  CsvTable::each_row(path, kSacctColumns, [&](const CsvTable::Row& row) { reader.add(row); });
  SlurmJobs jobs = reader.finish();
  if (!jobs.pods.empty()) return jobs;
  throw base::InputError(
      fmt::format("{}: no job in it ran on GPUs; AllocTRES shows them only if "
                  "AccountingStorageTRES has gres/gpu",
                  path.string()));
}

}  // namespace slicefit::replay
