#include "slicefit/replay/csv.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <utility>

#include <csv.h>
#include <fmt/format.h>

#include "slicefit/base/text.hpp"

namespace slicefit::replay {
namespace {

constexpr std::size_t kHeaderSearchLines = 50;
constexpr std::size_t kMaxColumns = 1'000;

bool is_formula(std::string_view text) { return text.substr(0, 1).find_first_of("=+-@\t\r") == 0; }

struct Record {
  std::size_t line = 0;
  std::vector<std::string> cells;
};

struct Parsed {
  std::vector<Record> records;
  std::optional<std::size_t> bad_line;  ///< Where a quote is out of place or never closed.
};

/// Feeds libcsv a line at a time, so that each record knows where it began.
Parsed parse(std::span<const std::string_view> lines, std::size_t first_line, char delimiter) {
  struct Progress {
    Parsed parsed;
    Record open;
    bool ended = true;
  } progress;
  const auto on_cell = [](void* text, std::size_t size, void* data) {
    auto& cells = static_cast<Progress*>(data)->open.cells;
    if (cells.size() > kMaxColumns) return;
    std::string_view cell = size == 0 ? "" : base::trim({static_cast<const char*>(text), size});
    if (cell.starts_with('\'') && is_formula(cell.substr(1))) cell.remove_prefix(1);
    cells.emplace_back(cell);
  };
  const auto on_record = [](int /*terminator*/, void* data) {
    Progress& at = *static_cast<Progress*>(data);
    if (!std::ranges::all_of(at.open.cells, &std::string::empty))
      at.parsed.records.push_back(at.open);
    at.open.cells.clear();
    at.ended = true;
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> release(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  csv_set_blk_size(&parser, std::size_t{1} << 16U);
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (std::exchange(progress.ended, false)) progress.open.line = first_line + at;
    const std::string line = std::string(lines[at]) + '\n';
    if (csv_parse(&parser, line.data(), line.size(), on_cell, on_record, &progress) < line.size())
      break;
  }
  if (!progress.ended) progress.parsed.bad_line = progress.open.line;
  return std::move(progress.parsed);
}

std::string column_name(std::string_view cell) {
  std::string name = base::lower(cell);
  std::ranges::replace(name, ' ', '_');
  std::ranges::replace(name, '-', '_');
  return name;
}

struct Header {
  std::size_t index = 0;
  char delimiter = ',';
  std::vector<std::string> columns{};
  std::vector<std::string_view> missing{};
};

/// The line near the top that lacks the fewest of the required columns.
Header find_header(std::span<const std::string_view> lines,
                   std::span<const std::string_view> required) {
  Header best{.missing = {required.begin(), required.end()}};
  for (std::size_t at = 0; at < std::min(lines.size(), kHeaderSearchLines); ++at) {
    for (const char delimiter : {',', ';', '\t'}) {
      const Parsed parsed = parse(lines.subspan(at, 1), at + 1, delimiter);
      if (parsed.records.empty()) continue;
      Header header{at, delimiter};
      std::ranges::transform(parsed.records.front().cells, std::back_inserter(header.columns),
                             column_name);
      std::ranges::copy_if(required, std::back_inserter(header.missing), [&](auto name) {
        return std::ranges::find(header.columns, name) == header.columns.end();
      });
      if (header.missing.size() < best.missing.size()) best = std::move(header);
      if (best.missing.empty()) return best;
    }
  }
  return best;
}

/// With a decimal point or a decimal comma.
std::optional<double> parse_decimal(std::string text) {
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool read = error == std::errc{} && end == text.data() + text.size();
  return read && std::abs(value) < 1e15 ? std::optional(value) : std::nullopt;
}

/// Spreadsheets also write a whole number as "8.0", "8,00" or "8.0E+03". "8.000" could be 8000.
std::optional<std::int64_t> parse_whole(const std::string& text) {
  const auto point = text.find_first_of(".,");
  const bool exponent = text.find_first_of("eE") != std::string::npos;
  if (!exponent && point != std::string::npos && text.size() - point == 4) return std::nullopt;
  const auto value = parse_decimal(text);
  if (!value || *value != std::floor(*value)) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

}  // namespace

CsvTable::CsvTable(std::string_view text, std::string source,
                   std::span<const std::string_view> required)
    : source_(std::move(source)) {
  const std::vector<std::string_view> lines = base::lines(text);
  Header header = find_header(lines, required);
  const auto fail = [&](std::size_t line, std::string_view what) {
    return base::InputError(fmt::format("{}:{}: {}", source_, line, what));
  };
  if (base::trim(text).empty()) throw fail(1, "the file is empty");
  if (!header.missing.empty()) {
    throw fail(header.index + 1, fmt::format("the header lacks the column {}; it needs {}",
                                             header.missing.front(), fmt::join(required, ",")));
  }
  if (header.columns.size() > kMaxColumns) {
    throw fail(header.index + 1, fmt::format("more than the limit of {} columns", kMaxColumns));
  }
  columns_ = std::move(header.columns);
  delimiter_ = header.delimiter;
  Parsed body =
      parse(std::span(lines).subspan(header.index + 1), header.index + 2, header.delimiter);
  if (body.bad_line) throw fail(*body.bad_line, "a quote is out of place or never closed");
  for (Record& record : body.records) {
    while (record.cells.size() > columns_.size() && record.cells.back().empty()) {
      record.cells.pop_back();
    }
    if (record.cells.size() > columns_.size()) {
      throw fail(record.line, fmt::format("{} cells, but the header has {}", record.cells.size(),
                                          columns_.size()));
    }
    Row& row = rows_.emplace_back();
    row.table_ = this;
    row.line_ = record.line;
    row.cells_ = std::move(record.cells);
  }
}

std::string_view CsvTable::Row::text(std::string_view column) const {
  const auto& columns = table_->columns_;
  const auto found = std::ranges::find(columns, column);
  if (found == columns.end()) return {};
  if (std::find(found + 1, columns.end(), column) != columns.end()) {
    throw error(column, "the header has this column twice");
  }
  const auto at = static_cast<std::size_t>(found - columns.begin());
  return at < cells_.size() ? cells_[at] : std::string_view{};
}

std::string_view CsvTable::Row::required(std::string_view column) const {
  const std::string_view cell = text(column);
  if (cell.empty()) throw error(column, "the cell is empty");
  return cell;
}

std::int64_t CsvTable::Row::number(std::string_view column, std::int64_t most,
                                   std::optional<std::int64_t> fallback, std::int64_t least) const {
  if (fallback && text(column).empty()) return *fallback;
  const std::string_view cell = required(column);
  const auto value = parse_whole(std::string(cell));
  if (!value || *value < least || *value > most) {
    throw error(column, fmt::format("{} is not a whole number from {} to {}, in digits alone",
                                    base::quote(cell), least, most));
  }
  return *value;
}

std::optional<double> CsvTable::Row::seconds(std::string_view column) const {
  const std::string_view cell = text(column);
  if (cell.empty()) return std::nullopt;
  // Where commas part the cells, one inside a number is no decimal comma.
  if (table_->delimiter_ == ',' && cell.size() > 4 && cell[cell.size() - 4] == ',') {
    throw error(column, fmt::format("write {} with no thousands separator, or with a decimal point",
                                    base::quote(cell)));
  }
  if (const auto value = parse_decimal(std::string(cell))) return value;
  throw error(column, fmt::format("{} is not a number of seconds", base::quote(cell)));
}

base::InputError CsvTable::Row::error(std::string_view column, std::string_view what) const {
  return base::InputError(
      fmt::format("{}:{}: column {}: {}", table_->source_, line_, column, what));
}

std::string csv_cell(std::string_view text) {
  std::string cell(text);
  if (is_formula(cell)) cell.insert(cell.begin(), '\'');
  if (cell.find_first_of(",\"\r\n") == std::string::npos) return cell;
  std::string quoted(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
  csv_write(quoted.data(), quoted.size(), cell.data(), cell.size());
  return quoted;
}

}  // namespace slicefit::replay
