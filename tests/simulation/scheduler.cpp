#include "scheduler.hpp"

#include <algorithm>

#include "claims.hpp"

namespace slicefit::simulation {
namespace {

using namespace std::chrono_literals;
using cluster::Pod;

int counted_cards(const Pod& pod) {
  if (pod.request.asks.empty()) return 0;
  const cluster::Ask& ask = pod.request.asks.front();
  return ask.profile().empty() ? ask.count : 0;
}

}  // namespace

void Scheduler::retry_all() {
  for (auto& [uid, queued] : queue_) queued.next_try = std::min(queued.next_try, world_.now + 1s);
}

void Scheduler::follow_cluster() {
  if (std::exchange(changes_seen_, world_.changes) != world_.changes) retry_all();
  if (std::exchange(hints_seen_, world_.claims.hints()) != world_.claims.hints()) retry_all();
  if (std::exchange(events_seen_, world_.api.log().size()) != world_.api.log().size()) {
    for (const auto& [name, stored] : world_.api.pods()) {
      const Pod& pod = stored.pod;
      if (pod.node.empty()) continue;
      const auto [slot, added] = bound_.try_emplace(pod.ref.uid, Bound{pod});
      slot->second.pod.terminating = pod.terminating;
      queue_.erase(pod.ref.uid);
    }
    for (auto& [uid, each] : bound_) {
      const Pod* now = world_.api.find(each.pod.ref.name);
      if (each.seen_until == Instant::max() && (now == nullptr || now->ref.uid != uid))
        each.seen_until = world_.now + Millis(world_.fault(300) ? world_.below(4'000) : 0);
    }
  }
  if (std::erase_if(bound_,
                    [&](const auto& each) { return each.second.seen_until <= world_.now; }) > 0)
    retry_all();
}

int Scheduler::free_cards(const cluster::Node& node, const Pod& pod) const {
  if (node.stack != cluster::Stack::stock) return std::numeric_limits<int>::max();
  int free = static_cast<int>(node.cards.size());
  for (const auto& [uid, each] : bound_)
    free -= each.pod.node == node.name ? counted_cards(each.pod) : 0;
  for (const auto& [name, stored] : world_.api.pods()) {
    const Pod& other = stored.pod;
    if (other.nominated_node == node.name && other.ref != pod.ref && other.priority >= pod.priority)
      free -= counted_cards(other);
  }
  return free;
}

bool Scheduler::has_devices(const cluster::Node& node, const Pod& pod) const {
  const ClaimStore::Stored* claim = world_.claims.find(claim_name(pod.ref.uid));
  if (claim == nullptr) return true;
  return claim->results.empty() ? !first_fit(world_, node, claim->ask).empty()
                                : claim->results.front().pool == node.name;
}

std::string Scheduler::preempt(const Pod& pod, const std::vector<cluster::NodePtr>& full,
                               Replica& replica) {
  engine::Victims proposed;
  for (const cluster::NodePtr& node : full) {
    int free = free_cards(*node, pod);
    std::vector<std::string> victims;
    for (const auto& [uid, each] : bound_) {
      if (each.pod.node != node->name || each.pod.priority >= pod.priority) continue;
      if (each.pod.terminating && node->name == pod.nominated_node) return node->name;
      if (free < counted_cards(pod)) victims.push_back(uid);
      free += counted_cards(each.pod);
    }
    if (free >= counted_cards(pod)) proposed[node->name] = victims;
  }
  const auto allowed = proposed.empty() ? std::nullopt : replica.preempt(pod, proposed);
  if (!allowed || allowed->empty()) return "";
  const auto& [node, victims] =
      *std::next(allowed->begin(), world_.below(static_cast<int>(allowed->size())));
  for (const auto& [name, stored] : world_.api.pods()) {
    if (std::ranges::count(victims, stored.pod.ref.uid) == 0) continue;
    world_.say("the scheduler evicts " + name + " for " + pod.ref.name);
    ++world_.outcome.evictions;
    world_.api.begin_deletion(name);
  }
  return node;
}

void Scheduler::refuse(const cluster::PodRef& ref, bool lacks_cards, const std::string& nominated) {
  const Pod& pod = *world_.api.find(ref.name);
  world_.say(fmt::format("refuses {}{}{}", ref.name, lacks_cards ? " (Insufficient)" : "",
                         nominated.empty() ? "" : ", nominated for " + nominated));
  // Room that it kept for the pod is free for others.
  if (!pod.nominated_node.empty() && nominated != pod.nominated_node) retry_all();
  if (!pod.unschedulable || pod.lacks_resources != lacks_cards || pod.nominated_node != nominated) {
    const Json condition{{"type", "PodScheduled"},
                         {"status", "False"},
                         {"reason", "Unschedulable"},
                         {"message", lacks_cards ? "1 Insufficient nvidia.com/gpu" : ""}};
    world_.api.patch(ref.name,
                     {{"status", {{"conditions", {condition}}, {"nominatedNodeName", nominated}}}});
  }
  queue_[ref.uid] = {Instant::max(), world_.api.find(ref.name)->version};
}

void Scheduler::back_off(const cluster::PodRef& ref) {
  const Pod* pod = world_.api.find(ref.name);
  if (pod == nullptr || pod->ref != ref || !pod->node.empty()) return;
  world_.say("backs off " + ref.name);
  const Json condition{{"type", "PodScheduled"}, {"status", "False"}, {"reason", "SchedulerError"}};
  if (!pod->scheduler_failed)
    world_.api.patch(ref.name, {{"status", {{"conditions", {condition}}}}});
  queue_[ref.uid].next_try = world_.now + Millis(1'000 + world_.below(8'000));
}

void Scheduler::attempt(const Pod& pod, Replica& replica) {
  std::vector<std::string_view> offered;
  std::vector<cluster::NodePtr> full;
  bool lacks_devices = false;
  for (const cluster::NodePtr& node : world_.nodes) {
    if (!admits(node->labels, node->taints, *pod.constraints)) continue;
    if (!has_devices(*node, pod)) {
      lacks_devices = true;
    } else if (free_cards(*node, pod) >= counted_cards(pod)) {
      offered.push_back(node->name);
    } else {
      full.push_back(node);
    }
  }
  const auto give_up = [&] {
    const std::string name = claim_name(pod.ref.uid);
    const ClaimStore::Stored* claim = world_.claims.find(name);
    const bool has_reserved = claim != nullptr && claim->is_reserved;
    // The real one does not try a pod again before its last bind is over.
    if (Queued& own = queue_[pod.ref.uid]; has_reserved && world_.now < own.binding_until) {
      own.next_try = own.binding_until;
      return;
    }
    refuse(pod.ref, !full.empty() || lacks_devices, preempt(pod, full, replica));
    queue_[pod.ref.uid].lacked_devices = lacks_devices;
    // It frees a claim that it had reserved for this pod, and tries again.
    if (has_reserved) world_.claims.put(name, {claim->ns, claim->ask, claim->pod_uid});
  };
  if (offered.empty()) return give_up();
  const auto is_refused = [&](const std::vector<std::string_view>& nodes) {
    bool was_refused = false;
    // A refusal comes at once, and any other answer perhaps much later.
    replica.schedule(pod, nodes, [this, &was_refused, ref = pod.ref](Replica::Answer answer) {
      if (answer == Replica::Answer::unschedulable) was_refused = true;
      if (answer == Replica::Answer::error) back_off(ref);
    });
    return was_refused;
  };
  if (std::ranges::count(offered, pod.nominated_node) > 0 && !is_refused({pod.nominated_node})) {
    world_.outcome.nominations += pod.unschedulable ? 0 : 1;
  } else if (is_refused(offered)) {
    return give_up();
  }
  // The write of a claim may take 4 s, and the bind after it 6.
  queue_[pod.ref.uid].binding_until = world_.now + 10s;
}

void Scheduler::step(Replica& replica) {
  follow_cluster();
  if (!replica.is_active() || replica.is_frozen()) return;
  const Pod* next = nullptr;
  for (const auto& [name, stored] : world_.api.pods()) {
    const Pod& pod = stored.pod;
    if (!pod.node.empty() || pod.terminating) continue;
    Queued& queued = queue_[pod.ref.uid];
    if (queued.next_try == Instant::max() && queued.refused_at != pod.version &&
        !queued.lacked_devices)
      queued.next_try = world_.now;
    if (queued.next_try <= world_.now && (next == nullptr || pod.priority > next->priority))
      next = &pod;
  }
  if (next == nullptr) return;
  queue_[next->ref.uid].next_try = world_.now + 6s;  // Its time-out, and a back-off.
  attempt(Pod(*next), replica);
}

}  // namespace slicefit::simulation
