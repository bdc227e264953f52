#include "kube/stacks/hami/hami.hpp"

#include <nlohmann/json.hpp>

#include "slicefit/base/time.hpp"
#include "slicefit/cluster/ledger.hpp"
#include "slicefit/kube/objects.hpp"
#include "slicefit/placement/place.hpp"
#include "slicefit/placement/worth.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::kube;
using namespace slicefit::test;
using Json = nlohmann::json;
using Map = std::map<std::string, std::string>;

namespace {

const std::string kTwoCards =
    R"([{"id":"b","index":1,"count":10,"devmem":24576,"devcore":100,"type":"NVIDIA A30","numa":1,"health":true},
        {"id":"a","count":10,"devmem":15360,"devcore":100,"type":"NVIDIA-Tesla T4","mode":"hami-core","health":true}])";
const std::string kMigCard =
    R"([{"id":"m","count":7,"devmem":81920,"devcore":100,"type":"NVIDIA A100 80GB PCIe","mode":"mig","health":true,"migProfiles":[
        {"name":"7g.79gb","memoryMB":80384,"core":100,"sliceCount":7,"placements":[{"start":0,"size":8}]},
        {"name":"3g.40gb","memoryMB":40192,"core":43,"sliceCount":3,"placements":[{"start":0,"size":4},{"start":4,"size":4}]}]}])";

cluster::NodePtr hami(const std::string& cards, Map annotations = {},
                      const std::string& units = "20") {
  annotations["hami.io/node-nvidia-register"] = cards;
  const Json amounts{{"nvidia.com/gpu", units}};
  NodeContext context{std::make_shared<hardware::Catalogue>()};
  return parse_node(Json{{"metadata", {{"name", "n"}, {"annotations", annotations}}},
                         {"status", {{"capacity", amounts}, {"allocatable", amounts}}}}
                        .dump(),
                    context);
}

/// A container with `count` devices of `mib` each; 0 MiB asks for whole cards.
Json container(const std::string& name, int count, int mib = 0) {
  Json limits{{"nvidia.com/gpu", std::to_string(count)},
              {"nvidia.com/gpumem", std::to_string(mib)}};
  return {{"name", name}, {"resources", {{"limits", limits}}}};
}

cluster::Pod pod_on_node(const std::vector<Json>& inits, const std::vector<Json>& apps,
                         const Map& annotations = {}) {
  return parse_pod(
      Json{{"metadata", {{"name", "p"}, {"annotations", annotations}}},
           {"spec", {{"nodeName", "n"}, {"initContainers", inits}, {"containers", apps}}}}
          .dump());
}

std::optional<engine::WriteBinding> placed_on(const cluster::NodePtr& target,
                                              const cluster::Pod& pod) {
  static const placement::WorthObjective kObjective({}, std::make_shared<placement::Prices>());
  const auto placed =
      try_place(cluster::seat(target, {}).state, pod.request, kObjective, placement::Effort::full);
  if (!placed) return std::nullopt;
  return {
      {pod.ref, "", "n", describe(*target, pod.request, placed->grants), target, pod.containers}};
}

cluster::Seat adopt(const cluster::NodePtr& target, const cluster::Pod& pod) {
  const cluster::Holding holding{.request = pod.request, .record = pod.devices};
  return cluster::seat(target, std::array{&holding}).seats.front();
}

}  // namespace

TEST_CASE("HAMi's three inventory formats give the same node") {
  const auto from_json = hami(kTwoCards);
  REQUIRE(from_json->cards.size() == 2);
  CHECK(std::tuple(from_json->excluded, from_json->plugin.name) ==
        std::tuple("", std::string_view("hami")));
  const cluster::Card& second = from_json->cards[1];
  CHECK(std::tuple(from_json->cards[0].model->id, second.model->id, second.numa,
                   second.max_shares) == std::tuple("T4", "A30", 1, 10));
  for (const char* text :
       {"b,10,24576,100,NVIDIA A30,1,true:a,10,15360,100,NVIDIA-Tesla T4,0,true:",
        "b,10,24576,100,NVIDIA A30,1,true,1,hami-core:a,10,15360,100,NVIDIA-Tesla "
        "T4,0,true,0,mps:"}) {
    CHECK(hami(text)->kind == from_json->kind);
  }
  CHECK_FALSE(hami(R"([{"id":"a","count":1,"devmem":1,"type":"T4"}])")->cards.at(0).healthy);
}

TEST_CASE("HAMi's link scores and cordons are read") {
  for (const auto& [score, code] : std::map<int, std::string>{
           {1220, "NV12"}, {50, "PIX"}, {30, "PHB"}, {20, "NODE"}, {0, "SYS"}}) {
    const Json scores{{{"uuid", "a"}, {"score", {{"b", score}, {"gone", 10}}}}};
    const auto linked = hami(kTwoCards, {{"hami.io/node-nvidia-score", scores.dump()}});
    CHECK(to_string(linked->fabric->topology().link(1, 0)) == code);
  }
  const auto closed = hami(kTwoCards, {{"hami.io/device-cordon", "x, b"}});
  CHECK((closed->cards[0].healthy && closed->cards[1].cordoned));
  const cluster::Pod tenant = pod_on_node({}, {container("c", 1, 9)},
                                          {{"hami.io/vgpu-devices-allocated", "b,NVIDIA,9,0:;"}});
  CHECK(adopt(closed, tenant).accuracy == cluster::Accuracy::enforced);
}

TEST_CASE("a HAMi node that cannot be driven is excluded, with the cause") {
  for (const auto& [target, cause] : std::vector<std::pair<cluster::NodePtr, std::string>>{
           {hami("a,10,15360:"), "no format that slicefit knows"},
           {hami(R"({"cards":[]})"), "no format that slicefit knows"},
           {hami("[{"), "not valid JSON"},
           {hami("a,ten,15360,100,T4,0,true:"), "[0].count"},
           {hami("a,10,15360,100,T4,0,true,0,vgpu:"), "not hami-core, mps or mig"},
           {hami("a,10,40960,100,A100,0,true,0,mig:"), "before HAMi 2.10"},
           {hami("a,1,1,100,T4,0,true:a,1,1,100,T4,0,true:"), "listed twice"},
           {hami(kTwoCards, {{"hami.io/node-nvidia-score", R"([{"uuid":"a","score":{"b":77}}])"}}),
            "not a link score"},
           {hami(kTwoCards, {}, "0"), "is HAMi's device plugin running"},
           {hami(kTwoCards, {}, "2"), "as NVIDIA's plugin does"}}) {
    CHECK_THAT(target->excluded, Catch::Contains(cause));
  }
  rc::prop("and no damage to the annotation throws", [] {
    std::string text =
        one_of({kTwoCards, kMigCard, std::string("a,10,15360,100,T4,0,true,0,mig:")});
    for (int left = pick(1, 3); left > 0; --left) {
      text[static_cast<std::size_t>(pick(0, static_cast<int>(text.size()) - 1))] =
          one_of({'0', '9', '-', ',', ':', '"', ' '});
    }
    const auto target = hami(text);
    RC_ASSERT(!target->excluded.empty() || !target->cards.empty());
  });
}

TEST_CASE("the plugin is told each container's devices, in the order of the spec") {
  const auto shares =
      placed_on(hami(kTwoCards),
                pod_on_node({container("setup", 0)}, {container("z", 2, 3000), container("a", 0)}));
  const std::string lists = ";a,NVIDIA,3000,0:b,NVIDIA,3000,0:;;";
  CHECK(hami_annotations(shares.value(), 17) == Map{{"hami.io/vgpu-node", "n"},
                                                    {"hami.io/vgpu-time", "17"},
                                                    {"hami.io/bind-time", "17"},
                                                    {"hami.io/bind-phase", "allocating"},
                                                    {"hami.io/vgpu-devices-allocated", lists},
                                                    {"hami.io/vgpu-devices-to-allocate", lists}});
  const auto cards = placed_on(hami(kTwoCards), pod_on_node({}, {container("c", 2)}));
  CHECK(hami_annotations(cards.value(), 0).at("hami.io/vgpu-devices-allocated") ==
        "a,NVIDIA,15360,100:b,NVIDIA,24576,100:;");
  const Map instance = hami_annotations(
      placed_on(hami(kMigCard), pod_on_node({container("setup", 0)}, {container("c", 1, 50000)}))
          .value(),
      0);
  CHECK(instance.at("hami.io/vgpu-devices-to-allocate") == ";m,NVIDIA,80384,100:;");
  CHECK(
      Json::parse(instance.at("hami.io/vgpu-mig-allocations")) ==
      Json::parse(
          R"([{"containerIndex":1,"deviceIndex":0,"gpuUUID":"m","profile":"7g.79gb","placement":{"start":0,"size":8}}])"));
}

TEST_CASE("a pod that HAMi placed is adopted where it lies, at the size that it was given") {
  const auto adopted = [](const cluster::NodePtr& target, const std::string& lists, int mib) {
    const cluster::Seat seat =
        adopt(target, pod_on_node({container("setup", 0)}, {container("c", 1, mib)},
                                  {{"hami.io/vgpu-devices-allocated", lists}}));
    return std::string(to_string(seat.accuracy)) + " " + seat.devices.at(0).card_uuid + " " +
           std::to_string(seat.devices.at(0).memory_mib);
  };
  const auto target = hami(kTwoCards);
  for (const char* lists :
       {";b,NVIDIA,8000,0:;", "b,NVIDIA,8000,0:;", ",,0,0:;b,NVIDIA,8000,0:;"}) {
    CHECK(adopted(target, lists, 8000) == "enforced b 8000");
  }
  CHECK(adopted(target, "b,NVIDIA,5000,0:;", 0) == "enforced b 5000");
  CHECK(adopted(target, "b,NVIDIA,24576,100:;", 0) == "enforced b 24576");
  CHECK(adopted(target, "b,NVIDIA,1,0:;", 8000) == "enforced b 8000");
  CHECK(adopted(target, "b,NVIDIA,many,0:;", 8000) == "estimated a 8000");
  CHECK(adopted(node("n,1,A30"), "GPU-n-0,NVIDIA,1,0:;", 0) == "estimated GPU-n-0 24576");

  rc::prop("whatever we write for HAMi, we adopt as the same devices", [] {
    const bool mig_mode = chance(40);
    const auto some = [&](const std::string& prefix, int least) {
      std::vector<Json> list;
      for (int left = pick(least, 2); left > 0; --left) {
        list.push_back(container(prefix + std::to_string(left), pick(0, 2),
                                 one_of({mig_mode ? 1 : 0, 1000, 7000})));
      }
      return list;
    };
    const auto on = hami(mig_mode ? kMigCard : kTwoCards);
    const auto inits = some("i", 0);
    const auto apps = some("a", 1);
    const auto binding = placed_on(on, pod_on_node(inits, apps));
    if (!binding) return;
    const cluster::Seat seat = adopt(on, pod_on_node(inits, apps, hami_annotations(*binding, 0)));
    RC_ASSERT(seat.accuracy == cluster::Accuracy::enforced);
    RC_ASSERT(seat.devices == binding->record);
  });
}

TEST_CASE("HAMi's user annotations are honoured") {
  const auto with = [](const std::string& key, const std::string& value) {
    return pod_on_node({}, {container("c", 2, 1)}, {{key, value}});
  };
  CHECK(with("nvidia.com/numa-bind", "true").request.filter->one_numa);
  CHECK_FALSE(placed_on(hami(kTwoCards), with("nvidia.com/numa-bind", "true")));
  CHECK(with("hami.io/gpu-scheduler-policy", "numa,spread").request.card_policy ==
        cluster::CardPolicy::emptiest);
  CHECK(with("nvidia.com/vgpu-mode", "mig").isolations == std::vector{cluster::Isolation::mig});
  CHECK_THAT(with("nvidia.com/vgpu-mode", "fast").problem, Catch::Contains("vgpu-mode"));
}

TEST_CASE("a lock lasts for as long as the plugin may yet serve its owner") {
  constexpr std::int64_t kNow = 1'800'000'000;
  const auto judge = [&](int age, const std::string& change,
                         const std::string& owner = ",default,p") {
    Json pod{{"metadata", {{"name", "p"}, {"annotations", {{"hami.io/bind-phase", "allocating"}}}}},
             {"spec", {{"nodeName", "n"}}}};
    if (!change.empty()) pod.merge_patch(Json::parse(change));
    return kHamiLockProtocol.judge({"n", "1", parse_hami_lock(base::time_text(kNow - age) + owner)},
                                   change.empty() ? "" : pod.dump(), kNow);
  };
  using enum LockState;
  const std::string unbound = R"({"spec":{"nodeName":""}})";
  const std::string done = R"({"metadata":{"annotations":{"hami.io/bind-phase":"success"}}})";
  CHECK(judge(9999, "{}") == needed);
  CHECK(judge(0, "") == ended);
  CHECK(judge(0, R"({"status":{"phase":"Failed"}})") == ended);
  CHECK(judge(0, R"({"status":{"startTime":"2026-01-01T00:00:00Z"}})") == ended);
  CHECK(judge(0, R"({"spec":{"nodeName":"other"}})") == ended);
  CHECK(std::pair(judge(2, unbound), judge(3, unbound)) == std::pair(needed, abandoned));
  CHECK(judge(3, R"({"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"}})") == abandoned);
  CHECK(judge(3, done) == served);
  CHECK(std::pair(judge(2, "", ""), judge(3, "", "")) == std::pair(needed, ended));
  CHECK(judge(0, "", "nonsense") == ended);
}

TEST_CASE("a model must fit the real memory of a card that HAMi has scaled up") {
  const auto node = hami(
      R"([{"id":"a","count":10,"devmem":73692,"type":"NVIDIA GeForce RTX 4090","health":true}])");
  const auto model = [](std::int64_t mib) {
    cluster::Pod pod = pod_on_node({}, {container("main", 1)});
    pod.request.asks.front().size_for_model(mib);
    return pod;
  };
  CHECK(node->cards.at(0).installed_mib == 24564);
  CHECK(!placed_on(node, model(60'000)));
  CHECK(placed_on(node, pod_on_node({}, {container("main", 1, 60'000)})));
  CHECK(hami(kTwoCards)->cards.at(0).installed_mib == 0);
  rc::prop("and so must two together", [&] {
    const std::int64_t first = pick(1, 24'564);
    const std::int64_t second = pick(1, 30'000);
    const cluster::Pod pod = model(first);
    const cluster::Holding held{.request = pod.request,
                                .record = placed_on(node, pod).value().record};
    RC_ASSERT(held.record.at(0).memory_mib == first);
    const placement::WorthObjective objective({}, std::make_shared<placement::Prices>());
    const bool fits = try_place(cluster::seat(node, std::array{&held}).state, model(second).request,
                                objective, placement::Effort::quick)
                          .has_value();
    RC_ASSERT(fits == (first + second <= 24'564));
  });
}
