#include "slicefit/tenancy/victims.hpp"

#include <algorithm>

namespace slicefit::tenancy {
namespace {

/// A step is one look at whether the pod fits. These take a few milliseconds, and tens of them.
constexpr std::size_t kExactSteps = 4'000;
constexpr std::size_t kMostSteps = 20'000;

}  // namespace

VictimCost cost_of(std::span<const Victim> victims) {
  VictimCost cost{.pods = victims.size()};
  for (const Victim& victim : victims) {
    cost.highest_priority = std::max(cost.highest_priority, victim.priority);
    cost.micro += victim.seat().charge_micro;
    cost.age_seconds += victim.age_seconds;
  }
  return cost;
}

bool VictimSearch::may_win(const Victims& chosen) const {
  return chosen.size() <= most_victims_ && (!best_ || cost_of(chosen) < best_cost_);
}

bool VictimSearch::offer(Victims chosen, const Settle& settle) {
  if (!may_win(chosen) || !settle(chosen) || !may_win(chosen)) return false;
  best_cost_ = cost_of(chosen);
  best_ = std::move(chosen);
  return true;
}

bool VictimSearch::extend(Victims& chosen, std::span<const Victim> rest, const Fits& fits,
                          const Settle& settle) {
  bool won = false;
  for (; !rest.empty() && steps_ < kExactSteps; rest = rest.subspan(1)) {
    chosen.push_back(rest.front());
    if (may_win(chosen)) {
      Victims all = chosen;
      all.insert(all.end(), rest.begin() + 1, rest.end());
      steps_ += 2;
      if (fits(chosen)) {
        won = offer(chosen, settle) || won;
      } else if (fits(all)) {
        won = extend(chosen, rest.subspan(1), fits, settle) || won;
      }
    }
    chosen.pop_back();
  }
  return won;
}

bool VictimSearch::consider(Victims suspects, const Fits& fits, const Settle& settle) {
  if (!may_win({}) || (best_ && steps_ > kMostSteps)) return false;
  ++steps_;
  if (fits({})) return offer({}, settle);
  std::erase_if(suspects, [&](const Victim& each) { return !may_win({each}); });
  if (suspects.empty() || !fits(suspects)) return false;
  std::ranges::sort(suspects, {},
                    [](const Victim& each) { return std::pair(cost_of({&each, 1}), each.at); });

  // Sparing the dearest first gives a good set at once, which then cuts the exact search short.
  Victims chosen = suspects;
  for (std::size_t at = chosen.size(); at-- > 0; ++steps_) {
    Victims fewer = chosen;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(at));
    if (fits(fewer)) chosen = std::move(fewer);
  }
  const bool won = offer(chosen, settle);
  chosen.clear();
  return extend(chosen, suspects, fits, settle) || won;
}

}  // namespace slicefit::tenancy
