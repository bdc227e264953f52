#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace slicefit::kube {

/// Cuts runs of whole items out of a list's JSON as it arrives, so that a long list is never held
/// at once. It minds only brackets and strings; the parser checks the pieces.
class ListCutter {
 public:
  /// Far above the largest object that an API server stores.
  static constexpr std::size_t kMaxHeldBytes = std::size_t{64} << 20U;

  explicit ListCutter(std::size_t least_bytes = std::size_t{1} << 20U)
      : least_bytes_(least_bytes) {}

  /// Once whole items of `least_bytes` have gathered, gives them as a list of their own.
  /// Throws InputError past `kMaxHeldBytes`.
  [[nodiscard]] std::optional<std::string> add(std::string_view bytes);

  /// Gives all that has not been cut out, followed by `last_bytes`, and starts afresh.
  [[nodiscard]] std::string finish(std::string_view last_bytes = {});

  [[nodiscard]] bool has_cut() const { return has_cut_; }

 private:
  std::size_t least_bytes_;
  std::string held_;
  std::size_t scanned_ = 0;
  std::ptrdiff_t depth_ = 0;
  std::size_t items_at_ = 0;  ///< Just past the `[` of the items; 0 outside them.
  bool in_string_ = false;
  bool has_cut_ = false;
};

}  // namespace slicefit::kube
