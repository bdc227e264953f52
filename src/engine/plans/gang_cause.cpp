// Why a gang has no place: it is tried again with one demand after another left out.
#include <fmt/format.h>

#include "slicefit/cluster/levels.hpp"

#include "plans/plan.hpp"

namespace slicefit::engine {
namespace {

template <class Change>
void change_members(Job& job, Change change) {
  for (MemberPtr& member : job.members) {
    Member changed = *member;
    change(changed);
    member = std::make_shared<const Member>(std::move(changed));
  }
}

void drop_peer_rules(Member& member) {
  cluster::Pod pod = *member.pod;
  pod.constraints.edit().peers.reset();
  member.pod = std::make_shared<const cluster::Pod>(std::move(pod));
}

}  // namespace

std::string find_gang_cause(const ClusterSnapshot& snapshot, placement::Scorer& scorer,
                            const Applicant& applicant) {
  Job job = *applicant.job;
  const auto fits = [&] {
    const Applicant eased{std::make_shared<const Job>(job), applicant.requester};
    return !place_gang(snapshot, scorer, eased).empty();
  };
  std::set<std::string> required;
  for (Part& part : job.parts) {
    for (std::string& label : std::exchange(part.required, {})) required.insert(std::move(label));
  }
  for (const std::string& label : required) {
    const auto has_it = [&](const auto& node) {
      return node && !domain_of(node->node(), label).empty();
    };
    if (std::ranges::none_of(*snapshot.nodes, has_it))
      return fmt::format("it requires the node label {}, which no node has", label);
  }
  const bool has_rules = Peers::matter_to(job);
  if (!has_rules && !required.empty() && fits())
    return fmt::format("there is room for it, but not within one {}",
                       fmt::join(required, " and one "));
  change_members(job, drop_peer_rules);
  job.running.clear();
  if (has_rules && fits()) {
    return fmt::format(
        "there is room for it, but not where its members' pod affinity, spread constraints and "
        "host ports allow{}{}",
        required.empty() ? "" : ", within one ", fmt::join(required, " and one "));
  }
  Trial trial(snapshot, scorer);
  for (const MemberPtr& member : job.members) {
    const auto takes_it = [&](const auto& node) {
      return node && member->may_run_on(node->node(), node->order) &&
             trial.fits(*member, node->state);
    };
    if (member->policy.request.asks.empty() && std::ranges::none_of(*snapshot.nodes, takes_it))
      return fmt::format("no node has room for its member {}", member->pod->ref.name);
  }
  return {};
}

std::string why_gang_never_fits(const ClusterSnapshot& snapshot, placement::Scorer& scorer,
                                const Applicant& applicant) {
  Job job = *applicant.job;
  // What the scheduler offers goes by the pods that are there.
  change_members(job, [](Member& member) { member.open.reset(); });
  const Applicant alone{std::make_shared<const Job>(std::move(job)), applicant.requester};
  ClusterSnapshot empty = emptied(snapshot);
  if (!place_gang(empty, scorer, alone).empty()) return {};
  if (std::string cause = find_gang_cause(empty, scorer, alone); !cause.empty()) return cause;
  empty.teams.clear();
  return place_gang(empty, scorer, alone).empty()
             ? fmt::format("the nodes that it may use cannot hold its {} members",
                           alone.job->members.size())
             : "it is larger than its team's quota allows";
}

}  // namespace slicefit::engine
