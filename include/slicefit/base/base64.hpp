#pragma once

#include <string>
#include <string_view>

namespace slicefit::base {

/// Empty if `text` is not base64.
[[nodiscard]] std::string from_base64(const std::string& text);
[[nodiscard]] std::string to_base64(std::string_view bytes);

}  // namespace slicefit::base
