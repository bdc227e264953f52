#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/doctor/checkup.hpp"

#include "server_args.hpp"

namespace slicefit::cli {
namespace {

struct DoctorArgs {
  ServerArgs server;
  std::string scheduler_config, service_account, format;
};

Json checks_json(const std::vector<doctor::Check>& checks) {
  Json all = Json::array();
  for (const doctor::Check& check : checks) {
    Json& json = all.emplace_back(Json{{"name", check.name}, {"findings", Json::array()}});
    if (!check.skipped.empty()) json["skipped"] = check.skipped;
    for (const doctor::Finding& each : check.findings)
      json["findings"].push_back({{"severity", each.is_error ? "error" : "warning"},
                                  {"problem", each.problem},
                                  {"fix", each.fix}});
  }
  return {{"checks", std::move(all)}};
}

void print_checks(const std::vector<doctor::Check>& checks) {
  for (const doctor::Check& check : checks) {
    if (!check.skipped.empty())
      fmt::print("skipped  {}: {}\n", check.name, base::printable(check.skipped));
    if (check.skipped.empty() && check.findings.empty()) fmt::print("ok       {}\n", check.name);
    for (const doctor::Finding& each : check.findings) {
      fmt::print("{:8} {}: {}\n         Fix: {}\n", each.is_error ? "ERROR" : "warning", check.name,
                 base::printable(each.problem), base::printable(each.fix));
    }
  }
}

void run_doctor(const DoctorArgs& args) {
  doctor::Options options{.ns = args.server.ns,
                          .service_account = args.service_account,
                          .now = base::seconds_since_1970()};
  if (!args.scheduler_config.empty()) {
    options.scheduler_config = base::read_text(args.scheduler_config, base::kMiB);
    if (options.scheduler_config.empty())
      throw base::InputError(args.scheduler_config + " is empty");
  }
  if (!args.server.url.empty()) options.overview = args.server.fetch("/v1/overview").dump();
  const auto checks = doctor::check_up(args.server.connect(), options);
  args.format == "json" ? print_json(checks_json(checks)) : print_checks(checks);
  std::ptrdiff_t errors = 0;
  for (const doctor::Check& check : checks)
    errors += std::ranges::count_if(check.findings, &doctor::Finding::is_error);
  std::fflush(stdout);
  if (errors > 0)
    throw std::runtime_error("found " + base::counted(static_cast<double>(errors), "error"));
}

}  // namespace

Command doctor_command() {
  auto args = std::make_shared<DoctorArgs>();
  return {"doctor", "Check an installation in kubectl's cluster, and say how to mend what is wrong",
          "kubectl slicefit doctor",
          args->server.flags({{"--scheduler-config", &args->scheduler_config, "FILE",
                               "Also check this KubeSchedulerConfiguration"},
                              {"--service-account", &args->service_account, "NAMESPACE/NAME",
                               "The account of a slicefit that the chart did not install"},
                              format_flag(args->format)}),
          [args] { run_doctor(*args); }};
}

}  // namespace slicefit::cli
