#include "report_parts.hpp"

#include <cmath>

namespace slicefit::server {

using cluster::in_cards;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

double rounded(double cards) { return std::round(cards * 1e6) / 1e6; }

Json device_json(const cluster::Device& device) {
  Json json{{"container", device.container},
            {"card", device.card_index},
            {"uuid", device.card_uuid},
            {"isolation", to_string(device.isolation)},
            {"cards", in_cards(device.size_micro)}};
  if (device.memory_mib > 0) json["memory_mib"] = device.memory_mib;
  if (device.core_milli > 0) json["core_milli"] = device.core_milli;
  if (!device.mig_profile.empty()) json["mig_profile"] = device.mig_profile;
  if (device.mig_start >= 0) json["mig_start"] = device.mig_start;
  return json;
}

std::string_view placement_text(const cluster::Node& node) {
  return node.stack == cluster::Stack::enforced ? "enforced" : "estimated";
}

Json tenant_json(const engine::TenantView& tenant) {
  Json devices = Json::array();
  for (const cluster::Device& device : tenant.seat.devices) devices.push_back(device_json(device));
  return {{"pod", tenant.pod.full_name()},
          {"state", to_string(tenant.state)},
          {"accuracy", to_string(tenant.seat.accuracy)},
          {"cards", in_cards(tenant.seat.charge_micro)},
          {"devices", std::move(devices)}};
}

Json team_json(const engine::TeamView& view) {
  const auto limit = view.team.limit_micro;
  return {{"name", view.team.name},
          {"used", in_cards(view.used_micro)},
          {"guaranteed", in_cards(view.team.guaranteed_micro)},
          {"limit", limit ? Json(in_cards(*limit)) : Json()}};
}

}  // namespace slicefit::server
