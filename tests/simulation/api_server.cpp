#include "api_server.hpp"

#include <fmt/format.h>

#include "slicefit/base/time.hpp"
#include "slicefit/kube/objects.hpp"

namespace slicefit::simulation {
namespace {

constexpr std::size_t kPage = 6;

}  // namespace

std::string parameter(const std::string& path, const std::string& name) {
  const auto at = path.find("&" + name + "=");
  if (at == std::string::npos) return {};
  const auto from = at + name.size() + 2;
  return path.substr(from, path.find('&', from) - from);
}

void ApiServer::record(const char* type, Json& pod) {
  pod["metadata"]["resourceVersion"] = std::to_string(log_.size() + 1);
  log_.push_back({type, pod["metadata"]["name"], pod.dump()});
}

void ApiServer::put(Json pod) {
  const std::string name = pod["metadata"]["name"];
  record(pods_.contains(name) ? "MODIFIED" : "ADDED", pod);
  pods_.insert_or_assign(name, Stored{std::move(pod), kube::parse_pod(log_.back().object)});
  if (view_) view_(pods_.at(name).pod);
}

void ApiServer::patch(const std::string& name, const Json& changes) {
  Json pod = std::move(pods_.at(name).json);
  pod.merge_patch(changes);
  put(std::move(pod));
}

void ApiServer::begin_deletion(const std::string& name) {
  const cluster::Pod& pod = *find(name);
  if (!pod.terminating)
    patch(name, {{"metadata", {{"deletionTimestamp", "2026-01-01T00:00:00Z"}}}});
}

void ApiServer::remove(const std::string& name) {
  record("DELETED", pods_.at(name).json);
  pods_.erase(name);
}

const cluster::Pod* ApiServer::find(const std::string& name) const {
  const auto found = pods_.find(name);
  return found == pods_.end() ? nullptr : &found->second.pod;
}

base::HttpResponse ApiServer::list(const std::string& path) const {
  // A token is a version and an offset.
  const std::string token = parameter(path, "continue");
  const std::string exact = token.empty() ? parameter(path, "resourceVersion") : token;
  const std::size_t version = exact.empty() ? log_.size() : std::stoul(exact);
  const std::size_t offset = token.empty() ? 0 : std::stoul(token.substr(token.find('x') + 1));
  if (!keeps(version)) return {410};

  std::map<std::string_view, std::string_view> then;
  for (const Event& event : std::span(log_).first(version)) {
    then[event.name] = event.object;
    if (event.type == "DELETED") then.erase(event.name);
  }
  std::vector<std::string_view> items;
  std::size_t at = 0;
  for (const auto& [name, pod] : then) {
    if (at >= offset && at < offset + kPage) items.push_back(pod);
    ++at;
  }
  const std::string next = at > offset + kPage ? fmt::format("{}x{}", version, offset + kPage) : "";
  return {200,
          fmt::format(R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})",
                      version, next, fmt::join(items, ","))};
}

base::HttpResponse ApiServer::bind(const std::string& name, const Json& binding) {
  const cluster::Pod& pod = *find(name);
  const Json& metadata = binding["metadata"];
  if (metadata["uid"] != pod.ref.uid || metadata["resourceVersion"] != pod.version ||
      !pod.node.empty() || pod.terminating)
    return {409};
  ++binds_;
  patch(name, {{"metadata", {{"annotations", metadata.value("annotations", Json::object())}}},
               {"spec", {{"nodeName", binding["target"]["name"]}}},
               {"status",
                {{"nominatedNodeName", nullptr},
                 {"conditions",
                  {{{"type", "Ready"}, {"status", "True"}},
                   {{"type", "PodScheduled"},
                    {"status", "True"},
                    {"lastTransitionTime", base::time_text(seconds_)}}}}}}});
  return {201};
}

base::HttpResponse ApiServer::evict(const std::string& name, const Json& options) {
  if (options["preconditions"]["uid"] != find(name)->ref.uid) return {409};
  ++evictions_;
  begin_deletion(name);
  return {201};
}

base::HttpResponse ApiServer::lease(const base::HttpRequest& request) {
  if (request.method == "GET") return {lease_.empty() ? 404 : 200, lease_};
  Json written = Json::parse(request.body);
  Json& version = written["metadata"]["resourceVersion"];
  if (version != (lease_.empty() ? Json() : Json(std::to_string(lease_version_)))) return {409};
  version = std::to_string(++lease_version_);
  lease_ = written.dump();
  return {200, lease_};
}

base::HttpResponse ApiServer::handle(const base::HttpRequest& request) {
  if (request.path.starts_with("/apis/coordination")) return lease(request);
  if (request.path.starts_with("/api/v1/pods")) return list(request.path);
  const std::string rest = request.path.substr(request.path.find("/pods/") + 6);
  const std::string name = rest.substr(0, rest.find('/'));
  if (!pods_.contains(name)) return {404};
  const Json body = Json::parse(request.body);
  if (rest.ends_with("/eviction")) return evict(name, body["deleteOptions"]);
  if (request.method == "POST") return bind(name, body);
  if (body.is_array()) {
    Json pod = pods_.at(name).json;
    pod.emplace("status", Json::object());
    pod = pod.patch(body);
    if (pod["metadata"]["resourceVersion"] != find(name)->version) return {409};
    put(std::move(pod));
  } else {
    patch(name, body);
  }
  return {200, log_.back().object};
}

}  // namespace slicefit::simulation
