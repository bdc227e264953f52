#pragma once

#include <span>
#include <string>
#include <variant>

#include "slicefit/agent/checkpoint.hpp"
#include "slicefit/cluster/pod.hpp"

// The kubelet does not say which pod an Allocate call is for. But it admits one pod at a time, and
// lists that pod and no later one; and its checkpoint shows each container that has been served.
namespace slicefit::agent {

/// The container that the kubelet would ask for next, if it were admitting this pod. Else null.
[[nodiscard]] const cluster::Ask* next_ask(const cluster::Pod& pod, const std::string& resource,
                                           const Checkpoint& checkpoint);

struct Caller {
  cluster::Pod pod;
  std::string container;
};

/// Whom a call for `count` units of `resource` is for, or why that is not certain. `listed` are the
/// pods that the kubelet lists, as the API server has them.
[[nodiscard]] std::variant<Caller, std::string> find_caller(std::span<const cluster::Pod> listed,
                                                            const std::string& resource, int count,
                                                            const Checkpoint& checkpoint);

}  // namespace slicefit::agent
