#include <memory>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

#include "server_args.hpp"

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
    ServerArgs server;
    std::string format;
    bool apply = false;
  };
  auto args = std::make_shared<Args>();
  return {"defrag", "Show the few moves that would admit a waiting pod or free a card",
          "slicefit defrag --apply",
          args->server.flags(
              {{"--apply", &args->apply, "", "Evict those pods, and steer their replacements"},
               format_flag(args->format)}),
          [args] {
            if (args->server.through_cluster()) {
              const auto replica = args->server.active_replica(args->server.connect());
              throw base::InputError(
                  fmt::format("defrag is served only inside slicefit's pod. Run:\n  kubectl -n {} "
                              "exec {} -c slicefit -- slicefit defrag{}",
                              replica.ns, replica.name, args->apply ? " --apply" : ""));
            }
            const Json report =
                args->server.fetch("/v1/defrag", args->apply ? R"({"apply":true})" : "");
            args->format == "json" ? print_json(report) : print_plans(report);
          }};
}

}  // namespace slicefit::cli
