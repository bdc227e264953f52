#include "history.hpp"

#include <set>

#include "slicefit/kube/objects.hpp"
#include "slicefit/replay/trace.hpp"

#include "replica.hpp"
#include "support/model.hpp"

namespace slicefit::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Millis kStep = 100ms;
constexpr auto kFaultsFor = 90s;
/// Longer than a freeze, a Lease, an audit and a few turns in the queue together.
constexpr auto kLongestCalm = 400s;
constexpr std::int64_t kQuotaMib = std::int64_t{2} * 24'576;
constexpr std::size_t kMostPods = 14;

class History {
 public:
  History(std::uint64_t seed, Bug bug, bool trace) : world_{replay::Random(seed), bug, trace} {
    world_.nodes = replay::parse_nodes(
        "sn,cpu_milli,memory_mib,gpu,model,mig\na,64000,1000,2,A30\nb,64000,1000,1,A30\nc,64000,"
        "1000,1,A100-80GB,dynamic\n",
        "nodes", hardware::Catalogue(), {});
    world_.loses_events = world_.below(2) == 0;
    world_.options.tenancy.reserve_after.reset();
    if (world_.below(2) == 0)
      world_.options.tenancy.teams = {
          {.name = "t", .namespaces = {"team"}, .limit_micro = 2 * cluster::kCardMicro}};
  }

  Outcome run() {
    const Instant calm = world_.now + kFaultsFor;
    std::string& violation = world_.outcome.violation;
    while (violation.empty() && world_.now < calm) step();
    world_.faulty = false;
    world_.say("faults stop");
    for (int seconds = 0; violation.empty() && (seconds < 45 || !unrest().empty()); ++seconds) {
      if (world_.now > calm + kLongestCalm) violation = unrest();
      for (Millis time{}; time < 1s; time += kStep) step();
    }
    return world_.outcome;
  }

 private:
  /// Where a pod stands with kube-scheduler.
  struct Queued {
    Instant next_try{};        ///< The maximum once it has been refused.
    std::string refused_at{};  ///< Its version then.
  };

  void step() {
    world_.now += kStep;
    while (!world_.due.empty() && world_.due.begin()->first <= world_.now) {
      world_.due.extract(world_.due.begin()).mapped()();
      check_safety();
    }
    if (world_.faulty) change_work();
    if (world_.fault(5)) world_.api.compact();
    for (auto& replica : replicas_) {
      if (!replica || replica->is_over() || world_.fault(1)) {
        replica = std::make_shared<Replica>(world_, "r" + std::to_string(++started_));
        world_.say("starts r" + std::to_string(started_));
      }
      if (world_.fault(1)) replica->freeze(Millis(world_.below(25'000)));
      replica->step();
    }
    run_scheduler();
  }

  void change_work() {
    const auto& pods = world_.api.pods();
    if (!pods.empty() && world_.below(100) < 4) {
      const std::string name =
          std::next(pods.begin(), world_.below(static_cast<int>(pods.size())))->first;
      world_.say("deletes " + name);
      world_.api.remove(name);
      for (auto& [uid, queued] : queue_)
        queued.next_try = std::min(queued.next_try, world_.now + 1s);
    }
    // Names come again, as a StatefulSet's do.
    const std::string name = "p" + std::to_string(world_.below(kMostPods));
    if (pods.contains(name) || world_.below(100) >= 20) return;
    cluster::Ask ask{.container = "main"};
    const int kind = world_.below(6);
    if (kind < 2) ask.memory_mib = std::int64_t{4'096} * (1 + world_.below(5));
    if (kind == 2) ask.count = 2;
    if (kind == 3)
      ask.resource =
          cluster::mig_resource(std::array{"1g.10gb", "2g.20gb", "3g.40gb"}.at(world_.below(3)));
    const cluster::PodRef ref{"uid" + std::to_string(++created_),
                              world_.below(2) == 0 ? "team" : "other", name};
    world_.say(fmt::format("creates {} as {}: {}", ref.full_name(), ref.uid,
                           cluster::size_label({.asks = {ask}})));
    world_.api.put(Json::parse(kube::pod_json({.ref = ref, .request = {.asks = {ask}}})));
  }

  /// Only a change to the pod or a deletion brings a refused pod back: there is no periodic sweep.
  void run_scheduler() {
    const auto& replica = replicas_.at(world_.below(2));
    if (!replica->is_active() || replica->is_frozen()) return;
    for (const auto& [name, pod] : world_.api.pods()) {
      const std::string uid = pod["metadata"]["uid"];
      if (pod["spec"].contains("nodeName")) continue;
      Queued& queued = queue_[uid];
      if (queued.next_try == Instant::max() &&
          queued.refused_at != pod["metadata"]["resourceVersion"].get<std::string>())
        queued.next_try = world_.now;
      if (world_.now < queued.next_try) continue;
      queued.next_try = world_.now + 6s;  // Its time-out, and a back-off.
      return replica->schedule(
          pod, [this, uid, own = name](Replica::Answer answer) { answered(own, uid, answer); });
    }
  }

  void answered(const std::string& name, const std::string& uid, Replica::Answer answer) {
    world_.outcome.binds += answer == Replica::Answer::bound ? 1 : 0;
    if (answer == Replica::Answer::error)
      queue_[uid].next_try = world_.now + Millis(1'000 + world_.below(8'000));
    if (answer != Replica::Answer::unschedulable) return;
    world_.say("refuses " + name);
    Json pod = world_.api.pods().at(name);
    if (!pod.contains("status")) {
      pod["status"]["conditions"][0] = {
          {"type", "PodScheduled"}, {"status", "False"}, {"reason", "Unschedulable"}};
      world_.api.put(pod);
    }
    queue_[uid] = {Instant::max(), world_.api.pods().at(name)["metadata"]["resourceVersion"]};
  }

  [[nodiscard]] std::vector<cluster::Pod> stored_pods() const {
    std::vector<cluster::Pod> pods;
    for (const auto& [name, pod] : world_.api.pods()) pods.push_back(kube::parse_pod(pod.dump()));
    return pods;
  }

  /// From what the API server stores alone.
  void check_safety() {
    const std::vector<Json>& log = world_.api.log();
    if (std::exchange(checked_, log.size()) == log.size() ||
        !log.back()["object"]["spec"].contains("nodeName"))
      return;
    std::map<std::string, std::vector<test::Tenant>> tenants;
    std::int64_t team_mib = 0;  // Of an A30.
    for (const cluster::Pod& pod : stored_pods()) {
      if (pod.node.empty()) continue;
      tenants[pod.node].push_back(test::tenant_of(pod.request, pod.devices));
      for (const cluster::Device& device : pod.devices) {
        if (pod.ref.ns == "team")
          team_mib += device.mig_profile.empty() ? device.memory_mib
                                                 : (device.memory_mib + 1'000) / 10'240 * 3'072;
      }
    }
    for (const auto& node : world_.nodes) {
      if (!test::node_holds(*node, tenants[node->name]))
        world_.outcome.violation = "a card of node " + node->name + " is over-committed";
    }
    if (!world_.options.tenancy.teams.empty() && team_mib > kQuotaMib)
      world_.outcome.violation = "the quota is over-committed";
  }

  /// What is still amiss; empty once nothing is leaked and every pod that fits is bound.
  [[nodiscard]] std::string unrest() const {
    const auto* leader = std::ranges::find_if(
        replicas_, [](const auto& each) { return each->engine().ready() && !each->is_frozen(); });
    if (leader == replicas_.end()) return "no replica leads";
    const std::vector<cluster::Pod> pods = stored_pods();
    std::set<std::string> held;
    for (const engine::NodeView& node : (*leader)->engine().snapshot().nodes) {
      for (const engine::TenantView& tenant : node.tenants) held.insert(tenant.pod.uid);
    }
    engine::Engine fresh(world_.options);
    fresh.replace_nodes(world_.nodes);
    fresh.replace_pods(pods, {}, {});
    for (const cluster::Pod& pod : pods) {
      if (!pod.node.empty() && held.erase(pod.ref.uid) == 0)
        return "the ledger lacks " + pod.ref.name;
    }
    if (!held.empty()) return "the ledger has leaked " + *held.begin();
    for (const cluster::Pod& pod : pods) {
      if (pod.node.empty() &&
          !fresh.prioritize(pod, std::vector<std::string_view>{"a", "b", "c"}).empty())
        return pod.ref.name + " fits, but is stranded";
    }
    return {};
  }

  World world_;
  std::array<std::shared_ptr<Replica>, 2> replicas_;
  std::map<std::string, Queued> queue_;
  int started_ = 0;
  int created_ = 0;
  std::size_t checked_ = 0;
};

}  // namespace

Outcome run_history(std::uint64_t seed, Bug bug, bool trace) {
  return History(seed, bug, trace).run();
}

}  // namespace slicefit::simulation
