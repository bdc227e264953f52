#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// How much of a cluster slicefit is trusted with. See docs/adoption.md.
namespace slicefit::kube {

enum class Mode : std::uint8_t {
  shadow,      ///< It watches, and says what it would have done.
  score_only,  ///< It ranks nodes, and the scheduler binds.
  schedule,
};

[[nodiscard]] std::string_view to_string(Mode mode);
[[nodiscard]] std::optional<Mode> parse_mode(std::string_view name);

/// The nodes that have one label. They may have the same as a taint.
struct Pool {
  std::string key;
  std::string value;

  [[nodiscard]] std::string text() const { return key + "=" + value; }
};

/// Reads KEY=VALUE; nothing for an empty text. Throws InputError.
[[nodiscard]] std::optional<Pool> parse_pool(std::string_view text);

/// Throws InputError unless a pod could give this as its schedulerName.
void check_scheduler_name(std::string_view name);

struct Adoption {
  Mode mode = Mode::schedule;
  std::string scheduler = "slicefit";
  std::optional<Pool> pool{};
};

}  // namespace slicefit::kube
