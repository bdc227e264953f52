#include "state/job.hpp"

#include <algorithm>

namespace slicefit::engine {

bool Member::may_run_on(const cluster::Node& node, std::size_t order) const {
  if (node.cards.empty() && !policy.request.asks.empty()) return false;
  if (open && order < open->size() && !(*open)[order]) return false;
  return admits(node.labels, node.taints, *pod->constraints) &&
         std::ranges::all_of(
             volumes, [&](const cluster::Terms& terms) { return selects_any(terms, node.labels); });
}

bool Job::can_start() const {
  return !members.empty() && std::ranges::none_of(members, [](const MemberPtr& each) {
    return each->policy.refusal.has_value();
  });
}

std::string Job::title() const {
  return is_gang ? "gang " + pod().gang.name : "pod " + pod().ref.full_name();
}

}  // namespace slicefit::engine
