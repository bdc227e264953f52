#include "slicefit/hardware/mig.hpp"

#include <algorithm>
#include <bit>
#include <cctype>

namespace slicefit::hardware {
namespace {

char kubernetes_letter(char c) {
  return c == '+' ? '.' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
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

std::optional<std::vector<int>> arrange(std::span<const MigProfile* const> profiles) {
  if (std::ranges::count_if(profiles, &MigProfile::takes_media) > 1) return std::nullopt;
  std::vector<int> starts;
  if (!arrange_rest(profiles, 0, starts)) return std::nullopt;
  return starts;
}

}  // namespace slicefit::hardware
