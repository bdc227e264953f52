#include "api_server.hpp"

namespace slicefit::simulation {
namespace {

constexpr std::size_t kPage = 4;

}  // namespace

std::string parameter(const std::string& path, const std::string& name) {
  const auto at = path.find("&" + name + "=");
  if (at == std::string::npos) return {};
  const auto from = at + name.size() + 2;
  return path.substr(from, path.find('&', from) - from);
}

void ApiServer::record(const char* type, Json& pod) {
  pod["metadata"]["resourceVersion"] = std::to_string(log_.size() + 1);
  log_.push_back({{"type", type}, {"object", pod}});
}

void ApiServer::put(Json pod) {
  const std::string name = pod["metadata"]["name"];
  record(pods_.contains(name) ? "MODIFIED" : "ADDED", pod);
  pods_[name] = std::move(pod);
}

void ApiServer::remove(const std::string& name) {
  record("DELETED", pods_.at(name));
  pods_.erase(name);
}

base::HttpResponse ApiServer::list(const std::string& path) const {
  // A token is a version and an offset.
  const std::string token = parameter(path, "continue");
  const std::string exact = token.empty() ? parameter(path, "resourceVersion") : token;
  const std::size_t version = exact.empty() ? log_.size() : std::stoul(exact);
  const std::size_t offset = token.empty() ? 0 : std::stoul(token.substr(token.find('x') + 1));
  if (!keeps(version)) return {410};

  std::map<std::string, const Json*> then;
  for (std::size_t at = 0; at < version; ++at) {
    const Json& pod = log_[at]["object"];
    then[pod["metadata"]["name"]] = &pod;
    if (log_[at]["type"] == "DELETED") then.erase(pod["metadata"]["name"]);
  }
  Json page{{"metadata", {{"resourceVersion", std::to_string(version)}}}, {"items", Json::array()}};
  std::size_t at = 0;
  for (const auto& [name, pod] : then) {
    if (at >= offset && at < offset + kPage) page["items"].push_back(*pod);
    ++at;
  }
  if (at > offset + kPage)
    page["metadata"]["continue"] = std::to_string(version) + "x" + std::to_string(offset + kPage);
  return {200, page.dump()};
}

base::HttpResponse ApiServer::bind(const std::string& name, const Json& binding) {
  Json pod = pods_.at(name);
  for (const char* precondition : {"uid", "resourceVersion"}) {
    if (binding["metadata"][precondition] != pod["metadata"][precondition]) return {409};
  }
  if (pod["spec"].contains("nodeName")) return {409};
  pod["spec"]["nodeName"] = binding["target"]["name"];
  pod["metadata"]["annotations"].update(binding["metadata"]["annotations"]);
  pod.erase("status");
  put(std::move(pod));
  return {201};
}

base::HttpResponse ApiServer::lease(const base::HttpRequest& request) {
  if (request.method == "GET")
    return lease_.is_null() ? base::HttpResponse{404} : base::HttpResponse{200, lease_.dump()};
  Json written = Json::parse(request.body);
  if (written["metadata"]["resourceVersion"] !=
      (lease_.is_null() ? Json() : lease_["metadata"]["resourceVersion"]))
    return {409};
  written["metadata"]["resourceVersion"] = std::to_string(++lease_version_);
  lease_ = std::move(written);
  return {200, lease_.dump()};
}

base::HttpResponse ApiServer::handle(const base::HttpRequest& request) {
  if (request.path.starts_with("/apis/coordination")) return lease(request);
  if (request.path.starts_with("/api/v1/pods")) return list(request.path);
  const std::string rest = request.path.substr(request.path.find("/pods/") + 6);
  const std::string name = rest.substr(0, rest.find('/'));
  if (!pods_.contains(name)) return {404};
  if (request.method == "POST") return bind(name, Json::parse(request.body));
  Json pod = pods_.at(name);
  pod.merge_patch(Json::parse(request.body));
  put(std::move(pod));
  return {200, pods_.at(name).dump()};
}

}  // namespace slicefit::simulation
