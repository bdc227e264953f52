#pragma once

#include <span>

namespace slicefit::engine {

/// Asks for an array that is about to be read at random. Between calls the processor's caches go
/// cold, and fetching it in order is several times quicker than missing on each item.
template <class Items>
void prefetch_all(const Items& items) {
  constexpr std::size_t kLineBytes = 64;
  const auto bytes = std::as_bytes(std::span(items));
  for (std::size_t at = 0; at < bytes.size(); at += kLineBytes)
    __builtin_prefetch(&bytes[at], 0, 2);
}

}  // namespace slicefit::engine
