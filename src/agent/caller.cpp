#include "slicefit/agent/caller.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace slicefit::agent {

const cluster::Ask* next_ask(const cluster::Pod& pod, const std::string& resource,
                             const Checkpoint& checkpoint) {
  if (pod.admitted || pod.finished) return nullptr;
  const auto found = std::ranges::find_if(pod.request.asks, [&](const cluster::Ask& ask) {
    const auto serves = [&](const Checkpoint::Entry& entry) {
      return entry.pod_uid == pod.ref.uid && entry.container == ask.container &&
             entry.resource == resource;
    };
    return ask.resource == resource && !ask.implied &&
           std::ranges::none_of(checkpoint.entries, serves);
  });
  return found == pod.request.asks.end() ? nullptr : &*found;
}

std::variant<Caller, std::string> find_caller(std::span<const cluster::Pod> listed,
                                              const std::string& resource, int count,
                                              const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  const cluster::Pod* caller = nullptr;
  for (const cluster::Pod& pod : listed) {
    if (next_ask(pod, resource, checkpoint) == nullptr) continue;
    names.push_back(pod.ref.full_name());
    caller = &pod;
  }
  if (caller == nullptr) return fmt::format("no pod that is being admitted asks for {}", resource);
  if (names.size() > 1) return fmt::format("it could be any of {}", fmt::join(names, ", "));
  const cluster::Ask& ask = *next_ask(*caller, resource, checkpoint);
  if (ask.count == count) return Caller{*caller, ask.container};
  return fmt::format("the call is for {} of {}, but {} asks for {}", count, resource, names.front(),
                     ask.count);
}

}  // namespace slicefit::agent
