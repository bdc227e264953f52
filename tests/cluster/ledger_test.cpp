#include "slicefit/cluster/ledger.hpp"

#include "support/random_work.hpp"

using namespace slicefit;
using namespace slicefit::cluster;
using namespace slicefit::test;

namespace {

Holding holding(const std::string& uid, std::vector<Ask> asks, std::vector<Device> record = {}) {
  return {.owner = {.uid = uid},
          .node = "n",
          .request = {.asks = std::move(asks)},
          .record = std::move(record),
          .team = "team"};
}

Device on(const std::string& uuid, Isolation isolation = Isolation::whole) {
  return {.container = "main",
          .resource = std::string(kGpuResource),
          .card_uuid = uuid,
          .isolation = isolation,
          .size_micro = kCardMicro};
}

hardware::CardSet idle(const Ledger& ledger) {
  const NodeState& state = ledger.entry("n")->state;
  return idle_cards(*state.node, state.usage);
}

}  // namespace

TEST_CASE("a card that vanishes stays charged, and is still taken when it returns") {
  Ledger ledger;
  const NodePtr full = node("n,3,A30");
  ledger.put_node(full);
  ledger.hold(holding("a", {whole()}, {on("GPU-n-0")}));
  Node shifted = *full;
  shifted.cards.erase(shifted.cards.begin());
  ledger.put_node(seal(shifted));
  CHECK(idle(ledger) == 0b11);
  CHECK(ledger.seat_of("a")->accuracy == Accuracy::card_lost);
  CHECK(ledger.team_micro("team") == kCardMicro);
  shifted.cards.push_back(full->cards.front());
  ledger.remove_node("n");
  ledger.put_node(seal(shifted));
  CHECK(idle(ledger) == 0b011);
  CHECK(ledger.seat_of("a")->accuracy == Accuracy::enforced);
}

TEST_CASE("a record cannot claim less than its pod asks for") {
  Ledger ledger;
  ledger.put_node(node("n,4,A30"));
  ledger.hold(holding("short", {whole(2)}, {on("GPU-n-3")}));
  ledger.hold(holding("soft", {whole()}, {on("GPU-n-3", Isolation::mps)}));
  CHECK(hardware::size_of(idle(ledger)) == 1);
  CHECK(ledger.seat_of("short")->accuracy == Accuracy::estimated);
}

TEST_CASE("two records on one card close an enforcing node, and are recounted on a stock one") {
  const bool stock = GENERATE(false, true);
  Ledger ledger;
  ledger.put_node(node(stock ? "n,3,A30,,stock" : "n,3,A30"));
  for (const char* uid : {"a", "b"}) ledger.hold(holding(uid, {whole()}, {on("GPU-n-0")}));
  CHECK(ledger.entry("n")->state.overcommitted == !stock);
  CHECK(ledger.team_micro("team") == 2 * kCardMicro);
  if (stock) CHECK(idle(ledger) == 0b100);
  ledger.release("a");
  CHECK_FALSE(ledger.entry("n")->state.overcommitted);
  CHECK(idle(ledger) == 0b110);
}

TEST_CASE("on a stock node a pod takes what Kubernetes counts") {
  Ledger ledger;
  ledger.put_node(node("n,8,A30,,stock"));
  ledger.hold(holding("sized", {share(100)}));
  CHECK(hardware::size_of(idle(ledger)) == 7);
  ledger.hold(holding("phased", {in("early-sidecar", whole(), 0, 1), in("init", whole(3), 0, 0),
                                 in("late-sidecar", whole(), 1, 1), in("app", whole(), 1, 1)}));
  CHECK(hardware::size_of(idle(ledger)) == 3);
}

TEST_CASE("whatever was held, releasing it all leaves nothing") {
  rc::prop("any history", [] {
    Ledger ledger;
    const NodePtr spec = random_node("n");
    for (int step = pick(1, 25); step > 0; --step) {
      const std::string uid = std::to_string(pick(0, 4));
      switch (pick(0, 5)) {
        case 0: ledger.put_node(spec); break;
        case 1: ledger.remove_node("n"); break;
        case 2: ledger.release(uid); break;
        default: {
          Holding held = holding(uid, random_pod(uid).request.asks);
          if (chance(50)) held.expires = Instant{};
          if (chance(20)) held.node = "elsewhere";
          ledger.hold(held);
        }
      }
    }
    ledger.put_node(spec);
    for (int uid = 0; uid < 5; ++uid) ledger.release(std::to_string(uid));
    RC_ASSERT(std::ranges::all_of(ledger.entry("n")->state.usage.cards, &CardUse::idle));
    RC_ASSERT(ledger.team_micro("team") == 0);
    RC_ASSERT(ledger.expired(Instant::max()).empty());
    RC_ASSERT(ledger.entries().size() == 1U);
  });
}

TEST_CASE("usage kept step by step equals usage worked out afresh") {
  rc::prop("with and without records", [] {
    Ledger ledger;
    ledger.put_node(random_node("n"));
    const Ledger::Entry& entry = *ledger.entry("n");
    for (int step = 0; step < 20; ++step) {
      const std::string uid = std::to_string(pick(0, 5));
      Holding held = holding(uid, {random_ask()});
      if (chance(30)) {
        ledger.release(uid);
      } else if (const auto* known = ledger.holding(uid); known != nullptr && chance(50)) {
        ledger.hold(*known);
      } else if (const auto guess =
                     seat(entry.state.node, std::array<const Holding*, 1>{&held}).seats[0];
                 guess.accuracy == Accuracy::estimated) {
        if (chance(85)) held.record = guess.devices;
        ledger.hold(held);
      }
      const NodeState afresh = seat(entry.state.node, entry.holdings).state;
      RC_ASSERT(entry.state.usage == afresh.usage);
      RC_ASSERT(entry.state.fingerprint == afresh.fingerprint);
    }
  });
}

TEST_CASE("a pod with no record stays on the card where it was first counted") {
  Ledger ledger;
  ledger.put_node(node("n,2,A30"));
  ledger.hold(holding("ours", {whole()}, {on("GPU-n-0")}));
  ledger.hold(holding("foreign", {whole()}));
  ledger.release("ours");
  ledger.hold(holding("foreign", {whole()}));
  CHECK(idle(ledger) == 0b01);
}
