#include "slicefit/insight/slowdown.hpp"

#include <cmath>
#include <functional>
#include <random>

#include "support/property.hpp"

using namespace slicefit::insight;
using namespace slicefit::test;

namespace {

constexpr int kSamples = 400;

Cue between(int first, int last) {
  Cue cue(kSamples);
  std::fill(cue.begin() + first, cue.begin() + last, true);
  return cue;
}

/// Latency that rises steeply with a load that has a daily peak, times `factor` and some noise.
std::vector<Observation> service(int seed, const std::function<double(int)>& factor) {
  std::mt19937 random(seed);
  std::normal_distribution<double> noise;
  std::vector<Observation> observations;
  for (int at = 0; at < kSamples; ++at) {
    const double load = std::exp(0.2 * noise(random)) * (2 + std::sin(at / 30.0));
    observations.push_back({(1 + load * load) * factor(at) * std::exp(0.1 * noise(random)), load});
  }
  return observations;
}

}  // namespace

TEST_CASE("a slowdown is laid to its cause, and seldom to a neighbour that overlaps it") {
  int bystanders = 0;
  for (int first = 0; first < 200; ++first) {
    const std::vector<Cue> cues{between(first + 40, first + 160), between(first, first + 120)};
    const auto found =
        find_slowdowns(service(first, [&](int at) { return cues[1][at] ? 1.3 : 1; }), cues, 1.1);
    REQUIRE(found.at(0).cue == 1);
    CHECK(found.front().ratio == Approx(1.3).margin(0.1));
    bystanders += found.size() > 1 ? 1 : 0;
  }
  CHECK(bystanders < 10);
}

TEST_CASE("a neighbour that comes with the service's own peak is seldom accused") {
  int accused = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const auto observations = service(seed, [](int) { return 1; });
    std::vector<Cue> cues{between(10, 85), Cue()};
    for (const Observation& each : observations) cues[1].push_back(each.load > 2.5);
    accused += find_slowdowns(observations, cues, 1.1).empty() ? 0 : 1;
  }
  CHECK(accused < 10);
}

TEST_CASE("the units of latency and load make no difference") {
  rc::prop("for any noise", [] {
    const std::vector<Cue> cues{between(100, 220)};
    auto observations = service(pick(0, 1'000'000), [&](int at) { return cues[0][at] ? 1.5 : 1; });
    const double ratio = find_slowdowns(observations, cues, 1.1).at(0).ratio;
    const double scale = std::pow(10, pick(-6, 6));
    for (Observation& each : observations) each = {each.latency * scale, each.load / scale};
    RC_ASSERT(std::abs(find_slowdowns(observations, cues, 1.1).at(0).ratio - ratio) < 0.02);
  });
}

TEST_CASE("two causes are both found, and two that coincide are both named") {
  const std::vector<Cue> cues{between(0, 100), between(250, 350), between(250, 350)};
  const auto found = find_slowdowns(
      service(1, [&](int at) { return cues[0][at] ? 2 : (cues[1][at] ? 1.4 : 1); }), cues, 1.1);
  REQUIRE(found.size() == 2);
  CHECK(found[0].cue == 0);
  CHECK(found[1].ratio == Approx(1.4).epsilon(0.05));
  CHECK(found[1].alike == std::vector<std::size_t>{2});
}

TEST_CASE("a few wild samples, a speed-up or too few samples accuse nobody") {
  const std::vector<Cue> cues{between(100, 200)};
  CHECK(
      find_slowdowns(service(1, [](int at) { return at >= 100 && at < 105 ? 1000 : 1; }), cues, 1.1)
          .empty());
  CHECK(
      find_slowdowns(service(1, [&](int at) { return cues[0][at] ? 0.5 : 1; }), cues, 1.1).empty());
  CHECK(find_slowdowns(service(1, [](int at) { return at < 3 ? 3 : 1; }),
                       std::vector<Cue>{between(0, 3)}, 1.1)
            .empty());
  CHECK(find_slowdowns({}, std::vector<Cue>(1), 1.1).empty());
}

TEST_CASE("latency without any noise is judged too") {
  const std::vector<Cue> cues{between(100, 200)};
  std::vector<Observation> steady(kSamples, {0.1, 0.3});
  CHECK(find_slowdowns(steady, cues, 1.1).empty());
  for (int at = 100; at < 200; ++at) steady[at].latency = 0.125;
  CHECK(find_slowdowns(steady, cues, 1.1).at(0).ratio == Approx(1.25).margin(0.01));
}
