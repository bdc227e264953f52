#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace slicefit::hardware {

/// Bit i stands for memory slice i. The RTX PRO 6000 counts in 12, so 8 bits are too few.
using SliceMask = std::uint16_t;
/// Bit i stands for an instance that starts at memory slice i.
using StartSet = std::uint16_t;
inline constexpr int kMaxSlices = 16;

struct MigProfile {
  std::string name{};   ///< As nvidia-smi prints it: "1g.10gb+me".
  std::string alias{};  ///< The name that other drivers give it, if any.
  int compute_slices = 0;
  int memory_slices = 0;
  StartSet starts = 0;
  std::int64_t memory_mib = 0;  ///< What a program can use, or 0 if nobody has published it.
  int core_percent = 0;         ///< Its part of the cores, or 0 if the node does not say.

  /// A card has one set of media engines, so it holds at most one "+me" instance.
  [[nodiscard]] bool takes_media() const { return name.find("+me") != std::string::npos; }
  /// True for a variant of a plain profile, such as "+me" or "+gfx".
  [[nodiscard]] bool has_suffix() const { return !name.ends_with("gb"); }
  bool operator==(const MigProfile&) const = default;
};

struct MigGeometry {
  int compute_slices = 0;
  int memory_slices = 0;
  std::vector<MigProfile> profiles{};  ///< Empty on a card without MIG.

  /// The profile with this name, in nvidia-smi's spelling or Kubernetes'; else null.
  [[nodiscard]] const MigProfile* find(std::string_view name) const;
  bool operator==(const MigGeometry&) const = default;
};

/// "1g.10gb+me" as Kubernetes spells it in a resource name: "1g.10gb.me".
[[nodiscard]] std::string kubernetes_spelling(std::string_view profile_name);

/// The memory slices that an instance covers.
[[nodiscard]] SliceMask slices_of(const MigProfile& profile, int start);

/// The starts at which `profile` fits on a card whose memory slices `used` are taken.
[[nodiscard]] StartSet legal_starts(const MigProfile& profile, SliceMask used);

/// The members of `starts`, lowest first.
[[nodiscard]] std::vector<int> each_start(StartSet starts);

/// The start that the driver picks when it is given none: the one that leaves the most placements
/// open, and the lowest of those. A fit to real listings, not documented behaviour.
[[nodiscard]] std::optional<int> driver_start(const MigGeometry& geometry,
                                              const MigProfile& profile, SliceMask used);

/// How many instances of each of `profiles` one card holds, in every layout that has no room for a
/// further one and is not part of another.
[[nodiscard]] std::vector<std::vector<int>> full_layouts(
    std::span<const MigProfile* const> profiles);

/// A start for each of `profiles` such that all fit on one card, if there is such a layout.
[[nodiscard]] std::optional<std::vector<int>> arrange(std::span<const MigProfile* const> profiles);

}  // namespace slicefit::hardware
