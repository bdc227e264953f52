#include "world.hpp"

namespace slicefit::test {
namespace {

const char* const kNotebooks = R"(
classes: {notebook: {reclaimIdleAfter: 1m, preemptible: false}}
teams: [{name: a, namespaces: [default], guaranteed: {gpus: 2}}, {name: b, namespaces: [default]}]
)";

Pod notebook(const std::string& name, int cards = 1) {
  Pod pod = work(name, whole(cards), "a", 9);
  pod.class_name = "notebook";
  pod.workload = "set";
  pod.controller = cluster::Controller::service;
  return pod;
}

TEST_CASE("an idle pod is warned once, and is the first victim only when another waits") {
  World world({"n1,2,A30"}, kNotebooks);
  world.start(notebook("idle"));
  world.start(work("low", whole(), "b", -5));
  world.pass(61s);
  for (int look = 0; look < 2; ++look) {
    world.engine.set_idle({{"default/idle", {1h, 1}}, {"default/low", {1h, 1}}}, world.now);
    CHECK(world.pass().empty());
  }
  CHECK(world.warnings == Names{"IdleGPUs"});
  world.start(work("waits", whole(), "b"));
  CHECK(world.pass() == Names{"idle"});
  CHECK(world.runs("waits"));

  // Its priority and its guarantee would else take the card straight back.
  world.start(notebook("again"));
  CHECK(world.pass().empty());
  world.end("low");
  world.pass();
  CHECK(world.runs("again"));
}

TEST_CASE("an idle pod gives up its part of the guarantee to another that cannot be preempted") {
  World world({"n1,8,A30"}, kNotebooks);
  for (const std::string name : {"busy", "idle", "waits"}) world.start(notebook(name));
  world.pass(61s);
  world.engine.set_idle({{"default/idle", {1h, 1}}}, world.now);
  CHECK(world.pass() == Names{"idle"});
  CHECK(world.runs("waits"));
}

TEST_CASE("an idle pod's place in a shape is of no use to a pod of another shape") {
  World world({"n1,2,A30", "n2,2,A30"}, R"(
classes: {notebook: {reclaimIdleAfter: 1m, preemptible: false}}
teams: [{name: a, namespaces: [default], guaranteed: {shapes: [{gpus: 2}]}},
        {name: b, namespaces: [default], guaranteed: {gpus: 2}}]
)");
  REQUIRE_FALSE(world.start(notebook("idle", 2)).empty());
  CHECK(world.start(notebook("waits")).empty());
  world.pass(61s);
  world.engine.set_idle({{"default/idle", {1h, 2}}}, world.now);
  CHECK(world.pass().empty());
}

TEST_CASE("a gang that borrows is reclaimed, however few of its members are busy") {
  World world({"n1,4,A30"}, R"(
classes: {notebook: {reclaimIdleAfter: 1m}}
teams: [{name: a, namespaces: [default], guaranteed: {gpus: 2}},
        {name: b, namespaces: [default], guaranteed: {gpus: 2}}]
)");
  const Names members{"busy", "idle-1", "idle-2"};
  for (const std::string& name : members) {
    Pod member = notebook(name);
    member.gang = {.name = "default/gang", .size = 3};
    world.start(member);
  }
  world.pass(61s);
  world.engine.set_idle({{"default/idle-1", {1h, 1}}, {"default/idle-2", {1h, 1}}}, world.now);
  world.start(work("owed", whole(2), "b"));
  CHECK(world.pass() == members);
  CHECK(world.runs("owed"));
}

TEST_CASE("a pod is idle only if all its cards were measured so for long enough") {
  World world({"n1,2,A30"}, kNotebooks);
  world.start(notebook("idle", 2));
  world.start(work("waits", whole(), "b"));
  engine::Idleness measured{1h, 2};
  std::chrono::seconds age = 61s;
  bool is_idle = false;
  SECTION("it is") { is_idle = true; }
  SECTION("not for long") { measured.time = 59s; }
  SECTION("one card has no samples") { measured.cards = 1; }
  SECTION("they are an earlier pod's of that name") { age = 30s; }
  world.pass(age);
  world.engine.set_idle({{"default/idle", measured}}, world.now);
  CHECK(world.pass().size() == (is_idle ? 1 : 0));
}

TEST_CASE("a pod that has taken up work is not evicted by an older plan") {
  World world({"n1,1,A30"}, kNotebooks);
  world.start(notebook("idle"));
  world.start(work("waits", whole(), "b"));
  world.pass(61s);
  world.engine.set_idle({{"default/idle", {1h, 1}}}, world.now);
  const auto effects = world.engine.run_cycle();
  const auto planning = std::ranges::find_if(
      effects, [](const auto& each) { return std::holds_alternative<engine::MakePlans>(each); });
  REQUIRE(planning != effects.end());
  const engine::Plans plans = std::get<engine::MakePlans>(*planning).run();
  CHECK(plans.evictions.size() == 1);
  world.engine.set_idle({}, world.now);
  CHECK(world.engine.carry_out(plans, world.now).empty());
}

}  // namespace
}  // namespace slicefit::test
