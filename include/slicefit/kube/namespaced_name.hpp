#pragma once

#include <string>
#include <string_view>

namespace slicefit::kube {

struct NamespacedName {
  std::string ns;
  std::string name;
};

/// Reads NAMESPACE/NAME. Throws InputError.
[[nodiscard]] NamespacedName parse_namespaced_name(std::string_view text);

}  // namespace slicefit::kube
