#include "slicefit/base/shared.hpp"

#include <string>

#include <catch2/catch.hpp>

namespace slicefit::test {

TEST_CASE("a shared value behaves as a plain one") {
  base::Shared<std::string> unset;
  CHECK_FALSE(unset.is_set());
  CHECK(unset->empty());
  CHECK(unset == base::Shared(std::string()));

  const base::Shared<std::string> first = std::string("a");
  base::Shared<std::string> copy = first;
  CHECK(&*copy == &*first);
  copy.edit() += "b";
  CHECK(*copy == "ab");
  CHECK(*first == "a");
  CHECK(copy != first);

  unset.edit() = "a";
  CHECK(unset == first);
  CHECK(base::Shared<std::string>()->empty());
}

}  // namespace slicefit::test
