#include "slicefit/replay/trace_writer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "slicefit/base/http.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/cluster/levels.hpp"
#include "slicefit/hardware/topo_matrix.hpp"

#include "layout/mig_pools.hpp"
#include "traces/trace_columns.hpp"

namespace slicefit::replay {
namespace {

namespace fs = std::filesystem;
using cluster::Card;

constexpr auto kMiB = static_cast<std::int64_t>(base::kMiB);

std::string text_cell(std::string_view text) { return csv_cell(base::printable(text)); }

template <class Number>
std::string unless_zero(Number number) {
  return number == 0 ? "" : fmt::to_string(number);
}

/// One entry for all cards if they agree, and else one for each.
template <class Entry>
std::string per_card(const cluster::Node& node, Entry entry) {
  std::vector<std::string> entries;
  std::ranges::transform(node.cards, std::back_inserter(entries), entry);
  if (!entries.empty() && std::ranges::count(entries, entries.front()) == std::ssize(entries)) {
    entries.resize(1);
  }
  return fmt::to_string(fmt::join(entries, "|"));
}

std::string layout_text(const Card& card) {
  if (card.mode == cluster::CardMode::dynamic_mig) return "dynamic";
  if (!in_mig_mode(card)) return {};
  std::vector<std::string_view> profiles;
  std::ranges::transform(card.partitions, std::back_inserter(profiles),
                         [](const auto& each) -> std::string_view { return each.profile; });
  return fmt::to_string(fmt::join(profiles, " "));
}

std::string replicas_text(const Card& card) {
  if (card.partitions.empty()) return {};
  const int replicas =
      std::ranges::max(card.partitions, {}, &cluster::Partition::replicas).replicas;
  return replicas > 1 ? fmt::to_string(replicas) : "";
}

std::string domain_text(const cluster::Node& node) {
  std::string text;
  for (const std::string& level : cluster::trace_levels()) text += domain_of(node, level) + "/";
  text.resize(text.find_last_not_of('/') + 1);
  return text;
}

std::string node_row(const cluster::Node& node, std::string_view topology) {
  const auto own_memory = std::ranges::find_if(
      node.cards, [](const Card& card) { return card.memory_mib != card.model->memory_mib; });
  const bool one_model = per_card(node, &Card::product).find('|') == std::string::npos;
  return fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{},{},{}\n", text_cell(node.name), node.allocatable.cpu_milli,
      node.allocatable.memory_bytes / kMiB, node.cards.size(),
      text_cell(per_card(node, &Card::product)), topology,
      node.stack == cluster::Stack::stock ? "stock" : "", text_cell(mig_cell(node)),
      own_memory != node.cards.end() && one_model ? fmt::to_string(own_memory->memory_mib) : "",
      text_cell(node.clique), per_card(node, replicas_text), kTraceVersion,
      text_cell(domain_text(node)));
}

}  // namespace

std::string mig_cell(const cluster::Node& node) { return per_card(node, layout_text); }

std::vector<base::TextFile> node_files(const fs::path& folder,
                                       std::span<const cluster::NodePtr> nodes) {
  std::vector<base::TextFile> files;
  std::map<hardware::Topology, std::string> names;
  std::string text =
      "sn,cpu_milli,memory_mib,gpu,model,topology,stack,mig,gpu_memory_mib,clique,"
      "slicefit_replicas,slicefit_version,domain\n";
  for (const auto& node : nodes) {
    std::string_view topology;
    if (node->fabric) {
      const auto [slot, added] = names.try_emplace(
          node->fabric->topology(), fmt::format("topology-{}.txt", names.size() + 1));
      if (added) files.push_back({folder / slot->second, topo_matrix_text(slot->first)});
      topology = slot->second;
    }
    text += node_row(*node, topology);
  }
  files.push_back({folder / kNodesFile, std::move(text)});
  return files;
}

std::string with_mig_cells(const fs::path& from, const fs::path& to,
                           std::span<const cluster::NodePtr> nodes) {
  const CsvTable table(base::read_text(from, kMaxTraceBytes), from.string(), kNodeColumns);
  std::vector<std::string> columns = table.columns();
  if (std::ranges::count(columns, "mig") == 0) columns.emplace_back("mig");
  std::map<std::string_view, const cluster::Node*> by_name;
  for (const auto& node : nodes) by_name[node->name] = node.get();
  std::string text;
  const auto add_line = [&](std::vector<std::string> cells) {
    for (std::string& cell : cells) cell = csv_cell(cell);
    text += fmt::format("{}\n", fmt::join(cells, ","));
  };
  add_line(columns);
  for (const CsvTable::Row& row : table.rows()) {
    std::vector<std::string> cells = row.cells();
    cells.resize(columns.size());
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (columns[at] == "mig" && by_name.contains(row.text("sn"))) {
        cells[at] = mig_cell(*by_name.at(row.text("sn")));
      } else if (columns[at] == "topology" && !cells[at].empty() &&
                 fs::path(cells[at]).is_relative()) {
        cells[at] = fs::proximate(topology_path(from, cells[at]), fs::absolute(to).parent_path());
      }
    }
    add_line(std::move(cells));
  }
  return text;
}

std::string pods_header() {
  return "slicefit_id,name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,mig_profile,team,class,"
         "priority,slicefit_share_mib,slicefit_core_milli,slicefit_replica,slicefit_version,"
         "gang,expected_seconds,deadline_seconds,workload,creation_time,deletion_time\n";
}

std::string to_csv(const PodRow& row) {
  const cluster::Ask ask =
      row.request.asks.empty() ? cluster::Ask{.count = 0} : row.request.asks.front();
  std::string_view profile = ask.profile();
  const bool replica = ask.resource.ends_with(cluster::kSharedSuffix);
  if (replica && !profile.empty()) profile.remove_suffix(cluster::kSharedSuffix.size());
  return fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n",
      row.id.empty() ? "" : "u" + base::url_escape(row.id), text_cell(row.name),
      row.request.host.cpu_milli, (row.request.host.memory_bytes + kMiB - 1) / kMiB, ask.count,
      profile.empty() ? fmt::to_string(ask.count == 0 ? 0 : row.gpu_milli) : "",
      text_cell(fmt::to_string(fmt::join(row.request.filter->models, "|"))), text_cell(profile),
      text_cell(row.team), text_cell(row.class_name), unless_zero(row.priority),
      unless_zero(ask.memory_mib), unless_zero(ask.core_milli), replica ? "1" : "", kTraceVersion,
      text_cell(row.gang), unless_zero(row.expected_seconds.value_or(0)),
      unless_zero(row.deadline_seconds.value_or(0)), text_cell(row.workload), row.begins,
      row.ends ? fmt::to_string(*row.ends) : "");
}

std::string pods_csv(std::span<const PodRow> rows) {
  const bool has_waits = std::ranges::count(rows, 0, &PodRow::waited_seconds) < std::ssize(rows);
  std::string text = pods_header();
  if (has_waits) text.insert(text.size() - 1, ",waited_seconds");
  for (const PodRow& row : rows) {
    text += to_csv(row);
    if (has_waits) text.insert(text.size() - 1, fmt::format(",{}", row.waited_seconds));
  }
  return text;
}

}  // namespace slicefit::replay
