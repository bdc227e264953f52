// What a pod says of how long it runs, and the keys under which that is learned.
#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/base/time.hpp"
#include "slicefit/kube/names.hpp"

#include "objects/readers.hpp"

namespace slicefit::kube {
namespace {

/// True for a counter, a date, a hash or the ending that `generateName` adds.
bool is_serial(std::string_view part) {
  const auto is_of = [&](std::string_view letters) {
    return part.find_first_not_of(letters) == std::string_view::npos;
  };
  constexpr std::size_t kGenerated = 5;
  const bool has_digit = part.find_first_of("0123456789") != std::string_view::npos;
  return is_of("0123456789") ||
         (part.size() == kGenerated && is_of("bcdfghjklmnpqrstvwxz2456789")) ||
         (part.size() > kGenerated && has_digit && is_of("0123456789abcdeftz"));
}

/// "nightly-29345670" and "nightly-x7k2p" have the stem "nightly".
std::string stem_of(std::string name) {
  for (std::size_t dash = name.find_last_of("-.");
       dash != std::string::npos && dash > 0 && is_serial(std::string_view(name).substr(dash + 1));
       dash = name.find_last_of("-."))
    name.resize(dash);
  return name;
}

/// The image of the first container with GPUs, without its registry, tag and digest.
std::string image_of(const Field& spec, const cluster::Pod& pod) {
  for (const Field& container : spec["containers"].items()) {
    if (std::ranges::count(pod.request.asks, container["name"].view(), &cluster::Ask::container) ==
        0)
      continue;
    std::string_view image = container["image"].view();
    image = image.substr(0, image.find('@'));
    image = image.substr(image.rfind('/') + 1);
    return std::string(image.substr(0, image.find(':')));
  }
  return {};
}

void read_limit(const Field& object, cluster::Timing& timing) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  constexpr std::int64_t kUsualGrace = 30;
  const Field spec = object["spec"];
  timing.kueue_limit_seconds = kueue_limit_of(object["metadata"]);
  const auto seconds_of = [&](std::string_view key) {
    return std::min<std::int64_t>(spec[key].integer(-kMost, kMost, 0), kLongestLimit);
  };
  if (const std::int64_t own = seconds_of("activeDeadlineSeconds"); own > 0)
    timing.limit_seconds = static_cast<double>(own);
  if (const std::int64_t grace = seconds_of("terminationGracePeriodSeconds"); grace > kUsualGrace)
    timing.grace_seconds = static_cast<double>(grace);
}

void read_hint(const Field& metadata, cluster::Timing& timing) {
  const std::string text = first_of(metadata, {kRunTimeAnnotation});
  if (text.empty()) return;
  const std::int64_t seconds = base::parse_duration(base::trim(text)).value_or(0);
  if (seconds > 0) {
    timing.expected_seconds = static_cast<double>(std::min<std::int64_t>(seconds, kLongestLimit));
  } else {
    timing.problem = fmt::format("{} is {}, not a time such as 90s, 45m or 2h, so it is ignored.",
                                 kRunTimeAnnotation, base::quote(text));
  }
}

void read_keys(const Field& object, const cluster::Pod& pod, cluster::Timing& timing) {
  const std::string size = size_label(pod.request);
  if (const std::string image = image_of(object["spec"], pod); !image.empty()) {
    // Many kinds of work share an image. Those that ask for other sizes or limits are other kinds.
    const std::string limit =
        timing.limit_seconds ? " within " + base::duration_text(*timing.limit_seconds) : "";
    timing.family =
        cluster::workload_key(fmt::format("{}/{} on {}{}", pod.ref.ns, image, size, limit));
  }
  timing.workload = timing.family;
  for (const Field& owner : object["metadata"]["ownerReferences"].items()) {
    if (!owner["controller"].flag(true)) continue;
    const std::string set = first_of(object["metadata"], {"jobset.sigs.k8s.io/jobset-name"});
    const std::string name = set.empty() ? owner["name"].text() : set;
    timing.owner = fmt::format("{}/{}/{}", owner["kind"].view(), pod.ref.ns, owner["name"].view());
    // kube-state-metrics names an owner "<none>" where there is none.
    if (!name.empty() && name.front() != '<' && !pod.request.asks.empty())
      timing.workload = cluster::workload_key(fmt::format("{}/{}", pod.ref.ns, stem_of(name)));
  }
  if (timing.workload == timing.family) timing.family.clear();
}

}  // namespace

std::optional<double> kueue_limit_of(const Field& metadata) {
  const Field labels = metadata["labels"];
  const std::int64_t seconds =
      base::parse_integer(labels["kueue.x-k8s.io/max-exec-time-seconds"].view()).value_or(0);
  if (seconds <= 0) return std::nullopt;
  return static_cast<double>(std::min<std::int64_t>(seconds, kLongestLimit));
}

void read_timing(const Field& object, cluster::Pod& pod) {
  cluster::Timing timing{.start_time =
                             base::parse_time(object["status"]["startTime"].text()).value_or(0)};
  read_limit(object, timing);
  read_hint(object["metadata"], timing);
  if (!pod.runs_for_good()) read_keys(object, pod, timing);
  pod.timing = std::move(timing);
}

}  // namespace slicefit::kube
