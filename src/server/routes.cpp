#include "routes.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

#include "binder.hpp"
#include "look_ahead.hpp"
#include "report_parts.hpp"
#include "reports.hpp"

namespace slicefit::server {
namespace {

using engine::Engine;
using engine::Instant;

constexpr const char* kText = "text/plain; charset=utf-8";

engine::Snapshot snapshot_of(Core& core) {
  return core.with([](Engine& engine, Instant) { return engine.snapshot(); });
}

void count_refusal(const engine::FilterReply& reply, Metrics& metrics) {
  if (!reply.passed.empty() || reply.refused.empty()) return;
  const auto texts = placement::all_refusals();
  std::vector<int> counts(texts.size());
  for (const auto& [position, refusal] : reply.refused) ++counts[static_cast<std::size_t>(refusal)];
  const auto commonest =
      static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin());
  metrics.count(Metrics::Counter::refusals, std::string(texts[commonest].code));
}

Reply standby() {
  return {
      409,
      kube::error_reply(
          "this slicefit is on standby; ask the one that `kubectl get lease` shows as the holder")};
}

Reply explain(Core& core, const std::string& pod) {
  const auto slash = pod.find('/');
  const std::string ns = slash == std::string::npos ? "default" : pod.substr(0, slash);
  const std::string name = pod.substr(slash + 1);
  if (ns.empty() || name.empty()) throw base::InputError("name the pod as NAMESPACE/NAME");
  const auto found = core.with([&](Engine& engine, Instant) { return engine.explain(ns, name); });
  if (found) return {.body = explain_json(*found)};
  return {404, kube::error_reply(
                   fmt::format("no pending or running pod {}", base::quote(ns + "/" + name)))};
}

}  // namespace

Routes read_routes(Core& core, Metrics& metrics) {
  Routes routes;
  routes.get["/healthz"] = [](const std::string&) { return Reply{200, "ok\n", kText}; };
  routes.get["/readyz"] = [&](const std::string&) {
    if (core.role() != Role::active)
      return Reply{503, core.role() == Role::standby ? "on standby\n" : "stopping\n", kText};
    return core.with([](Engine& engine, Instant) { return engine.ready(); })
               ? Reply{200, "ok\n", kText}
               : Reply{503, "the cluster has not been read yet\n", kText};
  };
  routes.get["/metrics"] = [&](const std::string&) {
    return Reply{200, metrics.render(snapshot_of(core)),
                 "text/plain; version=0.0.4; charset=utf-8"};
  };
  routes.get["/v1/status"] = [&](const std::string&) {
    if (core.role() == Role::standby) return standby();
    return Reply{.body = status_json(snapshot_of(core), core.settings_error())};
  };
  routes.get["/v1/explain"] = [&](const std::string& pod) {
    return core.role() == Role::standby ? standby() : explain(core, pod);
  };
  return routes;
}

Routes all_routes(Core& core, net::Client* api, Metrics& metrics) {
  Routes routes = read_routes(core, metrics);
  const auto ahead = std::make_shared<LookAhead>();
  routes.post["/filter"] = [&core, &metrics, ahead](const std::string& body) {
    kube::NodesCall call = kube::parse_nodes_call(body);
    engine::FilterReply reply = core.filter(call);
    count_refusal(reply, metrics);
    Reply answer{.body = kube::filter_reply(call, reply)};
    ahead->prepare(std::move(call), std::move(reply));
    return answer;
  };
  routes.post["/prioritize"] = [&core, ahead](const std::string& body) {
    const kube::NodesCall call = kube::parse_nodes_call(body);
    const auto stamp = core.with([](Engine& engine, Instant) { return engine.stamp(); });
    if (auto answer = ahead->take(call, stamp)) return Reply{.body = std::move(*answer)};
    const auto ranked =
        core.with([&](Engine& engine, Instant) { return engine.prioritize(call.pod, call.nodes); });
    return Reply{.body = kube::prioritize_reply(call, ranked)};
  };
  routes.post["/bind"] = [&core, api, &metrics](const std::string& body) {
    return Reply{.body = kube::error_reply(bind(kube::parse_bind_call(body), core, api, metrics))};
  };
  routes.post["/preempt"] = [&](const std::string& body) {
    const kube::PreemptCall call = kube::parse_preempt_call(body);
    const auto allowed = core.with(
        [&](Engine& engine, Instant now) { return engine.preempt(call.pod, call.victims, now); });
    return Reply{.body = kube::preempt_reply(call, allowed)};
  };
  // Planning takes the engine's time, so even a plan is not for the read-only port.
  const auto defrag = [&core, api](bool apply) {
    if (apply && api == nullptr) throw base::InputError("with --nodes there are no pods to evict");
    return Reply{.body = defrag_json(core.with([&](Engine& engine, Instant now) {
                   return engine.defrag(apply, now);
                 }),
                                     apply)};
  };
  routes.get["/v1/defrag"] = [defrag](const std::string&) { return defrag(false); };
  routes.post["/v1/defrag"] = [defrag](const std::string& body) {
    if (body.size() > 100 || Json::parse(body, nullptr, false) != Json{{"apply", true}})
      throw base::InputError(R"(send {"apply": true}, or GET the plan)");
    return defrag(true);
  };
  routes.on_answered = [&](const std::string& path, int status,
                           std::chrono::duration<double> took) {
    metrics.observe_call(path.substr(1), status, took);
  };
  return routes;
}

}  // namespace slicefit::server
