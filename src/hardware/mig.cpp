#include "slicefit/hardware/mig.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

namespace slicefit::hardware {
namespace {

char kubernetes_letter(char c) {
  return c == '+' ? '.' : (c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c);
}

bool same_profile(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, kubernetes_letter, kubernetes_letter);
}

bool arrange_rest(std::span<const MigProfile* const> rest, SliceMask used, std::vector<int>& out) {
  if (rest.empty()) return true;
  for (const int start : each_start(legal_starts(*rest.front(), used))) {
    out.push_back(start);
    if (arrange_rest(rest.subspan(1), used | slices_of(*rest.front(), start), out)) return true;
    out.pop_back();
  }
  return false;
}

}  // namespace

const MigProfile* MigGeometry::find(std::string_view name) const {
  const auto found = std::ranges::find_if(profiles, [&](const MigProfile& profile) {
    return same_profile(profile.name, name) || (!name.empty() && same_profile(profile.alias, name));
  });
  return found == profiles.end() ? nullptr : &*found;
}

std::string kubernetes_spelling(std::string_view profile_name) {
  std::string result(profile_name);
  std::ranges::transform(result, result.begin(), kubernetes_letter);
  return result;
}

SliceMask slices_of(const MigProfile& profile, int start) {
  return static_cast<SliceMask>(((1U << profile.memory_slices) - 1U) << start);
}

StartSet legal_starts(const MigProfile& profile, SliceMask used) {
  unsigned blocked = 0;
  for (int slice = 0; slice < profile.memory_slices; ++slice) blocked |= unsigned{used} >> slice;
  return static_cast<StartSet>(profile.starts & ~blocked);
}

std::vector<int> each_start(StartSet starts) {
  std::vector<int> result;
  for (unsigned rest = starts; rest != 0; rest &= rest - 1) {
    result.push_back(std::countr_zero(rest));
  }
  return result;
}

std::optional<int> driver_start(const MigGeometry& geometry, const MigProfile& profile,
                                SliceMask used) {
  std::optional<int> best;
  int most_open = -1;
  for (const int start : each_start(legal_starts(profile, used))) {
    int open = 0;
    for (const MigProfile& next : geometry.profiles) {
      if (next.has_suffix()) continue;
      open += std::popcount(legal_starts(next, used | slices_of(profile, start)));
    }
    if (open > most_open) std::tie(most_open, best) = std::pair(open, start);
  }
  return best;
}

std::vector<std::vector<int>> full_layouts(std::span<const MigProfile* const> profiles) {
  // By slice: what the slices below it can hold, and whether that takes the media engines.
  std::vector<std::set<std::pair<std::vector<int>, bool>>> below(kMaxSlices + 1);
  below[0].emplace(std::vector<int>(profiles.size()), false);
  for (std::size_t slice = 0; slice < kMaxSlices; ++slice) {
    for (const auto& [counts, media] : below[slice]) {
      below[slice + 1].emplace(counts, media);
      for (std::size_t at = 0; at < profiles.size(); ++at) {
        const MigProfile& profile = *profiles[at];
        if (((profile.starts >> slice) & 1) == 0 || (media && profile.takes_media())) continue;
        std::vector<int> more = counts;
        ++more[at];
        below.at(slice + static_cast<std::size_t>(profile.memory_slices))
            .emplace(std::move(more), media || profile.takes_media());
      }
    }
  }
  std::set<std::vector<int>> legal;
  for (const auto& [counts, media] : below.back()) legal.insert(counts);
  std::vector<std::vector<int>> full;
  std::ranges::copy_if(legal, std::back_inserter(full), [&](std::vector<int> counts) {
    for (int& count : counts) {
      ++count;
      if (legal.contains(counts)) return false;
      --count;
    }
    return true;
  });
  return full;
}

std::optional<std::vector<int>> arrange(std::span<const MigProfile* const> profiles) {
  if (std::ranges::count_if(profiles, &MigProfile::takes_media) > 1) return std::nullopt;
  std::vector<int> starts;
  if (!arrange_rest(profiles, 0, starts)) return std::nullopt;
  return starts;
}

}  // namespace slicefit::hardware
