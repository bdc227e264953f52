#include "slicefit/hardware/graph.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/connected_components.hpp>
#include <boost/graph/filtered_graph.hpp>
#include <fmt/format.h>

#include "slicefit/base/text.hpp"

namespace slicefit::hardware {
namespace {

enum class Kind : std::uint8_t { node, numa, host_bridge, pcie_switch, nic, gpu, nvswitch, clique };

struct Part {
  Kind kind = Kind::node;
  std::string label;
  std::size_t parent = 0;  ///< Towards the node on the PCIe tree; the node is its own parent.
  Path joins = Path::sys;  ///< The path between two devices whose ways up first meet here.
};

struct Wire {
  bool nvlink = false;
  std::string label;
};

using Network = boost::adjacency_list<boost::vecS, boost::vecS, boost::undirectedS, Part, Wire>;
using Vertex = Network::vertex_descriptor;
using Devices = std::vector<std::size_t>;

/// No GPU has more NVLinks than this, so a matrix that shows more in one row goes through a switch.
constexpr int kMostDirectNvlinks = 18;

bool behind_nvswitch(const Topology& topology) {
  if (topology.gpus() < 3) return false;
  const Link first = topology.link(0, 1);
  for (std::size_t a = 0; a < topology.gpus(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      if (topology.link(a, b) != first) return false;
    }
  }
  return first.nvlinks * static_cast<int>(topology.gpus() - 1) > kMostDirectNvlinks;
}

/// Splits `devices` into groups whose members are joined by PCIe paths as short as `level`.
std::vector<Devices> groups_at(const Topology& topology, const Devices& devices, Path level) {
  boost::adjacency_list<boost::vecS, boost::vecS, boost::undirectedS> near(devices.size());
  for (std::size_t a = 0; a < devices.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const Path path = topology.link(devices[a], devices[b]).path;
      if (path >= level && path != Path::nvlink) boost::add_edge(a, b, near);
    }
  }
  std::vector<std::size_t> group_of(devices.size());
  std::vector<Devices> groups(boost::connected_components(near, group_of.data()));
  for (std::size_t at = 0; at < devices.size(); ++at) groups[group_of[at]].push_back(devices[at]);
  return groups;
}

/// The devices of each NUMA domain. A NIC goes with its nearest GPU; -1 holds those near none.
std::map<int, Devices> by_numa(const Topology& topology) {
  std::map<int, Devices> domains;
  for (std::size_t gpu = 0; gpu < topology.gpus(); ++gpu)
    domains[topology.numa(gpu)].push_back(gpu);
  for (std::size_t nic = topology.gpus(); nic < topology.devices(); ++nic) {
    Link nearest;
    int domain = -1;
    for (std::size_t gpu = 0; gpu < topology.gpus(); ++gpu) {
      if (topology.link(nic, gpu) <= nearest) continue;
      nearest = topology.link(nic, gpu);
      domain = topology.numa(gpu);
    }
    domains[domain].push_back(nic);
  }
  return domains;
}

std::string dot_text(std::string_view text) {
  std::string result;
  for (const char c : base::printable(text)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result;
}

}  // namespace

struct Graph::Parts {
  struct MachineParts {
    std::vector<Vertex> devices;
    std::size_t gpus = 0;
    bool nvswitch = false;
  };

  Network network;
  std::vector<MachineParts> machines;
  std::map<std::string, Vertex> cliques;

  Vertex add_loose(Kind kind, std::string label) {
    return boost::add_vertex({kind, std::move(label), boost::num_vertices(network)}, network);
  }

  Vertex add_below(Vertex parent, Kind kind, std::string label, Path joins = Path::sys) {
    const Vertex part = boost::add_vertex({kind, std::move(label), parent, joins}, network);
    boost::add_edge(parent, part, network);
    return part;
  }

  /// Hangs `devices`, which all meet at `parent` or below, on the parts that their distances imply.
  void add_pcie(const Topology& topology, Vertex parent, const Devices& devices, Path level) {
    for (const Devices& group : groups_at(topology, devices, level)) {
      if (group.size() == 1) {
        add_device(topology, parent, group.front());
        continue;
      }
      const auto next = static_cast<Path>(static_cast<int>(level) + 1);
      const bool meets_lower = groups_at(topology, group, next).size() == 1;
      const bool bridge = level == Path::phb;
      const Vertex part = meets_lower
                              ? parent
                              : add_below(parent, bridge ? Kind::host_bridge : Kind::pcie_switch,
                                          bridge ? "host bridge" : "PCIe switch", level);
      add_pcie(topology, part, group, next);
    }
  }

  void add_device(const Topology& topology, Vertex parent, std::size_t device) {
    machines.back().devices[device] =
        device < topology.gpus()
            ? add_below(parent, Kind::gpu, fmt::format("GPU{}", device))
            : add_below(parent, Kind::nic, topology.nics()[device - topology.gpus()]);
  }

  void add_nvlinks(const Topology& topology, const std::string& clique) {
    MachineParts& machine = machines.back();
    machine.nvswitch = behind_nvswitch(topology) || !clique.empty();
    if (!machine.nvswitch) {
      for (std::size_t a = 0; a < machine.gpus; ++a) {
        for (std::size_t b = a + 1; b < machine.gpus; ++b) {
          if (topology.link(a, b).path != Path::nvlink) continue;
          boost::add_edge(machine.devices[a], machine.devices[b],
                          {true, to_string(topology.link(a, b))}, network);
        }
      }
      return;
    }
    const Vertex hub = add_loose(Kind::nvswitch, "NVSwitch");
    const bool counted = machine.gpus > 1 && topology.link(0, 1).path == Path::nvlink;
    for (std::size_t gpu = 0; gpu < machine.gpus; ++gpu) {
      boost::add_edge(machine.devices[gpu], hub,
                      {true, counted ? to_string(topology.link(0, 1)) : ""}, network);
    }
    if (clique.empty()) return;
    if (!cliques.contains(clique)) cliques[clique] = add_loose(Kind::clique, "clique " + clique);
    boost::add_edge(hub, cliques[clique], {true, ""}, network);
  }
};

Graph::Graph() : parts_(std::make_unique<Parts>()) {}
Graph::~Graph() = default;

Graph::Machine Graph::add(const std::string& name, const Topology& topology,
                          const std::string& clique) {
  parts_->machines.push_back({std::vector<Vertex>(topology.devices()), topology.gpus()});
  const Vertex node = parts_->add_loose(Kind::node, name);
  for (const auto& [domain, devices] : by_numa(topology)) {
    const Vertex parent =
        domain < 0
            ? node
            : parts_->add_below(node, Kind::numa, fmt::format("NUMA {}", domain), Path::node);
    parts_->add_pcie(topology, parent, devices, Path::phb);
  }
  parts_->add_nvlinks(topology, clique);
  return parts_->machines.size() - 1;
}

Path Graph::pcie_path(Machine machine, std::size_t a, std::size_t b) const {
  // A part is added after its parent, so the later of two vertices is never above the other.
  Vertex left = parts_->machines[machine].devices[a];
  Vertex right = parts_->machines[machine].devices[b];
  while (left != right) {
    Vertex& later = left > right ? left : right;
    later = parts_->network[later].parent;
  }
  return parts_->network[left].joins;
}

bool Graph::has_nvswitch(Machine machine) const { return parts_->machines[machine].nvswitch; }

std::vector<std::map<Graph::Machine, std::vector<std::size_t>>> Graph::nvlink_domains() const {
  const Network& network = parts_->network;
  const std::function<bool(Network::edge_descriptor)> is_nvlink = [&](auto wire) {
    return network[wire].nvlink;
  };
  const auto fabric = boost::make_filtered_graph(network, is_nvlink);
  std::vector<std::size_t> domain_of(boost::num_vertices(network));
  std::vector<std::map<Machine, Devices>> domains(
      boost::connected_components(fabric, domain_of.data()));
  for (Machine machine = 0; machine < parts_->machines.size(); ++machine) {
    for (std::size_t gpu = 0; gpu < parts_->machines[machine].gpus; ++gpu) {
      const Vertex part = parts_->machines[machine].devices[gpu];
      if (boost::out_degree(part, fabric) > 0) domains[domain_of[part]][machine].push_back(gpu);
    }
  }
  std::erase_if(domains, [](const auto& domain) { return domain.empty(); });
  return domains;
}

std::string Graph::to_dot() const {
  constexpr std::array kShapes{"box3d", "folder", "octagon", "hexagon",
                               "cds",   "box",    "diamond", "doublecircle"};
  const Network& network = parts_->network;
  std::string dot = "graph slicefit {\n";
  for (const Vertex part : boost::make_iterator_range(boost::vertices(network))) {
    dot += fmt::format("  p{} [label=\"{}\", shape={}];\n", part, dot_text(network[part].label),
                       kShapes.at(static_cast<std::size_t>(network[part].kind)));
  }
  for (const auto wire : boost::make_iterator_range(boost::edges(network))) {
    dot += fmt::format("  p{} -- p{}", boost::source(wire, network), boost::target(wire, network));
    if (network[wire].nvlink) {
      dot += fmt::format(" [label=\"{}\", color=forestgreen, penwidth=2]", network[wire].label);
    }
    dot += ";\n";
  }
  return dot + "}\n";
}

}  // namespace slicefit::hardware
