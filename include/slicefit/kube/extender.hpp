#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/cluster/pod.hpp"
#include "slicefit/engine/messages.hpp"

// The bodies that kube-scheduler and an extender exchange. Parsers throw InputError.
namespace slicefit::kube {

/// A filter or prioritize call.
struct NodesCall {
  cluster::Pod pod{};
  std::string pod_json{};
  std::shared_ptr<const void> storage{};  ///< Owns the text of `nodes`.
  std::vector<std::string_view> nodes{};
  /// With `nodeCacheCapable: false`, each node's JSON, which the reply has to hand back.
  std::optional<std::vector<std::string>> objects{};
};

struct BindCall {
  cluster::PodRef pod;
  std::string node;
};

struct PreemptCall {
  cluster::Pod pod{};
  engine::Victims victims{};
  std::map<std::string, std::int64_t> budget_violations{};
};

[[nodiscard]] NodesCall parse_nodes_call(std::string_view body);
[[nodiscard]] BindCall parse_bind_call(std::string_view body);
[[nodiscard]] PreemptCall parse_preempt_call(std::string_view body);

/// What stands before the list of names in a call that kube-scheduler wrote; else nothing.
[[nodiscard]] std::string_view call_head(std::string_view body);
/// The very bytes that kube-scheduler sends after the filter call with that `head`, if the nodes at
/// these positions passed.
[[nodiscard]] std::string prioritize_call(std::string_view head, const NodesCall& filter,
                                          std::span<const std::size_t> passed);

[[nodiscard]] std::string filter_reply(const NodesCall& call, const engine::FilterReply& reply);
/// `ranked` holds positions in `call.nodes`, best first. Each gets a rank of its own, from 5000
/// down.
[[nodiscard]] std::string prioritize_reply(const NodesCall& call,
                                           std::span<const std::size_t> ranked);
[[nodiscard]] std::string preempt_reply(const PreemptCall& call, const engine::Victims& allowed);
/// `{"Error": ...}`: the reply to bind, and to any call that cannot be read.
[[nodiscard]] std::string error_reply(std::string_view error);

}  // namespace slicefit::kube
