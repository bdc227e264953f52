// The queue always gets somewhere: no two jobs hold each other up, and no room is kept in vain.
#include "world.hpp"

namespace slicefit::test {
namespace {

const std::string kSoon = "queue: {reserveAfter: 2s}";

Pod member(const std::string& name, int cards, const std::string& gang, int size,
           const std::string& team = "") {
  Pod made = work(name, whole(cards), team);
  made.gang = {.name = "default/" + gang, .size = size};
  return made;
}

Pod replica(const std::string& name, int cards = 1) {
  Pod made = work(name, whole(cards));
  made.controller = cluster::Controller::service;
  made.workload = "web";
  return made;
}

/// For whom room is kept, once for each name.
std::set<std::string> kept_for(const World& world) {
  std::set<std::string> owners;
  for (const engine::KeptView& each : world.engine.snapshot().kept) {
    const std::size_t from = each.purpose.find('/') + 1;
    owners.insert(each.purpose.substr(from, each.purpose.find(',') - from));
  }
  return owners;
}

using Owners = std::set<std::string>;

TEST_CASE("a gang is entitled as a whole, or not at all") {
  World world({"n1,8,A30", "n2,8,A30"},
              two_teams("guaranteed: {gpus: 8}", "guaranteed: {gpus: 8}"));
  for (const std::string team : {"a", "b"}) {
    for (const char* index : {"0", "1"}) world.start(member(team + index, 8, team, 2, team));
    CHECK(world.pass(10s).empty());
  }
  CHECK((world.runs("a0") && world.runs("a1")));
  world.start(work("owed", whole(8), "b"));
  CHECK(world.pass() == Names{"a0", "a1"});
  CHECK(world.runs("owed"));
}

TEST_CASE("members beyond a gang's minimum are evicted alone") {
  World world({"n1,4,A30"}, "{}");
  for (const char* name : {"g0", "g1", "g2", "g3"}) {
    world.start(member(name, 1, "g", 2));
    world.pass(1s);
  }
  world.start(work("urgent", whole(), "", 5));
  CHECK(world.pass() == Names{"g3"});
  world.start(work("larger", whole(2), "", 5));
  CHECK(world.pass() == Names{"g0", "g1", "g2"});
}

TEST_CASE("while another team is owed cards, priority does not turn a guarantee into borrowing") {
  World world({"n1,2,A30"},
              two_teams("guaranteed: {shapes: [{gpus: 2}]}", "guaranteed: {gpus: 2}"));
  world.start(work("shaped", whole(2), "b"));
  world.start(work("owed", whole(2), "a"));
  world.pass();
  world.start(work("urgent", whole(), "b", 9));
  CHECK(world.pass(10s).empty());
  world.end("owed");
  CHECK(world.pass() == Names{"shaped"});
  // It could be evicted again at once, so it does not take its place back.
  world.start(work("again", whole(2), "b"));
  CHECK(world.pass(10s).empty());
}

TEST_CASE("a job that is too large for the guarantee leaves it to the team's others") {
  World world({"n1,2,A30", "n2,2,A30"}, two_teams("guaranteed: {gpus: 1}"));
  world.start(work("small", whole(), "b"));
  world.start(work("large", whole(2), "b", 5));
  // It could evict two large ones, from which the small one would then reclaim.
  for (const char* name : {"g0", "g1"}) {
    Pod rival = member(name, 2, "g", 2, "a");
    rival.priority = 9;
    world.start(rival);
  }
  CHECK(world.pass().empty());
  world.start(work("second", whole(2), "b", 5));
  CHECK(world.pass(10s).empty());
  for (const char* name : {"g0", "g1"}) world.end(name);
  CHECK(world.pass() == Names{"small"});
}

TEST_CASE("a gang's member is made again on a node that another pod has reserved") {
  World world({"n1,8,A30"}, kSoon);
  for (const char* name : {"g0", "g1"}) world.start(member(name, 4, "g", 2));
  world.start(work("large", whole(8)));
  world.pass(5s);
  REQUIRE(kept_for(world) == Owners{"large"});
  world.end("g1");
  CHECK(world.start(member("g2", 4, "g", 2)) == "n1");
  for (const char* name : {"g0", "g2"}) world.end(name);
  world.pass();
  CHECK(world.runs("large"));
}

TEST_CASE("a gang does not reserve what its own members hold") {
  World world({"n1,8,A30", "n2,8,A30"}, kSoon);
  for (const char* name : {"g0", "g1"}) world.start(member(name, 8, "g", 2));
  world.pass();
  const std::string lost = world.pods["g1"].node;
  world.end("g1");
  for (const char* name : {"x", "y"}) world.start(work(name, whole()));
  world.start(member("g2", 8, "g", 2));
  world.pass();
  CHECK(world.engine.snapshot().kept.at(0).node == lost);
}

TEST_CASE("a gang that loses a member loses its reservation") {
  World world({"n1,8,A30", "n2,8,A30"}, kSoon);
  world.start(work("blocker", whole()));
  for (const char* name : {"g0", "g1"}) world.start(member(name, 8, "g", 2));
  world.pass(5s);
  CHECK(world.start(work("small", whole())).empty());
  world.end("g1");
  world.pass(1s);
  CHECK(world.runs("small"));
  CHECK(kept_for(world).empty());
}

TEST_CASE("a reservation lapses when nobody leaves, and comes back when somebody does") {
  World world({"n1,4,A30", "n2,4,A30"}, "queue: {reserveAfter: 2s, patience: 20s}");
  for (const char* name : {"first", "second"}) world.start(work(name, whole()));
  for (const char* name : {"g0", "g1"}) world.start(member(name, 4, "g", 2));
  world.pass(5s);
  world.start(work("small", whole()));
  world.pass(15s);
  CHECK_FALSE(world.runs("small"));
  world.pass(5s);
  CHECK(world.runs("small"));
  world.pass(100s);
  CHECK(kept_for(world).empty());

  world.end("first");
  CHECK(world.start(work("late", whole())).empty());
  for (const char* name : {"second", "small"}) world.end(name);
  world.pass();
  CHECK((world.runs("g0") && world.runs("g1")));
}

TEST_CASE("patience does not run out on pods with a known end") {
  World world({"n1,2,A30"}, "queue: {reserveAfter: 2s, patience: 10s}");
  Pod blocker = work("blocker", whole());
  blocker.timing = cluster::Timing{.limit_seconds = 600};
  world.start(blocker);
  world.start(work("large", whole(2)));
  world.pass(60s);
  CHECK(kept_for(world) == Owners{"large"});
}

TEST_CASE("the head of the queue takes the only slot") {
  World world({"n1,2,A30", "n2,2,T4"}, kSoon + "\npreemption: {byPriority: false}");
  const auto on = [](const std::string& model, const std::string& name, int cards, int priority) {
    Pod made = work(name, whole(cards), "", priority);
    made.request.filter.edit().models = {model};
    return made;
  };
  world.start(on("A30", "endless", 1, 0));
  world.start(on("T4", "short", 1, 0));
  world.start(on("A30", "stuck", 2, 0));
  world.pass(5s);
  REQUIRE(kept_for(world) == Owners{"stuck"});
  world.start(on("T4", "head", 2, 5));
  world.pass(5s);
  CHECK(kept_for(world) == Owners{"head"});
}

TEST_CASE("nobody counts on a service's pods ending") {
  World world({"n1,4,A30", "n2,4,A30"}, kSoon);
  REQUIRE(world.start(replica("web0", 3)) == "n1");
  REQUIRE(world.start(replica("web1")) == "n1");
  for (const char* name : {"w", "x", "y", "z"}) REQUIRE(world.start(work(name, whole())) == "n2");
  world.start(work("large", whole(4)));
  world.pass(5s);
  CHECK(world.engine.snapshot().kept.at(0).node == "n2");
  world.end("web0");
  CHECK(world.start(replica("web2", 3)) == "n1");
}

TEST_CASE("a gang keeps its room while the scheduler has yet to see it") {
  World world({"n1,1,A30", "n2,1,A30"}, kSoon);
  for (const char* name : {"x", "y"}) world.start(work(name, whole()));
  for (const char* name : {"g0", "g1"}) world.start(member(name, 1, "g", 2));
  world.start(work("younger", whole()));
  world.pass(5s);
  for (const char* name : {"x", "y"}) world.end(name);
  const auto offer = [&](const char* name, const std::vector<std::string_view>& nodes) {
    const auto reply = world.engine.filter(world.pods[name], nodes, world.now, world.now);
    world.collect();
    return reply;
  };
  const std::string held = world.engine.explain("default", "g1")->node;
  const std::string other = held == "n1" ? "n2" : "n1";
  CHECK_FALSE(offer("g1", {other}).error.empty());
  CHECK(offer("g0", {other}).passed.empty());
  CHECK(offer("younger", {"n1", "n2"}).passed.empty());
  SECTION("it catches up") {
    CHECK(offer("g1", {"n1", "n2"}).passed.size() == 1);
    world.pass();
    CHECK((world.runs("g0") && world.runs("g1")));
  }
  SECTION("it has a reason of its own") {
    world.engine.tick(world.now += 3s);
    CHECK(offer("g1", {}).error.empty());
    CHECK_FALSE(offer("younger", {"n1", "n2"}).passed.empty());
  }
}

TEST_CASE("reservations outlast a change of settings or of a node's labels") {
  World world({"n1,2,A30"}, kSoon);
  world.start(work("blocker", whole()));
  world.start(work("large", whole(2)));
  world.pass(5s);
  world.start(work("small", whole()));
  SECTION("settings") {
    world.engine.configure(
        settings::parse_settings(kSoon + "\n" + two_teams("weight: 2"), "").engine);
  }
  SECTION("labels") {
    cluster::Node changed = *node("n1,2,A30");
    changed.labels = {{"new", "label"}};
    world.engine.put_node(seal(std::move(changed)));
  }
  world.pass(5s);
  CHECK(kept_for(world) == Owners{"large"});
  CHECK_FALSE(world.runs("small"));
}

TEST_CASE("an idle engine plans nothing, however many pods wait") {
  World world({"n1,1,A30", "n2,1,A30"}, two_teams("weight: 1") + "\n" + kSoon);
  Pod fixed = work("fixed", whole());
  fixed.class_name = "fixed";
  world.start(fixed);
  world.start(work("top", whole(), "", 1'000));
  for (int priority = 1; priority < 100; ++priority)
    world.start(work("p" + std::to_string(priority), whole(), "", priority));
  world.pass(60s);
  CHECK(world.engine.next_deadline() > world.now + 20min);
}

TEST_CASE("victims that go before the nomination shows leave their room to the preemptor") {
  World world({"n1,2,A30,,stock"}, "{}");
  for (const char* name : {"a", "b", "small"}) world.start(work(name, whole()));
  Pod urgent = work("urgent", whole(2), "", 5);
  world.engine.put_pod(urgent, world.now);
  REQUIRE(world.preempt(urgent, {{"n1", {"a", "b"}}}).size() == 1);
  world.end("a");
  CHECK(world.wait().empty());
  SECTION("it shows") {
    urgent.unschedulable = true;
    urgent.nominated_node = "n1";
    world.engine.put_pod(urgent, world.now);
    world.end("b");
    CHECK(world.wait() == Names{"urgent"});
  }
  SECTION("it never does") { CHECK(world.wait(1s) == Names{"small"}); }
}

TEST_CASE("the scheduler gets no further victims while it is evicting the first ones") {
  World world({"n1,3,A30,,stock"}, "{}");
  for (const char* name : {"a", "b", "c"}) world.start(work(name, whole()));
  const Pod urgent = work("urgent", whole(2), "", 5);
  world.engine.put_pod(urgent, world.now);
  REQUIRE(world.preempt(urgent, {{"n1", {"a", "b"}}}).size() == 1);
  world.end("a");
  CHECK(world.preempt(urgent, {{"n1", {"c"}}}).empty());
  world.end("b");
  CHECK(std::ranges::count(world.wait(), "urgent") > 0);
  CHECK(world.evictions.empty());
}

TEST_CASE("room goes to the pod for which the scheduler has preempted, and not to an older one") {
  World world({"n1,1,A30,,stock", "n2,1,A30,,stock"}, "preemption: {byPriority: false}");
  for (const char* name : {"a", "b"}) world.start(work(name, whole()));
  for (const auto& [name, victim] : {std::pair("older", "a"), {"younger", "b"}}) {
    Pod nominated = work(name, whole(), "", 5);
    nominated.nominated_node = world.pods[victim].node;
    nominated.unschedulable = true;
    world.start(nominated);
  }
  world.end("b");
  world.pass();
  CHECK(world.runs("younger"));
}

}  // namespace
}  // namespace slicefit::test
