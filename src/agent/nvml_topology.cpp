#include "nvml_topology.hpp"

#include <fstream>
#include <optional>
#include <set>

#include <fmt/core.h>

namespace slicefit::agent::nvml {
namespace {

using hardware::Link;
using hardware::Path;

/// Where one card sits, and where its live NVLinks end.
struct Ports {
  PciInfo pci{};
  int switch_links = 0;
  std::vector<std::string> peers{};  ///< A PCI address for each link.
};

/// As sysfs spells it. NVML's own text has a wider domain, and capitals.
std::string address_of(const PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

Ports read_ports(const Library& library, Device card) {
  const auto absent = {kInvalidArgument, kNotSupported, kFunctionNotFound};
  Ports ports;
  library.call(kPci, card, &ports.pci);
  for (unsigned link = 0; link < kMostLinks; ++link) {
    unsigned state = 0;
    if (!library.ask(absent, kLinkState, card, link, &state) || state != kLinkUp) continue;
    unsigned type = 0;
    PciInfo remote{};
    if (library.ask(absent, kRemoteType, card, link, &type) && type == kRemoteIsSwitch) {
      ++ports.switch_links;
    } else if (library.ask(absent, kRemotePci, card, link, &remote)) {
      ports.peers.push_back(address_of(remote));
    }
  }
  return ports;
}

int nvlinks_between(const Ports& a, const Ports& b) {
  const auto direct = static_cast<int>(std::ranges::count(a.peers, address_of(b.pci)));
  return direct + std::min(a.switch_links, b.switch_links);
}

Path pcie_path(const Library& library, Device a, Device b) {
  unsigned level = 0;
  if (!library.ask({kNotSupported, kFunctionNotFound}, kAncestor, a, b, &level)) return Path::sys;
  switch (level) {
    case kSameBoard:
    case kOneSwitch: return Path::pix;
    case kSeveralSwitches: return Path::pxb;
    case kHostBridge: return Path::phb;
    case kNumaNode: return Path::node;
    default: return Path::sys;
  }
}

std::optional<std::string> clique_of(const Library& library, Device card) {
  FabricInfo fabric;
  if (library.attempt(kFabric, card, &fabric) != kSuccess) return std::nullopt;
  if (fabric.state != kFabricReady || fabric.status != kSuccess) return std::nullopt;
  // A switch inside one machine gives the null UUID, which would join unrelated machines.
  if (fabric.cluster_uuid == FabricInfo{}.cluster_uuid) return std::nullopt;
  std::string uuid;
  for (std::size_t at = 0; at < fabric.cluster_uuid.size(); ++at) {
    if (at == 4 || at == 6 || at == 8 || at == 10) uuid += '-';
    uuid += fmt::format("{:02x}", fabric.cluster_uuid[at]);
  }
  return fmt::format("{}.{}", uuid, fabric.clique_id);
}

}  // namespace

Wiring read_wiring(const Library& library, std::span<const Device> cards) {
  Wiring wiring{hardware::Topology(cards.size()), std::vector<std::string>(cards.size())};
  std::vector<Ports> ports(cards.size());
  std::vector<std::size_t> sound;
  for (std::size_t card = 0; card < cards.size(); ++card) {
    if (cards[card] == nullptr) continue;
    try {
      ports[card] = read_ports(library, cards[card]);
      wiring.topology.set_numa(card, numa_domain("/sys/bus/pci/devices", ports[card].pci));
      for (const std::size_t other : sound) {
        const int nvlinks = nvlinks_between(ports[card], ports[other]);
        const Path path =
            nvlinks > 0 ? Path::nvlink : pcie_path(library, cards[card], cards[other]);
        wiring.topology.set_link(card, other, Link{path, nvlinks});
      }
      sound.push_back(card);
    } catch (const NvmlError& error) {
      wiring.faults[card] = error.what();
    }
  }
  return wiring;
}

std::string read_clique(const Library& library, std::span<const Device> cards) {
  std::set<std::string> cliques;
  for (const Device card : cards) {
    if (card == nullptr) continue;
    if (const auto clique = clique_of(library, card)) cliques.insert(*clique);
  }
  return cliques.size() == 1 ? *cliques.begin() : std::string();
}

int numa_domain(const std::filesystem::path& pci_devices, const PciInfo& pci) {
  int domain = 0;
  std::ifstream(pci_devices / address_of(pci) / "numa_node") >> domain;
  return std::max(domain, 0);
}

}  // namespace slicefit::agent::nvml
