#pragma once

#include <filesystem>
#include <string_view>

#include "slicefit/hardware/topology.hpp"

namespace slicefit::hardware {

/// Reads the output of `nvidia-smi topo -m` as people paste it: any driver's columns, tabs or
/// spaces, colour codes, fused cells, and other text around it.
/// Throws InputError with `source` and the line when a cell is missing or contradicts another.
[[nodiscard]] Topology parse_topo_matrix(std::string_view text, std::string_view source);

/// The same from a file of at most 1 MiB.
[[nodiscard]] Topology read_topo_matrix(const std::filesystem::path& path);

/// A matrix that reads back with the same links and NUMA domains. NICs are named by number.
[[nodiscard]] std::string topo_matrix_text(const Topology& topology);

}  // namespace slicefit::hardware
