#include "slicefit/hardware/topology.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"

namespace slicefit::hardware {
namespace {

constexpr std::array<std::string_view, 5> kPcieCodes{"SYS", "NODE", "PHB", "PXB", "PIX"};
constexpr int kMaxNvlinks = 72;

}  // namespace

std::optional<Link> parse_link(std::string_view code) {
  const std::string text = base::lower(code);
  if (text == "soc") return Link{Path::sys};
  for (std::size_t path = 0; path < kPcieCodes.size(); ++path) {
    if (text == base::lower(kPcieCodes[path])) return Link{static_cast<Path>(path)};
  }
  if (!text.starts_with("nv")) return std::nullopt;
  const auto count = base::parse_integer(std::string_view(text).substr(2));
  if (!count || *count < 1 || *count > kMaxNvlinks) return std::nullopt;
  return Link{Path::nvlink, static_cast<int>(*count)};
}

std::string to_string(Link link) {
  if (link.path == Path::nvlink) return fmt::format("NV{}", link.nvlinks);
  return std::string(kPcieCodes[static_cast<std::size_t>(link.path)]);
}

Topology::Topology(std::size_t gpus, std::vector<std::string> nics)
    : numa_(gpus), nics_(std::move(nics)), links_(devices() * devices()) {}

void Topology::set_link(std::size_t a, std::size_t b, Link link) {
  links_[a * devices() + b] = link;
  links_[b * devices() + a] = link;
}

std::vector<std::vector<std::size_t>> Topology::numa_groups() const {
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t gpu = 0; gpu < gpus(); ++gpu) {
    const auto group = std::ranges::find(
        groups, numa(gpu), [&](const auto& members) { return numa(members.front()); });
    if (group == groups.end()) {
      groups.push_back({gpu});
    } else {
      group->push_back(gpu);
    }
  }
  return groups;
}

}  // namespace slicefit::hardware
