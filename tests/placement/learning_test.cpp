// What is learned from demand, and the choices that follow from it.
#include "slicefit/placement/cutting_stock.hpp"

#include "engine/driver.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::placement;
using namespace slicefit::test;

namespace {

cluster::Request part(int milli) {
  return {.asks = {{.container = "main", .memory_milli = milli}}};
}

double share_of(const Demand& demand, int milli) {
  double own = 0;
  double all = 0;
  for (const Shape& shape : demand.forecast().shapes) {
    all += shape.weight;
    own += shape.request->asks.front().memory_milli == milli ? shape.weight : 0;
  }
  return own / all;
}

void feed(Demand& demand, const std::vector<int>& sizes, std::size_t pods) {
  for (std::size_t at = 1; at <= pods; ++at) {
    demand.observe(part(sizes[at % sizes.size()]));
    if (at % 200 == 0) demand.age(100);
  }
}

/// Lets pods come and go until the engine has seen that they do.
void churn(Driver& driver, const std::vector<cluster::Ask>& asks) {
  for (std::size_t at = 0; at < 64; ++at) {
    const std::string name = "past-" + std::to_string(at);
    driver.run(pod(name, {asks[at % asks.size()]}));
    driver.engine.remove_pod(name, driver.now);
  }
}

}  // namespace

TEST_CASE("demand follows a shift at once, and keeps its memory while it is steady") {
  Demand demand;
  feed(demand, {900}, 10);
  feed(demand, {250, 500}, 3'000);
  CHECK(share_of(demand, 900) > 0.002);
  feed(demand, {330}, 200);
  CHECK(share_of(demand, 330) > 0.95);
}

TEST_CASE("turnover is the departures for each arrival") {
  Demand demand;
  feed(demand, {500}, 100);
  CHECK(demand.forecast().turnover == 0);
  for (int left = 0; left < 25; ++left) demand.observe_departure(part(500));
  CHECK(demand.forecast().turnover == 0.25);
}

TEST_CASE("coarsening keeps the count, and invents no size") {
  rc::prop("for any mix", [] {
    SizeMix mix;
    double total = 0;
    for (int left = pick(1, 60); left > 0; --left, ++total) mix[pick(1, 1000)] += 1;
    const auto most = static_cast<std::size_t>(pick(2, 40));
    const SizeMix coarse = coarsened(mix, most);
    RC_ASSERT(coarse.size() <= most && (mix.size() > most || coarse == mix));
    for (const auto& [size, count] : coarse) {
      RC_ASSERT(mix.contains(size));
      total -= count;
    }
    RC_ASSERT(total == 0);
  });
}

TEST_CASE("a pod that can run anywhere keeps off the model that others depend on") {
  Driver driver(nodes({"rare,4,T4", "common,8,A30"}));
  cluster::Pod picky = pod("picky", {whole()});
  picky.request.filter.edit().models = {"T4"};
  REQUIRE(driver.run(picky) == "rare");
  CHECK(driver.run(pod("easy", {whole()})) == "common");
}

TEST_CASE("where all gaps can be filled, a share takes the tightest") {
  Driver driver(nodes({"a,1,T4", "b,1,T4"}));
  churn(driver, {part(100).asks[0], part(200).asks[0], part(100).asks[0], part(500).asks[0]});
  driver.run(pod("half", part(500).asks));
  const std::string tight = driver.run(pod("most", part(700).asks));
  CHECK(driver.run(pod("small", part(200).asks)) == tight);
}

TEST_CASE("under churn a pod joins many small pods, and leaves a node with one to drain") {
  Driver driver(nodes({"one,8,T4", "many,8,T4"}));
  churn(driver, {whole(1), whole(8)});
  const auto put = [&](const std::string& name, int cards, const std::string& node) {
    cluster::Pod bound = pod(name, {whole(cards)});
    bound.node = node;
    driver.engine.put_pod(bound, driver.now);
  };
  put("large", 5, "one");
  for (const char* name : {"a", "b", "c", "d"}) put(name, 1, "many");
  CHECK(driver.run(pod("next", {whole()})) == "many");
}

TEST_CASE("a MIG node is left to drain only while MIG room is plentiful") {
  const auto worth_of_draining = [](int full_nodes) {
    const auto machine = node("n,8,A100-80GB,dynamic");
    std::vector states(4, cluster::empty_state(machine));
    for (int at = 0; at < full_nodes; ++at) {
      for (cluster::CardUse& card : states[at].usage.cards) card.slices = 0xFF;
    }
    const auto prices = std::make_shared<Prices>(Forecast{.turnover = 1}, states);
    return WorthObjective({}, prices).drained_node_worth(*machine);
  };
  CHECK(worth_of_draining(2) > 0);
  CHECK(worth_of_draining(3) == 0);
}

TEST_CASE(
    "of two MIG cards with the same slices taken, the one with fewer instances is worth more") {
  const auto machine = node("n,1,A100-80GB,dynamic");
  Demand demand;
  for (const char* profile : {"1g.10gb", "3g.40gb", "7g.80gb"})
    demand.observe({.asks = {mig(profile)}});
  const Prices prices(demand.forecast(),
                      std::array{make_state(machine, usage_of(*machine, {}, {}))});
  const auto worth = [&](hardware::SliceMask slices, hardware::StartSet starts) {
    return prices.card_worth(machine->cards[0], {.slices = slices, .starts = starts}).worth;
  };
  CHECK(worth(0, 0) == 1);
  CHECK(worth(0b1111, 0b0001) > worth(0b1111, 0b1111));
  CHECK(worth(0b11110000, 0b00010000) > worth(0b1111, 0b0001));
}
