#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "slicefit/kube/objects.hpp"
#include "slicefit/kube/saved_state.hpp"

#include "support/builders.hpp"

namespace slicefit::test {
namespace {

cluster::Timing timing_with(const std::string& metadata, const std::string& spec = "") {
  return *kube::parse_pod(
              fmt::format(R"({{"metadata":{{{}"name":"p"}},"spec":{{{}"containers":[{{"name":"c",
               "image":"host:5000/ml/torch:2.9@sha256:0","resources":{{"limits":{{"nvidia.com/gpu":2}}}}}}]}}}})",
                          metadata, spec))
              .timing;
}

std::string owned_by(const std::string& kind, const std::string& name) {
  return fmt::format(R"("ownerReferences":[{{"kind":"{}","name":"{}","controller":true}}],)", kind,
                     name);
}

TEST_CASE("runs of one series share a key") {
  const auto [name, key] =
      GENERATE(table<std::string, std::string>({{"nightly-29345670", "nightly"},
                                                {"eval-x7k2p", "eval"},
                                                {"llama-7b-2026-12-01-3fa9c1d", "llama-7b"},
                                                {"resnet50-train", "resnet50-train"},
                                                {"2026", "2026"}}));
  const cluster::Timing stated = timing_with(owned_by("Job", name));
  CHECK(stated.workload == "default/" + key);
  CHECK(stated.family == "default/torch on 2 cards");
  CHECK(stated.owner == "Job/default/" + name);
}

TEST_CASE("a bare pod goes by its image, and a service by nothing") {
  CHECK(timing_with("").workload == "default/torch on 2 cards");
  CHECK(timing_with(owned_by("ReplicaSet", "web")).workload.empty());
  const std::string stem(200, 'a');
  CHECK(cluster::workload_key(stem + "1").size() == 120);
  CHECK(cluster::workload_key(stem + "1") != cluster::workload_key(stem + "2"));
}

TEST_CASE("limits and hints are read, and a bad hint only says why it is ignored") {
  CHECK(timing_with("", R"("activeDeadlineSeconds":600,)").limit_seconds == 600);
  CHECK(timing_with("", R"("terminationGracePeriodSeconds":900,)").grace_seconds == 900);
  CHECK(timing_with(R"("labels":{"kueue.x-k8s.io/max-exec-time-seconds":"90"},)")
            .kueue_limit_seconds == 90);
  const auto hint = [](const std::string& text) {
    return timing_with(R"("annotations":{"slicefit.io/expected-run-time":")" + text + "\"},");
  };
  CHECK(hint(" 1h30m").expected_seconds == 5'400);
  for (const std::string text : {"soon", "0s", "-2h", "120", "1e9h", "1..2h"}) {
    CHECK_FALSE(hint(text).expected_seconds);
    CHECK_THAT(hint(text).problem, Catch::Contains(text));
  }
}

TEST_CASE("a full history fits a ConfigMap, and is read back") {
  timing::History history;
  for (std::size_t at = 0; at < timing::History::kMostWorkloads; ++at) {
    const std::string name = cluster::workload_key(std::string(200, '"') + std::to_string(at));
    const cluster::Timing stated{.expected_seconds = 60, .workload = name};
    history.add({stated, name}, 1'000);
  }
  const std::string body =
      kube::save_state_request({"ns", "state"}, {.run_times = history.records()}).body;
  CHECK(nlohmann::json::parse(body)["data"]["run-times.json"].get<std::string>().size() < 800'000);
  const timing::Records read = kube::parse_state(body).run_times;
  REQUIRE(read.workloads.size() == timing::History::kMostWorkloads);
  const auto& [team, record] = *history.records().teams.begin();
  CHECK(read.teams.at(team).overrun == Approx(record.overrun));
  CHECK(read.cluster.yy == Approx(history.records().cluster.yy));
  CHECK_REFUSED(kube::parse_state(R"({"data":{"run-times.json":"{\"version\":2}"}})"), "version");
}

}  // namespace
}  // namespace slicefit::test
