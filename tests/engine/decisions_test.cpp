// Whom the engine evicts, moves and admits, in cases where it is easy to get wrong.
#include "world.hpp"

namespace slicefit::test {
namespace {

/// Fills each card of a node with a pod of team `a`.
void fill(World& world, int cards) {
  for (int at = 0; at < cards; ++at)
    REQUIRE_FALSE(world.start(work("low" + std::to_string(at), whole(), "a")).empty());
}

/// A pod that kube-scheduler has refused by its own count, without calling us.
void refused_unasked(World& world, Pod pod) {
  pod.unschedulable = pod.lacks_resources = true;
  pod.constraints.edit().complete = false;
  world.engine.put_pod(world.pods[pod.ref.uid] = pod, world.now);
}

Pod movable(const std::string& name, std::int64_t mib) {
  Pod made = work(name, share(mib));
  made.controller = cluster::Controller::job;
  made.workload = name;
  return made;
}

/// Two cards with a movable share each, which would fit on one.
void fragment(World& world) {
  for (const std::string name : {"x", "filler", "y"}) {
    world.start(movable(name, name == "filler" ? 14'000 : 10'000));
    world.wait(130ms);
  }
  world.end("filler");
}

TEST_CASE(
    "a pod with needs of its own is planned on a node that was cordoned when it was refused") {
  World world({"n1,1,A30", "n2,1,A30"}, "{}");
  REQUIRE(world.start(work("high", whole(), "", 9)) == "n1");
  const cluster::NodePtr sound = world.engine.node("n2");
  cluster::Node cordoned = *sound;
  cordoned.taints = {{std::string(cluster::kCordonTaint), "", "NoSchedule"}};
  world.engine.put_node(seal(std::move(cordoned)));
  refused_unasked(world, work("waits", whole(), "", 5));
  world.pass();
  world.engine.put_node(sound);
  REQUIRE(world.start(work("low", whole())) == "n2");
  CHECK(world.pass() == Names{"low"});
}

TEST_CASE("a node on which the scheduler would preempt is known to suit the pod") {
  World world({"n1,2,A30"}, "{}");
  // Our watch is behind: the node is full to the scheduler, and empty to us.
  refused_unasked(world, work("waits", whole(2), "", 5));
  world.collect();
  for (const char* name : {"g0", "g1"}) {
    Pod low = work(name, whole());
    low.gang = {.name = "default/g", .size = 2};
    world.start(low);
  }
  REQUIRE(world.pass().empty());
  CHECK(world.preempt(world.pods["waits"], {{"n1", {"g0", "g1"}}}).empty());
  CHECK(world.pass() == Names{"g0", "g1"});
}

TEST_CASE("a node where room was held in vain is tried again after some minutes") {
  World world({"n1,1,A30", "n2,1,A30"}, "{}");
  REQUIRE(world.start(work("high", whole(), "", 9)) == "n1");
  world.start(work("low", whole()));
  refused_unasked(world, work("waits", whole(), "", 5));
  world.pods.erase("waits");  // The scheduler is down.
  CHECK(world.pass(40s) == Names{"low"});
  REQUIRE(world.start(work("next", whole())) == "n2");
  CHECK(world.pass(5min).empty());
  CHECK(world.pass(1min) == Names{"next"});
}

TEST_CASE("a bound pod that no list or watch has shown is asked after") {
  World world({"n1,1,A30"}, "{}");
  const engine::Instant listed = world.now;
  world.wait();
  REQUIRE(world.run(work("brief", whole())) == "n1");
  world.engine.keep_only_pods({}, listed, world.now);
  world.collect();
  CHECK(world.holdings() == 1);
  REQUIRE(world.settles.size() == 1);
  world.engine.settled(world.settles.front(), std::nullopt, world.now);
  CHECK(world.holdings() == 0);
}

TEST_CASE("a guaranteed shape adds to the amounts") {
  World world({"n1,8,A30", "n2,8,A30", "n3,8,A30", "n4,8,A30"},
              two_teams("guaranteed: {gpus: 16, shapes: [{gpus: 8}]}"));
  for (int at = 0; at < 4; ++at) {
    Pod pod = work("p" + std::to_string(at), whole(8), "b");
    pod.class_name = "fixed";
    CHECK(world.start(pod).empty() == (at == 3));
  }
}

TEST_CASE("a pod with a volume reclaims its guarantee on full stock nodes, where its volume is") {
  World world({"n1,1,A30,,stock", "n2,1,A30,,stock"}, two_teams("guaranteed: {gpus: 1}"));
  const std::string wanted = GENERATE("n1", "n2");
  for (const std::string name : {"n1", "n2"}) {
    cluster::Node labelled = *node(name + ",1,A30,,stock");
    labelled.labels = {{"zone", name}};
    world.engine.put_node(seal(std::move(labelled)));
  }
  fill(world, 2);
  const std::string tenant = world.pods["low0"].node == wanted ? "low0" : "low1";
  world.engine.put_volumes(
      {{"pv", "default/data", {{{"zone", cluster::Requirement::Test::in, {wanted}}}}}}, true);
  Pod owner = work("owner", whole(), "b");
  owner.constraints.edit().volumes = {"default/data"};
  refused_unasked(world, owner);
  CHECK(world.pass() == Names{tenant});
  CHECK(world.pods["owner"].node == wanted);
}

TEST_CASE("few pods are evicted for one that never comes") {
  World world({"n1,1,A30,,stock"}, two_teams("guaranteed: {gpus: 1}"));
  fill(world, 1);
  refused_unasked(world, work("owner", whole(), "b"));
  world.pods.erase("owner");
  std::size_t evicted = 0;
  for (int round = 1; round < 30; ++round) {
    evicted += world.pass(20s).size();
    if (world.pods.empty()) world.start(work("low" + std::to_string(round), whole(), "a"));
  }
  CHECK(evicted == 3);
}

TEST_CASE(
    "of the scheduler's victims only the cheapest are allowed, and only if ours are no cheaper") {
  World world({"n1,8,A30,,stock", "n2,2,A30,,stock"}, "{}");
  REQUIRE(world.start(work("large", whole(8))) == "n1");
  fill(world, 2);
  const Pod urgent = work("urgent", whole(), "", 5);
  world.engine.put_pod(world.pods["urgent"] = urgent, world.now);
  SECTION("it proposes both") {
    CHECK(world.preempt(urgent, {{"n1", {"large"}}, {"n2", {"low0"}}}) ==
          engine::Victims{{"n2", {"low0"}}});
    CHECK(world.pass().empty());
  }
  SECTION("it has looked at one node") {
    CHECK(world.preempt(urgent, {{"n1", {"large"}}}).empty());
    CHECK(world.pass().at(0).starts_with("low"));
    CHECK((world.runs("large") && world.runs("urgent")));
  }
}

TEST_CASE("nobody is evicted for a pod that is being deleted") {
  World world({"n1,1,A30"}, "preemption: {minRunTime: 10s}");
  fill(world, 1);
  world.start(work("urgent", whole(), "", 5));
  world.pods["urgent"].terminating = true;
  world.engine.put_pod(world.pods["urgent"], world.now);
  CHECK(world.pass(20s).empty());
  CHECK(world.engine.snapshot().waiting_pods == 0);
}

TEST_CASE("a plan is dropped if the cluster has moved on while it was made") {
  World world({"n1,1,A30"}, "{}");
  fill(world, 1);
  const Pod urgent = work("urgent", whole(), "", 5);
  world.engine.put_pod(urgent, world.now);
  REQUIRE(world.engine.filter(urgent, world.names, world.now, world.now).passed.empty());
  engine::Plans plans;
  for (const engine::Effect& effect : world.engine.run_cycle()) {
    if (const auto* make = std::get_if<engine::MakePlans>(&effect)) plans = make->run();
  }
  REQUIRE(plans.evictions.size() == 1);
  CHECK(world.engine.snapshot().kept.empty());
  bool holds = false;
  SECTION("nothing has changed") { holds = true; }
  SECTION("its pod has gone") { world.engine.remove_pod("urgent", world.now); }
  SECTION("a budget has come") { world.engine.set_budgets({{.ns = "default", .name = "all"}}); }
  SECTION("the settings forbid it") {
    world.engine.configure({.tenancy = {.preempts_by_priority = false}});
  }
  CHECK(world.engine.carry_out(plans, world.now).size() == (holds ? 1 : 0));
}

TEST_CASE("a limit by model is met on the other cards of a mixed node") {
  const bool barred_first = GENERATE(false, true);
  cluster::Node mixed = *node("n1,2,A30");
  mixed.cards.at(barred_first ? 1 : 0) = cluster::make_card("GPU-t4", "T4", catalogue());
  const std::string barred = GENERATE("A30", "T4");
  World world({"n1,2,A30"}, two_teams("limit: {models: {" + barred + ": {gpus: 0}}}"));
  world.engine.put_node(seal(std::move(mixed)));
  REQUIRE(world.start(work("first", whole(), "b")) == "n1");
  CHECK((world.last_binding.record.front().card_uuid == "GPU-t4") == (barred == "A30"));
  CHECK(world.start(work("second", whole(), "b")).empty());
  world.start(work("urgent", whole(), "b", 5));
  CHECK(world.pass() == Names{"first"});
  CHECK(world.runs("urgent"));
}

TEST_CASE("the moves that are made are those that were shown") {
  World world({"n1,2,A30"}, "{}");
  fragment(world);
  world.start(work("large", whole()));
  const auto moved = [](const std::vector<engine::Evict>& plans) {
    return plans.at(0).evictions.at(0).pod.name;
  };
  const std::string shown = moved(world.engine.plan_defrag()().evictions);
  for (int look = 0; look < 30; ++look) {
    world.wait(170ms);
    CHECK(moved(world.engine.plan_defrag()().evictions) == shown);
  }
  CHECK(moved(world.engine.carry_out(world.engine.plan_defrag()(), world.now)) == shown);
}

TEST_CASE("the hour's moves outlast a restart") {
  const std::string settings = "defrag: {automatic: true, movesPerHour: 1}";
  World before({"n1,2,A30"}, settings);
  fragment(before);
  REQUIRE(before.pass(15s).size() == 1);

  World after({"n1,2,A30"}, settings);
  after.engine.await_memory();
  fragment(after);
  CHECK(after.pass(30s).empty());
  after.engine.remember(before.engine.memory(), after.now);
  CHECK(after.pass(3'500s).empty());
  CHECK(after.pass(200s).size() == 1);
}

}  // namespace
}  // namespace slicefit::test
