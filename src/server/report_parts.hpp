#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "slicefit/engine/views.hpp"

// What the status and explain reports have in common.
namespace slicefit::server {

using Json = nlohmann::ordered_json;

[[nodiscard]] std::string dump(const Json& json);
[[nodiscard]] double rounded(double cards);
/// Whether the node hands out the cards that slicefit chooses.
[[nodiscard]] std::string_view placement_text(const cluster::Node& node);

[[nodiscard]] Json device_json(const cluster::Device& device);
[[nodiscard]] Json tenant_json(const engine::TenantView& tenant);
[[nodiscard]] Json kept_json(const engine::KeptView& kept);
[[nodiscard]] Json team_json(const engine::TeamView& view);

}  // namespace slicefit::server
