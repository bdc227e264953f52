#include "config.hpp"

#include <fmt/core.h>

#include "slicefit/base/text.hpp"

namespace slicefit::sizing {

Config::Config(nlohmann::json object, std::string path)
    : object_(std::move(object)), path_(std::move(path)) {}

base::InputError Config::error(const std::string& key, std::string_view what) const {
  return base::InputError(base::printable(fmt::format("{}{:.100}: {}", path_, key, what)));
}

bool Config::has(const std::string& key) const {
  return object_.contains(key) && !object_[key].is_null();
}

Config Config::object(const std::string& key) const {
  if (has(key) && !object_[key].is_object()) throw error(key, "expected an object");
  return {has(key) ? object_[key] : nlohmann::json::object(),
          fmt::format("{}{:.100}.", path_, key)};
}

std::vector<Config> Config::members() const {
  std::vector<Config> all;
  for (const auto& [key, value] : object_.items()) all.push_back(object(key));
  return all;
}

std::string Config::text(const std::string& key) const {
  if (has(key) && !object_[key].is_string()) throw error(key, "expected a string");
  return has(key) ? object_[key].get<std::string>() : "";
}

bool Config::flag(const std::string& key, bool fallback) const {
  if (has(key) && !object_[key].is_boolean()) throw error(key, "expected true or false");
  return has(key) ? object_[key].get<bool>() : fallback;
}

std::int64_t Config::number(const std::string& key, std::int64_t most,
                            std::optional<std::int64_t> fallback) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key)) throw error(key, "missing");
  const std::int64_t least = fallback == 0 ? 0 : 1;
  const nlohmann::json& value = object_[key];
  if (value.is_number_unsigned() && std::cmp_less_equal(value.get<std::uint64_t>(), most) &&
      value.get<std::int64_t>() >= least) {
    return value.get<std::int64_t>();
  }
  throw error(key,
              fmt::format("{:.40} is not a whole number from {} to {}", value.dump(), least, most));
}

const nlohmann::json& Config::list(const std::string& key) const {
  static const nlohmann::json kEmpty = nlohmann::json::array();
  if (has(key) && !object_[key].is_array()) throw error(key, "expected a list");
  return has(key) ? object_[key] : kEmpty;
}

void Config::fill_in(const nlohmann::json& defaults) {
  for (const auto& [key, value] : defaults.items()) object_.emplace(key, value);
}

}  // namespace slicefit::sizing
