#include "slicefit/base/error.hpp"

#include <cstdlib>
#include <iostream>

namespace slicefit::base {

void invariant(bool holds, const char* what, std::source_location where) {
  if (holds) return;
  std::cerr << where.file_name() << ':' << where.line() << ": broken invariant: " << what << '\n';
  std::abort();
}

}  // namespace slicefit::base
