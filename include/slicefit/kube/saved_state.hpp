#pragma once

#include <map>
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

/// By pair of apps: until when they are kept apart, in seconds since 1970.
using KeptApart = std::map<std::pair<std::string, std::string>, std::int64_t>;

struct SavedState {
  tenancy::PastUse past_use{};
  KeptApart apart{};
};

/// Reads NAMESPACE/NAME. Throws InputError.
[[nodiscard]] StatePlace parse_state_place(std::string_view text);

[[nodiscard]] base::HttpRequest get_state_request(const StatePlace& place);
/// Creates the ConfigMap, or changes it.
[[nodiscard]] base::HttpRequest save_state_request(const StatePlace& place,
                                                   const SavedState& saved);

/// Empty if nothing has been saved in it. Throws InputError.
[[nodiscard]] SavedState parse_state(std::string_view config_map_json);

}  // namespace slicefit::kube
