#pragma once

#include "support/builders.hpp"
#include "support/property.hpp"

// Small random nodes and pods, for use inside properties.
namespace slicefit::test {

inline hardware::Topology random_topology(std::size_t gpus) {
  std::string codes;
  for (std::size_t pair = 0; pair < gpus * gpus; ++pair) {
    codes += one_of({"SYS ", "SYS ", "NODE ", "PHB ", "PXB ", "PIX ", "NV1 ", "NV2 ", "NV12 "});
  }
  return topology_of(gpus, codes);
}

inline cluster::NodePtr random_node(const std::string& name) {
  cluster::Node node{
      .name = name, .allocatable = {16'000, 1 << 30}, .stack = cluster::Stack::enforced};
  const bool mixed = chance(30);
  const bool in_mig_mode = chance(35);
  for (int left = pick(1, 4); left > 0; --left) {
    const bool mig_card = mixed ? chance(40) : in_mig_mode;
    const char* model = mig_card ? "A100-80GB" : (mixed && chance(50) ? "T4" : "A30");
    cluster::Card& card = node.cards.emplace_back(
        cluster::make_card(name + "-" + std::to_string(left), model, catalogue()));
    if (mig_card) card.mode = cluster::CardMode::dynamic_mig;
    card.healthy = !chance(8);
  }
  if (chance(50))
    node.fabric = std::make_shared<hardware::Fabric>(random_topology(node.cards.size()), 25);
  return seal(std::move(node));
}

inline cluster::Ask random_ask() {
  const int count = chance(25) ? 2 : 1;
  const int kind = pick(0, 9);
  if (kind < 2) return whole(count);
  if (kind < 6) {
    return share(one_of({4096, 6144, 8192, 12288, 12289, 20000}), one_of({0, 0, 300, 500}), count);
  }
  if (kind < 7)
    return {.container = "main", .count = count, .memory_milli = one_of({250, 333, 500, 667})};
  return mig(one_of({"1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb"}), count);
}

/// Up to three containers: ordinary ones, init containers and sidecars.
inline cluster::Pod random_pod(const std::string& name) {
  std::vector<cluster::Ask> asks;
  int phase = 0;
  for (int left = chance(50) ? 1 : pick(2, 3); left > 0; --left) {
    const bool init = left > 1 && chance(40);
    asks.push_back(in("c" + std::to_string(left), random_ask(), phase, init ? phase : -1));
    phase += init ? 1 : 0;
  }
  for (cluster::Ask& ask : asks) {
    if (ask.last_phase < 0) ask.last_phase = phase;
  }
  return pod(name, std::move(asks), pick(0, 4));
}

}  // namespace slicefit::test
