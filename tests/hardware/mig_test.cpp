#include <fstream>
#include <set>

#include <nlohmann/json.hpp>

#include "support/builders.hpp"

using namespace slicefit;
using namespace slicefit::hardware;

namespace {

struct Layouts {
  int states = 0;
  int maximal = 0;
  std::set<std::multiset<std::string>> maximal_by_count;
  std::set<SliceMask> masks;
};

void visit(const MigGeometry& card, int from, SliceMask used, std::multiset<std::string> names,
           Layouts& out) {
  ++out.states;
  out.masks.insert(used);
  bool full = true;
  for (const MigProfile& profile : card.profiles) {
    for (const int start : each_start(legal_starts(profile, used))) {
      full = false;
      if (start < from) continue;
      auto more = names;
      more.insert(profile.name);
      visit(card, start + 1, used | slices_of(profile, start), more, out);
    }
  }
  if (!full) return;
  ++out.maximal;
  out.maximal_by_count.insert(std::move(names));
}

/// Over the plain profiles of a model, less one.
Layouts layouts_of(const std::string& model, const std::string& without = "") {
  MigGeometry card = test::catalogue().find(model)->mig;
  std::erase_if(card.profiles, [&](const auto& each) {
    return !each.name.ends_with("gb") || each.name == without;
  });
  Layouts layouts;
  visit(card, 0, 0, {}, layouts);
  return layouts;
}

}  // namespace

TEST_CASE("the counts of MIG layouts are the known ones") {
  const Layouts old = layouts_of("A100-40GB", "1g.10gb");
  CHECK(std::tuple(old.maximal, old.maximal_by_count.size(), old.states) ==
        std::tuple(19, 14U, 298));
  for (const char* model : {"A100-40GB", "A100-80GB", "H100-80GB", "H200", "B200"}) {
    const Layouts seven = layouts_of(model);
    CHECK(std::tuple(seven.maximal, seven.states, seven.masks.size()) == std::tuple(78, 723, 192U));
  }
  for (const char* model : {"A30", "RTX PRO 6000"}) {
    const Layouts four = layouts_of(model);
    CHECK(std::pair(four.maximal, four.states) == std::pair(5, 26));
  }
}

TEST_CASE("a static layout is arranged whatever the order of its profiles") {
  const MigGeometry& card = test::catalogue().find("A100-80GB")->mig;
  const auto starts = [&](std::initializer_list<const char*> names) {
    std::vector<const MigProfile*> profiles;
    for (const char* name : names) profiles.push_back(card.find(name));
    return arrange(profiles).value_or(std::vector<int>{});
  };
  CHECK(starts({"3g.40gb", "4g.40gb"}) == std::vector{4, 0});
  CHECK(starts({"1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"}) == std::vector{0, 1, 2, 4});
  CHECK(starts({"3g.40gb", "3g.40gb", "1g.10gb"}).empty());
  CHECK(starts({"1g.10gb+me", "1g.10gb.me"}).empty());
}

TEST_CASE("a model is found by any of its names") {
  for (const auto& [name, id] :
       std::map<std::string, std::string>{{"a100-80gb", "A100-80GB"},
                                          {"NVIDIA-NVIDIA A100-SXM4-40GB", "A100-40GB"},
                                          {"NVIDIA-H100-80GB-HBM3", "H100-80GB"},
                                          {"NVIDIA H100", "H100-94GB"},
                                          {"Tesla-T4", "T4"},
                                          {"V100M32", "V100-32GB"},
                                          {"G2", "G2"}}) {
    CHECK(test::catalogue().find_or_unknown(name)->id == id);
  }
  CHECK(test::catalogue().find_or_unknown("G2")->memory_mib == 0);
}

TEST_CASE("the catalogue agrees with the reference table") {
  const char* folder = std::getenv("SLICEFIT_DATA");
  std::ifstream file(std::string(folder != nullptr ? folder : "../shared/data") +
                     "/mig-geometry.json");
  if (!file) {
    WARN("Skipped: mig-geometry.json is absent; set SLICEFIT_DATA");
    return;
  }
  const auto table = nlohmann::json::parse(file);
  for (const auto& gpu : table["gpus"]) {
    const ModelPtr model = test::catalogue().find(gpu["id"].get<std::string>());
    REQUIRE(model);
    CHECK(model->memory_mib == gpu["memory_mib"]);
    for (const char* list : {"nvidia_smi_names", "gfd_product_labels"}) {
      for (const auto& name : gpu[list])
        CHECK(test::catalogue().find(name.get<std::string>()) == model);
    }
    CHECK(model->mig.profiles.size() == gpu["profiles"].size());
    for (const auto& known : gpu["profiles"]) {
      const MigProfile* profile = model->mig.find(known["name"].get<std::string>());
      REQUIRE(profile);
      CHECK(profile->memory_slices == known["memory_slices"]);
      CHECK(each_start(profile->starts) == known["starts"].get<std::vector<int>>());
      CHECK(profile->memory_mib ==
            (known["usable_mib"].is_null() ? 0 : known["usable_mib"].get<int>()));
      CHECK(cluster::mig_resource(profile->name) == known["k8s_resource"].get<std::string>());
    }
  }
}
