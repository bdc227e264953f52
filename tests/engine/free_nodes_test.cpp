#include <fmt/format.h>

#include "support/property.hpp"
#include "world.hpp"

namespace slicefit::test {
namespace {

Pod movable(const std::string& name, const cluster::Ask& ask = whole()) {
  Pod pod = work(name, ask);
  pod.controller = cluster::Controller::job;
  pod.workload = name;
  return pod;
}

/// False, and it is gone, if the node has no room.
bool start_on(World& world, const Pod& pod, std::string_view node) {
  const auto all = std::exchange(world.names, {node});
  if (world.start(pod).empty()) world.end(pod.ref.name);
  world.names = all;
  return world.runs(pod.ref.name);
}

std::size_t moves_in(const engine::Plans& plans) {
  std::size_t moves = 0;
  for (const engine::Evict& plan : plans.evictions) moves += plan.evictions.size();
  return moves;
}

/// By node, the MiB in use on each card.
using Cards = std::map<std::string, std::vector<std::int64_t>>;

/// Tries every card for a share, and every node for whole cards.
bool fit_all(std::span<const Pod> pods, Cards cards, std::int64_t card_mib) {
  if (pods.empty()) return true;
  const cluster::Ask& ask = pods.front().request.asks.front();
  const std::int64_t mib = ask.sized() ? ask.memory_mib : card_mib;
  for (auto& [node, used] : cards) {
    for (std::size_t first = 0; first < (ask.sized() ? used.size() : 1); ++first) {
      const auto before = used;
      int lacking = ask.count;
      for (std::size_t card = first; card < used.size() && lacking > 0; ++card) {
        if (used[card] + mib > card_mib) continue;
        used[card] += mib;
        --lacking;
      }
      if (lacking == 0 && fit_all(pods.subspan(1), cards, card_mib)) return true;
      used = before;
    }
  }
  return false;
}

/// The most nodes, and then the fewest moves as a negative number.
std::pair<int, int> best_by_brute_force(const World& world, int most_nodes, int most_moves,
                                        std::int64_t card_mib) {
  Cards used;
  for (const auto& [name, pod] : world.pods) {
    used[pod.node].resize(static_cast<std::size_t>(world.engine.node(pod.node)->cards.size()));
    const cluster::Ask& ask = pod.request.asks.front();
    for (const cluster::Device& device : pod.devices)
      used[pod.node][device.card_index] += ask.sized() ? ask.memory_mib : card_mib;
  }
  std::pair best(0, 0);
  for (unsigned set = 0; set < 1U << used.size(); ++set) {
    Cards staying;
    unsigned bit = 0;
    for (const auto& each : used) {
      if ((set >> bit++ & 1U) == 0) staying.insert(each);
    }
    std::vector<Pod> moved;
    for (const auto& [name, pod] : world.pods) {
      if (!staying.contains(pod.node)) moved.push_back(pod);
    }
    const std::pair<int, int> own(std::popcount(set), -std::ssize(moved));
    if (own > best && own.first <= most_nodes && -own.second <= most_moves &&
        std::ranges::count(moved, cluster::Controller::none, &Pod::controller) == 0 &&
        fit_all(moved, staying, card_mib))
      best = own;
  }
  return best;
}

TEST_CASE("a plan frees as many nodes as brute force, with as few moves, and can be carried out") {
  const std::int64_t card_mib = node("n,1,A30")->cards.front().memory_mib;
  rc::prop("whole cards and shares, some of which stay", [&] {
    const int budget = pick(1, 12);
    World world({"n1,4,A30", "n2,2,A30", "n3,2,A30", "n4,3,A30", "n5,1,A30"},
                fmt::format("defrag: {{movesPerHour: {}}}", budget));
    for (int index = 0, pods = pick(3, 11); index < pods; ++index) {
      Pod pod = movable(fmt::format("p{}", index),
                        chance(70) ? share(card_mib / 8 * pick(2, 6)) : whole(pick(1, 2)));
      if (chance(10)) pod.controller = cluster::Controller::none;
      start_on(world, pod, world.names[pick(0, 4)]);
    }
    const int wanted = pick(1, 4);
    const auto best = best_by_brute_force(world, wanted, budget, card_mib);
    const engine::Plans plans = world.engine.plan_defrag({static_cast<std::size_t>(wanted)})();
    RC_TAG(best.first);
    RC_ASSERT(std::ssize(plans.evictions) == best.first);
    RC_ASSERT(static_cast<int>(moves_in(plans)) == -best.second);
    RC_ASSERT(best.first == wanted || world.pods.empty() || !plans.blocked.empty());

    const auto used_nodes = [&] {
      std::set<std::string> names;
      for (const auto& [name, pod] : world.pods) names.insert(pod.node);
      return std::ssize(names);
    };
    const auto before = used_nodes();
    std::map<std::string, Pod> moved = world.pods;
    RC_ASSERT(std::ssize(world.engine.carry_out(plans, world.now)) == best.first);
    for (const std::string& name : world.pass(1s)) {
      Pod again = movable(name + "-again", moved[name].request.asks.front());
      again.workload = name;
      RC_ASSERT(!world.start(again).empty());
    }
    RC_ASSERT(used_nodes() == before - best.first);
  });
}

/// Nodes of 8 cards with one pod each.
struct Sparse : World {
  explicit Sparse(const std::string& settings = "{}")
      : World({"n1,8,A30", "n2,8,A30", "n3,8,A30", "n4,8,A30", "n5,8,A30"}, settings) {
    for (const std::string_view node : std::vector(names))
      start_on(*this, movable(fmt::format("on-{}", node)), node);
  }
};

TEST_CASE("defragmentation makes room for a gang") {
  Sparse world;
  for (const std::string name : {"one", "two"}) {
    Pod member = work(name, whole(8));
    member.gang = {.name = "default/gang", .size = 2};
    world.start(member);
  }
  const engine::Plans plans = world.engine.plan_defrag()();
  CHECK(moves_in(plans) == 2);
  world.engine.carry_out(plans, world.now);
  world.pass();
  CHECK((world.runs("one") && world.runs("two")));
}

TEST_CASE("a node that cannot be emptied is told with the pod that is why") {
  Sparse world;
  Pod pod = movable("odd");
  std::string reason;
  SECTION("bare") {
    pod.controller = cluster::Controller::none;
    reason = "no controller";
  }
  SECTION("last replica") {
    pod.controller = cluster::Controller::service;
    pod.ready = true;
    reason = "no ready replica";
  }
  SECTION("budget") {
    world.engine.set_budgets({{.ns = "default", .name = "all", .evictions_allowed = 1}});
    reason = "disruption budget";
  }
  SECTION("no room") {
    for (const std::string node : {"n2", "n3", "n4", "n5"})
      start_on(world, movable("more-" + node, whole(4)), node);
    pod.request.asks.front().count = 4;
    reason = "has room";
  }
  start_on(world, pod, "n1");
  const engine::Plans plans = world.engine.plan_defrag({.names = {"n1"}})();
  CHECK(plans.evictions.empty());
  REQUIRE(plans.blocked.size() == 1);
  CHECK(plans.blocked.front().pod == "default/odd");
  CHECK_THAT(plans.blocked.front().reason, Catch::Contains(reason));
  CHECK_REFUSED(world.engine.plan_defrag({.names = {"n9"}}), "n9");
}

TEST_CASE("a named node's pods may go to an empty node, and no others' do") {
  World world({"n1,2,A30", "n2,2,A30"}, "{}");
  start_on(world, movable("p"), "n1");
  CHECK(world.engine.plan_defrag({1})().evictions.empty());
  CHECK(world.engine.plan_defrag({.names = {"n1"}})().evictions.at(0).evictions.at(0).to_node ==
        "n2");
}

TEST_CASE("replicas keep the span that their class asks for") {
  World world({"n1,4,A30", "n2,4,A30", "n3,4,A30"}, "classes: {wide: {minNodes: 2}}");
  for (const std::string node : {"n1", "n2", "n3"}) {
    Pod replica = movable("on-" + node);
    replica.workload = replica.class_name = "wide";
    start_on(world, replica, node);
  }
  CHECK(world.engine.plan_defrag({2})().evictions.size() == 1);
}

/// Team `b` is at its limit, with a pod on each node.
struct AtItsLimit : World {
  AtItsLimit() : World({"n1,4,A30", "n2,4,A30"}, two_teams("limit: {gpus: 2}")) {
    start_on(*this, replica("moved", 9), "n1");
    start_on(*this, work("stays", whole(), "b"), "n2");
  }

  static Pod replica(const std::string& name, int priority) {
    Pod pod = movable(name);
    pod.workload = "web";
    pod.team = "b";
    pod.priority = priority;
    return pod;
  }
};

TEST_CASE("a pod that moves keeps its quota for its replacement") {
  AtItsLimit world;
  world.start(work("team-mate", whole(), "b"));
  REQUIRE(world.engine.carry_out(world.engine.plan_defrag({1})(), world.now).size() == 1);
  const bool comes_early = GENERATE(false, true);
  if (comes_early) {
    CHECK(world.start(AtItsLimit::replica("again", 9)).empty());
    world.wait(2s);
    CHECK(world.preempt(world.pods["again"], {{"n2", {"stays"}}}).empty());
  }
  CHECK(world.pass() == Names{"moved"});
  if (!comes_early) world.start(AtItsLimit::replica("again", 9));
  CHECK(world.pods["again"].node == "n2");
  CHECK(world.pass(200s).empty());
  CHECK(!world.runs("team-mate"));
}

TEST_CASE("the quota that is kept for a replacement which never comes is given back") {
  AtItsLimit world;
  world.start(work("team-mate", whole(), "b"));
  world.engine.carry_out(world.engine.plan_defrag({1})(), world.now);
  world.pass(125s);
  CHECK(world.runs("team-mate"));
}

TEST_CASE("a pod stays if its team's quota would keep its replacement from starting") {
  AtItsLimit world;
  world.engine.configure(settings::parse_settings(two_teams("limit: {gpus: 1}"), "").engine);
  const engine::Plans plans = world.engine.plan_defrag({.names = {"n1"}})();
  CHECK(plans.evictions.empty());
  REQUIRE(plans.blocked.size() == 1);
  CHECK_THAT(plans.blocked.front().reason, Catch::Contains("quota"));
}

TEST_CASE("the loop empties nodes only if it is asked to, and within the budget") {
  CHECK(Sparse("defrag: {automatic: true}").pass(30s).empty());
  CHECK(Sparse("defrag: {freeNodes: true, movesPerHour: 3}").pass(30s).size() == 3);
  CHECK(Sparse("defrag: {freeNodes: true}").pass(30s).size() == 4);
}

}  // namespace
}  // namespace slicefit::test
