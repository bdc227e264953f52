#pragma once

#include "plans/snapshot.hpp"

namespace slicefit::engine {

/// kube-scheduler's rules between pods, as a gang's members will meet them when they are bound in
/// the order of the plan: pod affinity and anti-affinity, spread constraints and host ports.
class Peers {
 public:
  /// `with_strangers` counts all pods that hold GPUs, and else only the gang's own.
  Peers(const ClusterSnapshot& snapshot, const Job& job, bool with_strangers);

  /// True if any of the job's members has such a rule.
  [[nodiscard]] static bool matter_to(const Job& job);

  void add(const cluster::Pod& pod, std::size_t order);
  [[nodiscard]] bool admit(const Member& member, std::size_t order);

 private:
  using Counts = std::map<std::string_view, int>;

  /// What the peers mean to one kind of member.
  struct View {
    std::size_t seen = 0;
    std::map<std::string_view, std::set<std::string_view>> barred{};  ///< A label's values.
    bool has_match = false;        ///< Some peer meets its affinity,
    std::vector<Counts> near{};    ///< in these domains of each term.
    std::vector<Counts> spread{};  ///< For each constraint, the domains that count,
    std::vector<int> least{};      ///< and the fewest pods in one.
  };

  [[nodiscard]] const cluster::Node& node(std::size_t order) const {
    return (*nodes_)[order]->node();
  }
  [[nodiscard]] const View& view_of(const Member& member);
  static void take_in(const cluster::Pod& own, const cluster::Pod& peer, const cluster::Node& there,
                      View& view);
  [[nodiscard]] bool has_ports_free(const cluster::PeerRules& rules, std::size_t order) const;

  std::shared_ptr<const NodeSnapshots> nodes_;
  std::vector<std::pair<const cluster::Pod*, std::size_t>> all_;
  std::unordered_multimap<std::size_t, const cluster::HostPort*> ports_;  ///< By node.
  std::unordered_map<base::Fingerprint, View> views_;
};

/// True if a node that the rules bar to the member may open again as others get room.
[[nodiscard]] inline bool spreads(const Member& member) {
  return member.pod->constraints->peers && !member.pod->constraints->peers->spread.empty();
}

}  // namespace slicefit::engine
