#include "slicefit/base/base64.hpp"

#include <yaml-cpp/binary.h>

namespace slicefit::base {

std::string from_base64(const std::string& text) {
  const auto bytes = YAML::DecodeBase64(text);
  return {bytes.begin(), bytes.end()};
}

std::string to_base64(std::string_view bytes) {
  return YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace slicefit::base
