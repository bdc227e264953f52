#include "slicefit/hardware/fabric.hpp"

#include "slicefit/hardware/graph.hpp"

#include "support/random_work.hpp"

using namespace slicefit;
using namespace slicefit::hardware;
using namespace slicefit::test;

namespace {

/// Cards 2k and 2k+1 are bridged; the halves are NUMA domains.
Topology bridged(std::size_t gpus) {
  Topology topology(gpus);
  for (std::size_t a = 0; a < gpus; ++a) {
    topology.set_numa(a, a < gpus / 2 ? 0 : 1);
    for (std::size_t b = 0; b < a; ++b) {
      const Link pcie{topology.numa(a) == topology.numa(b) ? Path::node : Path::sys};
      topology.set_link(a, b, a / 2 == b / 2 ? Link{Path::nvlink, 4} : pcie);
    }
  }
  return topology;
}

Topology switched(std::size_t gpus, std::vector<std::string> nics = {}) {
  Topology topology(gpus, std::move(nics));
  for (std::size_t a = 0; a < gpus; ++a) {
    topology.set_numa(a, a < gpus / 2 ? 0 : 1);
    for (std::size_t b = 0; b < a; ++b) topology.set_link(a, b, {Path::nvlink, 18});
  }
  return topology;
}

CardSet best(const Topology& topology, CardSet idle, std::size_t count) {
  return Fabric(topology, 25).best_sets(idle, idle, count, 1).at(0);
}

/// The best split of `idle` into sets of `size`, by trying every one.
double best_split(const Fabric& fabric, CardSet idle, std::size_t size) {
  double most = 0;
  for (CardSet set = idle; set != 0; set = (set - 1) & idle) {
    if (size_of(set) != size) continue;
    most = std::max(most, static_cast<double>(size) * fabric.quality(fabric.bottleneck(set)) +
                              best_split(fabric, idle ^ set, size));
  }
  return most;
}

}  // namespace

TEST_CASE("links rank NVLink by bandwidth, then PIX, PXB, PHB, NODE, SYS") {
  double last = 1;
  for (const char* code : {"NV18", "NV12", "NV2", "NV1", "PIX", "PXB", "PHB", "NODE", "SYS"}) {
    const double quality = link_quality(parse_link(code).value(), 14);
    CHECK(quality < std::exchange(last, quality));
  }
  CHECK(link_quality({Path::nvlink, 12}, 50) > link_quality({Path::nvlink, 18}, 25));
}

TEST_CASE("the chosen set has the best bottleneck, and then leaves the best sets") {
  rc::prop("against every subset", [] {
    const auto gpus = static_cast<std::size_t>(pick(2, 8));
    const Fabric fabric(random_topology(gpus), 25);
    const CardSet idle =
        first_cards(gpus) & ~static_cast<CardSet>(pick(0, 255) & pick(0, 254) & ~1);
    const auto count = static_cast<std::size_t>(pick(1, static_cast<int>(size_of(idle))));
    const auto left_by = [&](CardSet set) {
      return best_split(fabric, idle ^ set, 2) + best_split(fabric, idle ^ set, 4);
    };
    const CardSet chosen = fabric.best_sets(idle, idle, count, 1).at(0);
    RC_ASSERT(size_of(chosen & idle) == count);
    for (CardSet set = idle; set != 0; set = (set - 1) & idle) {
      if (size_of(set) != count) continue;
      RC_ASSERT(fabric.bottleneck(set) <= fabric.bottleneck(chosen));
      if (fabric.bottleneck(set) == fabric.bottleneck(chosen)) {
        RC_ASSERT(left_by(set) <= left_by(chosen) + 0.005);
      }
    }
  });
}

TEST_CASE("bridged pairs stay whole, on small nodes and on those too large to tabulate") {
  for (const std::size_t gpus : {4U, 8U, 16U, 20U, 64U}) {
    CHECK(best(bridged(gpus), first_cards(gpus) & ~only(2), 1) == only(3));
    const CardSet pair = best(bridged(gpus), first_cards(gpus) & ~only(0), 2);
    CHECK((lowest(pair) % 2 == 0 && pair >> lowest(pair) == 0b11));
  }
}

TEST_CASE("behind an NVSwitch, NUMA and NICs tell sets apart") {
  CHECK(best(switched(8), 0b11111100, 4) == 0b11110000);
  Topology topology = switched(8, {"nic0"});
  topology.set_link(8, 1, {Path::pix});
  topology.set_link(8, 3, {Path::pix});
  CHECK(best(topology, 0b00001011, 2) == 0b1010);
}

TEST_CASE("the graph recovers a PCIe tree from its distances") {
  rc::prop("any tree", [] {
    const auto gpus = static_cast<std::size_t>(pick(2, 10));
    std::vector<std::array<int, 4>> places;
    Topology topology(gpus);
    for (std::size_t a = 0; a < gpus; ++a) {
      places.push_back({pick(0, 1), pick(0, 1), pick(0, 1), pick(0, 1)});
      topology.set_numa(a, places[a][0]);
      for (std::size_t b = 0; b < a; ++b) {
        const auto shared = std::ranges::mismatch(places[a], places[b]).in1 - places[a].begin();
        topology.set_link(a, b, {static_cast<Path>(shared)});
      }
    }
    Graph graph;
    const auto machine = graph.add("n", topology);
    for (std::size_t a = 0; a < gpus; ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        RC_ASSERT(graph.pcie_path(machine, a, b) == topology.link(a, b).path);
      }
    }
  });
}

TEST_CASE("NVLink domains follow bridges, switches and cliques") {
  using Domain = std::map<Graph::Machine, std::vector<std::size_t>>;
  Graph graph;
  graph.add("quoted \"name\"", bridged(4));
  graph.add("b", switched(4), "rack");
  graph.add("c", switched(4), "rack");
  graph.add("d", topology_of(4, "NV4 NV4 NV4 NV4 NV4 NV4"));
  CHECK(graph.nvlink_domains() == std::vector<Domain>{{{0, {0, 1}}},
                                                      {{0, {2, 3}}},
                                                      {{1, {0, 1, 2, 3}}, {2, {0, 1, 2, 3}}},
                                                      {{3, {0, 1, 2, 3}}}});
  CHECK(graph.has_nvswitch(1));
  CHECK_FALSE(graph.has_nvswitch(3));
  CHECK_THAT(graph.to_dot(), Catch::Contains(R"(label="quoted \"name\"")"));
}

TEST_CASE("the stock plugin takes the best group of the best split, not the best group") {
  // 1-2 is the best pair, but it would leave 0-3, so the split 0-1 and 2-3 scores more.
  const Fabric fabric(topology_of(4, "NV2 SYS SYS NV4 SYS NV3"), 25);
  CHECK(fabric.plugin_set(0b1111, 2) == CardSet{0b1100});
  CHECK(fabric.plugin_set(0b0111, 2) == CardSet{0b0110});
  CHECK(fabric.plugin_set(0b1110, 1) == CardSet{0b0010});
  CHECK(!fabric.plugin_set(0b0011, 3));
}
