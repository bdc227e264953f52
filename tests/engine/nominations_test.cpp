#include "support/random_work.hpp"
#include "world.hpp"

namespace slicefit::test {
namespace {

/// Pods are created ahead of a scheduler that tries a nominated node first.
class Burst : public World {
 public:
  explicit Burst(const Names& rows, const std::string& settings = "nominateFromNodes: 0")
      : World(rows, settings) {}

  void create(Pod made) {
    made.version = "1";
    engine.put_pod(pods[made.ref.uid] = made, now);
    collect();
  }

  void create_ones(const Names& all) {
    for (const std::string& name : all) create(work(name, whole()));
  }

  /// Gives the node, or an empty text. The scheduler's own filters rule out `barred`.
  std::string schedule(const std::string& name, const std::string& barred = "") {
    Pod& own = pods.at(name);
    const std::string nominated = own.nominated_node;
    if (!nominated.empty() && nominated != barred) own.node = ask(own, {nominated});
    if (own.node.empty()) {
      ++full_passes;
      std::vector<std::string_view> offered = names;
      std::erase(offered, barred);
      own.node = ask(own, offered);
    }
    own.unschedulable = own.node.empty();
    if (!own.node.empty()) {
      own.devices = std::get<engine::WriteBinding>(engine.begin_bind(own.ref, own.node)).record;
      engine.finish_bind(name, engine::WriteResult::done, "", now);
    }
    engine.put_pod(own, now);
    land_writes();
    return own.node;
  }

  void land_writes() {
    collect();
    for (const engine::Nominate& each : std::exchange(nominations, {})) {
      Pod& own = pods.at(each.pod.uid);
      if (!engine.is_wanted(each) || own.version != each.version) continue;
      own.nominated_node = each.node;
      own.version += "+";
      engine.put_pod(own, now);
    }
    collect();
  }

  int full_passes = 0;

 private:
  std::string ask(const Pod& own, const std::vector<std::string_view>& offered) {
    const auto passed = engine.filter(own, offered, now, now).passed;
    if (passed.size() > 1) return std::string(offered[engine.prioritize(own, offered).front()]);
    while (passed.size() == 1 && engine.nominate_next(now, now) == now) land_writes();
    land_writes();
    return passed.empty() ? "" : std::string(offered[passed.front()]);
  }
};

}  // namespace

TEST_CASE("a burst takes one pass over the nodes, and is placed as it would be pod by pod") {
  rc::prop("any sizes", [] {
    const Names rows{"a,4,A30", "b,4,A30", "c,2,A30", "d,8,A30", "e,8,A30"};
    Burst planned(rows);
    Burst slow(rows, "{}");
    const int count = *rc::gen::inRange(2, 60);
    for (int at = 0; at < count; ++at) {
      const int size = *rc::gen::inRange(-3, 20);
      const Pod made = work(std::to_string(at), size > 0 ? share(1'024 * size) : whole(1 - size));
      planned.create(made);
      slow.create(made);
    }
    int refused = 0;
    for (int at = 0; at < count; ++at) {
      const std::string name = std::to_string(at);
      const std::string node = planned.schedule(name);
      const std::string slow_node = slow.schedule(name);
      // A bind may find better cards beside the later pods, which bears on those planned after it.
      RC_ASSERT(at > 32 || slow_node.empty() || node == slow_node);
      refused += planned.runs(name) ? 0 : 1;
    }
    RC_ASSERT(slow.full_passes == count);
    RC_ASSERT(planned.full_passes <= 1 + 2 * refused);
  });
}

TEST_CASE("the scheduler is kept waiting for nominations only briefly") {
  Burst burst({"a,8,A30", "b,8,A30"});
  burst.create_ones({"first", "second"});
  const engine::Instant asked = burst.now;
  REQUIRE(burst.filter(burst.pods["first"]).passed.size() == 1);
  CHECK(burst.engine.nominate_next(asked, asked) == asked + 500ms);
  CHECK_FALSE(burst.engine.nominate_next(asked, asked + 500ms));
  burst.land_writes();
  CHECK(burst.engine.nominate_next(asked, asked) == asked + 50ms);

  Burst lone({"a,8,A30", "b,8,A30"});
  lone.create_ones({"only"});
  CHECK(lone.filter(lone.pods["only"]).passed.size() == 2);
  CHECK_FALSE(lone.engine.nominate_next(lone.now, lone.now));
}

TEST_CASE("writes that queue up are awaited for as long as others land") {
  Burst burst({"a,8,A30", "b,8,A30"});
  burst.create_ones({"p0", "p1", "p2", "p3", "p4", "p5"});
  REQUIRE(burst.filter(burst.pods["p0"]).passed.size() == 1);
  const engine::Instant written = burst.now;
  while (burst.engine.nominate_next(written, written) == written) burst.collect();
  burst.collect();
  auto queued = std::exchange(burst.nominations, {});
  REQUIRE(queued.size() == 5);

  burst.now = written + 400ms;
  burst.nominations = {queued.front()};
  burst.land_writes();
  burst.now = written + 600ms;
  CHECK(burst.engine.nominate_next(burst.now, burst.now) == written + 900ms);
  CHECK_FALSE(burst.engine.nominate_next(burst.now, written + 900ms));

  burst.now = written + 900ms;
  burst.nominations = queued;
  burst.land_writes();
  // The scheduler's own watch gets as long as a pass over the two nodes would take.
  CHECK(burst.engine.nominate_next(burst.now, burst.now) == burst.now + 20us);
}

TEST_CASE("no pod is planned past one whose place only the scheduler can tell") {
  Burst burst({"a,8,A30", "b,8,A30"});
  Pod special = work("special", whole());
  SECTION("a preference") { special.has_preferences = true; }
  SECTION("a gang") { special.gang = {.name = "default/g", .size = 2}; }
  SECTION("it may preempt") {
    special = work("special", whole(16));
    burst.start(work("low", whole(), "", -1));
  }
  burst.create_ones({"first", "second"});
  burst.create(special);
  burst.create_ones({"last"});
  burst.schedule("first");
  CHECK(burst.pods["second"].nominated_node == "a");
  CHECK(burst.pods["special"].nominated_node.empty());
  CHECK(burst.pods["last"].nominated_node.empty());
}

TEST_CASE("pods are planned past one that fits nowhere and outranks no running pod") {
  Burst burst({"a,8,A30", "b,8,A30"});
  burst.start(work("low", whole(), "", -1));
  burst.end("low");
  burst.create_ones({"first"});
  burst.create(work("huge", whole(16)));
  burst.create_ones({"last"});
  burst.schedule("first");
  CHECK(burst.pods["last"].nominated_node == "a");
}

TEST_CASE("a node that the scheduler rules out costs one pass, for all the pods planned there") {
  Burst burst({"a,8,A30", "b,8,A30"});
  burst.create_ones({"p0", "p1", "p2", "p3"});
  REQUIRE(burst.schedule("p0") == "a");
  for (const char* name : {"p1", "p2", "p3"}) CHECK(burst.schedule(name, "a") == "b");
  CHECK(burst.full_passes == 2);
  CHECK(burst.holdings() == 4);
}

TEST_CASE("a nomination that is not ours is refused, and the pod packed all the same") {
  Burst burst({"a,8,A30", "b,8,A30"});
  REQUIRE(burst.start(work("tenant", whole())) == "a");
  Pod stale = work("stale", whole());
  stale.nominated_node = "b";
  burst.create(stale);
  CHECK(burst.schedule("stale") == "a");
}

TEST_CASE("a pod of a higher priority takes the room that was planned for others") {
  Burst burst({"a,2,A30", "b,1,A30"});
  burst.create_ones({"p0", "p1", "p2"});
  REQUIRE(burst.schedule("p0") == "b");
  REQUIRE(burst.holdings() == 3);
  burst.create(work("urgent", whole(2), "", 10));
  CHECK(burst.schedule("urgent") == "a");
  CHECK(burst.schedule("p1").empty());
  // Else the scheduler would keep a card for it there.
  CHECK(burst.pods["p1"].nominated_node.empty());
}

TEST_CASE("the node where the scheduler has preempted stays nominated, even if it was planned") {
  Burst burst({"a,3,A30"});
  burst.start(work("victim", whole(), "", -1));
  burst.create_ones({"p0", "p1"});
  burst.schedule("p0");
  Pod& second = burst.pods["p1"];
  REQUIRE(second.nominated_node == "a");
  burst.create(work("urgent", whole(), "", 10));
  burst.schedule("urgent");
  REQUIRE(burst.preempt(second, {{"a", {"victim"}}}).size() == 1);
  second.unschedulable = true;
  burst.engine.put_pod(second, burst.now);
  burst.land_writes();
  CHECK(second.nominated_node == "a");
}

TEST_CASE("planned room counts against the quota, and is given up if the scheduler never comes") {
  Burst burst({"a,8,A30"}, "nominateFromNodes: 0\n" + two_teams("limit: {gpus: 3}"));
  for (const char* name : {"p0", "p1", "p2", "p3", "p4"}) burst.create(work(name, whole(), "b"));
  burst.schedule("p0");
  CHECK(burst.holdings() == 3);
  burst.wait(4s);
  CHECK(burst.holdings() == 1);
}

TEST_CASE("a scheduler that takes the pods in another order soon finds them nominated too") {
  Burst burst({"a,8,A100-80GB", "b,8,A100-80GB", "c,8,A100-80GB"});
  for (int at = 0; at < 200; ++at) burst.create(work(std::to_string(at), share(8'192)));
  for (int at = 199; at >= 0; --at) REQUIRE_FALSE(burst.schedule(std::to_string(at)).empty());
  CHECK(burst.full_passes <= 4);
}

TEST_CASE("another scheduler's pods are not nominated") {
  Burst burst({"a,8,A30"});
  for (const std::string name : {"first", "foreign", "second"}) {
    Pod made = work(name, whole());
    made.scheduler = name == "foreign" ? "other" : "slicefit";
    burst.create(made);
  }
  burst.schedule("first");
  CHECK(burst.pods["foreign"].nominated_node.empty());
  CHECK(burst.pods["second"].nominated_node == "a");
  // A pod without GPUs does not say whose it is.
  Pod third = work("third", whole());
  third.scheduler = "slicefit";
  burst.create(third);
  burst.create(pod("plain", {}));
  burst.schedule("plain");
  CHECK(burst.pods["third"].nominated_node == "a");
}

TEST_CASE("a late copy of a pod that has been bound is not planned") {
  Burst burst({"a,8,A30"});
  Pod bound = work("bound", whole());
  bound.node = "a";
  burst.engine.put_pod(bound, burst.now);
  burst.create_ones({"first", "bound"});
  burst.schedule("first");
  CHECK(burst.pods["bound"].nominated_node.empty());
  CHECK(burst.holdings() == 2);
}

TEST_CASE("after a write has failed, nobody is nominated for a minute") {
  Burst burst({"a,8,A30", "b,8,A30"});
  burst.create_ones({"p0", "p1", "p2"});
  burst.engine.nomination_failed(burst.now);
  burst.schedule("p0");
  CHECK(burst.pods["p1"].nominated_node.empty());
  burst.wait(61s);
  burst.schedule("p1");
  CHECK(burst.pods["p2"].nominated_node == "a");
}

}  // namespace slicefit::test
