#include "slicefit/replay/policies.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::replay {
namespace {

double part_of(std::int64_t used, std::int64_t allocatable) {
  return allocatable > 0
             ? std::min(1.0, static_cast<double>(used) / static_cast<double>(allocatable))
             : 1;
}

/// kube-scheduler's default scoring: LeastAllocated plus BalancedAllocation, on CPU and memory
/// alone. On the chosen node the pod gets the fullest card that fits.
class Spread final : public placement::Objective {
 public:
  [[nodiscard]] Appraiser appraise(const cluster::NodeState& /*state*/) const override {
    return [](const cluster::Draft& draft, double /*link_quality*/) {
      const cluster::Host& all = draft.node().allocatable;
      const double cpu = part_of(draft.after().host.cpu_milli, all.cpu_milli);
      const double memory = part_of(draft.after().host.memory_bytes, all.memory_bytes);
      return placement::Terms{.load = (cpu + memory) / 2 + std::abs(cpu - memory) / 2};
    };
  }

  [[nodiscard]] bool weighs_links() const override { return false; }
};

}  // namespace

std::vector<std::string_view> policy_names() { return {kOwnPolicy, "spread"}; }

std::shared_ptr<const placement::Objective> baseline_named(std::string_view name) {
  if (name == kOwnPolicy) return nullptr;
  if (name == "spread") return std::make_shared<Spread>();
  throw base::InputError(fmt::format("no policy {}; there are {}", base::quote(name),
                                     fmt::join(policy_names(), ", ")));
}

}  // namespace slicefit::replay
