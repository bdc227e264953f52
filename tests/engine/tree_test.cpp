#include <bit>

#include "slicefit/cluster/levels.hpp"

#include "support/property.hpp"
#include "world.hpp"

using namespace slicefit;
using namespace slicefit::test;

namespace {

constexpr const char* kLevels = "gangs: {levels: [spine, rack]}\n";

/// Nodes of two cards. One named "a1x" is under spine a, in its rack 1.
class Racks : public World {
 public:
  explicit Racks(const Names& node_names, const std::string& settings = kLevels)
      : World(rows_of(node_names), settings) {
    for (const cluster::NodePtr& each : nodes(rows_of(node_names))) {
      cluster::Node made = *each;
      made.labels = {{"spine", made.name.substr(0, 1)}, {"rack", made.name.substr(0, 2)}};
      engine.put_node(seal(std::move(made)));
    }
  }

  void occupy(const std::string& node, int cards = 1, int priority = 0) {
    Pod tenant = work("on-" + node, whole(cards), "", priority);
    tenant.controller = cluster::Controller::job;
    const auto all = std::exchange(names, {node});
    REQUIRE(start(tenant) == node);
    names = all;
  }

  /// The members come in the opposite order of their ranks.
  void add_gang(int size, cluster::Membership stated = {}, int priority = 0) {
    for (stated.rank = size - 1, stated.size = size; stated.rank >= 0; --stated.rank) {
      Pod member = work("g" + std::to_string(stated.rank), whole(2), "", priority);
      member.gang = {"default/g", size, stated};
      start(member);
    }
  }

  /// By rank.
  Names gang_nodes() {
    pass();
    Names all;
    for (const auto& [name, each] : pods) {
      if (name.starts_with('g') && !each.node.empty()) all.push_back(each.node);
    }
    return all;
  }

 private:
  static Names rows_of(Names all) {
    for (std::string& name : all) name += name.ends_with('!') ? ",2,T4" : ",2,A30";
    return all;
  }
};

}  // namespace

TEST_CASE("a gang takes the fewest, lowest domains, and its ranks follow the tree") {
  Racks racks({"a1x", "b2x", "b1x", "b1y", "a2x", "b1z", "c1x", "c2x"});
  const auto [size, expected] =
      GENERATE(table<int, Names>({{2, {"b1x", "b1y"}}, {4, {"b1x", "b1y", "b1z", "b2x"}}}));
  racks.add_gang(size, {.preferred = "rack"});
  CHECK(racks.gang_nodes() == expected);
}

TEST_CASE("a gang spans no more leaves than it must under one spine") {
  rc::prop("against all sets of racks", [] {
    Names all;
    std::map<char, std::vector<int>> sizes;
    for (const char spine : {'a', 'b'}) {
      for (const char rack : {'1', '2', '3'}) {
        const int size = sizes[spine].emplace_back(pick(1, 4));
        for (int at = 0; at < size; ++at) all.push_back({spine, rack, static_cast<char>('p' + at)});
      }
    }
    const int need = pick(2, 9);
    std::size_t fewest = all.size();
    for (const auto& [spine, racks] : sizes) {
      for (unsigned set = 1; set < 8; ++set) {
        int room = 0;
        for (std::size_t at = 0; at < 3; ++at) room += (set >> at & 1U) != 0 ? racks[at] : 0;
        if (room >= need) fewest = std::min<std::size_t>(fewest, std::popcount(set));
      }
    }
    RC_PRE(fewest < all.size());
    Racks racks(all);
    racks.add_gang(need);
    std::set<std::string> spanned;
    for (const std::string& name : racks.gang_nodes()) spanned.insert(name.substr(0, 2));
    RC_ASSERT(spanned.size() == fewest && spanned.begin()->front() == spanned.rbegin()->front());
  });
}

TEST_CASE("a gang takes one card model where one has room") {
  Racks racks({"a1x", "a1y!", "a2x", "a2y!", "a3x!"}, GENERATE(as<std::string>(), "", kLevels));
  racks.add_gang(3);
  CHECK(racks.gang_nodes() == Names{"a1y!", "a2y!", "a3x!"});
}

TEST_CASE("a lone pod opens a node in a rack that is in use already") {
  Racks racks({"a1x", "a1y", "b1x", "b1y", "b2x", "b2y", "b2z"});
  racks.occupy("b2y", 2);
  CHECK(racks.start(work("p", whole(2))) == "b2x");
  CHECK(racks.start(work("q", whole(2))) == "b2z");
  CHECK(racks.start(work("r", whole(2))) == "b1x");
}

TEST_CASE("a cluster that had no racks heeds them once its nodes are labelled") {
  World world({"a1x,2,A30", "b1x,2,A30", "b1y,2,A30", "c1x,2,A30"}, kLevels);
  const auto all = std::exchange(world.names, {"b1y", "b1x"});
  REQUIRE(world.start(work("first", whole(2))).starts_with("b1"));
  world.names = all;
  for (const std::string_view name : all) {
    cluster::Node made = *world.engine.node(std::string(name));
    made.labels = {{"rack", made.name.substr(0, 2)}};
    world.engine.put_node(seal(std::move(made)));
  }
  CHECK(world.start(work("second", whole(2))).starts_with("b1"));
}

TEST_CASE("explain names the tree, or a label that no node has") {
  Racks racks({"a1x", "a2x", "b1x", "b1y"});
  racks.occupy("b1y");
  const auto [label, cause] = GENERATE(table<std::string, std::string>(
      {{"rack", "there is room for it, but not within one rack"},
       {"rakc", "it requires the node label rakc, which no node has"}}));
  racks.add_gang(2, {.required = label});
  CHECK(racks.gang_nodes().empty());
  CHECK_THAT(racks.engine.explain("default", "g0").value().find_gang_cause(),
             Catch::EndsWith(cause));
  CHECK(racks.warnings.empty() == (label == "rack"));
}

TEST_CASE("preemption clears one rack where that costs no more") {
  Racks racks({"a1x", "a2x", "a1y", "a2y", "b1x"});
  for (const char* name : {"a1x", "a2x", "a1y", "a2y", "b1x"}) racks.occupy(name);
  racks.add_gang(2, {}, 5);
  CHECK(racks.pass() == Names{"on-a1x", "on-a1y"});
  CHECK(racks.gang_nodes() == Names{"a1x", "a1y"});
}

TEST_CASE("moves clear a rack for a gang that requires one") {
  Racks racks({"a1x", "a1y", "a2x", "a3x"},
              std::string(kLevels) + "defrag: {automatic: true, freeCards: false}");
  for (const char* name : {"a1x", "a1y", "a2x", "a3x"}) racks.occupy(name);
  racks.add_gang(2, {.required = "rack"});
  CHECK(racks.pass() == Names{"on-a1x", "on-a1y"});
  CHECK(racks.gang_nodes() == Names{"a1x", "a1y"});
}

TEST_CASE("the clique is a level, above the first that is finer") {
  const cluster::Node one{.clique = "c", .labels = {{"spine", "a"}, {"leaf", "1"}}};
  const cluster::Node other{.clique = "c", .labels = {{"spine", "a"}, {"leaf", "2"}}};
  CHECK(cluster::levels_among(std::array{&one, &other}, {"spine", "absent", "leaf"}) ==
        Names{"spine", "nvidia.com/gpu.clique", "leaf"});
}
