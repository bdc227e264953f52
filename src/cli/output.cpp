#include "output.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/net/client.hpp"

namespace slicefit::cli {

std::string table_text(const Table& rows) {
  const auto is_continuation = [](char byte) { return (byte & 0xC0) == 0x80; };
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] =
          std::max(widths[at], row[at].size() - static_cast<std::size_t>(std::ranges::count_if(
                                                    row[at], is_continuation)));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t at = 0; at < row.size(); ++at) {
      line +=
          fmt::format("{:{}}  ", base::printable(row[at]), std::max<std::size_t>(1, widths[at]));
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string as_comment(std::string_view text) {
  std::string comment;
  for (const std::string_view line : base::lines(base::trim(text))) {
    comment += fmt::format("#{}{}\n", line.empty() ? "" : " ", line);
  }
  return comment;
}

void print_table(const Table& rows) { fmt::print("{}", table_text(rows)); }

void print_section(const Table& rows) {
  if (rows.size() < 2) return;
  fmt::print("\n");
  print_table(rows);
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::string text_at(const Json& object, const char* key) {
  return base::printable(object.value(key, ""));
}

Json fetch_report(const std::string& server, const std::string& path, const std::string& body) {
  const auto response =
      net::Client({.server = server})
          .send({.method = body.empty() ? "GET" : "POST", .path = path, .body = body},
                std::chrono::seconds(30));
  if (response.status == 0) {
    throw std::runtime_error(fmt::format(
        "no slicefit answers at {} ({}); start one with `slicefit serve`, or give --server", server,
        response.error));
  }
  Json report = Json::parse(response.body, nullptr, false);
  if (response.ok() && report.is_object()) return report;
  if (response.status < 500 && report.contains("Error"))
    throw base::InputError(text_at(report, "Error"));
  throw std::runtime_error(
      fmt::format("{} answered HTTP {} with no report; is it slicefit?", server, response.status));
}

}  // namespace slicefit::cli
