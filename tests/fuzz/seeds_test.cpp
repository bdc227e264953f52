#include <filesystem>

#include <catch2/catch.hpp>

#include "slicefit/base/file.hpp"

#include "targets.hpp"

using namespace slicefit;

// A seed that is refused would leave its fuzzer at the door.
TEST_CASE("every fuzzer takes its seeds, and refuses nonsense") {
  for (const fuzz::Target& target : fuzz::kTargets) {
    const auto folder = std::filesystem::path("tests/fuzz/seeds") / target.name;
    CHECK_FALSE(std::filesystem::is_empty(folder));
    for (const auto& seed : std::filesystem::directory_iterator(folder)) {
      INFO(seed.path());
      CHECK(target.run(base::read_text(seed.path(), base::kMiB)));
    }
    CHECK_FALSE(target.run("{nonsense"));
  }
}
