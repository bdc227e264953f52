#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <catch2/catch.hpp>

#include "slicefit/base/error.hpp"
#include "slicefit/cluster/pod.hpp"
#include "slicefit/hardware/topo_matrix.hpp"
#include "slicefit/replay/trace.hpp"

/// Requires an InputError whose text contains `cause`.
#define CHECK_REFUSED(expression, cause)                       \
  CHECK_THROWS_MATCHES(expression, slicefit::base::InputError, \
                       slicefit::test::Says(std::string_view(cause)))

namespace slicefit::test {

class Says final : public Catch::MatcherBase<base::InputError> {
 public:
  explicit Says(std::string_view cause) : cause_(cause) {}
  bool match(const base::InputError& error) const override {
    return std::string_view(error.what()).find(cause_) != std::string_view::npos;
  }
  std::string describe() const override { return "says: " + cause_; }

 private:
  std::string cause_;
};

/// A fresh folder that goes with its contents.
class TempFolder {
 public:
  TempFolder() {
    std::string name = std::filesystem::temp_directory_path() / "slicefit-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline const hardware::Catalogue& catalogue() {
  static const hardware::Catalogue kBuiltin;
  return kBuiltin;
}

/// From the upper triangle of a matrix, row by row: "NV2 SYS SYS" for three GPUs.
inline hardware::Topology topology_of(std::size_t gpus, const std::string& codes) {
  hardware::Topology topology(gpus);
  std::istringstream words(codes);
  for (std::size_t a = 0; a < gpus; ++a) {
    for (std::size_t b = a + 1; b < gpus; ++b) {
      std::string code;
      words >> code;
      topology.set_link(a, b, hardware::parse_link(code).value());
    }
  }
  return topology;
}

/// Nodes from rows of `sn,gpu,model,mig,stack,topology`, where the topology is "GPUS CODES...".
/// Each has 64 CPUs and 256 GiB.
inline std::vector<cluster::NodePtr> nodes(const std::vector<std::string>& rows) {
  std::string text = "cpu_milli,memory_mib,sn,gpu,model,mig,stack,topology\n";
  for (const std::string& row : rows) text += "64000,262144," + row + "\n";
  return replay::parse_nodes(text, "nodes", catalogue(), [](const std::string& cell) {
    return topology_of(std::stoul(cell), cell.substr(cell.find(' ')));
  });
}

inline cluster::NodePtr node(const std::string& row) { return nodes({row}).front(); }

inline cluster::Ask whole(int count = 1) { return {.container = "main", .count = count}; }

inline cluster::Ask share(std::int64_t mib, int core_milli = 0, int count = 1) {
  return {.container = "main", .count = count, .memory_mib = mib, .core_milli = core_milli};
}

inline cluster::Ask mig(const std::string& profile, int count = 1) {
  return {.container = "main", .resource = cluster::mig_resource(profile), .count = count};
}

inline cluster::Ask in(const std::string& container, cluster::Ask ask, int first = 0,
                       int last = 0) {
  ask.container = container;
  ask.first_phase = first;
  ask.last_phase = last;
  return ask;
}

inline cluster::Pod pod(const std::string& name, std::vector<cluster::Ask> asks, int cpus = 0) {
  return {.ref = {name, "default", name},
          .request = {.host = {.cpu_milli = std::int64_t{1000} * cpus}, .asks = std::move(asks)}};
}

}  // namespace slicefit::test
