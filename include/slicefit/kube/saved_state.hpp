#pragma once

#include <string>
#include <string_view>

#include "slicefit/base/http.hpp"
#include "slicefit/tenancy/quota.hpp"

// The ConfigMap with what pods cannot carry. See docs/formats.md.
namespace slicefit::kube {

struct StatePlace {
  std::string ns;
  std::string name;
};

/// Reads NAMESPACE/NAME. Throws InputError.
[[nodiscard]] StatePlace parse_state_place(std::string_view text);

[[nodiscard]] base::HttpRequest get_state_request(const StatePlace& place);
/// Creates the ConfigMap, or changes it.
[[nodiscard]] base::HttpRequest save_state_request(const StatePlace& place,
                                                   const tenancy::PastUse& past);

/// Empty if nothing has been saved in it. Throws InputError.
[[nodiscard]] tenancy::PastUse parse_state(std::string_view config_map_json);

}  // namespace slicefit::kube
