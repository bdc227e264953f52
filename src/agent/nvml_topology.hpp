#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "nvml_library.hpp"

namespace slicefit::agent::nvml {

struct Wiring {
  hardware::Topology topology{0};
  std::vector<std::string> faults{};  ///< For each card, why it could not be read; or empty.
};

/// A null entry of `cards` is not asked. Like a card that fails, it is left SYS to the others.
[[nodiscard]] Wiring read_wiring(const Library& library, std::span<const Device> cards);

/// The clique on which all of `cards` that have one agree; else empty. Null entries are not asked.
[[nodiscard]] std::string read_clique(const Library& library, std::span<const Device> cards);

/// The NUMA domain of a device, from the kernel's folder of PCI devices; 0 if it is unknown.
[[nodiscard]] int numa_domain(const std::filesystem::path& pci_devices, const PciInfo& pci);

}  // namespace slicefit::agent::nvml
