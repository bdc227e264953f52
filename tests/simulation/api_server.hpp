#pragma once

#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "slicefit/base/http.hpp"

namespace slicefit::simulation {

using Json = nlohmann::json;

/// As much of kube-apiserver as slicefit relies on: versions, preconditions, paged lists of any
/// version that is still kept, and a log of events. It keeps pods and one Lease.
class ApiServer {
 public:
  [[nodiscard]] base::HttpResponse handle(const base::HttpRequest& request);

  void put(Json pod);
  void remove(const std::string& name);
  /// Forgets the past, so that older versions get a 410.
  void compact() { compacted_ = log_.size(); }

  [[nodiscard]] const std::map<std::string, Json>& pods() const { return pods_; }
  /// The event at index `i` has the version `i + 1`.
  [[nodiscard]] const std::vector<Json>& log() const { return log_; }
  [[nodiscard]] bool keeps(std::size_t version) const { return version >= compacted_; }

 private:
  [[nodiscard]] base::HttpResponse list(const std::string& path) const;
  [[nodiscard]] base::HttpResponse bind(const std::string& name, const Json& binding);
  [[nodiscard]] base::HttpResponse lease(const base::HttpRequest& request);
  void record(const char* type, Json& pod);

  std::map<std::string, Json> pods_;
  std::vector<Json> log_;
  std::size_t compacted_ = 0;
  Json lease_;
  int lease_version_ = 0;
};

/// The value of a path's query parameter; empty if it has none.
[[nodiscard]] std::string parameter(const std::string& path, const std::string& name);

}  // namespace slicefit::simulation
