#include "checks.hpp"

#include <set>

#include "slicefit/engine/standalone.hpp"

#include "platform.hpp"
#include "support/model.hpp"

namespace slicefit::simulation {
namespace {

using cluster::Pod;

constexpr std::int64_t kA30Mib = 24'576;

struct Gang {
  int size = 0;
  int running = 0;  ///< With GPUs.
  int heads = 0;    ///< Running, without.
  int waiting = 0;
  bool is_staged = false;

  [[nodiscard]] bool is_broken() const { return running > 0 && running + heads < size; }
};

std::map<std::string, Gang> gangs_of(const World& world) {
  std::map<std::string, Gang> gangs;
  for (const auto& [name, stored] : world.api.pods()) {
    if (stored.pod.gang.name.empty()) continue;
    Gang& gang = gangs[stored.pod.gang.name];
    gang.size = stored.pod.gang.size;
    gang.is_staged = stored.pod.gang.membership->is_staged;
    if (stored.pod.request.asks.empty() && !stored.pod.node.empty()) {
      ++gang.heads;
    } else {
      ++(stored.pod.node.empty() ? gang.waiting : gang.running);
    }
  }
  return gangs;
}

std::string check_ledger(const World& world, const engine::Snapshot& snapshot) {
  std::set<std::string> held;
  for (const engine::NodeView& node : snapshot.nodes) {
    for (const engine::TenantView& tenant : node.tenants) held.insert(tenant.pod.uid);
  }
  for (const auto& [name, stored] : world.api.pods()) {
    if (!stored.pod.node.empty() && !stored.pod.request.asks.empty() &&
        held.erase(stored.pod.ref.uid) == 0)
      return "the ledger lacks " + name;
  }
  return held.empty() ? "" : "the ledger has leaked " + *held.begin();
}

/// A gang that cannot run whole never ends, and room behind it is kept until patience runs out.
bool may_wait_for_long(const World& world) {
  return world.options.tenancy.patience > std::chrono::minutes(1) &&
         std::ranges::any_of(gangs_of(world),
                             [](const auto& each) { return each.second.running > 0; });
}

std::string check_reservation(const World& world, const engine::KeptView& kept) {
  if (kept.purpose.starts_with("team ")) return "";
  std::string fault = "room is still kept for " + kept.purpose;
  if (!kept.purpose.ends_with("as others end") || !may_wait_for_long(world)) return fault;
  const std::size_t from = kept.purpose.find(' ') + 1;
  const std::string owner = kept.purpose.substr(from, kept.purpose.find(',') - from);
  if (kept.purpose.starts_with("gang ")) {
    const Gang gang = gangs_of(world)[owner];
    return gang.waiting >=
                   (gang.running > 0 || gang.is_staged ? 1 : std::max(1, gang.size - gang.heads))
               ? ""
               : fault;
  }
  const Pod* pod = world.api.find(owner.substr(owner.find('/') + 1));
  return pod != nullptr && pod->node.empty() ? "" : fault;
}

/// The pods that a new engine, which reserves nothing, would start at once.
std::vector<const Pod*> could_start(const World& world, bool evicts) {
  engine::Options options = world.options;
  options.evicts = evicts;
  options.tenancy.reserve_after.reset();
  options.tenancy.defrags_by_itself = options.tenancy.frees_nodes = false;
  options.tenancy.min_run_time = {};
  engine::Standalone fresh(options,
                           std::make_shared<placement::WorthObjective>(
                               options.weights, std::make_shared<placement::Prices>()),
                           false);
  fresh.engine().replace_nodes(world.nodes);
  // Long enough ago for a staged gang to have its placeholders, and with them its claims on others.
  const Instant heard = world.now - std::chrono::seconds(10);
  fresh.engine().tick(heard);
  for (const auto& [name, stored] : world.api.pods()) {
    if (!stored.pod.node.empty()) fresh.engine().put_pod(stored.pod, heard);
    if (!stored.pod.node.empty()) continue;
    Pod pod = stored.pod;
    // It may have been made in place of an idle one.
    pod.never_preempts = pod.class_name == "notebook";
    fresh.submit(std::move(pod));
  }
  std::unordered_set<std::string> uids;
  for (const auto& [name, stored] : world.api.pods()) uids.insert(stored.pod.ref.uid);
  fresh.engine().keep_only_pods(uids, world.now, world.now);
  std::vector<const Pod*> pods;
  for (const auto& event : fresh.settle(world.now)) {
    const auto* binding = std::get_if<engine::WriteBinding>(&event.what);
    if (binding != nullptr) pods.push_back(world.api.find(binding->pod.name));
  }
  return pods;
}

/// Without the engine: a lone pod of no team or class, beside enough idle cards.
bool has_idle_cards(const World& world, const Pod& pod) {
  if (pod.ref.ns != "other" || !pod.class_name.empty() || !pod.gang.name.empty()) return false;
  const cluster::Ask& ask = pod.request.asks.front();
  if (ask.sized() || !ask.profile().empty()) return false;
  return std::ranges::any_of(world.nodes, [&](const cluster::NodePtr& node) {
    std::set<std::string> idle;
    for (const cluster::Card& card : node->cards) {
      if (card.healthy && card.mode != cluster::CardMode::dynamic_mig) idle.insert(card.uuid);
    }
    for (const auto& [name, stored] : world.api.pods()) {
      for (const cluster::Device& device : stored.pod.devices) idle.erase(device.card_uuid);
    }
    return std::ssize(idle) >= ask.count && admits(node->labels, node->taints, *pod.constraints);
  });
}

bool sits_broken(const World& world, const Pod& pod) {
  if (!world.options.tenancy.gang_timeout || pod.gang.name.empty() || pod.node.empty() ||
      pod.controller == cluster::Controller::none || !pod.class_name.empty())
    return false;
  const Gang gang = gangs_of(world)[pod.gang.name];
  return gang.is_broken() && gang.waiting > 0;
}

}  // namespace

std::string check_safety(const World& world) {
  std::map<std::string, std::vector<test::Tenant>> tenants;
  std::int64_t team_mib = 0;  // Of an A30.
  for (const auto& [name, stored] : world.api.pods()) {
    const Pod& pod = stored.pod;
    if (pod.node.empty()) continue;
    tenants[pod.node].push_back(test::tenant_of(pod.request, pod.devices));
    for (const cluster::Device& device : pod.devices) {
      if (pod.ref.ns == "a" || (world.is_fleet && pod.ref.ns == "b"))
        team_mib += device.mig_profile.empty() ? device.memory_mib
                                               : (device.memory_mib + 1'000) / 10'240 * 3'072;
    }
  }
  for (const auto& node : world.hardware) {
    if (!test::node_holds(*node, tenants[node->name]))
      return "a card of node " + node->name + " is over-committed";
  }
  const auto& teams = world.options.tenancy.teams;
  const bool has_limit = !teams.empty() && teams.front().limit_micro;
  return has_limit && team_mib > kLimitCards * kA30Mib ? "the quota is over-committed" : "";
}

std::string check_progress(const World& world, const engine::Engine& leader) {
  const engine::Snapshot snapshot = leader.snapshot();
  if (std::string fault = check_ledger(world, snapshot); !fault.empty()) return fault;
  bool has_shapes = false;
  bool keeps_for_job = false;
  for (const engine::KeptView& kept : snapshot.kept) {
    if (std::string fault = check_reservation(world, kept); !fault.empty()) return fault;
    (kept.purpose.starts_with("team ") ? has_shapes : keeps_for_job) = true;
  }
  // A new engine may give the guaranteed shapes other places, and whom it may evict goes by those.
  for (const Pod* pod : could_start(world, !has_shapes && !keeps_for_job)) {
    const bool may_be_kept_out =
        keeps_for_job && (pod->gang.name.empty() || !gangs_of(world)[pod->gang.name].is_broken());
    const bool is_pinned = !policy_of(*pod, world.options.tenancy).preemptible;
    if (!may_be_kept_out && !(has_shapes && is_pinned))
      return pod->ref.name + " could start, but is stranded";
  }
  for (const auto& [name, stored] : world.api.pods()) {
    if (stored.pod.class_name == "brief" && !stored.pod.node.empty() &&
        !stored.pod.request.asks.empty())
      return name + " runs past its limit";
    if (sits_broken(world, stored.pod)) return name + " holds cards for a gang that stays broken";
    if (!keeps_for_job && stored.pod.node.empty() && has_idle_cards(world, stored.pod))
      return name + " waits beside idle cards";
  }
  return "";
}

}  // namespace slicefit::simulation
