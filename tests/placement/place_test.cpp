#include "slicefit/placement/place.hpp"

#include "slicefit/cluster/ledger.hpp"
#include "slicefit/placement/cutting_stock.hpp"
#include "slicefit/placement/worth.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::placement;
using namespace slicefit::test;
using cluster::Ask;
using cluster::Isolation;

namespace {

const WorthObjective& objective() {
  static const WorthObjective kDefault({}, std::make_shared<Prices>());
  return kDefault;
}

/// The node after these one-container pods have been placed on it in turn.
cluster::NodeState filled(const std::string& row, const std::vector<Ask>& asks) {
  cluster::Ledger ledger;
  ledger.put_node(node(row));
  const cluster::NodeState& state = ledger.entries().front()->state;
  for (std::size_t at = 0; at < asks.size(); ++at) {
    const cluster::Request request{.asks = {asks[at]}};
    const auto placed = std::get<Placement>(place(state, request, objective()));
    ledger.hold({.owner = {.uid = std::to_string(at)},
                 .node = state.node->name,
                 .request = request,
                 .record = describe(*state.node, request, placed.grants)});
  }
  return state;
}

std::string_view verdict(const cluster::NodeState& state, const cluster::Request& request) {
  const Outcome outcome = place(state, request, objective());
  const auto* refusal = std::get_if<Refusal>(&outcome);
  return refusal != nullptr ? text_of(*refusal).code : "fits";
}

Ask only(Isolation isolation, Ask ask) {
  ask.isolations = {isolation};
  return ask;
}

}  // namespace

TEST_CASE("each refusal names its cause") {
  struct Case {
    std::string node;
    std::vector<Ask> tenants;
    Ask ask;
    std::string_view code;
  };
  for (const auto& [row, tenants, ask, code] : std::vector<Case>{
           {"n,0,", {}, whole(), "no_inventory"},
           {"n,2,A30", {}, whole(3), "too_few_cards"},
           {"n,2,A30", {share(1)}, whole(2), "no_free_cards"},
           {"n,1,A30", {share(8192), share(8192)}, share(8192), "fits"},
           {"n,1,A30", {share(8192), share(8192)}, share(8193), "no_gpu_memory"},
           {"n,2,A30", {share(16000), share(16000)}, share(9000), "fragmented_memory"},
           {"n,1,A30", {share(1, 600)}, share(1, 500), "no_gpu_cores"},
           {"n,1,A30", {share(1, 500), share(1, 500)}, share(1), "no_gpu_cores"},
           {"n,1,A30", {share(1)}, share(1, 1000), "no_free_cards"},
           {"n,1,A30", {share(1)}, only(Isolation::time_slice, share(1)), "other_sharing_mode"},
           {"n,1,A30", {share(1)}, only(Isolation::whole, share(1)), "no_free_cards"},
           {"n,1,A30", {}, only(Isolation::mig, whole()), "isolation_not_allowed"},
           {"n,1,A30", {}, share(24577), "card_too_small"},
           {"n,1,G2", {}, share(1), "unknown_memory"},
           {"n,1,A30,,stock", {}, share(1), "cannot_share"},
           {"n,1,A30", {}, mig("1g.6gb"), "no_such_profile"},
           {"n,1,A30,dynamic", {}, mig("1g.10gb"), "no_such_profile"},
           {"n,1,A30,dynamic", {}, whole(), "no_such_resource"},
           {"n,1,A30,dynamic", {mig("1g.6gb+me")}, mig("2g.12gb+me"), "no_mig_room"},
           {"n,1,A100-80GB,dynamic", {mig("1g.10gb", 7)}, mig("1g.10gb"), "no_mig_room"},
           {"n,1,A100-80GB,dynamic", {mig("4g.40gb")}, mig("4g.40gb"), "no_mig_room"},
           {"n,8,A100-80GB,dynamic", {}, mig("1g.10gb", 56), "fits"},
           {"n,8,A100-80GB,dynamic", {}, mig("1g.10gb", 57), "too_few_cards"},
           {"n,1,A30,2g.12gb 1g.6gb", {mig("1g.6gb")}, mig("1g.6gb"), "no_mig_room"},
           {"n,2,A30,2g.12gb 1g.6gb,stock", {mig("1g.6gb")}, mig("1g.6gb"), "fits"},
           {"n,1,GB200,dynamic", {}, mig("3g.95gb"), "fits"}}) {
    CAPTURE(row, ask.resource, ask.count, ask.memory_mib);
    CHECK(verdict(filled(row, tenants), {.asks = {ask}}) == code);
  }
}

TEST_CASE("no refusal's sentence holds a figure, and each has its own code") {
  std::set<std::string_view> codes;
  for (const RefusalText& text : all_refusals()) {
    CHECK(&text_of(text.refusal) == &text);
    CHECK(text.sentence.find_first_of("0123456789") == std::string_view::npos);
    CHECK(codes.insert(text.code).second);
  }
}

TEST_CASE("model names match whole, and HAMi's card types in part") {
  const auto a100 = filled("n,1,NVIDIA A100-SXM4-80GB", {});
  const auto with = [&](cluster::CardFilter filter) {
    return verdict(a100, {.asks = {whole()}, .filter = std::move(filter)});
  };
  CHECK(with({.models = {"T4", "a100-80gb"}}) == "fits");
  CHECK(with({.models = {"A10"}}) == "wrong_model");
  CHECK(with({.use_types = {"nvidia-a100"}}) == "fits");
  CHECK(with({.avoid_types = {"SXM"}}) == "wrong_model");
  CHECK(with({.use_uuids = {"GPU-n-0"}}) == "fits");
  CHECK(with({.avoid_uuids = {"GPU-n-0"}}) == "wrong_model");
}

TEST_CASE("a pod without GPUs is never refused") {
  for (const char* row : {"n,0,", "n,1,A30"}) {
    CHECK(verdict(filled(row, {}), {.host = {.cpu_milli = 1'000'000}}) == "fits");
  }
  CHECK(verdict(filled("n,1,A30", {}), {.host = {.cpu_milli = 64'001}, .asks = {whole()}}) ==
        "no_cpu");
}

TEST_CASE("the containers of one pod get cards that are close") {
  const auto state = filled("n,4,A30,,,4 SYS NV4 SYS SYS NV4 SYS", {});
  const cluster::Request request{.asks = {in("a", whole()), in("b", whole())}};
  CHECK(to_string(std::get<Placement>(place(state, request, objective())).bottleneck.value()) ==
        "NV4");
}

TEST_CASE("the cutting-stock prices are a solution of the dual") {
  CHECK(solve_cutting_stock({{600, 10}, {400, 4}}).cards == Approx(10));
  CHECK(solve_cutting_stock({{600, 10}, {400, 4}}).gap_worth[400] == Approx(0).margin(1e-9));
  CHECK(solve_cutting_stock({{333, 9}}).gap_worth[700] == Approx(2.0 / 3));
  rc::prop("for any mix", [] {
    SizeMix mix;
    for (int left = pick(1, 12); left > 0; --left) mix[pick(1, 1000)] += pick(1, 50);
    const CuttingStock solved = solve_cutting_stock(mix);
    double volume = 0;
    double priced = 0;
    for (const auto& [size, count] : mix) {
      const auto gap = static_cast<std::size_t>(size);
      volume += size * count / 1000;
      priced += solved.gap_worth[gap] * count;
      RC_ASSERT(solved.gap_worth[gap] + solved.gap_worth[1000 - gap] <= 1 + 1e-6);
    }
    RC_ASSERT(solved.cards >= volume - 1e-6);
    RC_ASSERT(std::abs(priced - solved.cards) < 1e-3);
  });
}

TEST_CASE("stranded capacity is what the work seen so far cannot use") {
  const cluster::NodeState state = filled("n,4,A30", {share(14746), share(14746)});
  Demand demand;
  demand.observe({.host = {.cpu_milli = 64'000}, .asks = {share(14746)}});
  const Stranded lost = stranded(state, Prices(demand.forecast(), std::array{state}));
  CHECK(lost.free == Approx(2.8).margin(1e-3));
  CHECK(lost.by_fragments == Approx(0.8).margin(1e-3));
  CHECK(lost.by_host == Approx(1.4).margin(1e-3));
}

TEST_CASE("demand stays bounded, and keeps what is common") {
  Demand demand;
  for (int at = 1; at < 10'000; ++at)
    demand.observe({.asks = {at % 2 == 0 ? whole(8) : share(at)}});
  CHECK(demand.forecast().shapes.size() <= 2'048);
  CHECK(demand.forecast().shapes.front().request->asks.front().count == 8);
}

TEST_CASE("a pod that fills a node with many devices is found its one layout") {
  const int cards = GENERATE(range(1, 9));
  const auto mig_node = filled("n," + std::to_string(cards) + ",A100-80GB,dynamic", {});
  for (const Ask& rest :
       {mig("1g.10gb", 4 * cards), mig("2g.20gb", 2 * cards), mig("4g.40gb", cards)}) {
    CAPTURE(cards, rest.resource);
    CHECK(verdict(mig_node, {.asks = {mig("3g.40gb", cards), rest}}) == "fits");
  }
  const auto shared_node = filled("n," + std::to_string(cards) + ",A100-80GB", {});
  cluster::Request request{.asks = {share(25'000, 0, cards)}};
  for (int at = 0; at < cards; ++at) request.asks.push_back(in(std::to_string(at), share(30'000)));
  CHECK(verdict(shared_node, request) == "fits");
  request.asks.push_back(in("one-more", share(30'000)));
  CHECK(verdict(shared_node, request) == "containers_do_not_fit");
}
