#pragma once

#include <initializer_list>
#include <vector>

// RapidCheck's adapter has to come after both.
// clang-format off
#include <catch2/catch.hpp>
#include <rapidcheck.h>
#include <rapidcheck/catch.h>
// clang-format on

namespace slicefit::test {

/// Inside a property: a number from `least` to `most`, evenly at every size.
inline int pick(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

inline bool chance(int percent) { return pick(0, 99) >= 100 - percent; }

template <class T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[pick(0, static_cast<int>(choices.size()) - 1)];
}

}  // namespace slicefit::test
