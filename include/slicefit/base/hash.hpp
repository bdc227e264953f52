#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <string_view>
#include <type_traits>

namespace slicefit::base {

/// Names a value for caches of scores. Nothing that guards a card may rest on one.
using Fingerprint = std::uint64_t;

class Hasher {
 public:
  template <class... Values>
  Hasher& add(const Values&... values) {
    (mix(values), ...);
    return *this;
  }

  [[nodiscard]] Fingerprint value() const { return state_; }

 private:
  template <class Number>
    requires std::integral<Number> || std::is_enum_v<Number>
  void mix(Number number) {
    state_ = (state_ ^ static_cast<std::uint64_t>(number)) * 0x9E3779B97F4A7C15U + 1;
    state_ ^= state_ >> 29U;
  }

  void mix(std::string_view text) { mix(std::hash<std::string_view>{}(text)); }

  std::uint64_t state_ = 0x243F6A8885A308D3U;
};

}  // namespace slicefit::base
