#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace slicefit::hardware {

/// Bit i stands for card i of one node.
using CardSet = std::uint64_t;

[[nodiscard]] constexpr CardSet only(std::size_t card) { return CardSet{1} << card; }

[[nodiscard]] constexpr CardSet first_cards(std::size_t count) {
  return count >= 64 ? ~CardSet{0} : only(count) - 1;
}

[[nodiscard]] constexpr bool contains(CardSet set, std::size_t card) {
  return (set & only(card)) != 0;
}

[[nodiscard]] constexpr std::size_t size_of(CardSet set) {
  return static_cast<std::size_t>(std::popcount(set));
}

[[nodiscard]] constexpr std::size_t lowest(CardSet set) {
  return static_cast<std::size_t>(std::countr_zero(set));
}

/// The members of `set`, lowest first.
[[nodiscard]] inline std::vector<std::size_t> members(CardSet set) {
  std::vector<std::size_t> cards;
  for (; set != 0; set &= set - 1) cards.push_back(lowest(set));
  return cards;
}

}  // namespace slicefit::hardware
