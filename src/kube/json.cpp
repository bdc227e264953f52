#include "json.hpp"

#include <limits>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/quantity.hpp"

namespace slicefit::kube {
namespace {

constexpr int kMaxDepth = 100;
constexpr std::size_t kMaxValues = 4'000'000;
constexpr std::size_t kMaxSavedValues = 40'000'000;

/// Checked before any tree is built: a few bytes of input can stand for a hundred of memory.
void check_limits(std::string_view text, std::size_t most_values) {
  int depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      at += c == '\\' ? 1 : 0;
      in_string = c != '"';
      continue;
    }
    in_string = c == '"';
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      throw base::InputError(fmt::format("JSON nested deeper than the limit of {}", kMaxDepth));
    }
    if ((c == ',' || c == '[' || c == '{') && ++values > most_values) {
      throw base::InputError(
          fmt::format("JSON with more than the limit of {} values", most_values));
    }
  }
}

Quantity read_quantity(const Field& field, int scale) {
  if (!field.present()) return {};
  const std::string text = field.json().is_number() ? field.json().dump() : field.text();
  const auto parsed = parse_quantity(text, scale);
  if (!parsed)
    throw field.error(fmt::format("{} is not a quantity of 0 or more", base::quote(text)));
  return *parsed;
}

}  // namespace

Json parse_json(std::string_view text) {
  check_limits(text, kMaxValues);
  return parse_stored_json(text);
}

Json parse_saved_json(std::string_view text) {
  check_limits(text, kMaxSavedValues);
  return parse_stored_json(text);
}

Json parse_stored_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    // The library's own text quotes the input, which may be large or secret.
    throw base::InputError(fmt::format("not valid JSON, at byte {}", error.byte));
  } catch (const Json::out_of_range&) {
    throw base::InputError("JSON with a number too large to read");
  }
}

Json parse_annotation(std::string_view key, std::string_view text) {
  try {
    return parse_json(text);
  } catch (const base::InputError& error) {
    throw base::InputError(fmt::format("{}: {}", key, error.what()));
  }
}

void require_version(const Field& document, int newest) {
  const auto version = document["version"].integer(1, 1'000'000);
  if (version <= newest) return;
  throw document["version"].error(
      fmt::format("{} is newer than this slicefit, which reads {}", version, newest));
}

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

base::InputError Field::error(std::string_view what) const {
  return base::InputError(fmt::format("{}: {}", base::printable(path_), what));
}

void Field::expect(bool right_type, std::string_view type) const {
  if (!right_type) throw error(fmt::format("expected {}, found {}", type, value_->type_name()));
}

Field Field::operator[](std::string_view key) const {
  std::string path = fmt::format("{}.{}", path_, key);
  if (!present()) return {nullptr, std::move(path)};
  expect(value_->is_object(), "an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? nullptr : &*found, std::move(path)};
}

std::string Field::text() const {
  if (!present()) return {};
  expect(value_->is_string(), "a string");
  return value_->get<std::string>();
}

std::string Field::required_text() const {
  std::string result = text();
  if (result.empty()) throw error("missing");
  return result;
}

bool Field::flag(bool fallback) const {
  if (!present()) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most,
                            std::optional<std::int64_t> fallback) const {
  if (!present()) {
    if (!fallback) throw error("missing");
    return *fallback;
  }
  expect(value_->is_number_integer(), "a whole number");
  const auto value = value_->get<std::int64_t>();
  if (value < least || value > most || (value_->is_number_unsigned() && value < 0)) {
    throw error(fmt::format("{} is not from {} to {}", value_->dump(), least, most));
  }
  return value;
}

std::vector<Field> Field::items() const {
  std::vector<Field> result;
  if (!present()) return result;
  expect(value_->is_array(), "an array");
  result.reserve(value_->size());
  for (const Json& item : *value_) {
    result.emplace_back(item, fmt::format("{}[{}]", path_, result.size()));
  }
  return result;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> result;
  if (!present()) return result;
  expect(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->items()) {
    result.emplace_back(key, Field(value, fmt::format("{}.{:.253}", path_, key)));
  }
  return result;
}

std::int64_t quantity(const Field& field, int scale) { return read_quantity(field, scale).value; }

std::int64_t whole_quantity(const Field& field) {
  const Quantity amount = read_quantity(field, 1);
  if (!amount.exact) throw field.error("must be a whole number");
  return amount.value;
}

}  // namespace slicefit::kube
