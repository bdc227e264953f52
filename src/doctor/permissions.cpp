#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/namespaced_name.hpp"
#include "slicefit/kube/node_stack.hpp"

#include "api_json.hpp"
#include "checks.hpp"

namespace slicefit::doctor {
namespace {

struct Need {
  std::string_view verbs;
  std::string_view resource;
  std::string_view group{};
  std::string_view subresource{};
  std::string ns{};
  std::string name{};
  std::string_view remedy =
      "Put the roles back with `helm upgrade`, or apply manifests/00-rbac.yaml.";
};

std::vector<Need> needs_of(const Facts& facts) {
  std::vector<Need> needs{{"list watch", "nodes"}, {"list watch", "pods"}};
  const Replica replica = facts.replicas.empty() ? Replica{} : facts.replicas.front();
  if (const std::string name = replica.flag("webhook"); !name.empty())
    needs.push_back({"get update", "mutatingwebhookconfigurations", "admissionregistration.k8s.io",
                     "", "", name});
  if (!replica.scheduler_image.empty()) {
    needs.push_back({"get create update", "leases", "coordination.k8s.io", "", replica.ns});
    needs.push_back({"list", "storageclasses", "storage.k8s.io"});
  }
  if (!replica.scheduler_image.empty() || facts.adoption.mode == kube::Mode::schedule)
    needs.push_back({"patch", "pods", "", "status"});
  const bool has_dra =
      std::ranges::count(facts.nodes, cluster::Stack::dra, &cluster::Node::stack) > 0;
  for (const char* resource : {"resourceslices", "deviceclasses", "resourceclaims"}) {
    if (has_dra) needs.push_back({"list watch", resource, "resource.k8s.io"});
  }
  if (facts.adoption.mode != kube::Mode::schedule) return needs;
  if (has_dra) {
    needs.insert(needs.end(),
                 {{"patch", "resourceclaims", "resource.k8s.io"},
                  {"patch", "resourceclaims", "resource.k8s.io", "status"},
                  {"patch", "deviceclasses", "resource.k8s.io", "", "", "slicefit-wake"}});
  }
  needs.insert(needs.end(), {{"get patch", "pods"},
                             {"create", "pods", "", "binding"},
                             {"create", "pods", "", "eviction"},
                             {"create", "events"},
                             {"list watch", "persistentvolumes"},
                             {"list watch", "jobs", "batch"},
                             {"list watch", "poddisruptionbudgets", "policy"}});
  if (const std::string state = replica.flag("state"); !state.empty()) {
    const auto [ns, name] = kube::parse_namespaced_name(state);
    needs.push_back({"get patch", "configmaps", "", "", ns, name});
  }
  for (const cluster::NodePtr& node : facts.nodes) {
    const kube::LockProtocol* lock = kube::stack_of(*node).lock;
    if (lock == nullptr) continue;
    needs.push_back({.verbs = "get patch", .resource = "nodes", .remedy = lock->rbac_remedy});
    break;
  }
  return needs;
}

bool is_allowed(const Send& send, const kube::NamespacedName& account, const Need& need,
                const std::string& verb) {
  const Json spec{
      {"user", fmt::format("system:serviceaccount:{}:{}", account.ns, account.name)},
      {"groups",
       {"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.ns}},
      {"resourceAttributes",
       {{"verb", verb},
        {"group", need.group},
        {"resource", need.resource},
        {"subresource", need.subresource},
        {"namespace", need.ns},
        {"name", need.name}}}};
  const std::string review = body_of(
      send,
      {"POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Json{{"spec", spec}}.dump()},
      "ask what slicefit may do");
  return at<bool>(Json::parse(review), "/status/allowed");
}

}  // namespace

Findings check_permissions(const Send& send, const Facts& facts,
                           const std::string& service_account) {
  if (service_account.empty() && facts.replicas.empty())
    throw std::runtime_error("slicefit's account is unknown; give --service-account");
  const kube::NamespacedName account =
      service_account.empty()
          ? kube::NamespacedName{facts.replicas.front().ns, facts.replicas.front().service_account}
          : kube::parse_namespaced_name(service_account);
  Findings findings;
  for (const Need& need : needs_of(facts)) {
    std::set<std::string> lacking;
    for (const std::string& verb : base::split(need.verbs, " ")) {
      if (!is_allowed(send, account, need, verb)) lacking.insert(verb);
    }
    if (lacking.empty()) continue;
    findings.push_back({true,
                        fmt::format("The account {}/{} may not {} {}{}{}.", account.ns,
                                    account.name, some_of(lacking), need.resource,
                                    need.subresource.empty() ? "" : "/", need.subresource),
                        std::string(need.remedy)});
  }
  return findings;
}

}  // namespace slicefit::doctor
