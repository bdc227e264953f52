#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "slicefit/base/error.hpp"

namespace slicefit::kube {

using Json = nlohmann::json;

/// Throws InputError on bad syntax, and on nesting or a number of values past the limits.
[[nodiscard]] Json parse_json(std::string_view text);

/// The same with a higher limit on the number of values, for a file that holds a whole cluster.
[[nodiscard]] Json parse_saved_json(std::string_view text);

/// The same without the limits, for what the API server stores: no pod may stop the watch.
[[nodiscard]] Json parse_stored_json(std::string_view text);

/// `parse_json` of an annotation's value. An error names the annotation.
[[nodiscard]] Json parse_annotation(std::string_view key, std::string_view text);

/// Bytes that are not UTF-8 are replaced, never thrown on.
[[nodiscard]] std::string dump(const Json& value);

/// A place in a JSON document. An absent or null value reads as empty; a value of the wrong type
/// throws InputError with its path.
class Field {
 public:
  Field(const Json& value, std::string path) : Field(&value, std::move(path)) {}

  [[nodiscard]] Field operator[](std::string_view key) const;
  [[nodiscard]] bool present() const { return value_ != nullptr; }
  /// Only for a field that is present.
  [[nodiscard]] const Json& json() const { return *value_; }

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string required_text() const;
  [[nodiscard]] bool flag(bool fallback) const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most,
                                     std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;

  [[nodiscard]] base::InputError error(std::string_view what) const;

 private:
  Field(const Json* value, std::string path)
      : value_(value == nullptr || value->is_null() ? nullptr : value), path_(std::move(path)) {}
  void expect(bool right_type, std::string_view type) const;

  const Json* value_;
  std::string path_;
};

/// Throws InputError unless the document's `version` is one that this slicefit reads.
void require_version(const Field& document, int newest);

/// A quantity times `scale`; 0 if absent.
[[nodiscard]] std::int64_t quantity(const Field& field, int scale = 1);
/// A quantity that has to be a whole number, as every extended resource is.
[[nodiscard]] std::int64_t whole_quantity(const Field& field);

}  // namespace slicefit::kube
