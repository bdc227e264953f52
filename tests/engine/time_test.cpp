// What the engine does with run times: order, backfill, placement, limits and forecasts.
#include "world.hpp"

namespace slicefit::test {
namespace {

constexpr double kHour = 3'600;
const std::string kReserving = "queue: {reserveAfter: 2s}";

Pod timed(const std::string& name, const cluster::Ask& ask, cluster::Timing stated) {
  Pod made = work(name, ask);
  made.timing = std::move(stated);
  return made;
}

Pod limited(const std::string& name, int cards, double seconds) {
  return timed(name, whole(cards), {.limit_seconds = seconds});
}

Pod hinted(const std::string& name, int cards, double seconds) {
  return timed(name, whole(cards), {.expected_seconds = seconds});
}

/// Long times in few steps.
void jump(World& world, std::chrono::seconds time) {
  world.now += time;
  world.pass();
}

std::optional<engine::ExpectedStart> start_of(const World& world, const std::string& name) {
  const engine::Starts starts = world.engine.forecast_starts()();
  const auto found = starts.by_job.find(world.engine.explain("default", name)->waited.job);
  return found == starts.by_job.end() ? std::nullopt : std::optional(found->second);
}

TEST_CASE("short jobs go first, unless the other has waited long or the settings say age") {
  const auto [order, head_start, first] = GENERATE(table<std::string, std::int64_t, std::string>(
      {{"short-first", 0, "short"}, {"short-first", 86'400, "long"}, {"age", 0, "long"}}));
  World world({"n1,1,A30"}, "queue: {reserveAfter: never, order: " + order + "}");
  world.start(work("blocker", whole()));
  Pod older = hinted("long", 1, 10 * kHour);
  older.created = -head_start;
  world.engine.put_pod(world.pods["long"] = older, world.now);
  world.filter(older);
  world.start(hinted("short", 1, 300));
  world.end("blocker");
  world.pass();
  CHECK(world.runs(first));
}

TEST_CASE("priority comes before run time") {
  World world({"n1,1,A30"}, "preemption: {byPriority: false}");
  world.start(work("blocker", whole()));
  world.start(hinted("short", 1, 300));
  Pod urgent = hinted("urgent", 1, 100 * kHour);
  urgent.priority = 1;
  world.start(urgent);
  world.end("blocker");
  world.pass();
  CHECK(world.runs("urgent"));
}

TEST_CASE("a job backfills if it should be gone in time, as far as the settings allow") {
  const auto [backfill, started] = GENERATE(table<std::string, Names>(
      {{"estimates", {"proof", "guess"}}, {"limits", {"proof"}}, {"never", {}}}));
  World world({"n1,8,A30"}, "queue: {reserveAfter: 2s, backfill: " + backfill + "}");
  world.start(limited("blocker", 1, 2 * kHour));
  world.start(hinted("large", 8, 10 * kHour));
  world.pass(5s);
  Names running;
  for (const Pod& each :
       {limited("proof", 1, 600), hinted("guess", 1, 600), work("unknown", whole()),
        limited("long", 1, 2.1 * kHour), hinted("close", 1, 1.9 * kHour)}) {
    world.start(each);
    world.pass(5s);
    if (world.runs(each.ref.name)) running.push_back(each.ref.name);
  }
  CHECK(running == started);
  for (const std::string& name : running) world.end(name);
  world.end("blocker");
  world.pass();
  CHECK(world.runs("large"));
}

TEST_CASE("a pod that backfilled and runs late lets no further pod in") {
  World world({"n1,4,A30"}, "queue: {reserveAfter: 2s, patience: never}");
  world.start(limited("blocker", 1, kHour));
  world.start(work("large", whole(4)));
  world.pass(5s);
  REQUIRE(world.start(hinted("late", 1, 1'200)) == "n1");
  world.pass(5s);
  jump(world, 1h);
  world.end("blocker");
  jump(world, 2h);
  world.start(limited("next", 1, 60));
  world.pass(20s);
  CHECK_FALSE(world.runs("next"));
}

TEST_CASE("pods that backfill do not renew a reservation's patience") {
  World world({"n1,2,A30"}, "queue: {reserveAfter: 2s, patience: 60s}");
  world.start(work("notebook", whole()));
  jump(world, 10h);
  world.start(work("large", whole(2)));
  for (const char* name : {"a", "b", "c", "d"}) {
    world.pass(5s);
    REQUIRE(world.start(limited(name, 1, 60)) == "n1");
    world.pass(12s);
    world.end(name);
  }
  CHECK(world.engine.snapshot().kept.empty());
}

TEST_CASE("a shorter job passes a reservation, but does not take its room bit by bit") {
  const int blockers = GENERATE(1, 2);
  World world({"n1,2,A30"}, kReserving);
  for (int at = 0; at < blockers; ++at)
    world.start(limited(std::to_string(at), 2 / blockers, kHour));
  world.start(hinted("large", 2, 10 * kHour));
  world.pass(5s);
  world.start(hinted("shorter", 1, 2 * kHour));
  world.pass(5s);
  for (int at = 0; at < blockers; ++at) {
    if (at > 0)
      CHECK(start_of(world, "shorter").value().seconds > start_of(world, "large").value().seconds);
    world.end(std::to_string(at));
    world.pass(5s);
  }
  CHECK(world.runs(blockers == 1 ? "shorter" : "large"));
}

TEST_CASE("a reload does not leave the run time of a gang's placeholder behind") {
  World world({"n1,2,A30"}, "{}");
  const auto staged = [](const std::string& name) {
    Pod made = hinted(name, 1, kHour);
    made.gang = {"default/g", 2, cluster::Membership{.size = 2, .is_staged = true}};
    return made;
  };
  world.start(staged("leader"));
  world.pass(5s);
  world.engine.configure(settings::parse_settings(kReserving, "settings").engine);
  world.start(staged("worker"));
  world.pass(5s);
  CHECK(world.runs("worker"));
}

TEST_CASE("the room that is free soonest is reserved, not that behind the fewest pods") {
  World world({"n1,4,A30", "n2,4,A30"}, kReserving);
  const std::string slow = world.start(limited("slow", 4, 2 * kHour));
  for (const char* name : {"a", "b", "c", "d"}) world.start(limited(name, 1, kHour));
  world.start(work("large", whole(4)));
  world.pass(5s);
  CHECK(world.engine.snapshot().kept.at(0).node != slow);
  world.end("a");
  CHECK(world.engine.snapshot().reserved_idle_micro == cluster::kCardMicro);
}

TEST_CASE("patience counts from when a hinted blocker is overdue") {
  World world({"n1,2,A30"}, "queue: {reserveAfter: 2s, patience: 10s}");
  world.start(hinted("blocker", 1, 100));
  world.start(work("large", whole(2)));
  world.pass(5s);
  world.start(work("small", whole()));
  world.pass(160s);
  CHECK_FALSE(world.runs("small"));
  world.pass(20s);
  CHECK(world.runs("small"));
}

TEST_CASE("pods that end together go on one node, and on one card") {
  const auto [row, first, later] = GENERATE(table<std::string, cluster::Ask, cluster::Ask>(
      {{"4,A30", whole(3), whole()},
       {"1,A30", share(14'000), share(4'000)},
       {"1,A100-80GB,dynamic", mig("4g.40gb"), mig("1g.10gb")}}));
  const double hours = GENERATE(0.2, 20);
  World world({"n1," + row, "n2," + row}, "{}");
  const std::string brief = world.start(timed("brief", first, {.expected_seconds = 0.2 * kHour}));
  const std::string lasting =
      world.start(timed("lasting", first, {.expected_seconds = 20 * kHour}));
  REQUIRE(brief != lasting);
  // A short pod delays the lasting node no more than a long one does.
  CHECK(world.start(timed("new", later, {.expected_seconds = hours * kHour})) == lasting);
}

TEST_CASE("a pod is evicted at its class's maxRunTime, and again if that was refused") {
  World world({"n1,2,A30"}, "classes: {batch: {maxRunTime: 20s, preemptible: false}}");
  Pod batch = work("batch", whole());
  batch.class_name = "batch";
  world.start(batch);
  world.start(work("other", whole()));
  world.pods["batch"].class_name.clear();
  world.engine.put_pod(world.pods["batch"], world.now);
  CHECK(world.pass(19s).empty());
  world.wait(2s);
  REQUIRE(std::exchange(world.evictions, {}).at(0).cause == engine::Cause::time_limit);
  world.engine.eviction_failed("batch", true);
  CHECK(world.pass(25s).empty());
  CHECK(world.pass(10s) == Names{"batch"});
  CHECK(world.engine.memory().run_times.cluster.runs == 1);
}

TEST_CASE("after a restart, a pod's age and a job's wait count from their time stamps") {
  World world({"n1,1,A30"}, "{}");
  world.engine.set_wall_clock(1'000'000, world.now);
  Pod old = limited("old", 1, 2 * kHour);
  old.node = "n1";
  old.started = 1'000'000 - 5'400;
  world.engine.put_pod(old, world.now);
  Pod next = work("next", whole());
  next.created = 1'000'000 - 600;
  world.engine.put_pod(next, world.now);
  world.filter(next);
  CHECK(start_of(world, "next").value().seconds == Approx(1'800).margin(2));
  CHECK(world.engine.snapshot().longest_wait_seconds == Approx(600).margin(2));
}

TEST_CASE("a Job's deadline and Kueue's limit bound their pods") {
  const bool trusts = GENERATE(true, false);
  World world({"n1,2,A30"}, trusts ? "{}" : "queue: {trustKueue: false}");
  for (const std::string name : {"job", "kueue"})
    world.start(timed(name, whole(), {.owner = "Job/" + name}));
  world.engine.put_groups(
      "Job", "v1",
      {{.key = "Job/job", .sizes = {{"", 0}}, .limit_seconds = 900, .deadline = 501},
       {.key = "Job/kueue", .sizes = {{"", 0}}, .kueue_limit_seconds = 60}},
      true);
  world.pass(1s);
  CHECK(world.engine.explain("default", "job")->run_time.limit == 500);
  CHECK(world.engine.explain("default", "kueue")->run_time.limit ==
        (trusts ? 60 : timing::kForever));
}

TEST_CASE("runs are learned from pods that end, not from those that are evicted") {
  World world({"n1,1,A30"}, "{}");
  world.start(timed("first", whole(), {.workload = "nightly"}));
  jump(world, 597s);
  world.end("first");
  world.start(timed("second", whole(), {.workload = "nightly"}));
  world.start(work("urgent", whole(), "", 5));
  REQUIRE(world.pass() == Names{"second"});

  World restarted({"n1,1,A30"}, "{}");
  restarted.engine.remember(world.engine.memory(), restarted.now);
  restarted.start(timed("third", whole(), {.workload = "nightly"}));
  restarted.start(work("next", whole()));
  CHECK(start_of(restarted, "next").value().seconds == Approx(600).margin(1));
  CHECK(start_of(restarted, "next").value().basis == timing::Basis::history);
}

TEST_CASE("a start is forecast through the queue and the quotas, or not at all") {
  World world({"n1,2,A30", "n2,2,A30"}, two_teams("limit: {gpus: 1}"));
  const auto of = [](const std::string& team, Pod pod) {
    pod.team = team;
    return pod;
  };
  world.start(of("a", work("unknown", whole(2))));
  world.start(of("b", limited("own", 1, kHour)));
  world.start(of("b", limited("second", 1, kHour)));
  world.start(of("b", work("third", whole())));
  world.start(of("a", work("never", whole(3))));
  world.start(of("b", work("after-unknown", whole())));
  CHECK(start_of(world, "second").value().seconds == kHour);
  CHECK(start_of(world, "third").value().seconds == 2 * kHour);
  CHECK(start_of(world, "third").value().jobs_before == 1);
  CHECK_FALSE(start_of(world, "never"));
  CHECK_FALSE(start_of(world, "after-unknown"));
}

}  // namespace
}  // namespace slicefit::test
