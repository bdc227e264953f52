#include "slicefit/net/prometheus.hpp"

#include <cmath>
#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "slicefit/base/text.hpp"

namespace slicefit::net {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;

/// A little longer than Prometheus's own default, so that its reason is the one shown.
constexpr auto kTimeout = 130s;
constexpr int kTries = 3;

std::runtime_error failure(const base::HttpResponse& response, const json& body) {
  if (response.status == 0) {
    return std::runtime_error(fmt::format("cannot reach Prometheus: {}", response.error));
  }
  const bool told = body.contains("error") && body["error"].is_string();
  return std::runtime_error(fmt::format(
      "Prometheus answered HTTP {}: {:.500}", response.status,
      told ? base::printable(body["error"].get<std::string>()) : "not a query's result"));
}

}  // namespace

std::vector<base::Series> Prometheus::query(const std::string& promql, std::int64_t time) {
  const base::HttpRequest request{
      .path = fmt::format("/api/v1/query?query={}&time={}", base::url_escape(promql), time)};
  base::HttpResponse response = client_.send(request, kTimeout);
  for (int tries = 1; tries < kTries && (response.status == 429 || response.status >= 500);
       ++tries) {
    std::this_thread::sleep_for(tries * 1s);
    response = client_.send(request, kTimeout);
  }
  const json body = json::parse(response.body, nullptr, false);
  if (!response.ok()) throw failure(response, body);
  std::vector<base::Series> found;
  try {
    for (const json& each : body.at("data").at("result")) {
      const double value = std::strtod(each.at("value").at(1).get<std::string>().c_str(), nullptr);
      if (std::isfinite(value)) found.push_back({each.at("metric"), value});
    }
    for (const json& warning : body.value("warnings", json::array())) {
      warnings_.insert(warning.get<std::string>());
    }
  } catch (const json::exception&) {
    throw failure(response, body);
  }
  return found;
}

}  // namespace slicefit::net
