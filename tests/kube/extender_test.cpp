#include "slicefit/kube/extender.hpp"

#include <nlohmann/json.hpp>

#include "support/property.hpp"

using namespace slicefit::kube;
using namespace slicefit::test;
using Json = nlohmann::json;

TEST_CASE("the prioritize call that follows a filter call is foreseen to the byte") {
  rc::prop("whichever nodes passed", [] {
    const auto body_for = [](const std::vector<std::string>& names) {
      const Json pod = {
          {"metadata", {{"name", "a"}, {"annotations", {{"b", R"("NodeNames":[)"}}}}}};
      return nlohmann::ordered_json{{"Pod", pod}, {"Nodes", nullptr}, {"NodeNames", names}}.dump();
    };
    std::vector<std::string> offered;
    std::vector<std::string> kept;
    std::vector<std::size_t> passed;
    for (int left = pick(0, 300); left > 0; --left) {
      offered.push_back(one_of({"gpu-node-", "é\"", "]}"}) + std::to_string(left));
      if (pick(0, 1) == 0) continue;
      kept.push_back(offered.back());
      passed.push_back(offered.size() - 1);
    }
    const std::string body = body_for(offered);
    RC_ASSERT(prioritize_call(call_head(body), parse_nodes_call(body), passed) == body_for(kept));
  });
}

TEST_CASE("any name of a node reads back from a reply") {
  rc::prop("of any length", [] {
    std::string name(static_cast<std::size_t>(pick(0, 30)), 'n');
    for (int left = pick(0, 2); left > 0; --left)
      name.insert(0, one_of({"\"", "\\", "\n", "\x1f", "é", "\x7f", " "}))
          .insert(0, static_cast<std::size_t>(pick(0, 9)), '!');
    const NodesCall call{.nodes = {name}};
    RC_ASSERT(Json::parse(filter_reply(call, {.passed = {0}}))["NodeNames"][0].get<std::string>() ==
              name);
    RC_ASSERT(Json::parse(prioritize_reply(call, std::vector<std::size_t>{0}))[0]["Host"]
                  .get<std::string>() == name);
  });
}
