#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "slicefit/hardware/topology.hpp"

namespace slicefit::hardware {

/// Machines as a graph of nodes, NUMA domains, host bridges, PCIe switches, NICs, GPUs, NVSwitches
/// and multi-node NVLink cliques.
///
/// A matrix gives distances, not parts, so the parts are inferred: devices that are PIX apart share
/// a switch, and so on upwards. That recovers what the matrix hides behind "NV": two GPUs near the
/// same NIC are near each other on PCIe.
class Graph {
 public:
  using Machine = std::size_t;

  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// Adds a machine. Machines with the same non-empty `clique` share one NVLink fabric.
  Machine add(const std::string& name, const Topology& topology, const std::string& clique = {});

  /// The PCIe path between two devices of a machine, even where NVLink joins them too.
  [[nodiscard]] Path pcie_path(Machine machine, std::size_t a, std::size_t b) const;

  [[nodiscard]] bool has_nvswitch(Machine machine) const;

  /// The groups of GPUs, across machines, that reach each other over NVLink alone.
  /// Each group maps a machine to its GPUs. GPUs without NVLink are left out.
  [[nodiscard]] std::vector<std::map<Machine, std::vector<std::size_t>>> nvlink_domains() const;

  /// The graph in Graphviz's language.
  [[nodiscard]] std::string to_dot() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace slicefit::hardware
