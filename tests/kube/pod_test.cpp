#include "slicefit/kube/objects.hpp"
#include "slicefit/kube/quantity.hpp"
#include "slicefit/kube/record.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::kube;
using namespace slicefit::test;
using cluster::Ask;

namespace {

std::string container(const std::string& name, const std::string& limits, bool sidecar = false) {
  return R"({"name":")" + name + R"(","resources":{"limits":{)" + limits + "}}" +
         (sidecar ? R"(,"restartPolicy":"Always"})" : "}");
}

cluster::Pod with_spec(const std::string& spec, const std::string& annotations = "") {
  return parse_pod(R"({"metadata":{"name":"p","annotations":{)" + annotations + R"(}},"spec":{)" +
                   spec + "}}");
}

cluster::Pod with_limits(const std::string& limits, const std::string& annotations = "") {
  return with_spec(R"("containers":[)" + container("main", limits) + "]", annotations);
}

}  // namespace

TEST_CASE("quantities follow Kubernetes' syntax, and round up") {
  for (const auto& [text, value] :
       std::map<std::string, std::int64_t>{{"0", 0},
                                           {"-0", 0},
                                           {"+12k", 12'000},
                                           {"1.5Gi", 1'610'612'736},
                                           {".5Ki", 512},
                                           {"5.", 5},
                                           {"1e3", 1000},
                                           {"12E-1", 2},
                                           {"1e+2", 100},
                                           {"1E", 1'000'000'000'000'000'000},
                                           {"1n", 1},
                                           {"1001m", 2},
                                           {"1e-99999", 1},
                                           {"1e99999", cluster::kHostCeiling},
                                           {"9007199254740993", 9'007'199'254'740'993},
                                           {"8Ei", cluster::kHostCeiling}}) {
    CAPTURE(text);
    CHECK(parse_quantity(text).value().value == value);
  }
  for (const char* text :
       {"", ".", "-1", "1 ", "1K", "1ki", "1GB", "Gi", "1e", "1e1.5", "1.2.3", "1e+-1"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_quantity(text));
  }
  rc::prop("one amount in several spellings", [] {
    const std::int64_t amount = pick(0, 2'000'000);
    const std::string digits = std::to_string(amount);
    RC_ASSERT(parse_quantity(digits + "m", 1000)->value == amount);
    RC_ASSERT(parse_quantity(digits + "e-3")->exact == (amount % 1000 == 0));
    RC_ASSERT(parse_quantity(digits + "u", 1000)->value == (amount + 999) / 1000);
    RC_ASSERT(parse_quantity(digits + ".25Mi")->value == (amount << 20) + (1 << 18));
  });
}

TEST_CASE("GPU resources are read by HAMi's rules") {
  const auto implied = [](Ask ask) {
    ask.implied = true;
    return ask;
  };
  const Ask half{.container = "main", .memory_milli = 500};
  for (const auto& [limits, asks] : std::vector<std::pair<std::string, std::vector<Ask>>>{
           {R"("nvidia.com/gpu":"2")", {whole(2)}},
           {R"("nvidia.com/gpu":0,"nvidia.com/gpumem":"1")", {}},
           {R"("nvidia.com/gpumem":"12k","nvidia.com/gpucores":"30")",
            {implied(share(12'000, 300))}},
           {R"("nvidia.com/gpu":"1","nvidia.com/gpumem":"1","nvidia.com/gpumem-percentage":"50")",
            {share(1)}},
           {R"("nvidia.com/gpumem-percentage":"50")", {implied(half)}},
           {R"("nvidia.com/gpumem-percentage":"100","nvidia.com/gpucores":"250")",
            {implied(whole())}},
           {R"("nvidia.com/mig-1g.5gb.me":"1","nvidia.com/priority":"1")", {mig("1g.5gb+me")}},
           {R"("amd.com/gpu":"1")", {}}}) {
    CAPTURE(limits);
    CHECK(with_limits(limits).request.asks == asks);
  }
}

TEST_CASE("a request that makes no sense is a problem, and still counts") {
  for (const cluster::Pod& pod :
       {with_limits(R"("nvidia.com/gpumem-percentage":"150")"),
        with_limits(R"("nvidia.com/gpu":"1e18")"), with_limits(R"("nvidia.com/gpumem":"12Gi")"),
        with_limits(R"("nvidia.com/gpu":"1")", R"("slicefit.io/policy":"tight")")}) {
    CHECK_FALSE(pod.problem.empty());
    CHECK(pod.request.asks.size() == 1);
  }
}

TEST_CASE("init containers and sidecars add up as Kubernetes has it") {
  rc::prop("any pod", [] {
    std::string inits;
    std::int64_t running = 0;
    std::int64_t peak = 0;
    const auto limits = [](int amount) {
      const std::string text = std::to_string(amount);
      return R"("cpu":")" + text + R"(m","nvidia.com/gpu":")" + text + '"';
    };
    for (int left = pick(0, 4); left > 0; --left) {
      const int amount = pick(0, 4);
      const bool sidecar = chance(40);
      inits +=
          container("i" + std::to_string(left), limits(amount), sidecar) + (left > 1 ? "," : "");
      peak = std::max(peak, running + amount);
      running += sidecar ? amount : 0;
    }
    const int app = pick(0, 4);
    peak = std::max(peak, running + app);
    const cluster::Request request =
        with_spec(R"("overhead":{"cpu":"1"},"initContainers":[)" + inits + R"(],"containers":[)" +
                  container("app", limits(app)) + "]")
            .request;
    RC_ASSERT(request.host.cpu_milli == peak + 1000);
    const auto stock = node("n,32,T4,,stock");
    const cluster::Usage empty{.cards = std::vector<cluster::CardUse>(32)};
    cluster::Draft draft(*stock, empty, request);
    for (const std::size_t ask : asks_by_lifetime(request)) {
      for (int left = request.asks[ask].count; left > 0; --left)
        RC_ASSERT(draft.add_as_plugin(ask));
    }
    RC_ASSERT(draft.charge_micro() == peak * cluster::kCardMicro);
  });
  CHECK(with_spec(R"("resources":{"requests":{"cpu":"2"}},"containers":[)" +
                  container("a", R"("cpu":"1")") + "]")
            .request.host.cpu_milli == 2000);
}

TEST_CASE("a device record of version 1 is read whole, and only for its own pod") {
  const std::string stored =
      R"({"containers":{"main":[{"card":"GPU-a","index":3,"isolation":"mig","memoryMiB":40192,)"
      R"("microcards":500000,"profile":"3g.40gb","resource":"nvidia.com/mig-3g.40gb","start":4}],)"
      R"("side":[{"card":"GPU-b","coreMilli":300,"index":0,"isolation":"mps","memoryMiB":8192,)"
      R"("microcards":333333,"resource":"nvidia.com/gpu"}]},)"
      R"("node":"n","placement":"enforced","pod":"uid","version":1})";
  const auto devices = parse_record(stored, "uid", "n");
  REQUIRE(devices.size() == 2);
  CHECK(devices.front().mig_start == 4);
  CHECK(record_json("uid", "n", true, devices) == stored);
  CHECK(parse_record(stored, "copy", "n").empty());
  CHECK(parse_record(stored, "uid", "elsewhere").empty());
  CHECK(parse_record(stored.substr(1), "uid", "n").empty());
}
