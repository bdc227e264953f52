#include "slicefit/hardware/fabric.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <unordered_map>

#include "slicefit/hardware/graph.hpp"

namespace slicefit::hardware {
namespace {

constexpr std::array<std::size_t, 3> kSetSizes{2, 4, 8};
constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();
/// Nearness on PCIe only tells apart sets whose links are equal, as behind an NVSwitch.
constexpr double kPcieTieBreak = 1e-4;

void add_subsets(CardSet chosen, CardSet rest, std::size_t missing, std::size_t limit,
                 std::vector<CardSet>& out) {
  if (missing == 0) {
    out.push_back(chosen);
    return;
  }
  for (; size_of(rest) >= missing && out.size() < limit; rest &= rest - 1) {
    add_subsets(chosen | only(lowest(rest)), rest & (rest - 1), missing - 1, limit, out);
  }
}

template <class Visit>
void for_each_pair(CardSet cards, Visit visit) {
  for (CardSet a = cards; a != 0; a &= a - 1) {
    for (CardSet b = a & (a - 1); b != 0; b &= b - 1) visit(lowest(a), lowest(b));
  }
}

/// Rounds, so that sums that differ only in their order of addition tie.
double settled(double value) { return std::round(value * 1e9); }

}  // namespace

double link_quality(Link link, int nvlink_gb_per_s) {
  constexpr std::array kPcie{0.05, 0.15, kUnknownLinkQuality, 0.25, 0.3};
  if (link.path != Path::nvlink) return kPcie.at(static_cast<std::size_t>(link.path));
  const double gb_per_s = link.nvlinks * nvlink_gb_per_s;
  return 0.5 + 0.5 * gb_per_s / (gb_per_s + 100);
}

std::vector<CardSet> subsets(CardSet from, std::size_t count, std::size_t limit) {
  std::vector<CardSet> result;
  add_subsets(0, from, count, limit, result);
  return result;
}

Fabric::Fabric(Topology topology, int nvlink_gb_per_s)
    : topology_(std::move(topology)), nvlink_gb_per_s_(nvlink_gb_per_s) {
  Graph graph;
  const auto machine = graph.add({}, topology_);
  base::Hasher hasher;
  for (std::size_t a = 0; a < topology_.gpus(); ++a) {
    for (std::size_t b = 0; b < topology_.gpus(); ++b) {
      const Link link = topology_.link(a, b);
      const Path pcie = graph.pcie_path(machine, a, b);
      pcie_quality_.push_back(quality({pcie}));
      pair_quality_.push_back(quality(link) + kPcieTieBreak * pcie_quality_.back());
      plugin_score_.push_back(100 * link.nvlinks + 10 * (1 + static_cast<int>(pcie)));
      hasher.add(link.path, link.nvlinks, pcie);
    }
  }
  fingerprint_ = hasher.add(nvlink_gb_per_s).value();
  if (topology_.gpus() <= kMostCardsExact) tabulate();
}

double Fabric::pair_quality(std::size_t a, std::size_t b) const {
  return pair_quality_[a * topology_.gpus() + b];
}

double Fabric::worst_pair(CardSet cards) const {
  double worst = 1;
  for_each_pair(cards, [&](auto a, auto b) { worst = std::min(worst, pair_quality(a, b)); });
  return worst;
}

double Fabric::nearness(CardSet cards) const {
  double worst = 1;
  for_each_pair(cards, [&](auto a, auto b) {
    worst = std::min(worst, pcie_quality_[a * topology_.gpus() + b]);
  });
  return worst;
}

Link Fabric::bottleneck(CardSet cards) const {
  Link worst{Path::nvlink, std::numeric_limits<int>::max()};
  for_each_pair(cards, [&](auto a, auto b) { worst = std::min(worst, topology_.link(a, b)); });
  return worst;
}

void Fabric::tabulate() {
  const CardSet sets = only(topology_.gpus());
  std::vector<double> quality_of(sets);
  for (CardSet set = 0; set < sets; ++set) quality_of[set] = worst_pair(set);
  set_worth_.assign(sets, 0);
  for (const std::size_t size : kSetSizes) {
    // The lowest card of a set either stays unused or joins one group; the rest is a smaller set.
    std::vector<double> best(sets);
    for (CardSet set = 1; set < sets; ++set) {
      const CardSet rest = set & (set - 1);
      best[set] = best[rest];
      for (const CardSet partners : subsets(rest, size - 1, kAll)) {
        const double group = static_cast<double>(size) * quality_of[partners | (set ^ rest)];
        best[set] = std::max(best[set], group + best[rest ^ partners]);
      }
      set_worth_[set] += best[set] / kSetSizes.size();
    }
  }
}

CardSet Fabric::grow(std::size_t seed, CardSet from, std::size_t count) const {
  CardSet set = only(seed);
  std::array<double, kMaxCards> worst_to_set{};
  worst_to_set.fill(1);
  for (std::size_t added = seed; size_of(set) < count; set |= only(added)) {
    const std::size_t last = added;
    double best = -1;
    for (CardSet rest = from & ~set; rest != 0; rest &= rest - 1) {
      double& worst = worst_to_set.at(lowest(rest));
      worst = std::min(worst, pair_quality(last, lowest(rest)));
      if (worst > best) std::tie(best, added) = std::pair(worst, lowest(rest));
    }
  }
  return set;
}

double Fabric::set_worth(CardSet idle) const {
  if (!set_worth_.empty()) return set_worth_[idle];
  double worth = 0;
  for (const std::size_t size : kSetSizes) {
    std::vector<std::pair<double, CardSet>> groups;
    if (size_of(idle) < size) break;
    for (const std::size_t seed : members(idle)) {
      const CardSet group = grow(seed, idle, size);
      groups.emplace_back(-worst_pair(group), group);
    }
    std::ranges::sort(groups);
    CardSet rest = idle;
    for (const auto& [negated_quality, group] : groups) {
      if (size_of(rest) < size || !contains(rest, lowest(group))) continue;
      const CardSet taken = grow(lowest(group), rest, size);
      worth += static_cast<double>(size) * worst_pair(taken) / kSetSizes.size();
      rest ^= taken;
    }
  }
  return worth;
}

std::vector<CardSet> Fabric::candidates(CardSet eligible, std::size_t count) const {
  if (size_of(eligible) < count) return {};
  if (!set_worth_.empty()) return subsets(eligible, count, kAll);
  std::vector<CardSet> sets;
  for (const std::size_t seed : members(eligible)) sets.push_back(grow(seed, eligible, count));
  std::ranges::sort(sets);
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  return sets;
}

std::vector<CardSet> Fabric::best_sets(CardSet eligible, CardSet idle, std::size_t count,
                                       std::size_t limit) const {
  std::vector<CardSet> sets = candidates(eligible, count);
  std::vector<std::tuple<double, double, std::size_t>> ranked;
  for (std::size_t at = 0; at < sets.size(); ++at) {
    const CardSet set = sets[at];
    const double own_links = count > 1 ? quality(bottleneck(set)) : 0;
    // The pod's own nearness counts for more than that of the sets it leaves.
    const double own_nearness = 2 * static_cast<double>(count) * kPcieTieBreak * nearness(set);
    ranked.emplace_back(-own_links, -settled(set_worth(idle & ~set) + own_nearness), at);
  }
  const auto kept = ranked.begin() + static_cast<long>(std::min(limit, ranked.size()));
  std::ranges::partial_sort(ranked, kept);
  std::vector<CardSet> best;
  std::transform(ranked.begin(), kept, std::back_inserter(best),
                 [&](const auto& entry) { return sets[std::get<2>(entry)]; });
  return best;
}

std::optional<CardSet> Fabric::plugin_set(CardSet free, std::size_t count) const {
  if (size_of(free) < count) return std::nullopt;
  const auto score = [&](CardSet set) {
    int sum = 0;
    for_each_pair(set, [&](auto a, auto b) { sum += plugin_score_[a * topology_.gpus() + b]; });
    return sum;
  };
  if (size_of(free) > kMostCardsExact) return std::ranges::max(candidates(free, count), {}, score);
  struct Split {
    int total = -1;
    CardSet best_group = 0;
  };
  std::unordered_map<CardSet, Split> known{{0, {0, 0}}};
  // The lowest card joins a full group, or the one group of the cards that are left over.
  const auto split = [&](const auto& self, CardSet cards) -> Split {
    if (const auto found = known.find(cards); found != known.end()) return found->second;
    Split best;
    for (const std::size_t size : {count, size_of(cards) % count}) {
      if (size == 0) continue;
      for (const CardSet partners : subsets(cards & (cards - 1), size - 1, kAll)) {
        const CardSet group = partners | only(lowest(cards));
        const Split rest = self(self, cards ^ group);
        if (score(group) + rest.total <= best.total) continue;
        const bool leads = size == count && score(group) >= score(rest.best_group);
        best = {score(group) + rest.total, leads ? group : rest.best_group};
      }
    }
    return known[cards] = best;
  };
  return split(split, free).best_group;
}

FabricPtr FabricCache::get(const Topology& topology, int nvlink_gb_per_s) {
  constexpr std::size_t kMostKept = 256;
  if (known_.size() > kMostKept) known_.clear();
  FabricPtr& fabric = known_[{topology, nvlink_gb_per_s}];
  if (!fabric) fabric = std::make_shared<const Fabric>(topology, nvlink_gb_per_s);
  return fabric;
}

}  // namespace slicefit::hardware
