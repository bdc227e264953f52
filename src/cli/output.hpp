#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "slicefit/replay/page.hpp"

namespace slicefit::cli {

using Json = nlohmann::ordered_json;
using replay::Table;

/// Rows in aligned columns. Control characters in cells are replaced.
[[nodiscard]] std::string table_text(const Table& rows);
/// Every line as a YAML comment.
[[nodiscard]] std::string as_comment(std::string_view text);
void print_table(const Table& rows);
/// A further table after a blank line, unless it has only its header.
void print_section(const Table& rows);
void print_json(const Json& json);

/// A string field, safe to print; empty if there is none.
[[nodiscard]] std::string text_at(const Json& object, const char* key);

/// Prints the answer of `/v1/status` as a card map.
void print_status(const Json& status);

}  // namespace slicefit::cli
