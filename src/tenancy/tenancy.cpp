#include "slicefit/tenancy/tenancy.hpp"

#include <algorithm>

#include "slicefit/base/error.hpp"
#include "slicefit/base/pattern.hpp"

namespace slicefit::tenancy {
namespace {

using placement::Refusal;

bool matches_any(const std::vector<std::string>& patterns, const std::string& ns) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& each) { return base::is_like(ns, each); });
}

void apply_class(const cluster::Pod& pod, const Options& options, PodPolicy& policy) {
  if (options.classes.empty() || pod.class_name.empty()) return;
  const WorkClass* found = options.work_class(pod.class_name);
  if (found == nullptr) {
    policy.refusal = Refusal::unknown_class;
    return;
  }
  policy.preemptible = found->preemptible;
  policy.movable = found->movable.value_or(found->preemptible);
  policy.min_nodes = found->min_nodes;
  if (found->min_nodes > 1 && !pod.request.asks.empty()) policy.workload = pod.workload;
  if (found->isolations.empty()) return;
  for (cluster::Ask& ask : policy.request.asks) {
    ask.isolations = found->isolations;
    ask.ranked = true;
  }
}

/// A pod can narrow what its class allows, but not widen it.
void apply_own_isolations(const cluster::Pod& pod, PodPolicy& policy) {
  for (cluster::Ask& ask : policy.request.asks) {
    if (pod.shares_time && !ask.ranked) std::erase(ask.isolations, cluster::Isolation::mig);
    if (pod.isolations.empty()) continue;
    std::erase_if(ask.isolations, [&](cluster::Isolation each) {
      return std::ranges::count(pod.isolations, each) == 0;
    });
    if (!ask.shares()) ask.ranked = true;
  }
}

/// Its containers may divide the shape's devices among them in any way.
bool has_shape(const cluster::Pod& pod, const Shape& shape) {
  const cluster::Ask& wanted = shape.request.asks.front();
  const auto& models = pod.request.filter->models;
  const auto is_shapes_model = [&](const std::string& model) {
    return hardware::model_key(model) == hardware::model_key(shape.request.filter->models.front());
  };
  if (!shape.request.filter->models.empty() && !models.empty() &&
      std::ranges::none_of(models, is_shapes_model))
    return false;
  int devices = 0;
  for (const cluster::Ask& ask : pod.request.asks) {
    if (ask.resource != wanted.resource || ask.sized() || ask.count > wanted.count) return false;
    if (ask.last_phase == pod.request.last_phase()) devices += ask.count;
  }
  return devices == wanted.count;
}

void apply_team(const cluster::Pod& pod, const Options& options, PodPolicy& policy) {
  const Team* team = team_of(pod, options);
  if (!pod.team.empty() &&
      (team != nullptr ? team->name != pod.team : options.team(pod.team) != nullptr))
    policy.refusal = Refusal::foreign_team;
  if (team == nullptr) return;
  policy.team = team->name;
  policy.quota = team;
  policy.lineage = team->above.empty() ? Lineage{team} : options.lineage(team->name);
  const auto shape =
      std::ranges::find_if(team->shapes, [&](const Shape& each) { return has_shape(pod, each); });
  if (shape != team->shapes.end()) policy.shape = &*shape;
}

void apply_model(const cluster::Serving& serving, const Options& options, PodPolicy& policy) {
  try {
    // A guaranteed shape is one of whole devices.
    policy.detail = fit_request(serving, options.sizing, policy.shape != nullptr, policy.request);
  } catch (const base::InputError& error) {
    policy.refusal = Refusal::bad_request;
    policy.detail = error.what();
  }
}

}  // namespace

const Team* Options::team(const std::string& name) const {
  const auto found = std::ranges::find(teams, name, &Team::name);
  return found == teams.end() ? nullptr : &*found;
}

Lineage Options::lineage(const std::string& name) const {
  const Team* own = team(name);
  if (own == nullptr) return {};
  Lineage all{own};
  for (const std::string& each : own->above) all.push_back(team(each));
  return all;
}

bool Options::is_under(const std::string& name, const Team& other) const {
  const Team* own = other.is_department ? team(name) : nullptr;
  return name == other.name || (own != nullptr && std::ranges::count(own->above, other.name) > 0);
}

const WorkClass* Options::work_class(const std::string& name) const {
  const auto found = std::ranges::find(classes, name, &WorkClass::name);
  return found == classes.end() ? nullptr : &*found;
}

bool Options::trusts_kueue(const cluster::Pod& pod) const {
  return matches_any(kueue_namespaces, pod.ref.ns);
}

const Team* team_of(const cluster::Pod& pod, const Options& options) {
  const Team* claimed = options.team(pod.team);
  // A pod from a trace has no namespace, and is taken at its word.
  if (pod.ref.ns.empty()) return claimed;
  const auto lists = [&](const Team& team) {
    return std::ranges::count(team.namespaces, pod.ref.ns) > 0;
  };
  const auto matches = [&](const Team& team) { return matches_any(team.namespaces, pod.ref.ns); };
  if (claimed != nullptr && matches(*claimed)) return claimed;
  auto home = std::ranges::find_if(options.teams, lists);
  if (home == options.teams.end()) home = std::ranges::find_if(options.teams, matches);
  return home != options.teams.end() ? &*home : nullptr;
}

PodPolicy policy_of(const cluster::Pod& pod, const Options& options) {
  PodPolicy policy{.request = pod.request, .exempt = options.is_kueues(pod)};
  apply_class(pod, options, policy);
  apply_own_isolations(pod, policy);
  apply_team(pod, options, policy);
  if (!policy.preemptible && pod.controller == cluster::Controller::service)
    policy.revision = cluster::Revision{policy.team + "\n" + pod.app, pod.workload};
  if (pod.serving && pod.problem.empty()) apply_model(*pod.serving, options, policy);
  if (!pod.problem.empty()) {
    policy.refusal = Refusal::bad_request;
    policy.detail = pod.problem;
  }
  if (pod.request.asks.empty()) policy.refusal.reset();
  return policy;
}

}  // namespace slicefit::tenancy
