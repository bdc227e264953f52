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
  explicit Prometheus(Connection connection, Client::Cancelled cancelled = {})
      : client_(std::move(connection)), cancelled_(std::move(cancelled)) {}

  /// The series of an instant query that have a finite value. Throws if there is no good answer
  /// after a few tries.
  [[nodiscard]] std::vector<base::Series> query(const std::string& promql, std::int64_t time);

  /// The same over a range of any length, which is asked for in parts of a bounded size.
  void query_range(const std::string& promql, const base::Range& range,
                   const base::OnPoints& visit);

  /// What the server has warned of so far, such as a store that did not answer.
  [[nodiscard]] const std::set<std::string>& warnings() const { return warnings_; }

 private:
  [[nodiscard]] base::HttpResponse get(const std::string& path);

  Client client_;
  Client::Cancelled cancelled_;
  std::set<std::string> warnings_;
};

}  // namespace slicefit::net
