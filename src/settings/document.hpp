#pragma once

#include <string>

#include <yaml-cpp/yaml.h>

namespace slicefit::settings {

/// The one document of `text` that is not empty; null if there is none. Throws InputError.
[[nodiscard]] YAML::Node load_document(const std::string& text, const std::string& source);

}  // namespace slicefit::settings
