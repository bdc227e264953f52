#include "nvml_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

namespace slicefit::agent::nvml {

Library::Library() : handle_(dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL), dlclose) {
  if (!handle_) throw NvmlError(fmt::format("cannot load NVML: {}", dlerror()), false);
  call(kInit);
}

Library::~Library() { attempt(kShutdown); }

void* Library::find(const char* name) const { return dlsym(handle_.get(), name); }

std::string Library::text(Function<Device, char*, unsigned> function, Device device) const {
  Text buffer{};
  call(function, device, buffer.data(), static_cast<unsigned>(buffer.size()));
  return to_string(buffer);
}

NvmlError Library::error(const char* function, Status status) const {
  auto* const describe = reinterpret_cast<ErrorString*>(find(kErrorStringName));
  const char* const cause = describe != nullptr ? describe(status) : nullptr;
  return {cause != nullptr ? fmt::format("{}: {}", function, cause)
                           : fmt::format("{}: error {}", function, status),
          status == kInUse};
}

std::string to_string(const Text& text) { return {text.begin(), std::ranges::find(text, '\0')}; }

}  // namespace slicefit::agent::nvml
