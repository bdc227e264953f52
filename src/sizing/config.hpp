#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "slicefit/base/error.hpp"
#include "slicefit/sizing/model.hpp"

namespace slicefit::sizing {

/// One object of a `config.json`. A null value counts as absent, and errors name the key.
class Config {
 public:
  Config(nlohmann::json object, std::string path);

  [[nodiscard]] bool has(const std::string& key) const;
  /// An empty one if it is absent.
  [[nodiscard]] Config object(const std::string& key) const;
  [[nodiscard]] std::vector<Config> members() const;
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] bool flag(const std::string& key, bool fallback = false) const;
  /// From 1 to `most`; or from 0, if the fallback is.
  [[nodiscard]] std::int64_t number(const std::string& key, std::int64_t most,
                                    std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] const nlohmann::json& list(const std::string& key) const;
  [[nodiscard]] const nlohmann::json& json() const { return object_; }

  /// Takes on those of `defaults` that it lacks.
  void fill_in(const nlohmann::json& defaults);
  [[nodiscard]] base::InputError error(const std::string& key, std::string_view what) const;

 private:
  nlohmann::json object_;
  std::string path_;
};

[[nodiscard]] Quantisation read_quantisation(const Config& config, std::int64_t layers);

/// `outer` has a `vision_config`. Nothing if that is of a kind that we cannot count.
[[nodiscard]] std::optional<std::int64_t> vision_parameters(const Config& outer,
                                                            std::int64_t text_width);

}  // namespace slicefit::sizing
