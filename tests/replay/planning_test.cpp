// The bounds and the layout planner, each against a plain search.

#include "slicefit/replay/bounds.hpp"
#include "slicefit/replay/layout.hpp"
#include "slicefit/replay/trace_writer.hpp"
#include "slicefit/replay/tune.hpp"

#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::replay;
using namespace slicefit::test;

namespace {

using Profiles = std::vector<const hardware::MigProfile*>;

const std::string kHeader =
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,mig_profile,creation_time,deletion_time\n";

std::string row(const std::string& milli, const std::string& profile, int begins, int ends) {
  return "p,0,0,1," + milli + "," + profile + "," + std::to_string(begins) + "," +
         std::to_string(ends) + "\n";
}

bool fits_somehow(std::span<const hardware::MigProfile* const> rest, std::vector<Profiles>& cards) {
  if (rest.empty()) return true;
  for (Profiles& card : cards) {
    card.push_back(rest.front());
    const bool fits = hardware::arrange(card) && fits_somehow(rest.subspan(1), cards);
    card.pop_back();
    if (fits || card.empty()) return fits;
  }
  return false;
}

/// Rounds of pods that come together and leave before the next round.
Workload rounds(const std::vector<std::pair<std::string, int>>& each_round) {
  std::string text = kHeader;
  for (int round = 0; round < 10; ++round) {
    for (const auto& [profile, count] : each_round) {
      for (int pod = 0; pod < count; ++pod) {
        text += row(profile.empty() ? "1000" : "", profile, 10 * round, 10 * round + 5);
      }
    }
  }
  return parse_pods(text, "pods", Mode::churn);
}

}  // namespace

TEST_CASE("the ceiling is what is asked for over the cards that it needs") {
  const auto ceiling = [](const std::string& rows) {
    return ceiling_percent({nodes({"n,4,A100-80GB,dynamic"}), parse_pods(kHeader + rows, "pods")});
  };
  CHECK(ceiling(row("600", "", 0, 0)) == Approx(60));
  CHECK(ceiling(row("600", "", 0, 0) + row("400", "", 0, 0)) == Approx(100));
  CHECK(ceiling(row("600", "", 0, 0) + row("1000", "", 0, 0)) == Approx(80));
  CHECK(ceiling(row("", "4g.40gb", 0, 0)) == Approx(50));
  CHECK(ceiling(row("", "1g.10gb", 0, 0)) == Approx(87.5));
  CHECK(!ceiling("p,1,1,0,0,,0,0\n"));
}

TEST_CASE("the repack floor refuses just what no arrangement holds") {
  rc::prop("on a few cards", [] {
    const std::string model = one_of({"A100-80GB", "A30"});
    const auto cards = static_cast<std::size_t>(pick(1, 3));
    const hardware::MigGeometry& mig = catalogue().find(model)->mig;
    std::multimap<int, const hardware::MigProfile*> running;
    std::string text = kHeader;
    double asked = 0;
    double refused = 0;
    for (int now = 0; now < 12; ++now) {
      running.erase(running.begin(), running.upper_bound(now));
      const auto* profile = &mig.profiles.at(
          static_cast<std::size_t>(pick(0, static_cast<int>(mig.profiles.size()) - 1)));
      const auto added = running.emplace(now + pick(1, 9), profile);
      text += row("", profile->name, now, added->first);
      Profiles all;
      for (const auto& [ends, each] : running) all.push_back(each);
      std::ranges::sort(all, std::greater{}, &hardware::MigProfile::memory_slices);
      std::vector<Profiles> empty(cards);
      asked += profile->compute_slices;
      if (fits_somehow(all, empty)) continue;
      refused += profile->compute_slices;
      running.erase(added);
    }
    const auto floor =
        repack_floor_percent({nodes({"n," + std::to_string(cards) + "," + model + ",dynamic"}),
                              parse_pods(text, "pods", Mode::churn)});
    RC_ASSERT(std::abs(floor.value() - 100 * refused / asked) < 1e-3);
  });
}

TEST_CASE("the planner changes as few nodes as will serve the demand") {
  const auto cluster = nodes({"a,2,A100-80GB,7g.80gb,stock", "b,2,A100-80GB,7g.80gb,stock",
                              "c,2,A100-80GB,7g.80gb,stock", "d,2,T4"});
  const Scenario scenario{cluster, rounds({{"7g.80gb", 4}, {"3g.40gb", 4}})};
  const auto changed = plan_layouts(scenario, {.tolerance_points = 2});
  REQUIRE(changed.size() == 1);
  CHECK(mig_cell(*changed.front()) == "3g.40gb 3g.40gb");
  CHECK(simulate({with_changes(cluster, changed), scenario.workload}, {"slicefit"}).refused_pods ==
        0);

  const MigConfigs configs = mig_configs(changed);
  CHECK(configs.yaml == "version: v1\nmig-configs:\n  " + configs.labels.at("a") +
                            ":\n    - devices: [0, 1]\n      mig-enabled: true\n"
                            "      mig-devices:\n        \"3g.40gb\": 2\n");
  CHECK(plan_layouts({with_changes(cluster, changed), scenario.workload}, {.tolerance_points = 2})
            .empty());
  CHECK(plan_layouts({cluster, rounds({{"3g.40gb", 12}})}, {.most_nodes = 2}).size() == 2);
}

TEST_CASE("the planner leaves cards whole for the work that needs them") {
  const Workload demand = rounds({{"", 3}, {"1g.10gb", 7}});
  const auto changed = plan_layouts({nodes({"a,2,A100-80GB", "t,2,T4"}), demand}, {});
  REQUIRE(changed.size() == 1);
  CHECK(changed[0]->cards[0].partitions.size() + changed[0]->cards[1].partitions.size() == 7);
  CHECK(std::ranges::count(changed[0]->cards, cluster::CardMode::shareable, &cluster::Card::mode) ==
        1);
  CHECK_REFUSED(plan_layouts({nodes({"t,2,T4"}), demand}, {}), "no pod in the searched part");
}

TEST_CASE("the planner puts each profile on the model that its pods ask for") {
  std::string text = "gpu_spec," + kHeader;
  for (int at = 0; at < 40; ++at) {
    text += (at % 4 == 0 ? "A100-80GB," : "H100-80GB,") +
            row("", at % 4 == 0 ? "7g.80gb" : "1g.10gb", at, at + 3);
  }
  const auto changed = plan_layouts({nodes({"a,1,A100-80GB,1g.10gb", "h,1,H100-80GB,7g.80gb"}),
                                     parse_pods(text, "pods", Mode::churn)},
                                    {});
  REQUIRE(changed.size() == 2);
  CHECK(mig_cell(*changed[0]) == "7g.80gb");
  CHECK(changed[1]->cards[0].partitions.size() == 7);
}

TEST_CASE("pods that come at one time are not split between searching and checking") {
  const Scenario trace{nodes({"n,1,A100-80GB"}), rounds({{"1g.10gb", 7}}).part(0, 63)};
  CHECK(searched_part(trace).workload.arrivals.size() == 35);
  CHECK(held_out_part(trace).first_counted() == 35);
  CHECK_REFUSED(held_out_part({trace.nodes, rounds({{"1g.10gb", 30}}).part(0, 30)}), "at one time");
}

TEST_CASE("full layouts are the legal ones that hold no more") {
  const hardware::MigGeometry& mig = catalogue().find("A30")->mig;
  const Profiles profiles{mig.find("1g.6gb"), mig.find("2g.12gb"), mig.find("4g.24gb")};
  CHECK(hardware::full_layouts(profiles) ==
        std::vector<std::vector<int>>{{0, 0, 1}, {0, 2, 0}, {2, 1, 0}, {4, 0, 0}});
  CHECK(hardware::full_layouts(Profiles{mig.find("1g.6gb+me")}) ==
        std::vector<std::vector<int>>{{1}});
}
