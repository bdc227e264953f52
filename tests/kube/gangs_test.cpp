#include <nlohmann/json.hpp>

#include "slicefit/kube/groups.hpp"
#include "slicefit/kube/reflector.hpp"

#include "support/builders.hpp"

using namespace slicefit;

namespace {

cluster::Group group_from(std::string_view api, const std::string& resource,
                          const std::string& rest) {
  const auto sources = kube::group_sources();
  const auto source = std::ranges::find_if(sources, [&](const kube::GroupSource& each) {
    return each.api.starts_with(api) && each.resource == resource;
  });
  kube::Reflector reflector(static_cast<std::size_t>(source - sources.begin()));
  const auto change = reflector.on_page(
      R"({"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"t","namespace":"ns"},)" +
      rest + "}]}");
  return std::get<cluster::Group>(change.value().objects.at(0));
}

cluster::Pod pod_with(const std::string& labels, const std::string& spec = "") {
  return kube::parse_pod(
      R"({"metadata":{"name":"p","namespace":"ns","ownerReferences":[{"kind":"Job","name":"j",)"
      R"("controller":true}],"labels":{)" +
      labels + R"(}},"spec":{)" + spec + "}}");
}

}  // namespace

TEST_CASE("a pod shows its gang, and the object that has its size") {
  const std::string index = R"("batch.kubernetes.io/job-completion-index":"2")";
  const std::string subdomain = R"("subdomain":"s")";
  const auto [labels, spec, name,
              group] = GENERATE_COPY(table<std::string, std::string, std::string, std::string>({
      {index, subdomain, "ns/job/j", "Job/ns/j"},
      {index, "", "", ""},
      {"", subdomain, "", ""},
      {index + R"(,"slicefit.io/gang":"false")", subdomain, "", ""},
      {R"("slicefit.io/gang":"True")", "", "ns/job/j", "Job/ns/j"},
      {index + R"(,"jobset.sigs.k8s.io/jobset-name":"t")", subdomain, "ns/jobset/t", "JobSet/ns/t"},
      {R"("jobset.sigs.k8s.io/jobset-name":"t","alpha.jobset.sigs.k8s.io/exclusive-topology":"r")",
       "", "ns/job/j", "Job/ns/j"},
      {R"("ray.io/cluster":"t","ray.io/node-type":"redis-cleanup")", "", "", ""},
      {R"("scheduling.k8s.io/group-name":"t","slicefit.io/gang":"false")", "", "ns/t",
       "PodGroup.scheduling.volcano.sh/ns/t"},
      {"", R"("schedulingGroup":{"podGroupName":"t"})", "ns/t", "PodGroup.scheduling.k8s.io/ns/t"},
  }));
  const cluster::Gang gang = pod_with(labels, spec).gang;
  CHECK(std::pair(gang.name, gang.membership->group) == std::pair(name, group));
  CHECK_THAT(pod_with(R"("slicefit.io/gang":"yes")").problem, Catch::Contains("not true or false"));
}

TEST_CASE("a workload's object gives the size of its gang, by role") {
  using Sizes = std::map<std::string, int>;
  const auto role = [](const std::string& name, int pods, const std::string& more = "") {
    return R"({"name":")" + name + R"(","replicas":2,"template":{"spec":{"parallelism":)" +
           std::to_string(pods) + "}}" + more + "}";
  };
  const std::string after = R"(,"dependsOn":[{"name":"a","status":")";
  const auto [api, resource, text,
              sizes] = GENERATE_COPY(table<std::string, std::string, std::string, Sizes>({
      {"batch",
       "jobs",
       R"("spec":{"parallelism":9,"completions":8},"status":{"succeeded":2,"failedIndexes":"1,3-4"})",
       {{"", 3}, {"forced", 3}}},
      {"batch", "jobs", R"("spec":{"parallelism":2,"completions":8})", {{"", 0}, {"forced", 2}}},
      {"jobset",
       "jobsets",
       R"("spec":{"replicatedJobs":[)" + role("a", 1) + "," + role("b", 4) + "]}",
       {{"a", 10}, {"b", 10}}},
      {"jobset",
       "jobsets",
       R"("spec":{"startupPolicy":{"startupPolicyOrder":"InOrder"},"replicatedJobs":[)" +
           role("a", 1) + "," + role("b", 4) + "]}",
       {{"a", 2}, {"b", 10}}},
      {"jobset",
       "jobsets",
       R"("spec":{"replicatedJobs":[)" + role("a", 1) + "," + role("b", 4, after + R"(Ready"}])") +
           "]}",
       {{"a", 2}, {"b", 10}}},
      {"jobset",
       "jobsets",
       R"("spec":{"replicatedJobs":[)" + role("a", 1) + "," +
           role("b", 4, after + R"(Complete"}])") + "]}",
       {{"a", 2}, {"b", 8}}},
      {"kubeflow",
       "pytorchjobs",
       R"("spec":{"pytorchReplicaSpecs":{"Worker":{"replicas":4}},"elasticPolicy":{"minReplicas":2}})",
       {{"", 2}}},
      {"kubeflow",
       "mpijobs",
       R"("spec":{"launcherCreationPolicy":"WaitForWorkersReady","mpiReplicaSpecs":{"Launcher":{},"Worker":{"replicas":4}}})",
       {{"", 5}, {"worker", 4}}},
      {"ray",
       "rayclusters",
       R"("spec":{"workerGroupSpecs":[{"replicas":3,"minReplicas":1,"numOfHosts":2},{"replicas":5,"suspend":true}]})",
       {{"", 7}}},
      {"ray",
       "rayclusters",
       R"("spec":{"enableInTreeAutoscaling":true,"workerGroupSpecs":[{"replicas":3,"minReplicas":1,"maxReplicas":2147483647}]})",
       {{"", 2}}},
      {"scheduling.k8s.io",
       "podgroups",
       R"("spec":{"schedulingPolicy":{"gang":{"minCount":3}}})",
       {{"", 3}}},
      {"scheduling.k8s.io", "podgroups", R"("spec":{"schedulingPolicy":{"basic":{}}})", {{"", 0}}},
  }));
  CHECK(group_from(api, resource, text).sizes == sizes);
}
