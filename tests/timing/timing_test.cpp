#include <cmath>

#include "slicefit/base/time.hpp"
#include "slicefit/replay/random.hpp"
#include "slicefit/timing/errors.hpp"
#include "slicefit/timing/history.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

namespace slicefit::test {
namespace {

using timing::Basis;
using timing::History;

void add(History& history, const cluster::Timing& stated, double seconds) {
  history.add({stated, "team"}, seconds);
}

std::optional<timing::RunTime> estimate(const History& history, const cluster::Timing& stated,
                                        std::string_view team = "team") {
  return history.estimate({stated, team});
}

TEST_CASE("what is left of a run, and the chance that it ends, are each other's inverse") {
  rc::prop("holds", [] {
    const timing::RunTime run{Basis::hint, 1.0 * pick(1, 1'000'000), pick(10, 400) / 100.0};
    const double age = pick(0, 1'000'000);
    const double chance = pick(5, 96) / 100.0;
    RC_ASSERT(std::abs(run.chance_to_end(age, run.left(age, chance)) - chance) < 1e-6);
    RC_ASSERT(run.left(age, chance) < run.left(age, chance + 0.01));
  });
}

TEST_CASE("a limit cuts a run off, and a pod that outlives its estimate is expected to go on") {
  const timing::RunTime limited{.basis = Basis::limit, .limit = 600};
  CHECK(limited.left(100) == 500);
  CHECK(limited.left(700) == 0);
  CHECK(limited.chance_to_end(100, 499) == 0);
  CHECK(limited.chance_to_end(100, 500) == 1);
  const timing::RunTime hinted{Basis::hint, 60, 1};
  CHECK(timing::RunTime{Basis::history, 60, 0.1}.left(86'400) == Approx(3'596).margin(1));
  CHECK(hinted.left(0) == Approx(60));
  CHECK(hinted.left(36'000) == Approx(2 * hinted.left(18'000)).epsilon(0.001));
  CHECK(timing::RunTime{Basis::service}.left(0) == timing::kForever);
}

TEST_CASE("a workload is learned from its runs, and a new one from its family") {
  History history;
  const cluster::Timing nightly{.workload = "nightly", .family = "torch"};
  CHECK_FALSE(estimate(history, nightly));
  for (const double seconds : {100, 400}) add(history, nightly, seconds);
  CHECK(estimate(history, nightly)->median == Approx(200));
  CHECK(estimate(history, {.workload = "new", .family = "torch"})->median == Approx(200));
  CHECK_FALSE(estimate(history, {.workload = "new", .family = "jax"}));

  history.add_running({nightly}, 800);
  history.use_running();
  CHECK(estimate(history, nightly)->median == Approx(400));
  history.use_running();
  CHECK(estimate(history, nightly)->median == Approx(200));
}

TEST_CASE("hints are held against their team's record") {
  replay::Random random(1);
  History history;
  const auto run = [&](auto hint_of) {
    for (int pod = 0; pod < 200; ++pod) {
      const double seconds = 3'600 * std::exp(2 * random.normal());
      add(history, {.expected_seconds = hint_of(seconds)}, seconds);
    }
    return estimate(history, {.expected_seconds = 360});
  };
  CHECK(estimate(history, {.expected_seconds = 360})->median == 360);
  SECTION("always a minute") {
    CHECK_FALSE(run([](double) { return 60.0; }));
    CHECK(estimate(history, {.expected_seconds = 60}, "honest"));
  }
  SECTION("always a year") {
    CHECK_FALSE(run([](double) { return 3e7; }));
  }
  SECTION("noise") {
    CHECK_FALSE(run([&](double) { return 3'600 * std::exp(2 * random.normal()); }));
  }
  SECTION("always a tenth of the truth") {
    CHECK(run([](double seconds) { return seconds / 10; })->median == Approx(3'600).epsilon(0.05));
  }
  SECTION("one pod far past its hint, before any has ended") {
    const cluster::Timing stated{.expected_seconds = 60};
    history.add_running({stated, "team"}, 3'600);
    history.use_running();
    CHECK_FALSE(estimate(history, stated));
  }
  SECTION("true for most of its pods, but not for one workload") {
    for (int pod = 0; pod < 100; ++pod)
      add(history, {.expected_seconds = 60, .workload = pod % 33 == 0 ? "long" : "test"},
          pod % 33 == 0 ? 86'400 : 60);
    CHECK(estimate(history, {.expected_seconds = 60, .workload = "long"})->basis == Basis::history);
  }
  SECTION("one pod that failed at once") {
    add(history, {.expected_seconds = 86'400}, 5);
    CHECK(estimate(history, {.expected_seconds = 360})->median == 360);
  }
}

TEST_CASE("history is bounded, keeps the workloads in use, and follows a change") {
  History history;
  for (std::size_t at = 0; at < 3 * History::kMostWorkloads; ++at) {
    add(history, {.workload = std::to_string(at)}, 60);
    add(history, {.workload = "daily"}, at < History::kMostWorkloads ? 60 : 6'000);
  }
  CHECK(history.records().workloads.size() <= History::kMostWorkloads);
  CHECK(estimate(history, {.workload = "daily"})->median == Approx(6'000).epsilon(0.01));
  CHECK_FALSE(estimate(history, {.workload = "0"}));
}

TEST_CASE("any record that is read back gives a finite estimate") {
  rc::prop("holds", [] {
    const auto sum = [] { return pick(-4'000'000, 4'000'000) * 1e3; };
    const timing::Record record{
        one_of({1e-6, 1.0, 50.0, 4e9}), sum(), sum(), sum(), sum(), sum(), sum()};
    History history;
    history.adopt({record, {{"w", record}}, {{"team", record}}});
    for (const auto& run :
         {estimate(history, {.expected_seconds = 60}), estimate(history, {.workload = "w"}),
          std::optional(history.typical())}) {
      if (!run) continue;
      RC_ASSERT(std::isfinite(run->mean() + run->left(100, 0.9) + run->chance_to_end(9, 9)));
    }
  });
}

TEST_CASE("a range holds about four in five of waits that err as past ones did") {
  replay::Random random(1);
  timing::Errors errors;
  CHECK_FALSE(errors.correction({}).range_of(1'000));
  int held = 0;
  for (int job = 0; job < 2'000; ++job) {
    const double real = 5'000 * std::exp(random.normal());
    const auto range = errors.correction({}).range_of(1'000);
    held += range && real >= range->earliest && real <= range->latest ? 1 : 0;
    errors.add({1'000, real});
  }
  CHECK(held == Approx(1'700).margin(100));
  const std::vector<timing::Outcome> late(200, {1'000, 1e6});
  CHECK(errors.correction(late).range_of(1'000)->latest > 1e6);
  CHECK_FALSE(errors.correction({}).range_of(1e6));
}

TEST_CASE("a duration is read back as it was written, to its second unit") {
  CHECK(base::duration_text(3'599) == "59m59s");
  CHECK(base::duration_text(86'399) == "1d");
  CHECK(base::duration_text(9'000) == "2h30m");
  rc::prop("holds", [] {
    const double seconds = pick(0, 100'000'000);
    const auto read =
        static_cast<double>(base::parse_duration(base::duration_text(seconds)).value());
    RC_ASSERT(std::abs(read - seconds) <= seconds / 48);
  });
}

}  // namespace
}  // namespace slicefit::test
