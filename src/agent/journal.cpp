#include "slicefit/agent/journal.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "slicefit/base/error.hpp"
#include "slicefit/kube/record.hpp"

namespace slicefit::agent {
namespace {

using Json = nlohmann::json;

constexpr int kJournalVersion = 1;

}  // namespace

bool Journal::Made::is(const std::string& card, const Instance& instance) const {
  // One with no compute instance was caught half made, or half destroyed.
  return card == card_uuid && instance.profile == profile && instance.start == start &&
         (uuid.empty() || instance.uuids.empty() || instance.uuids.front() == uuid);
}

bool Journal::has_made(const std::string& card, const Instance& instance) const {
  return std::ranges::any_of(instances, [&](const Made& made) { return made.is(card, instance); });
}

std::string journal_json(const Journal& journal) {
  Json json{{"version", kJournalVersion},
            {"pods", Json::object()},
            {"instances", Json::array()},
            {"mpsCards", journal.mps_cards},
            {"migConfig", journal.mig_config}};
  for (const auto& [uid, tenant] : journal.tenants) {
    json["pods"][uid] = {{"namespace", tenant.pod.ns},
                         {"name", tenant.pod.name},
                         {"record", kube::record_json(uid, "", true, tenant.record)}};
  }
  for (const Journal::Made& made : journal.instances) {
    json["instances"].push_back({{"pod", made.pod_uid},
                                 {"card", made.card_uuid},
                                 {"profile", made.profile},
                                 {"start", made.start},
                                 {"uuid", made.uuid}});
  }
  return json.dump();
}

Journal parse_journal(std::string_view json) {
  try {
    const Json root = Json::parse(json);
    if (root.at("version") != kJournalVersion) {
      throw base::InputError(fmt::format("it has version {}, and this agent reads {}",
                                         root.at("version").dump(), kJournalVersion));
    }
    Journal journal{.mps_cards = root.at("mpsCards"), .mig_config = root.at("migConfig")};
    for (const auto& [uid, pod] : root.at("pods").items()) {
      auto record = kube::parse_record(pod.at("record").get<std::string>(), uid, "");
      if (record.empty())
        throw base::InputError(fmt::format("the record of pod {} is unsound", uid));
      journal.tenants[uid] = {{uid, pod.at("namespace"), pod.at("name")}, std::move(record)};
    }
    for (const Json& made : root.at("instances")) {
      journal.instances.push_back(
          {made.at("pod"), made.at("card"), made.at("profile"), made.at("start"), made.at("uuid")});
    }
    return journal;
  } catch (const Json::exception& error) {
    throw base::InputError(error.what());
  }
}

}  // namespace slicefit::agent
