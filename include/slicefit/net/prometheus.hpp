#pragma once

#include <set>
#include <string>
#include <vector>

#include "slicefit/base/series.hpp"
#include "slicefit/net/client.hpp"

namespace slicefit::net {

/// A client for Prometheus's query API. Not thread-safe.
class Prometheus {
 public:
  explicit Prometheus(Connection connection) : client_(std::move(connection)) {}

  /// The series of an instant query that have a finite value. Throws if there is no good answer
  /// after a few tries.
  [[nodiscard]] std::vector<base::Series> query(const std::string& promql, std::int64_t time);

  /// What the server has warned of so far, such as a store that did not answer.
  [[nodiscard]] const std::set<std::string>& warnings() const { return warnings_; }

 private:
  Client client_;
  std::set<std::string> warnings_;
};

}  // namespace slicefit::net
