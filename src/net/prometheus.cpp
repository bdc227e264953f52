#include "slicefit/net/prometheus.hpp"

#include <algorithm>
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

/// One answer is kept to about so many points, and well below Prometheus's 11,000 steps.
constexpr std::int64_t kPointsPerAnswer = 500'000;
constexpr std::int64_t kFirstSteps = 60;
constexpr std::int64_t kMostSteps = 720;
/// The status with which Prometheus gives up a query that would load too many samples.
constexpr int kCannotExecute = 422;

std::runtime_error failure(const base::HttpResponse& response) {
  if (response.status == 0) {
    return std::runtime_error(fmt::format("cannot reach Prometheus: {}", response.error));
  }
  const json body = json::parse(response.body, nullptr, false);
  const bool told = body.contains("error") && body["error"].is_string();
  return std::runtime_error(fmt::format(
      "Prometheus answered HTTP {}: {:.500}", response.status,
      told ? base::printable(body["error"].get<std::string>()) : "not a query's result"));
}

/// Tells `visit` each series of an answer and then drops it, so that the answer is never one tree.
template <class Visit>
void each_series(const base::HttpResponse& response, std::set<std::string>& warnings, Visit visit) {
  if (!response.ok()) throw failure(response);
  try {
    const json rest =
        json::parse(response.body, [&](int depth, json::parse_event_t event, json& each) {
          if (depth != 3 || event != json::parse_event_t::object_end || !each.contains("metric"))
            return true;
          visit(each["metric"].get<base::SeriesLabels>(), each);
          return false;
        });
    if (!rest.at("data").at("result").empty()) throw failure(response);
    for (const json& warning : rest.value("warnings", json::array()))
      warnings.insert(warning.get<std::string>());
  } catch (const json::exception&) {
    throw failure(response);
  }
}

/// Not finite where Prometheus has no number.
double value_of(const json& point) {
  return std::strtod(point.at(1).get_ref<const std::string&>().c_str(), nullptr);
}

}  // namespace

base::HttpResponse Prometheus::get(const std::string& path) {
  for (int tries = 1;; ++tries) {
    base::HttpResponse response = client_.send({.path = path}, kTimeout, cancelled_);
    const bool passing = response.status == 429 || response.status >= 500;
    if (!passing || tries == kTries || (cancelled_ && cancelled_())) return response;
    std::this_thread::sleep_for(tries * 1s);
  }
}

std::vector<base::Series> Prometheus::query(const std::string& promql, std::int64_t time) {
  std::vector<base::Series> found;
  each_series(get(fmt::format("/api/v1/query?query={}&time={}", base::url_escape(promql), time)),
              warnings_, [&](base::SeriesLabels labels, const json& series) {
                const double value = value_of(series.at("value"));
                if (std::isfinite(value)) found.push_back({std::move(labels), value});
              });
  return found;
}

void Prometheus::query_range(const std::string& promql, const base::Range& range,
                             const base::OnPoints& visit) {
  std::vector<base::Point> points;
  std::int64_t most_steps = kMostSteps;
  for (std::int64_t from = range.first, steps = kFirstSteps; from <= range.last;) {
    const std::int64_t to = std::min(range.last, from + (steps - 1) * range.step);
    const auto response = get(fmt::format("/api/v1/query_range?query={}&start={}&end={}&step={}",
                                          base::url_escape(promql), from, to, range.step));
    if (response.status == kCannotExecute && steps > 1) {
      most_steps = steps /= 2;
      continue;
    }
    std::int64_t count = 1;
    each_series(response, warnings_, [&](const base::SeriesLabels& labels, const json& series) {
      ++count;
      points.clear();
      for (const json& point : series.at("values")) {
        const double value = value_of(point);
        if (std::isfinite(value)) points.push_back({point.at(0).get<std::int64_t>(), value});
      }
      if (!points.empty()) visit(labels, points);
    });
    from = to + range.step;
    steps = std::clamp<std::int64_t>(kPointsPerAnswer / count, 1, most_steps);
  }
}

}  // namespace slicefit::net
