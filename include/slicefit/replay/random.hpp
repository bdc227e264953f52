#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <random>
#include <span>
#include <utility>

namespace slicefit::replay {

/// Draws that a seed repeats on every platform, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// From 0 to `bound` - 1.
  [[nodiscard]] std::size_t below(std::size_t bound) { return engine_() % bound; }

  /// Between 0 and 1, and neither.
  [[nodiscard]] double unit() { return (static_cast<double>(engine_() >> 12U) + 0.5) * 0x1p-52; }

  [[nodiscard]] double exponential() { return -std::log(unit()); }

  [[nodiscard]] double normal() {
    const double radius = std::sqrt(2 * exponential());
    return radius * std::cos(2 * std::numbers::pi * unit());
  }

  /// A position, each as likely as its weight. They sum to `total`.
  [[nodiscard]] std::size_t weighted(std::span<const double> weights, double total) {
    double rest = unit() * total;
    std::size_t at = 0;
    for (; at + 1 < weights.size() && rest >= weights[at]; ++at) rest -= weights[at];
    return at;
  }

  template <class Items>
  void shuffle(Items&& items) {
    for (std::size_t rest = items.size(); rest > 1; --rest) {
      std::swap(items[rest - 1], items[below(rest)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace slicefit::replay
