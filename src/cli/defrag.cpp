#include <memory>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"

#include "command.hpp"
#include "output.hpp"

namespace slicefit::cli {
namespace {

std::string place_text(const Json& move) {
  std::vector<std::string> places;
  for (const Json& device : move.at("devices")) {
    places.push_back(fmt::format("card {}", device.at("card").dump()));
    if (device.contains("mig_start")) places.back() += " at slice " + device["mig_start"].dump();
  }
  return fmt::format("{}, {}", text_at(move, "to"), fmt::join(places, " and "));
}

void print_plans(const Json& report) {
  if (report.at("plans").empty()) {
    fmt::print("No move within the hour's budget would admit a waiting pod or free a card.\n");
    return;
  }
  Table rows{{"GAIN", "MOVE", "FROM", "TO"}};
  for (const Json& plan : report.at("plans")) {
    std::string gain = plan.contains("admits") ? "admits " + text_at(plan, "admits")
                                               : "frees " + text_at(plan, "frees");
    for (const Json& move : plan.at("moves")) {
      rows.push_back(
          {std::exchange(gain, {}), text_at(move, "pod"), text_at(move, "from"), place_text(move)});
    }
  }
  print_table(rows);
  fmt::print("\n{} to admit {} and free {}. {}\n", base::counted(report.at("moves"), "move"),
             base::counted(report.at("pods_admitted"), "pod"),
             base::counted(report.at("cards_freed"), "card"),
             report.at("applied").get<bool>()
                 ? "The pods are being evicted; their events say how it went."
                 : "--apply evicts these pods.");
}

}  // namespace

Command defrag_command() {
  struct Args {
    std::string server, format;
    bool apply = false;
  };
  auto args = std::make_shared<Args>();
  return {"defrag",
          "Show the few moves that would admit a waiting pod or free a card",
          "slicefit defrag --apply",
          {{"--apply", &args->apply, "", "Evict those pods, and steer their replacements"},
           server_flag(args->server),
           format_flag(args->format)},
          [args] {
            const Json report =
                fetch_report(args->server, "/v1/defrag", args->apply ? R"({"apply":true})" : "");
            args->format == "json" ? print_json(report) : print_plans(report);
          }};
}

}  // namespace slicefit::cli
