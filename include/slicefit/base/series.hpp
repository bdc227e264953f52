#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace slicefit::base {

/// One series of a metric at one time.
struct Series {
  std::map<std::string, std::string> labels;
  double value = 0;
};

/// Evaluates PromQL at a time, in seconds since 1970.
using Query = std::function<std::vector<Series>(const std::string& promql, std::int64_t time)>;

}  // namespace slicefit::base
