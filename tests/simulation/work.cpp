#include "work.hpp"

#include <algorithm>

#include "slicefit/base/time.hpp"
#include "slicefit/kube/objects.hpp"

#include "claims.hpp"

namespace slicefit::simulation {
namespace {

using namespace std::chrono_literals;

constexpr int kMostWorkloads = 9;

std::string pod_name(const std::string& workload, int index) {
  return fmt::format("{}-{}", workload, index);
}

}  // namespace

cluster::Ask Work::draw_ask(bool for_gang) {
  cluster::Ask ask{.container = "main"};
  const int kind = world_.below(for_gang ? 16 : 10);
  if (kind < 2) {
    ask.memory_mib = std::int64_t{4'096} * (1 + world_.below(5));
  } else if (kind == 2) {
    ask.resource = cluster::mig_resource(world_.one_of({"1g.10gb", "2g.20gb", "3g.40gb"}));
  } else {
    ask.count = world_.one_of({1, 1, 2, 2});
  }
  return ask;
}

void Work::make_gang(Workload& workload) {
  Json& labels = workload.pattern["metadata"]["labels"];
  workload.is_staged = workload.kind == Kind::job && world_.chance(20);
  workload.has_head = !workload.is_staged && world_.chance(20);
  const bool is_elastic = !workload.is_staged && workload.pods > 2 && world_.chance(30);
  labels["kueue.x-k8s.io/pod-group-name"] = workload.name;
  labels["kueue.x-k8s.io/pod-group-total-count"] =
      std::to_string(workload.pods - (is_elastic ? 1 : 0));
  if (workload.is_staged) labels["kueue.x-k8s.io/pod-group-fast-admission"] = "true";
  if (world_.chance(15)) labels["kueue.x-k8s.io/podset-required-topology"] = "zone";
  world_.say(fmt::format("{} has a head: {}, and the labels {}", workload.name, workload.has_head,
                         labels.dump()));
}

void Work::add_timing(Workload& workload) {
  Json& pod = workload.pattern;
  // Room is kept by right until a pod is overdue, and a gang that stays broken never ends.
  const bool surely_ends = workload.run_time && !workload.is_gang;
  if (world_.chance(60)) {
    pod["metadata"]["annotations"]["slicefit.io/expected-run-time"] =
        surely_ends ? world_.one_of({"1s", "20s", "10m", "2h"}) : world_.one_of({"1s", "20s"});
  }
  // A controller would make such a pod again for ever.
  if (workload.kind == Kind::bare && world_.chance(40))
    pod["metadata"]["labels"]["slicefit.io/class"] = "brief";
  if (surely_ends && world_.chance(40))
    pod["spec"]["activeDeadlineSeconds"] = *workload.run_time / 1s + 1 + world_.below(60);
  world_.say(fmt::format("{} has {}, and the limit {}", workload.name, pod["metadata"].dump(),
                         pod["spec"].value("activeDeadlineSeconds", 0)));
}

void Work::add_workload() {
  // Names come again, as a StatefulSet's do.
  const std::string name = "w" + std::to_string(world_.below(kMostWorkloads));
  const auto has_pods = [&](const auto& each) { return each.first.starts_with(name); };
  if (workloads_.contains(name) || std::ranges::any_of(world_.api.pods(), has_pods)) return;
  Workload workload{world_.one_of({Kind::bare, Kind::job, Kind::job, Kind::service}), name};
  workload.is_gang = workload.kind != Kind::service && world_.chance(40);
  workload.pods = workload.is_gang                 ? 2 + world_.below(2)
                  : workload.kind == Kind::service ? 1 + world_.below(2)
                                                   : 1;
  // With patience to spare, a pod that never ends keeps reserved room idle by right.
  const bool may_be_endless = world_.options.tenancy.patience < 1min && world_.chance(25);
  if (workload.kind != Kind::service && !may_be_endless)
    workload.run_time = Millis(2'000 + world_.below(40'000));
  cluster::Ask& ask = workload.ask = draw_ask(workload.is_gang);
  // A claim for a share gets no MIG instance in its place.
  if (world_.has_claims && ask.sized()) ask.isolations = {cluster::Isolation::time_slice};
  const std::string ns = world_.is_fleet ? world_.one_of({"a", "b", "c", "other"})
                                         : world_.one_of({"a", "b", "other"});
  Json& pod = workload.pattern =
      Json::parse(kube::pod_json({.ref = {.ns = ns}, .request = {.asks = {ask}}}));
  pod["spec"]["priority"] = world_.one_of({0, 0, 0, 5, 9});
  if (world_.chance(10)) pod["metadata"]["labels"]["slicefit.io/class"] = "fixed";
  if (world_.is_fleet && world_.chance(25))
    pod["metadata"]["labels"]["slicefit.io/class"] =
        world_.one_of({"notebook", "notebook", "fixed"});
  if (world_.chance(10)) pod["spec"]["nodeSelector"]["zone"] = "east";
  if (world_.chance(15))
    pod["spec"]["volumes"] = {{{"persistentVolumeClaim", {{"claimName", name}}}}};
  if (workload.is_gang) make_gang(workload);
  if (world_.is_timed) add_timing(workload);
  if (workload.kind != Kind::bare) {
    pod["metadata"]["ownerReferences"] = {
        {{"kind", workload.kind == Kind::job ? "Job" : "StatefulSet"},
         {"name", name},
         {"uid", "owner" + std::to_string(created_)},
         {"controller", true}}};
  }
  for (int index = 0; index < (workload.is_staged ? 1 : workload.pods); ++index)
    create(workload, index);
  const cluster::Pod& first = *world_.api.find(pod_name(name, 0));
  world_.say(
      fmt::format("adds {} {}/{} for {} s: {} x {}, gang of {}, priority {}{}{}{}",
                  std::array{"bare", "job", "service"}.at(static_cast<std::size_t>(workload.kind)),
                  first.ref.ns, name, workload.run_time.value_or(-1s) / 1s, workload.pods,
                  size_label(first.request), first.gang.size, first.priority,
                  first.class_name.empty() ? "" : ", " + first.class_name,
                  first.constraints->selector.empty() ? "" : ", in the east",
                  first.constraints->complete ? "" : ", with a volume"));
  workloads_.emplace(name, std::move(workload));
}

void Work::create(const Workload& workload, int index) {
  Json pod = workload.pattern;
  pod["metadata"]["name"] = pod_name(workload.name, index);
  pod["metadata"]["uid"] = "uid" + std::to_string(++created_);
  pod["metadata"]["creationTimestamp"] = base::time_text(world_.now.time_since_epoch() / 1s);
  if (workload.has_head && index == 0) pod["spec"]["containers"][0].erase("resources");
  if (world_.has_claims && !(workload.has_head && index == 0)) add_claim(world_, pod, workload.ask);
  world_.say("creates " + pod_name(workload.name, index));
  world_.api.put(std::move(pod));
}

bool Work::tend(Workload& workload) {
  int there = 0;
  int running = 0;
  for (int index = 0; index < workload.pods; ++index) {
    const cluster::Pod* pod = world_.api.find(pod_name(workload.name, index));
    if (pod == nullptr && workload.kind != Kind::bare && (!workload.is_staged || running == index))
      create(workload, index);
    there += pod != nullptr || workload.kind != Kind::bare ? 1 : 0;
    running += pod != nullptr && !pod->node.empty() && !pod->terminating ? 1 : 0;
  }
  workload.whole_since =
      running == workload.pods ? std::min(workload.whole_since, world_.now) : Instant::max();
  if (workload.next_to_roll >= 0 && running == workload.pods) {
    world_.api.begin_deletion(pod_name(workload.name, workload.next_to_roll--));
    workload.whole_since = Instant::max();
  }
  return there > 0;
}

void Work::disturb() {
  if (world_.below(1'000) < 50) add_workload();
  if (workloads_.empty() || world_.below(1'000) >= 20) return;
  Workload& workload =
      std::next(workloads_.begin(), world_.below(static_cast<int>(workloads_.size())))->second;
  const std::string name = pod_name(workload.name, world_.below(workload.pods));
  if (workload.kind == Kind::service && world_.chance(50)) {
    world_.say("rolls " + workload.name);
    workload.next_to_roll = workload.pods - 1;
    // As a Deployment does it.
    if (world_.is_fleet)
      workload.pattern["metadata"]["ownerReferences"][0]["uid"] =
          fmt::format("{}-after-{}", workload.name, created_);
  } else if (workload.kind == Kind::service) {
    world_.say("scales down " + workload.name);
    workload.kind = Kind::bare;
    for (int index = 0; index < workload.pods; ++index) {
      if (world_.api.find(pod_name(workload.name, index)) != nullptr)
        world_.api.begin_deletion(pod_name(workload.name, index));
    }
  } else if (world_.api.find(name) != nullptr) {
    world_.say("deletes " + name);
    world_.api.begin_deletion(name);
  }
}

void Work::end_pods() {
  std::vector<std::string> ended;
  for (const auto& [name, stored] : world_.api.pods()) {
    const cluster::Pod& pod = stored.pod;
    const bool has_lost_node =
        !pod.node.empty() && std::ranges::none_of(world_.nodes, [&](const auto& node) {
          return node->name == pod.node;
        });
    if (pod.terminating && !gone_at_.contains(pod.ref.uid))
      gone_at_[pod.ref.uid] = world_.now + Millis(world_.chance(50) ? world_.below(8'000) : 0);
    if (has_lost_node || (pod.terminating && gone_at_.at(pod.ref.uid) <= world_.now))
      ended.push_back(name);
  }
  for (const std::string& name : ended) {
    world_.say(name + " is gone");
    world_.api.remove(name);
  }
}

void Work::step() {
  if (world_.faulty) disturb();
  end_pods();
  if (std::exchange(events_seen_, world_.api.log().size()) != world_.api.log().size() ||
      world_.faulty) {
    for (auto next = workloads_.begin(); next != workloads_.end();)
      next = tend(next->second) ? std::next(next) : workloads_.erase(next);
  }
  std::erase_if(workloads_, [&](const auto& each) {
    const Workload& workload = each.second;
    if (!workload.run_time || workload.whole_since > world_.now - *workload.run_time) return false;
    world_.say(workload.name + " finishes");
    for (int index = 0; index < workload.pods; ++index)
      world_.api.remove(pod_name(workload.name, index));
    return true;
  });
}

bool Work::is_busy() const {
  return events_seen_ != world_.api.log().size() ||
         std::ranges::any_of(world_.api.pods(),
                             [](const auto& each) { return each.second.pod.terminating; }) ||
         std::ranges::any_of(workloads_, [](const auto& each) {
           return each.second.run_time && each.second.whole_since != Instant::max();
         });
}

}  // namespace slicefit::simulation
