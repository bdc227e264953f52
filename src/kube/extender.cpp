#include "slicefit/kube/extender.hpp"

#include <array>
#include <charconv>
#include <limits>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"

#include "readers.hpp"

namespace slicefit::kube {
namespace {

constexpr std::size_t kMaxNodes = 100'000;
constexpr std::size_t kMaxPodNameBytes = 512;
/// One rank is worth 310 of kube-scheduler's points under the configuration that we print, and all
/// 5000 together less than one point of a pod's own preference.
constexpr std::int64_t kTopRank = 5000;

/// Enough for most names, so that a reply is seldom copied as it grows.
constexpr std::size_t kReplyBytesPerNode = 64;

/// Ends a list whose every item has a comma after it.
void close(std::string& json, std::string_view end) {
  if (json.back() == ',') json.pop_back();
  json += end;
}

/// Go reads field names in any case, and some callers rely on that.
Field member(const Field& object, std::string_view name) {
  for (auto& [key, value] : object.members()) {
    if (value.present() && base::lower(key) == base::lower(name)) return std::move(value);
  }
  return object[name];
}

Field node_list(Field list) {
  if (list.size() > kMaxNodes) {
    throw list.error(fmt::format("more than the limit of {} nodes", kMaxNodes));
  }
  return list;
}

/// We keep what a call tells us of a pod, so its size is bounded more tightly than the body's.
void check_names(const cluster::PodRef& pod) {
  if (std::max({pod.uid.size(), pod.ns.size(), pod.name.size()}) <= kMaxPodNameBytes) return;
  throw base::InputError(
      fmt::format("a pod's name, namespace or UID is longer than {} bytes", kMaxPodNameBytes));
}

cluster::Pod pending_pod(const Field& call) {
  cluster::Pod pod = read_pod(member(call, "Pod"));
  check_names(pod.ref);
  // Only the API server can say where a pod runs.
  pod.node.clear();
  pod.devices.clear();
  return pod;
}

}  // namespace

NodesCall parse_nodes_call(std::string_view body) {
  const Document json = parse_json(body, "body");
  const Field root = json.root();
  NodesCall call{.pod = pending_pod(root), .storage = json.storage()};
  if (const Field names = member(root, "NodeNames"); names.present()) {
    call.nodes = node_list(names).required_views();
    return call;
  }
  const Field nodes = member(root, "Nodes");
  if (!nodes.present()) throw root.error("has neither NodeNames nor Nodes");
  call.objects.emplace();
  for (const Field& node : node_list(nodes["items"]).items()) {
    call.nodes.push_back(node["metadata"]["name"].required_view());
    call.objects->push_back(node.json());
  }
  return call;
}

BindCall parse_bind_call(std::string_view body) {
  const Document json = parse_json(body, "body");
  const Field root = json.root();
  BindCall call{pod_ref(member(root, "PodUID").text(), member(root, "PodNamespace").text(),
                        member(root, "PodName").required_text()),
                member(root, "Node").required_text()};
  check_names(call.pod);
  return call;
}

PreemptCall parse_preempt_call(std::string_view body) {
  const Document json = parse_json(body, "body");
  const Field root = json.root();
  PreemptCall call{.pod = pending_pod(root)};
  const Field by_uid = member(root, "NodeNameToMetaVictims");
  for (const auto& [node, victims] :
       (by_uid.present() ? by_uid : member(root, "NodeNameToVictims")).members()) {
    std::vector<std::string>& uids = call.victims[node];
    for (const Field& victim : victims["Pods"].items()) {
      uids.push_back(
          (by_uid.present() ? victim["UID"] : victim["metadata"]["uid"]).required_text());
    }
    call.budget_violations[node] =
        victims["NumPDBViolations"].integer(0, std::numeric_limits<std::int64_t>::max(), 0);
  }
  return call;
}

std::string filter_reply(const NodesCall& call, const engine::FilterReply& reply) {
  // Nothing is listed as resolvable: kube-scheduler cannot preempt for a refusal of ours, and would
  // only fill the pod's message with its failed attempts.
  std::string text = call.objects ? R"({"NodeNames":null,"Nodes":{"metadata":{},"items":[)"
                                  : R"({"Nodes":null,"NodeNames":[)";
  text.reserve(kReplyBytesPerNode * call.nodes.size());
  for (const std::size_t position : reply.passed) {
    call.objects ? void(text += (*call.objects)[position])
                 : append_string(text, call.nodes[position]);
    text.push_back(',');
  }
  close(text, call.objects ? "]}" : "]");
  text += R"(,"FailedNodes":{},"FailedAndUnresolvableNodes":{)";
  std::vector<std::string> reasons(placement::all_refusals().size());
  for (const auto& [position, refusal] : reply.refused) {
    std::string& reason = reasons[static_cast<std::size_t>(refusal)];
    if (reason.empty())
      reason = ":" +
               dump(std::string(text_of(refusal).sentence) + (reply.detail.empty() ? "" : ": ") +
                    reply.detail) +
               ",";
    append_string(text, call.nodes[position]);
    text += reason;
  }
  close(text, R"(},"Error":)");
  append_string(text, reply.error);
  text.push_back('}');
  return text;
}

std::string prioritize_reply(const NodesCall& call, std::span<const std::size_t> ranked) {
  std::string text = "[";
  text.reserve(kReplyBytesPerNode * ranked.size());
  std::int64_t score = kTopRank;
  for (const std::size_t position : ranked) {
    text += R"({"Host":)";
    append_string(text, call.nodes[position]);
    // One piece, as this runs for every node of every pod.
    std::array<char, 32> rest{R"(,"Score":)"};
    char* end = std::to_chars(&rest[9], &rest[29], score--).ptr;
    *end++ = '}';
    *end++ = ',';
    text.append(rest.data(), end);
  }
  close(text, "]");
  return text;
}

std::string preempt_reply(const PreemptCall& call, const engine::Victims& allowed) {
  Json nodes = Json::object();
  for (const auto& [node, uids] : allowed) {
    Json pods = Json::array();
    for (const std::string& uid : uids) pods.push_back({{"UID", uid}});
    nodes[node] = {{"Pods", std::move(pods)},
                   {"NumPDBViolations", call.budget_violations.at(node)}};
  }
  return dump({{"NodeNameToMetaVictims", std::move(nodes)}});
}

std::string error_reply(std::string_view error) { return dump({{"Error", error}}); }

}  // namespace slicefit::kube
