#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <yaml-cpp/binary.h>

namespace slicefit::net {

[[nodiscard]] inline std::string from_base64(const std::string& text) {
  const auto bytes = YAML::DecodeBase64(text);
  return {bytes.begin(), bytes.end()};
}

[[nodiscard]] inline std::string to_base64(std::string_view text) {
  const std::vector<unsigned char> bytes(text.begin(), text.end());
  return YAML::EncodeBase64(bytes.data(), bytes.size());
}

}  // namespace slicefit::net
