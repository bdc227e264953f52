#include "slicefit/kube/list_cutter.hpp"

#include <nlohmann/json.hpp>

#include "support/property.hpp"

using namespace slicefit;

TEST_CASE("the pieces of a list hold its items in order, and the last holds the rest") {
  rc::prop("however its bytes arrive", [] {
    const auto text =
        rc::gen::container<std::string>(rc::gen::elementOf(std::string(R"([]{},:"\a)")));
    nlohmann::json list{{"continue", *text}, {"items", nlohmann::json::array()}};
    list["metadata"] = {{"continue", *text}, {"resourceVersion", "7"}};
    for (const std::string& each : *rc::gen::container<std::vector<std::string>>(text)) {
      list["items"].push_back({{each, {each, 1}}, {"name", each}});
    }
    const std::string sent = list.dump(*rc::gen::inRange(-1, 2));

    const auto least = *rc::gen::inRange<std::size_t>(1, 200);
    const auto step = *rc::gen::inRange<std::size_t>(1, 100);
    kube::ListCutter cutter(least);
    nlohmann::json items = nlohmann::json::array();
    for (std::size_t at = 0; at < sent.size(); at += step) {
      const auto cut = cutter.add(sent.substr(at, step));
      if (!cut) continue;
      RC_ASSERT(cut->size() > least);
      const auto part = nlohmann::json::parse(*cut).at("items");
      items.insert(items.end(), part.begin(), part.end());
    }
    if (list["items"].size() > 20) RC_ASSERT(cutter.has_cut());
    auto rest = nlohmann::json::parse(cutter.finish());
    items.insert(items.end(), rest["items"].begin(), rest["items"].end());
    rest["items"] = items;
    RC_ASSERT(rest.dump() == list.dump());
    RC_ASSERT(cutter.finish().empty());
  });
}

TEST_CASE("an item without end is refused") {
  kube::ListCutter cutter;
  CHECK_FALSE(cutter.add(R"({"items":[")"));
  CHECK_THROWS_WITH(cutter.add(std::string(kube::ListCutter::kMaxHeldBytes, 'a')),
                    Catch::Contains("limit of 64 MiB"));
}
