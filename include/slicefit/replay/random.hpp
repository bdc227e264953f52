#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace slicefit::replay {

/// Draws that a seed repeats on every platform, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// From 0 to `bound` - 1.
  [[nodiscard]] std::size_t below(std::size_t bound) { return engine_() % bound; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t rest = items.size(); rest > 1; --rest) {
      std::swap(items[rest - 1], items[below(rest)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace slicefit::replay
