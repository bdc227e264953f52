#pragma once

#include <nlohmann/json.hpp>

#include "slicefit/doctor/installation.hpp"

namespace slicefit::doctor {

using Json = nlohmann::json;

/// Throws std::runtime_error, which says that slicefit cannot `purpose`.
[[nodiscard]] std::string body_of(const Send& send, const base::HttpRequest& request,
                                  std::string_view purpose);
/// The pods of the chart that have this `app.kubernetes.io/name`.
[[nodiscard]] Json pods_named(const Send& send, const std::string& ns, std::string_view app);

/// The value at a JSON pointer, or an empty one.
template <class T = std::string>
[[nodiscard]] T at(const Json& object, const char* pointer) {
  return object.value(Json::json_pointer(pointer), T{});
}

}  // namespace slicefit::doctor
