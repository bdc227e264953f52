#include "world.hpp"

using namespace slicefit;
using namespace slicefit::test;

namespace {

Pod one_of_gang(const std::string& name, const cluster::Membership& stated, int cards = 1) {
  Pod made = pod(name, cards > 0 ? std::vector{whole(cards)} : std::vector<cluster::Ask>());
  made.gang = {"default/g", stated.size, stated};
  made.controller = cluster::Controller::job;
  return made;
}

void succeed(World& world, const std::string& name) {
  Pod done = world.pods.extract(name).mapped();
  done.finished = done.succeeded = true;
  world.engine.put_pod(done, world.now);
}

}  // namespace

TEST_CASE("a retry starts beside members that have succeeded, but a new run starts whole") {
  World world({"n1,3,A30"}, "");
  for (const char* name : {"a", "b", "c"}) world.start(one_of_gang(name, {.size = 3}));
  world.pass();
  for (const char* name : {"a", "b"}) succeed(world, name);
  world.end("c");
  world.start(one_of_gang("retry", {.size = 3}));
  world.pass(4s);
  REQUIRE(world.runs("retry"));
  succeed(world, "retry");

  world.start(work("other", whole()));
  for (const char* name : {"d", "e", "f"}) world.start(one_of_gang(name, {.size = 3}));
  world.pass(10s);
  CHECK(world.holdings() == 1);
}

TEST_CASE("a gang that stays short of a member is ended, if its pods are made again") {
  World world({"n1,1,A30", "n2,1,A30"}, "gangs: {timeout: 20s}");
  const bool is_remade = GENERATE(true, false);
  const auto member = [&](const char* name) {
    Pod made = one_of_gang(name, {.size = 2});
    if (!is_remade) made.controller = cluster::Controller::none;
    return made;
  };
  for (const char* name : {"a", "b"}) world.start(member(name));
  world.pass();
  world.engine.remove_node(world.pods["b"].node);
  world.end("b");
  CHECK(world.pass(60s).empty());
  world.start(member("again"));
  CHECK(world.pass(19s).empty());
  CHECK(world.pass(2s) == (is_remade ? Names{"a"} : Names{}));
  CHECK(world.warnings == (is_remade ? Names{} : Names{"GangBroken", "GangBroken"}));
}

TEST_CASE("a broken gang whose GPUs another scheduler gave out is not ended for its head") {
  World world({"n1,1,A30"}, "gangs: {timeout: 10s}");
  for (const std::string name : {"bound", "pending", "head"}) {
    Pod each = name == "head" ? pod(name, {}) : work(name, whole());
    each.gang = {.name = "default/g", .size = 3};
    each.controller = cluster::Controller::job;
    each.scheduler = name == "head" ? "slicefit" : "volcano";
    each.node = name == "bound" ? "n1" : "";
    world.engine.put_pod(each, world.now);
  }
  CHECK(world.pass(120s).empty());
}

TEST_CASE("the first pod of a staged gang starts, and the rest have their room and quota") {
  World world({"n1,4,A30"}, two_teams("weight: 1", "limit: {gpus: 3}") + "\nqueue: {patience: 1m}");
  const auto member = [](const char* name) {
    Pod made = one_of_gang(name, {.size = 3, .is_staged = true});
    made.team = "a";
    return made;
  };
  world.start(member("s0"));
  world.pass(4s);
  REQUIRE(world.runs("s0"));
  CHECK(world.start(work("of-a", whole(), "a")).empty());
  CHECK(world.start(work("of-b", whole(2), "b")).empty());
  CHECK(world.start(member("s1")) == "n1");
  if (GENERATE(true, false)) {
    CHECK(world.start(member("s2")) == "n1");
    CHECK(world.pass(2min).empty());
    CHECK(!world.runs("of-a"));
  } else {
    CHECK(world.pass(61s).empty());
    CHECK(world.runs("of-b"));
  }
}

TEST_CASE("the first pod of a staged gang waits until all would fit") {
  World world({"n1,3,A30"}, "");
  world.start(work("other", whole()));
  world.start(one_of_gang("s0", {.size = 3, .is_staged = true}));
  world.pass(10s);
  CHECK(!world.runs("s0"));
  world.end("other");
  world.pass();
  CHECK(world.runs("s0"));
}

TEST_CASE("a head without GPUs counts toward the minimum that an eviction has to leave") {
  World world({"n1,4,A30"}, "");
  world.start(one_of_gang("head", {.size = 4}, 0));
  for (const char* name : {"a", "b", "c", "d"}) world.start(one_of_gang(name, {.size = 4}));
  world.pass();
  world.start(work("urgent", whole(), "", 5));
  CHECK(world.pass().size() == 1);
}

TEST_CASE("a pod waits a moment for its Group, and then starts alone with a warning") {
  World world({"n1,2,A30"}, "");
  world.engine.await_optional_lists();
  world.engine.put_groups("PodGroup", "v1", {}, true);
  CHECK(world.start(one_of_gang("a", {.group = "PodGroup/default/g"})).empty());
  const bool comes = GENERATE(true, false);
  if (comes) world.engine.put_groups("PodGroup", "v1", {{"PodGroup/default/g", {{"", 2}}}}, false);
  world.pass(4s);
  CHECK(world.runs("a") == !comes);
  CHECK(world.warnings == (comes ? Names{} : Names{"PodGroupMissing"}));
}

TEST_CASE("turning inference off lets the pods of a waiting gang start") {
  World world({"n1,1,A30"}, "");
  for (const char* name : {"a", "b"})
    world.start(one_of_gang(name, {.size = 2, .is_inferred = true}));
  world.pass();
  CHECK(world.warnings == Names{"GangNeverFits", "GangNeverFits"});
  world.engine.configure(settings::parse_settings("gangs: {infer: false}", "settings").engine);
  world.pass();
  CHECK(world.runs("a"));
}

TEST_CASE("a gang with no GPUs at all is left to the scheduler") {
  World world({"n1,1,A30"}, "");
  for (const char* name : {"a", "b"}) {
    Pod member = one_of_gang(name, {.size = 2}, 0);
    member.request.host.cpu_milli = 40'000;
    world.start(member);
  }
  world.pass();
  CHECK(world.runs("b"));
}
