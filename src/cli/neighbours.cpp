#include "slicefit/insight/neighbours.hpp"

#include <memory>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/settings/settings.hpp"

#include "output.hpp"
#include "prometheus_args.hpp"

namespace slicefit::cli {
namespace {

struct NeighboursArgs {
  PrometheusArgs prometheus;
  std::string config, format;
};

Json side_json(const insight::Side& side) {
  return {{"samples", side.samples}, {"median_latency", side.latency}, {"median_load", side.load}};
}

Json survey_json(const insight::Survey& survey) {
  Json json{{"sharing_pods", survey.sharing_pods},
            {"services", survey.services},
            {"pairs", survey.pairs},
            {"findings", Json::array()}};
  for (const insight::Finding& each : survey.findings) {
    json["findings"].push_back({{"pod", each.pod},
                                {"workload", each.workload},
                                {"suspect", each.suspect},
                                {"suspect_pod", each.suspect_pod},
                                {"alike", each.alike},
                                {"node", each.node},
                                {"card", each.card},
                                {"when", each.when_busy ? "busy" : "present"},
                                {"first", base::time_text(each.first)},
                                {"last", base::time_text(each.last)},
                                {"measure", each.measure},
                                {"ratio", each.ratio},
                                {"log10_odds", each.log10_odds},
                                {"with", side_json(each.with)},
                                {"without", side_json(each.without)}});
  }
  return json;
}

void print_survey(const insight::Survey& survey) {
  if (survey.sharing_pods == 0) {
    return fmt::print(
        "Prometheus shows no two pods on one card. That takes slicefit's own series {},\nand "
        "shares on nodes where the card is enforced or observed.\n",
        insight::kHeldCardsMetric);
  }
  fmt::print("{} shared a card, {} of them with latency series. Of {}, {} stand out.\n",
             base::counted(static_cast<double>(survey.sharing_pods), "pod"), survey.services,
             base::counted(static_cast<double>(survey.pairs), "pair"), survey.findings.size());
  for (const insight::Finding& finding : survey.findings)
    fmt::print("\n{}\n", base::printable(finding.text()));
}

void run_neighbours(const NeighboursArgs& args) {
  insight::Options options = settings::read_settings(args.config).insight;
  const insight::Source source = args.prometheus.source(options.prometheus);
  if (source.url.empty())
    throw base::InputError("give --prometheus, or --config with prometheus.url");
  const base::Range range = args.prometheus.range(options.neighbours.window.count());
  options.neighbours.window = std::chrono::seconds(range.last - range.first);
  options.neighbours.step =
      std::max(options.neighbours.step, options.neighbours.window / insight::kMaxNeighbourSteps);
  insight::Store store(source);
  const insight::Survey survey = survey_neighbours(store, options.neighbours, range.last);
  note_warnings(store);
  args.format == "json" ? print_json(survey_json(survey)) : print_survey(survey);
}

}  // namespace

Command neighbours_command() {
  auto args = std::make_shared<NeighboursArgs>();
  return {"neighbours",
          "Find services that a neighbour on their card has slowed, and show the evidence",
          "slicefit neighbours --prometheus http://localhost:9090 --since 24h",
          args->prometheus.flags("It must scrape slicefit and the model servers", "24h",
                                 {config_flag(args->config), format_flag(args->format)}),
          [args] { run_neighbours(*args); }};
}

}  // namespace slicefit::cli
