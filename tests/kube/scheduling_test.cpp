#include "slicefit/kube/objects.hpp"
#include "slicefit/kube/saved_state.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::kube;
using namespace slicefit::test;

namespace {

cluster::Pod gpu_pod(const std::string& labels, const std::string& spec = "") {
  return parse_pod(
      R"({"metadata":{"name":"p","namespace":"ns","labels":{)" + labels + R"(}},"spec":{)" + spec +
      R"("containers":[{"name":"c","resources":{"limits":{"nvidia.com/gpu":"1"}}}]}})");
}

}  // namespace

TEST_CASE("a gang is named in either convention, and a bad size is the pod's problem") {
  const std::string kueue =
      R"("kueue.x-k8s.io/pod-group-name":"g","kueue.x-k8s.io/pod-group-total-count":)";
  CHECK(gpu_pod(kueue + R"("4")").gang.size == 4);
  CHECK_THAT(gpu_pod(kueue + R"("four")").problem, Catch::Contains("size of its gang"));
  const cluster::Gang gang = gpu_pod(R"("scheduling.x-k8s.io/pod-group":"g")").gang;
  CHECK(std::pair(gang.name, gang.size) == std::pair(std::string("ns/g"), 0));
}

TEST_CASE("selectors, affinity and taints decide where a pod is planned") {
  const auto constraints = *gpu_pod("", R"("nodeSelector":{"pool":"gpu"},
      "tolerations":[{"key":"gpu","operator":"Exists"}],
      "affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{
        "nodeSelectorTerms":[{"matchExpressions":[{"key":"zone","operator":"In","values":["a"]}]},
          {"matchExpressions":[{"key":"size","operator":"Gt","values":["4"]}]}]}}},)")
                                .constraints;
  const auto admits = [&](const cluster::Labels& labels, const std::string& taint = "gpu") {
    return cluster::admits(labels, {{taint, "x", "NoSchedule"}}, constraints);
  };
  CHECK(constraints.complete);
  CHECK(admits({{"pool", "gpu"}, {"zone", "a"}}));
  CHECK(admits({{"pool", "gpu"}, {"size", "10"}}));
  CHECK_FALSE(admits({{"pool", "gpu"}, {"size", "4"}}));
  CHECK_FALSE(admits({{"zone", "a"}}));
  CHECK_FALSE(admits({{"pool", "gpu"}, {"zone", "a"}}, "other"));
  CHECK_FALSE(gpu_pod("", R"("volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"c"}}],)")
                  .constraints->complete);
}

TEST_CASE("a pod's other devices and its volumes narrow where it is planned") {
  const cluster::Constraints constraints = *gpu_pod("", R"(
      "volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"c"}},{"name":"e","ephemeral":{}}],
      "initContainers":[{"name":"i","resources":{"limits":{"rdma/hca":"2","cpu":"1"}}}],)")
                                                .constraints;
  CHECK(constraints.volumes == std::vector<std::string>{"ns/c", "ns/p-e"});
  const auto admits_with = [&](const std::string& allocatable) {
    NodeContext context{std::make_shared<hardware::Catalogue>()};
    const auto node =
        parse_node(R"({"metadata":{"name":"n"},"status":{"allocatable":{"nvidia.com/gpu":"1")" +
                       allocatable + "}}}",
                   context);
    return admits(node->labels, node->taints, constraints);
  };
  CHECK(admits_with(R"(,"rdma/hca":"1k")"));
  CHECK_FALSE(admits_with(R"(,"rdma/hca":"1")"));
  CHECK_FALSE(admits_with(""));
}

TEST_CASE("a pod with more rules than the limit is left to the scheduler, and costs no memory") {
  std::string selector = R"("k":"v")";
  for (int at = 0; at < 5'000; ++at) selector += ",\"k" + std::to_string(at) + R"(":"v")";
  const std::string term = R"({"matchExpressions":[{"key":"a","operator":"Exists"}]})";
  std::string terms = term;
  for (int at = 0; at < 1'000; ++at) terms += "," + term;
  const cluster::Pod pod = gpu_pod(
      "",
      R"("nodeSelector":{)" + selector +
          R"(},"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[)" +
          terms + "]}}},");
  CHECK(pod.problem.empty());
  CHECK((pod.constraints->selector.empty() && pod.constraints->terms.empty()));
  CHECK((pod.constraints->has_too_many && !pod.constraints->complete));
}

TEST_CASE("saved state is read back whole, and a newer version is refused") {
  rc::prop("for any teams", [] {
    tenancy::PastUse past;
    for (int left = pick(0, 5); left > 0; --left)
      past["team \"" + std::to_string(left)] = pick(0, 1'000'000) / 4.0;
    KeptApart apart;
    for (int left = pick(0, 5); left > 0; --left)
      apart[{"a/" + std::to_string(left), "b/\""}] = pick(0, 1'000'000);
    const std::vector<std::int64_t> moves(static_cast<std::size_t>(pick(0, 3)), pick(0, 1'000'000));
    const SavedState read =
        parse_state(save_state_request({"ns", "name"}, {past, apart, moves}).body);
    RC_ASSERT(read.moves == moves);
    RC_ASSERT(read.past_use == past);
    RC_ASSERT(read.apart == apart);
  });
  CHECK(parse_state(
            R"({"data":{"state.json":"{\"version\":1,\"pastUseMicrocards\":{\"a\":500000}}"}})")
            .past_use == tenancy::PastUse{{"a", 0.5}});
  CHECK_REFUSED(parse_state(R"({"data":{"state.json":"{\"version\":2}"}})"), "version");
}
