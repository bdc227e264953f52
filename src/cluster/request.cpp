#include "slicefit/cluster/request.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "slicefit/base/enum.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/cluster/device_request.hpp"

namespace slicefit::cluster {
namespace {

constexpr std::array<std::string_view, 4> kIsolationNames{"whole", "mig", "mps", "time-slice"};

std::string size_label(const Ask& ask) {
  std::string size(ask.profile());
  if (ask.is_claim() && ask.claim.front()->count == 0) return "all matching devices";
  if (ask.claim.size() == 1 && ask.claim.front()->capacity.contains("memory"))
    size = fmt::format("{} MiB", ask.claim.front()->capacity.at("memory") / kMilliPerMib);
  if (size.empty() && ask.resource == kClaimResource)
    return (ask.claim.size() > 1 ? "up to " : "") + base::counted(ask.count, "claimed device");
  if (ask.memory_milli > 0)
    size = fmt::format("{} card", static_cast<double>(ask.memory_milli) / kCardMilli);
  if (ask.memory_mib > 0) size = fmt::format("{} MiB", ask.memory_mib);
  if (ask.memory_mib > hardware::kMaxCardMemoryMib) size = "GPU memory in bytes, and not in MiB";
  if (size.empty()) return base::counted(ask.count, "card");
  return ask.count == 1 ? size : fmt::format("{} x {}", ask.count, size);
}

}  // namespace

std::string mig_resource(std::string_view profile_name) {
  return std::string(kMigResourcePrefix) + hardware::kubernetes_spelling(profile_name);
}

std::string_view to_string(Isolation isolation) {
  return kIsolationNames.at(static_cast<std::size_t>(isolation));
}

std::optional<Isolation> parse_isolation(std::string_view name) {
  return base::parse_enum<Isolation>(kIsolationNames, base::lower(name));
}

std::optional<Policy> parse_policy(std::string_view name) {
  const std::string text = base::lower(base::trim(name));
  if (text == "pack" || text == "binpack") return Policy::pack;
  if (text == "spread") return Policy::spread;
  return std::nullopt;
}

Host& Host::operator+=(const Host& other) {
  cpu_milli = std::min(cpu_milli + other.cpu_milli, kHostCeiling);
  memory_bytes = std::min(memory_bytes + other.memory_bytes, kHostCeiling);
  return *this;
}

bool Ask::shares() const {
  return sized() && core_milli < kCardMilli &&
         (accepts(Isolation::mps) || accepts(Isolation::time_slice));
}

bool Ask::accepts(Isolation isolation) const {
  return std::ranges::find(isolations, isolation) != isolations.end();
}

std::string_view Ask::profile() const {
  std::string_view name = resource;
  if (!name.starts_with(kMigResourcePrefix)) return {};
  name.remove_prefix(kMigResourcePrefix.size());
  return name;
}

int Request::last_phase() const {
  int last = 0;
  for (const Ask& ask : asks) last = std::max(last, ask.last_phase);
  return last;
}

std::string size_label(const Request& request) {
  if (request.asks.empty()) return "no GPU";
  const int main_phase = request.last_phase();
  std::vector<std::string> parts;
  parts.reserve(request.asks.size());
  for (const Ask& ask : request.asks) {
    parts.push_back(size_label(ask) + (ask.last_phase < main_phase ? " during init only" : ""));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

base::Fingerprint fingerprint(const Request& request) {
  base::Hasher hasher;
  hasher.add(request.host.cpu_milli, request.host.memory_bytes, request.policy, request.card_policy,
             request.filter->one_numa, request.filter->nvlink);
  for (const Ask& ask : request.asks) {
    hasher.add(ask.resource, ask.count, ask.memory_mib, ask.memory_milli, ask.core_milli,
               ask.first_phase, ask.last_phase, ask.ranked, ask.implied, ask.model_mib, ask.elastic,
               ask.isolations.size());
    for (const Isolation isolation : ask.isolations) hasher.add(isolation);
    for (const auto& alternative : ask.claim) hasher.add(alternative->fingerprint);
    if (ask.any_stack) hasher.add(true);
  }
  const CardFilter& filter = *request.filter;
  for (const auto* list : {&filter.models, &filter.use_types, &filter.avoid_types,
                           &filter.use_uuids, &filter.avoid_uuids}) {
    hasher.add(list->size());
    for (const std::string& entry : *list) hasher.add(entry);
  }
  for (const std::string& device : filter.devices) hasher.add(device);
  return hasher.value();
}

}  // namespace slicefit::cluster
