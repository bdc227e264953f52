#include "shadow.hpp"

#include "slicefit/kube/intake.hpp"

namespace slicefit::server {

using engine::Engine;
using engine::Instant;

Shadow::Shadow(engine::Options options) : twin_(std::move(options), nullptr, unseen_) {
  twin_.with([](Engine& engine, Instant) { engine.only_observe(); });
}

Shadow::Place Shadow::place_of(const cluster::Pod& pod) {
  return {-pod.priority, pod.created, pod.ref.uid};
}

bool Shadow::follow(cluster::Pod& pod) {
  const auto [slot, added] = followed_.try_emplace(pod.ref.uid, Followed{pod});
  Followed& followed = slot->second;
  followed.real_node = pod.node;
  followed.given_up = pod.node.empty() && pod.unschedulable;
  if (added) waiting_.insert(place_of(pod));
  pod = followed.pod;
  return added;
}

void Shadow::unfollow(const std::string& uid) {
  const auto found = followed_.find(uid);
  if (found == followed_.end()) return;
  waiting_.erase(place_of(found->second.pod));
  followed_.erase(found);
}

void Shadow::note_pods(kube::Change change, Instant listed) {
  const std::scoped_lock lock(mutex_);
  bool try_all = change.type != kube::Change::Type::put;
  std::vector<std::string> added;
  for (kube::Object& object : change.objects) {
    auto& pod = std::get<cluster::Pod>(object);
    // One that went to a node outside the pool was never for slicefit.
    const bool outside =
        !pod.node.empty() && followed_.contains(pod.ref.uid) &&
        !twin_.with([&](Engine& engine, Instant) { return engine.knows_node(pod.node); });
    if (change.type == kube::Change::Type::removed || pod.finished || outside) {
      unfollow(pod.ref.uid);
      try_all = true;
    } else if (followed_.contains(pod.ref.uid) ||
               (pod.node.empty() && !pod.gated && !pod.request.asks.empty())) {
      if (!follow(pod)) continue;
      added.push_back(pod.ref.uid);
      try_all |= !pod.gang.name.empty();
    }
  }
  if (change.uids) {
    std::vector<std::string> gone;
    for (const auto& [uid, followed] : followed_) {
      if (!change.uids->contains(uid)) gone.push_back(uid);
    }
    for (const std::string& uid : gone) unfollow(uid);
  }
  twin_.with([&](Engine& engine, Instant now) { kube::take_in_pods(engine, change, listed, now); });
  if (try_all) return place_waiting();
  for (const std::string& uid : added) place(followed_.at(uid));
}

bool Shadow::place(Followed& followed) {
  const cluster::Pod& pod = followed.pod;
  followed.twin_node = twin_.with([&](Engine& engine, Instant now) -> std::string {
    std::vector<std::string_view> nodes;
    engine.each_node([&](const cluster::NodeState& state) {
      const cluster::Node& node = *state.node;
      if (!node.cards.empty() && admits(node.labels, node.taints, pod.constraints))
        nodes.push_back(node.name);
    });
    const engine::FilterReply reply = engine.filter(pod, nodes, now, now);
    if (reply.passed.empty()) return {};
    std::string best(nodes[reply.rank ? reply.rank().front() : reply.passed.front()]);
    if (!std::holds_alternative<engine::WriteBinding>(engine.begin_bind(pod.ref, best))) return {};
    engine.finish_bind(pod.ref.uid, engine::WriteResult::done, {}, now);
    return best;
  });
  if (!followed.twin_node.empty()) waiting_.erase(place_of(pod));
  return !followed.twin_node.empty();
}

void Shadow::place_waiting() {
  std::set<base::Fingerprint> refused;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    Followed& followed = followed_.at(std::get<std::string>(*next++));
    const cluster::Pod& pod = followed.pod;
    const base::Fingerprint kind =
        base::Hasher()
            .add(fingerprint(pod.request), pod.constraints.fingerprint, pod.ref.ns, pod.team,
                 pod.class_name, pod.gang.name, pod.serving ? pod.app : "")
            .value();
    if (!refused.contains(kind) && !place(followed)) refused.insert(kind);
  }
}

void Shadow::retry() {
  const std::scoped_lock lock(mutex_);
  place_waiting();
}

Divergence Shadow::divergence() {
  const std::scoped_lock lock(mutex_);
  const std::set<std::string> no_tenants;
  Divergence result{
      twin_.with([&](Engine& engine, Instant) { return engine.snapshot(&no_tenants); }),
      followed_.size()};
  for (const auto& [uid, each] : followed_) {
    const bool runs = each.given_up && !each.twin_node.empty();
    if (!runs && (each.real_node.empty() || !each.twin_node.empty())) continue;
    (runs ? result.would_run : result.would_wait)
        .push_back({each.pod.ref.full_name(), size_label(each.pod.request),
                    runs ? each.twin_node : each.real_node,
                    runs && !each.pod.constraints.complete});
  }
  return result;
}

}  // namespace slicefit::server
