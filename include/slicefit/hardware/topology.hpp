#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace slicefit::hardware {

inline constexpr std::size_t kMaxCards = 64;
inline constexpr std::size_t kMaxNics = 192;

/// The paths that `nvidia-smi topo -m` names, worst first.
enum class Path : std::uint8_t { sys, node, phb, pxb, pix, nvlink };

/// How two devices reach each other. A greater link is a better one.
struct Link {
  Path path = Path::sys;
  int nvlinks = 0;

  auto operator<=>(const Link&) const = default;
};

/// Reads "NV4", "PIX", "PXB", "PHB", "NODE", "SYS" or the old "SOC", in any case.
[[nodiscard]] std::optional<Link> parse_link(std::string_view code);
[[nodiscard]] std::string to_string(Link link);

/// The devices of one machine and the link between each two. GPUs come first, then NICs.
class Topology {
 public:
  /// Every link starts as SYS, and every GPU in NUMA domain 0.
  explicit Topology(std::size_t gpus, std::vector<std::string> nics = {});

  [[nodiscard]] std::size_t gpus() const { return numa_.size(); }
  [[nodiscard]] const std::vector<std::string>& nics() const { return nics_; }
  [[nodiscard]] std::size_t devices() const { return gpus() + nics_.size(); }

  [[nodiscard]] Link link(std::size_t a, std::size_t b) const { return links_[a * devices() + b]; }
  void set_link(std::size_t a, std::size_t b, Link link);

  [[nodiscard]] int numa(std::size_t gpu) const { return numa_[gpu]; }
  void set_numa(std::size_t gpu, int domain) { numa_[gpu] = domain; }

  /// The GPUs of each NUMA domain, in order of their first GPU.
  [[nodiscard]] std::vector<std::vector<std::size_t>> numa_groups() const;

  auto operator<=>(const Topology&) const = default;

 private:
  std::vector<int> numa_;
  std::vector<std::string> nics_;
  std::vector<Link> links_;
};

}  // namespace slicefit::hardware
