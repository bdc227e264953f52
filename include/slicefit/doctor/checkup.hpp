#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "slicefit/doctor/installation.hpp"

// `slicefit doctor`. docs/operating.md lists the checks.
namespace slicefit::doctor {

struct Finding {
  bool is_error = true;  ///< Else a warning.
  std::string problem{};
  std::string fix{};
};

struct Check {
  std::string name{};
  std::vector<Finding> findings{};
  std::string skipped{};  ///< Why it could not be made; empty if it was.
};

struct Options {
  std::string ns{};
  std::string scheduler_config{};  ///< The text of one to check; empty for none.
  // For a slicefit that is no pod of the chart.
  std::string service_account{};  ///< NAMESPACE/NAME.
  std::string overview{};         ///< Its answer to `/v1/overview`.
  std::int64_t now = 0;           ///< Seconds since 1970.
};

/// It changes nothing. Throws if the cluster's nodes and pods cannot be listed.
[[nodiscard]] std::vector<Check> check_up(const Send& send, const Options& options);

}  // namespace slicefit::doctor
