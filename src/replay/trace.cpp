#include "slicefit/replay/trace.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <map>

#include <fmt/format.h>

#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/hardware/topo_matrix.hpp"
#include "slicefit/replay/csv.hpp"

namespace slicefit::replay {
namespace {

using base::InputError;
using cluster::Card;
using cluster::CardMode;
using Row = CsvTable::Row;

constexpr std::size_t kMaxFileBytes = 256 * base::kMiB;
constexpr std::int64_t kMaxCpuMilli = 1'000'000'000;
constexpr std::int64_t kMaxMemoryMib = 1'000'000'000;

/// Runs `read`, and blames its failure on one cell.
template <class Read>
auto in_cell(const Row& row, std::string_view column, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw row.error(column, error.what());
  }
}

cluster::Host read_host(const Row& row) {
  if (row.number("slicefit_version", 1'000'000, kTraceVersion, 1) > kTraceVersion) {
    throw row.error("slicefit_version", "the file was written by a newer slicefit");
  }
  return {row.number("cpu_milli", kMaxCpuMilli),
          row.number("memory_mib", kMaxMemoryMib) * static_cast<std::int64_t>(base::kMiB)};
}

void apply_layout(Card& card, const std::string& layout, cluster::Stack stack) {
  const std::string text = base::lower(layout);
  if (text.empty() || text == "none") return;
  if (card.model->mig.profiles.empty()) {
    throw InputError(
        fmt::format("model {} has no MIG that slicefit knows of; name it in full, as in A100-80GB",
                    base::quote(card.product)));
  }
  if (text == "dynamic") {
    if (stack == cluster::Stack::stock) throw InputError("the stock plugin has no dynamic MIG");
    card.mode = CardMode::dynamic_mig;
    return;
  }
  std::vector<const hardware::MigProfile*> profiles;
  for (const std::string& name : base::split(text, " "))
    profiles.push_back(&require_profile(card, name));
  const auto starts =
      profiles.size() <= cluster::kMaxPartitions ? hardware::arrange(profiles) : std::nullopt;
  if (!starts) {
    throw InputError(fmt::format("{} does not fit on one {}", base::quote(layout), card.model->id));
  }
  card.mode = CardMode::partitioned;
  for (std::size_t at = 0; at < profiles.size(); ++at) {
    card.partitions.push_back(mig_partition(card, *profiles[at], (*starts)[at]));
  }
}

void apply_mig(cluster::Node& node, std::string_view cell) {
  std::vector<std::string> layouts(1);
  for (const char c : cell) {
    if (c == '|') {
      layouts.emplace_back();
    } else {
      layouts.back() += c;
    }
  }
  if (layouts.size() != 1 && layouts.size() != node.cards.size()) {
    throw InputError(fmt::format("{} layouts for {} cards; give one for each card, or one for all",
                                 layouts.size(), node.cards.size()));
  }
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    apply_layout(node.cards[card], std::string(base::trim(layouts[card % layouts.size()])),
                 node.stack);
  }
}

cluster::Stack read_stack(const Row& row) {
  const std::string name = base::lower(row.text("stack"));
  if (name == "stock") return cluster::Stack::stock;
  if (name.empty() || name == "enforced") return cluster::Stack::enforced;
  throw row.error("stack", fmt::format("{} is neither stock nor enforced", base::quote(name)));
}

cluster::Node read_node(const Row& row, const hardware::Catalogue& catalogue) {
  cluster::Node node{.name = std::string(row.required("sn")),
                     .allocatable = read_host(row),
                     .stack = read_stack(row),
                     .clique = std::string(row.text("clique"))};
  const auto cards = static_cast<std::size_t>(row.number("gpu", hardware::kMaxCards));
  if (cards == 0) {
    node.stack = cluster::Stack::none;
    return node;
  }
  Card card = cluster::make_card({}, row.required("model"), catalogue);
  card.memory_mib = row.number("gpu_memory_mib", hardware::kMaxCardMemoryMib, card.memory_mib);
  if (node.stack == cluster::Stack::stock) card.mode = CardMode::whole_only;
  for (std::size_t index = 0; index < cards; ++index) {
    card.uuid = fmt::format("GPU-{}-{}", node.name, index);
    node.cards.push_back(card);
  }
  in_cell(row, "mig", [&] { apply_mig(node, row.text("mig")); });
  return node;
}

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

cluster::Pod read_pod(const Row& row) {
  using Limits = std::numeric_limits<std::int32_t>;
  cluster::Pod pod{
      .ref = {.uid = std::to_string(row.line()), .name = std::string(row.required("name"))},
      .request = {.host = read_host(row)},
      .class_name = std::string(row.text("class")),
      .team = std::string(row.text("team")),
      .priority = row.number("priority", Limits::max(), 0, Limits::min())};
  if (auto ask = read_ask(row)) {
    pod.request.asks.push_back(std::move(*ask));
    auto& models = pod.request.filter.models;
    std::ranges::transform(base::split(row.text("gpu_spec"), "|,"), std::back_inserter(models),
                           hardware::model_key);
    std::ranges::sort(models);
    models.erase(std::unique(models.begin(), models.end()), models.end());
  }
  return pod;
}

}  // namespace

std::vector<cluster::NodePtr> parse_nodes(std::string_view text, std::string source,
                                          const hardware::Catalogue& catalogue,
                                          const TopologyLoader& load_topology) {
  constexpr std::array<std::string_view, 5> kColumns{"sn", "cpu_milli", "memory_mib", "gpu",
                                                     "model"};
  const CsvTable table(text, source, kColumns);
  if (table.rows().empty()) throw InputError(fmt::format("{}: no nodes below the header", source));
  std::map<std::string, std::size_t> line_of;
  std::map<std::string, hardware::Topology> topologies;
  hardware::FabricCache fabrics;
  std::vector<cluster::NodePtr> nodes;
  for (const Row& row : table.rows()) {
    cluster::Node node = read_node(row, catalogue);
    if (const auto [first, added] = line_of.emplace(node.name, row.line()); !added) {
      throw row.error("sn",
                      fmt::format("{} is also on line {}", base::quote(node.name), first->second));
    }
    if (const std::string name(row.text("topology")); !name.empty() && !node.cards.empty()) {
      if (!topologies.contains(name)) {
        topologies.emplace(name, in_cell(row, "topology", [&] { return load_topology(name); }));
      }
      const hardware::Topology& topology = topologies.at(name);
      if (topology.gpus() != node.cards.size()) {
        throw row.error("topology",
                        fmt::format("{} shows {} GPUs, but the node has {}", base::quote(name),
                                    topology.gpus(), node.cards.size()));
      }
      node.fabric = fabrics.get(topology, node.cards.front().model->nvlink_gb_per_s);
    }
    nodes.push_back(seal(std::move(node)));
  }
  return nodes;
}

std::vector<cluster::NodePtr> read_nodes(const std::filesystem::path& path,
                                         const hardware::Catalogue& catalogue) {
  const auto load = [&](const std::string& name) {
    std::error_code error;
    const auto beside = path.parent_path() / name;
    const bool use_beside = exists(beside, error) || !std::filesystem::exists(name, error);
    return hardware::read_topo_matrix(use_beside ? beside : std::filesystem::path(name));
  };
  return parse_nodes(base::read_text(path, kMaxFileBytes), path.string(), catalogue, load);
}

std::vector<cluster::Pod> parse_pods(std::string_view text, std::string source) {
  constexpr std::array<std::string_view, 5> kColumns{"name", "cpu_milli", "memory_mib", "num_gpu",
                                                     "gpu_milli"};
  const CsvTable table(text, std::move(source), kColumns);
  std::vector<cluster::Pod> pods;
  pods.reserve(table.rows().size());
  std::ranges::transform(table.rows(), std::back_inserter(pods), read_pod);
  return pods;
}

std::vector<cluster::Pod> read_pods(const std::filesystem::path& path) {
  return parse_pods(base::read_text(path, kMaxFileBytes), path.string());
}

}  // namespace slicefit::replay
