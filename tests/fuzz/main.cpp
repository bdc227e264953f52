// libFuzzer's entry points. It passes over flags with two dashes, so `--NAME` chooses the target.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>

#include "targets.hpp"

namespace {

const slicefit::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const char* argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
    for (const auto& target : slicefit::fuzz::kTargets) {
      if (argument == "--" + std::string(target.name)) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  std::cerr << "name a target, as in --calls\n";
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
