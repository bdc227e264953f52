#include "slicefit/kube/extender.hpp"

#include <nlohmann/json.hpp>

#include "support/property.hpp"

using namespace slicefit::kube;
using namespace slicefit::test;
using Json = nlohmann::json;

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
