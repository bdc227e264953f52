// Which level of isolation a pod gets, by its class and its node.
#include "slicefit/cluster/ledger.hpp"
#include "slicefit/kube/inventory.hpp"
#include "slicefit/placement/place.hpp"
#include "slicefit/placement/worth.hpp"

#include "kube/stacks/hami/hami.hpp"
#include "support/random_work.hpp"

using namespace slicefit;
using namespace slicefit::test;
using cluster::Ask;
using cluster::Request;
using Levels = std::vector<cluster::Isolation>;

namespace {

constexpr auto mps = cluster::Isolation::mps;
constexpr auto time_slice = cluster::Isolation::time_slice;
const Levels kOnline{cluster::Isolation::mig, cluster::Isolation::whole};
const Levels kBatch{mps, cluster::Isolation::mig, cluster::Isolation::whole};
const Levels kExperiment{time_slice, mps, cluster::Isolation::mig, cluster::Isolation::whole};

Ask of(const Levels& levels, Ask ask) {
  ask.isolations = levels;
  ask.ranked = true;
  return ask;
}

template <class Edit>
cluster::NodePtr edited(const std::string& row, Edit edit) {
  cluster::Node made = *node(row);
  edit(made);
  return seal(std::move(made));
}

class OneNode {
 public:
  explicit OneNode(const cluster::NodePtr& only) { ledger_.put_node(only); }
  explicit OneNode(const std::string& row) : OneNode(node(row)) {}

  /// Places the pod, and gives each device's level or profile and its card; or the refusal's code.
  std::string add(const Request& request) {
    static const placement::WorthObjective kObjective({}, std::make_shared<placement::Prices>());
    const cluster::NodeState& state = ledger_.entries().front()->state;
    const auto outcome = place(state, request, kObjective);
    if (const auto* refusal = std::get_if<placement::Refusal>(&outcome))
      return std::string(text_of(*refusal).code);
    last = describe(*state.node, request, std::get<placement::Placement>(outcome).grants);
    const std::string uid = std::to_string(++pods_);
    ledger_.hold({.owner = {.uid = uid}, .node = "n", .request = request, .record = last});
    if (!ledger_.seat_of(uid)->as_recorded) return "its record does not hold";
    std::string text;
    for (const cluster::Device& device : last) {
      text += (text.empty() ? "" : " ") +
              (device.mig_profile.empty() ? std::string(to_string(device.isolation))
                                          : device.mig_profile) +
              "@" + std::to_string(device.card_index);
    }
    return text;
  }
  std::string add(const Ask& ask) { return add(Request{.asks = {ask}}); }
  void remove(int pod) { ledger_.release(std::to_string(pod)); }

  std::vector<cluster::Device> last;

 private:
  cluster::Ledger ledger_;
  int pods_ = 0;
};

}  // namespace

TEST_CASE("a size becomes the cheapest isolation that its class accepts") {
  const std::string mixed = "n,2,A100-80GB,none|dynamic";
  for (const auto& [row, ask, expected] : std::vector<std::tuple<std::string, Ask, std::string>>{
           {mixed, of(kOnline, share(9728)), "1g.10gb@1"},
           // The name says 10 GB, but a program can use 9,728 MiB.
           {mixed, of(kOnline, share(9729)), "1g.20gb@1"},
           {mixed, of(kOnline, share(1000, 250)), "2g.20gb@1"},
           {mixed, of(kOnline, share(40192)), "3g.40gb@1"},
           {mixed, of(kOnline, share(80385)), "whole@0"},
           {mixed, of(kOnline, whole()), "whole@0"},
           {mixed, of(kBatch, share(9000)), "mps@0"},
           {mixed, of(kExperiment, share(9000)), "time-slice@0"},
           {"n,1,A100-80GB,dynamic", share(9000), "1g.10gb@0"},
           {"n,1,A100-80GB,dynamic", share(80385), "card_too_small"},
           {"n,1,A100-80GB,dynamic", of({mps}, share(9000)), "isolation_not_allowed"},
           {"n,2,A100-80GB,dynamic", share(9000, 0, 2), "isolation_not_allowed"},
           {"n,1,A100-80GB,3g.40gb 2g.20gb 1g.10gb", of(kOnline, share(12000)), "2g.20gb@0"},
           {"n,1,A100-80GB,3g.40gb,stock", of(kOnline, share(12000)), "cannot_share"},
           {"n,1,A30,,stock", of(kOnline, share(12000)), "whole@0"},
           {"n,1,A30,,stock", of({mps}, share(12000)), "cannot_share"}}) {
    CAPTURE(row, ask.memory_mib, ask.isolations.size());
    CHECK(OneNode(row).add(ask) == expected);
  }
}

TEST_CASE("a card takes a sharing mode with its first tenant and loses it with its last") {
  OneNode one("n,1,A30");
  CHECK(one.add(of({mps}, share(1000))) == "mps@0");
  CHECK(one.add(of(kExperiment, share(1000))) == "mps@0");
  CHECK(one.add(of({time_slice}, share(1000))) == "other_sharing_mode");
  one.remove(1);
  CHECK(one.add(of({time_slice}, share(1000))) == "other_sharing_mode");
  one.remove(2);
  CHECK(one.add(of({time_slice}, share(1000))) == "time-slice@0");
  CHECK(one.add(of(kBatch, share(1000))) == "other_sharing_mode");
}

TEST_CASE("a pod gets only what its node's plugin can deliver") {
  const auto run_by = [](const cluster::Plugin& plugin, const std::string& row) {
    return OneNode(edited(row, [&](cluster::Node& made) {
      made.plugin = plugin;
      made.mps = plugin.name == "agent";
    }));
  };
  const cluster::Plugin& hami = kube::kHamiPlugin;
  const cluster::Plugin& agent = kube::kAgentPlugin;
  CHECK(run_by(hami, "n,1,A30").add(share(1000)) == "time-slice@0");
  CHECK(run_by(hami, "n,1,A30").add(of(kBatch, share(1000))) == "whole@0");
  CHECK(run_by(hami, "n,1,A30,dynamic").add(mig("1g.6gb")) == "no_such_profile");
  CHECK(run_by(hami, "n,1,A30,dynamic").add(share(1000, 0, 2)) == "1g.6gb@0 1g.6gb@0");
  CHECK(run_by(agent, "n,2,A30").add(share(1000, 0, 2)) == "time-slice@0 time-slice@1");
  CHECK(run_by(agent, "n,2,A30").add(of(kBatch, share(1000, 0, 2))) == "whole@0 whole@1");
  CHECK(run_by(agent, "n,1,A30").add(Ask{.memory_mib = 1000, .implied = true}) == "no_gpu_count");
}

TEST_CASE("a card's own limits hold: tenants, oversubscribed cores, and a cordon") {
  OneNode limited(edited("n,1,A30", [](cluster::Node& made) {
    made.cards[0].max_shares = 3;
    made.cards[0].core_milli = 2000;
  }));
  CHECK(limited.add(share(1, 800)) == "mps@0");
  CHECK(limited.add(share(1, 800)) == "mps@0");
  CHECK(limited.add(share(1, 800)) == "no_gpu_cores");
  CHECK(limited.add(share(1)) == "mps@0");
  CHECK(limited.add(share(1)) == "too_many_shares");
  CHECK(OneNode(edited("n,1,A30", [](auto& made) {
          cordon(made.cards[0], "why");
        })).add(share(1)) == "cordoned");
}

TEST_CASE("a pod's own wishes for its cards come before the cost") {
  using enum cluster::CardPolicy;
  OneNode two("n,2,A30");
  CHECK(two.add(share(1000)) == "mps@0");
  CHECK(two.add({.asks = {share(2000)}, .card_policy = emptiest}) == "mps@1");
  CHECK(two.add({.asks = {share(1)}, .policy = cluster::Policy::spread, .card_policy = fullest}) ==
        "mps@1");
  CHECK(two.add({.asks = {share(1)}, .card_policy = idle_only}) == "no_free_cards");

  OneNode numa(edited("n,4,A30", [](auto& made) { made.cards[2].numa = made.cards[3].numa = 1; }));
  const Request pair{.asks = {whole(2)}, .filter = cluster::CardFilter{.one_numa = true}};
  CHECK(numa.add(whole()) == "whole@0");
  CHECK(numa.add(pair) == "whole@2 whole@3");
  numa.remove(2);
  CHECK(numa.add({.asks = {whole()}, .filter = cluster::CardFilter{.use_uuids = {"GPU-n-3"}}}) ==
        "whole@3");
  CHECK(numa.add(pair) == "split_across_numa");
}

TEST_CASE(
    "no pod gets a level outside its class, too little memory, or a neighbour of another level") {
  rc::prop("whatever comes", [] {
    OneNode one(random_node("n"));
    std::map<std::size_t, cluster::Isolation> level_of_card;
    for (int arrival = 0; arrival < 12; ++arrival) {
      const Ask ask = of(one_of({kOnline, kBatch, kExperiment, Levels{time_slice}}), random_ask());
      one.last.clear();
      RC_ASSERT(one.add(ask) != "its record does not hold");
      for (const cluster::Device& device : one.last) {
        RC_ASSERT(ask.accepts(device.isolation));
        RC_ASSERT(device.memory_mib >= ask.memory_mib);
        const auto [slot, first] = level_of_card.emplace(device.card_index, device.isolation);
        RC_ASSERT(slot->second == device.isolation);
        RC_ASSERT(first || device.isolation != cluster::Isolation::whole);
      }
    }
  });
}
