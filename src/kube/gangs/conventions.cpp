// The ways in which a pod shows its gang. docs/training.md names the versions that were read.
#include "gangs/conventions.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "slicefit/base/text.hpp"
#include "slicefit/kube/names.hpp"

#include "objects/readers.hpp"

namespace slicefit::kube {
namespace {

constexpr std::string_view kCompletionIndex = "batch.kubernetes.io/job-completion-index";
constexpr std::string_view kWorkerIndex = "leaderworkerset.sigs.k8s.io/worker-index";

/// A pod, and what has been found out about it.
struct Clues {
  Field metadata;
  Field spec;
  const std::string& ns;
  bool is_forced = false;
  std::string name{};  ///< Of the gang, without the namespace.
  std::string size{};
  cluster::Membership found{};

  [[nodiscard]] std::string get(std::string_view key) const { return first_of(metadata, {key}); }

  /// The name of its controller, if that is of this kind.
  [[nodiscard]] std::string owner(std::string_view kind) const {
    for (const Field& each : metadata["ownerReferences"].items()) {
      if (each["controller"].flag(false) && each["kind"].view() == kind) return each["name"].text();
    }
    return {};
  }

  /// The gang has the name of a PodGroup, if there is one.
  void name_by_group(std::string_view kind, const std::string& object) {
    name = object;
    if (!name.empty()) found.group = fmt::format("{}/{}/{}", kind, ns, object);
  }

  /// The gang is the pods of a workload, if there is one.
  void infer_from(std::string_view kind, const std::string& object) {
    name_by_group(kind, object);
    if (!name.empty()) name = fmt::format("{}/{}", base::lower(kind), object);
    found.is_inferred = !name.empty() && !is_forced;
  }
};

void from_labels(Clues& pod) {
  pod.name_by_group(
      "PodGroup.scheduling.x-k8s.io",
      first_of(pod.metadata,
               {"kueue.x-k8s.io/pod-group-name", "scheduling.x-k8s.io/pod-group",
                "pod-group.scheduling.sigs.k8s.io/name", "pod-group.scheduling.sigs.k8s.io"}));
  if (pod.name.empty()) return;
  pod.size = first_of(pod.metadata, {"kueue.x-k8s.io/pod-group-total-count",
                                     "pod-group.scheduling.sigs.k8s.io/min-available"});
  if (!pod.size.empty() && pod.size != "0") pod.found.group.clear();
  pod.found.is_staged = pod.get("kueue.x-k8s.io/pod-group-fast-admission") == "true";
}

void from_volcano(Clues& pod) {
  pod.name_by_group(
      "PodGroup.scheduling.volcano.sh",
      first_of(pod.metadata, {"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}));
}

void from_kubernetes(Clues& pod) {
  pod.name_by_group("PodGroup.scheduling.k8s.io",
                    pod.spec["schedulingGroup"]["podGroupName"].text());
}

void from_leader_worker_set(Clues& pod) {
  const std::string set = pod.get("leaderworkerset.sigs.k8s.io/name");
  if (set.empty()) return;
  pod.infer_from("LeaderWorkerSet", set + "-" + pod.get("leaderworkerset.sigs.k8s.io/group-index"));
  pod.found.group.clear();
  pod.size = pod.get("leaderworkerset.sigs.k8s.io/size");
}

void from_job_set(Clues& pod) {
  const std::string set = pod.get("jobset.sigs.k8s.io/jobset-name");
  if (set.empty()) return;
  // Its webhook then lets a Job's other pods be made only once the first has a node.
  if (!pod.get("alpha.jobset.sigs.k8s.io/exclusive-topology").empty() &&
      !pod.metadata["annotations"]["alpha.jobset.sigs.k8s.io/node-selector"].present()) {
    pod.infer_from("Job", pod.owner("Job"));
    pod.found.role = kForcedRole;
    pod.found.is_staged = true;
    return;
  }
  pod.infer_from("JobSet", set);
  pod.found.role = pod.get("jobset.sigs.k8s.io/replicatedjob-name");
}

/// `WORLD_SIZE` counts processes, and this counts pods. An elastic job has MIN:MAX.
std::string least_torch_nodes(const Field& spec) {
  std::string nodes;
  for (const Field& container : spec["containers"].items()) {
    for (const Field& variable : container["env"].items()) {
      if (variable["name"].view() == "PET_NNODES") nodes = variable["value"].text();
    }
  }
  nodes = nodes.substr(0, nodes.find(':'));
  return base::parse_integer(nodes) ? nodes : "";
}

void from_kubeflow(Clues& pod) {
  const std::string maker = pod.get("training.kubeflow.org/operator-name");
  if (maker != "pytorchjob-controller" && maker != "mpi-operator") return;
  const bool is_mpi = maker == "mpi-operator";
  pod.infer_from(is_mpi ? "MPIJob" : "PyTorchJob", pod.get("training.kubeflow.org/job-name"));
  pod.found.role = pod.get("training.kubeflow.org/job-role");
  if (!is_mpi) pod.size = least_torch_nodes(pod.spec);
}

void from_ray(Clues& pod) {
  const std::string type = pod.get("ray.io/node-type");
  if (type == "head" || type == "worker") pod.infer_from("RayCluster", pod.get("ray.io/cluster"));
}

void from_job(Clues& pod) {
  if (pod.is_forced ||
      (!pod.spec["subdomain"].view().empty() && !pod.get(kCompletionIndex).empty()))
    pod.infer_from("Job", pod.owner("Job"));
  if (!pod.name.empty() && pod.is_forced) pod.found.role = kForcedRole;
}

void from_stateful_set(Clues& pod) {
  if (pod.is_forced) pod.infer_from("StatefulSet", pod.owner("StatefulSet"));
  pod.found.is_staged = !pod.name.empty();
}

struct Convention {
  void (*read)(Clues&);
  bool is_named;  ///< The pod names its group, so `slicefit.io/gang` has no say.
};

/// The first that finds a gang wins.
constexpr auto kConventions = std::to_array<Convention>({
    {from_labels, true},
    {from_volcano, true},
    {from_kubernetes, true},
    {from_leader_worker_set, false},
    {from_job_set, false},
    {from_kubeflow, false},
    {from_ray, false},
    {from_job, false},
    {from_stateful_set, false},
});

std::int64_t rank_of(const Clues& pod) {
  constexpr std::int64_t kMost = 1 << 20;
  const auto index = [&](std::initializer_list<std::string_view> keys) {
    return std::clamp<std::int64_t>(base::parse_integer(first_of(pod.metadata, keys)).value_or(0),
                                    0, kMost - 1);
  };
  const bool is_worker =
      first_of(pod.metadata, {"training.kubeflow.org/replica-type",
                              "training.kubeflow.org/job-role", "ray.io/node-type"}) == "worker";
  const std::int64_t block =
      index({"jobset.sigs.k8s.io/job-global-index", "ray.io/worker-group-replica-index"});
  return (block + (is_worker ? 1 : 0)) * kMost +
         index({kWorkerIndex, "training.kubeflow.org/replica-index", kCompletionIndex,
                "kueue.x-k8s.io/pod-group-pod-index", "ray.io/replica-host-index",
                "volcano.sh/task-index", "apps.kubernetes.io/pod-index"});
}

void read_own_part(Clues& pod) {
  cluster::Membership& found = pod.found;
  found.rank = rank_of(pod);
  // Ray runs on without some of its workers, so a RayCluster is never ended.
  found.is_remade = !pod.owner("PyTorchJob").empty() || !pod.owner("MPIJob").empty();
  // A leader does not show whether its workers wait for it.
  found.is_staged = found.is_staged || !pod.get(kWorkerIndex).empty();
  found.required = pod.get("slicefit.io/required-topology");
  found.required_in_set = pod.get("kueue.x-k8s.io/podset-required-topology");
  found.pod_set =
      first_of(pod.metadata, {"kueue.x-k8s.io/podset-group-name", "kueue.x-k8s.io/podset",
                              "kueue.x-k8s.io/role-hash", "jobset.sigs.k8s.io/replicatedjob-name"});
  found.preferred =
      first_of(pod.metadata, {"slicefit.io/topology", "kueue.x-k8s.io/podset-preferred-topology"});
}

}  // namespace

void read_gang(const Field& object, cluster::Pod& pod) {
  Clues clues{object["metadata"], object["spec"], pod.ref.ns};
  const std::string choice = base::lower(clues.metadata["labels"][kGangLabel].view());
  if (!choice.empty() && choice != "true" && choice != "false")
    pod.problem = fmt::format("{} is {}, not true or false", kGangLabel, base::quote(choice));
  clues.is_forced = choice == "true";
  for (const Convention& convention : kConventions) {
    if (clues.name.empty() && (convention.is_named || choice != "false")) convention.read(clues);
  }
  if (clues.name.empty()) return;
  pod.gang.name = pod.ref.ns + "/" + clues.name;
  const auto size = clues.size.empty() ? 0 : base::parse_integer(clues.size).value_or(-1);
  if (size < 0 || size > kMaxGangSize) {
    pod.problem = fmt::format("the size of its gang is {}, not a number up to {}",
                              base::quote(clues.size), kMaxGangSize);
    return;
  }
  pod.gang.size = clues.found.size = static_cast<int>(size);
  read_own_part(clues);
  pod.gang.membership = std::move(clues.found);
}

}  // namespace slicefit::kube
