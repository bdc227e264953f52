#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "slicefit/engine/engine.hpp"
#include "slicefit/hardware/catalogue.hpp"
#include "slicefit/insight/options.hpp"

// The settings file; docs/settings.md describes every key.
namespace slicefit::settings {

inline constexpr int kSettingsVersion = 1;

struct Settings {
  engine::Options engine{};
  std::vector<hardware::CardModel> cards{};  ///< Added to the built-in catalogue.
  insight::Options insight{};
};

/// Throws InputError with `source`, the line and the key, for an unknown key or a bad value.
[[nodiscard]] Settings parse_settings(const std::string& text, const std::string& source);

/// The text of a settings file of at most 1 MiB.
[[nodiscard]] std::string read_settings_text(const std::filesystem::path& path);

/// The text of valid settings, with these weights in place of its own. The rest stays as it is.
[[nodiscard]] std::string with_weights(const std::string& text, const placement::Weights& weights);

/// The defaults if `path` is empty.
[[nodiscard]] Settings read_settings(const std::filesystem::path& path);

}  // namespace slicefit::settings
