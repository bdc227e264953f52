// Nodes that describe their cards in the `slicefit.io/inventory` annotation. See docs/formats.md.
#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/names.hpp"

#include "readers.hpp"

namespace slicefit::kube {
namespace {

using cluster::Card;
using cluster::CardMode;

constexpr int kInventoryVersion = 1;
constexpr int kMaxNumaDomain = 4095;

void read_instances(const Field& list, Card& card) {
  card.mode = CardMode::partitioned;
  hardware::SliceMask used = 0;
  for (const Field& instance : list.items()) {
    const auto& profile = require_profile(card, instance["profile"].required_text());
    const auto start = static_cast<int>(instance["start"].integer(0, hardware::kMaxSlices - 1));
    if (((legal_starts(profile, used) >> start) & 1) == 0 ||
        card.partitions.size() == cluster::kMaxPartitions) {
      throw instance.error(fmt::format("{} cannot start at slice {} here", profile.name, start));
    }
    used |= slices_of(profile, start);
    card.partitions.push_back(mig_partition(card, profile, start));
  }
}

Card read_card(const Field& entry, const hardware::Catalogue& catalogue) {
  Card card =
      cluster::make_card(entry["uuid"].required_text(), entry["model"].required_text(), catalogue);
  card.memory_mib = entry["memoryMiB"].integer(1, hardware::kMaxCardMemoryMib, card.memory_mib);
  card.healthy = entry["healthy"].flag(true);
  const Field mig = entry["mig"];
  if (!mig.present()) return card;
  if (card.model->mig.profiles.empty()) {
    throw mig.error(fmt::format("no MIG geometry is known for {}", base::quote(card.product)));
  }
  if (mig.json().is_array()) {
    read_instances(mig, card);
  } else if (mig.json() == "dynamic") {
    card.mode = CardMode::dynamic_mig;
  } else {
    throw mig.error("expected \"dynamic\" or a list of instances");
  }
  return card;
}

hardware::Topology read_topology(const Field& inventory, const std::vector<Field>& cards) {
  std::vector<std::string> nics;
  for (const Field& nic : inventory["nics"].items()) nics.push_back(nic.required_text());
  if (nics.size() > hardware::kMaxNics) {
    throw inventory["nics"].error(fmt::format("more than the limit of {}", hardware::kMaxNics));
  }
  hardware::Topology topology(cards.size(), std::move(nics));
  for (std::size_t a = 0; a < cards.size(); ++a) {
    topology.set_numa(a, static_cast<int>(cards[a]["numa"].integer(0, kMaxNumaDomain, 0)));
    for (std::size_t b = 0; b < a; ++b) {
      if (topology.numa(a) == topology.numa(b)) topology.set_link(a, b, {hardware::Path::node});
    }
  }
  const auto last = static_cast<std::int64_t>(topology.devices()) - 1;
  for (const Field& link : inventory["links"].items()) {
    const auto a = static_cast<std::size_t>(link["a"].integer(0, last));
    const auto b = static_cast<std::size_t>(link["b"].integer(0, last));
    const auto code = hardware::parse_link(link["code"].required_text());
    if (!code) throw link["code"].error("expected NV<count>, PIX, PXB, PHB, NODE or SYS");
    if (a == b) throw link.error("joins a device to itself");
    topology.set_link(a, b, *code);
  }
  return topology;
}

Json card_json(const Card& card) {
  Json entry{{"uuid", card.uuid}, {"model", card.product}, {"healthy", card.healthy}};
  if (card.memory_mib > 0) entry["memoryMiB"] = card.memory_mib;
  if (card.mode == CardMode::dynamic_mig) entry["mig"] = "dynamic";
  if (card.mode == CardMode::partitioned) entry["mig"] = Json::array();
  for (const cluster::Partition& partition : card.partitions) {
    entry["mig"].push_back({{"profile", partition.profile}, {"start", partition.start}});
  }
  return entry;
}

}  // namespace

void read_inventory(std::string_view annotation, NodeContext& context, cluster::Node& node) {
  Json json;
  try {
    json = parse_json(annotation);
  } catch (const base::InputError& error) {
    throw base::InputError(fmt::format("{}: {}", kInventoryAnnotation, error.what()));
  }
  const Field inventory(json, std::string(kInventoryAnnotation));
  if (const auto version = inventory["version"].integer(1, 1'000'000);
      version != kInventoryVersion) {
    throw inventory["version"].error(
        fmt::format("{} is newer than this slicefit, which reads {}", version, kInventoryVersion));
  }
  const std::vector<Field> cards = inventory["cards"].items();
  if (!inventory["cards"].present()) throw inventory["cards"].error("missing");
  if (cards.size() > hardware::kMaxCards) {
    throw inventory["cards"].error(fmt::format("more than the limit of {}", hardware::kMaxCards));
  }
  for (const Field& entry : cards) {
    Card card = read_card(entry, *context.catalogue);
    if (std::ranges::count(node.cards, card.uuid, &Card::uuid) > 0) {
      throw entry["uuid"].error(fmt::format("{} is listed twice", base::quote(card.uuid)));
    }
    node.cards.push_back(std::move(card));
  }
  node.stack = cluster::Stack::enforced;
  if (inventory["clique"].present()) node.clique = inventory["clique"].text();
  if (inventory["links"].present() && !cards.empty()) {
    node.fabric = context.fabrics.get(read_topology(inventory, cards),
                                      node.cards.front().model->nvlink_gb_per_s);
  }
}

std::string inventory_json(const cluster::Node& node) {
  Json inventory{{"version", kInventoryVersion}, {"cards", Json::array()}};
  for (const Card& card : node.cards) inventory["cards"].push_back(card_json(card));
  if (!node.clique.empty()) inventory["clique"] = node.clique;
  if (!node.fabric) return dump(inventory);
  const hardware::Topology& topology = node.fabric->topology();
  inventory["nics"] = topology.nics();
  inventory["links"] = Json::array();
  for (std::size_t a = 0; a < topology.devices(); ++a) {
    if (a < topology.gpus()) inventory["cards"][a]["numa"] = topology.numa(a);
    for (std::size_t b = a + 1; b < topology.devices(); ++b) {
      inventory["links"].push_back({{"a", a}, {"b", b}, {"code", to_string(topology.link(a, b))}});
    }
  }
  return dump(inventory);
}

}  // namespace slicefit::kube
