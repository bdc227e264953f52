#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "slicefit/cluster/pod.hpp"

// The rules of legality written out plainly, sharing no logic with the product.
namespace slicefit::test {

/// One device: an ask, a card, and a MIG start or -1.
struct Choice {
  std::size_t ask = 0;
  std::size_t card = 0;
  int start = -1;
};

struct Tenant {
  cluster::Request request;
  std::vector<Choice> choices;
};

inline Tenant tenant_of(const cluster::Request& request,
                        const std::vector<cluster::Device>& devices) {
  Tenant tenant{request, {}};
  for (const cluster::Device& device : devices) {
    const auto ask = std::ranges::find(request.asks, device.container, &cluster::Ask::container);
    tenant.choices.push_back({static_cast<std::size_t>(ask - request.asks.begin()),
                              device.card_index, device.mig_start});
  }
  return tenant;
}

/// What one pod takes of one card, and whether it is at peace with itself there.
struct Need {
  bool legal = true;
  bool present = false;
  bool whole = false;
  std::int64_t memory = 0;  ///< Thousandths of a MiB.
  int cores = 0;
  std::set<std::pair<const hardware::MigProfile*, int>> instances{};
};

/// The profile named or, for one device of a size, the first plain one that has its memory and
/// cores.
inline const hardware::MigProfile* instance_for(const cluster::Card& card,
                                                const cluster::Ask& ask) {
  if (!ask.sized() || ask.count > 1) return card.model->mig.find(ask.profile());
  for (const char* name : {"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"}) {
    const auto* profile = card.model->mig.find(name);
    if (profile->memory_mib >= ask.memory_mib &&
        profile->memory_mib * 1000 >= card.memory_mib * ask.memory_milli &&
        profile->compute_slices * 1000 >= 7 * ask.core_milli) {
      return profile;
    }
  }
  return nullptr;
}

inline void add_phase(const cluster::Card& card, std::size_t index, const Tenant& tenant, int phase,
                      Need& need) {
  Need now;
  int devices = 0;
  std::set<std::size_t> asks;
  for (const Choice& choice : tenant.choices) {
    const cluster::Ask& ask = tenant.request.asks[choice.ask];
    if (choice.card != index || phase < ask.first_phase || phase > ask.last_phase) continue;
    ++devices;
    const bool mig_card = card.mode == cluster::CardMode::dynamic_mig;
    need.legal &= card.healthy && (mig_card || ask.profile().empty());
    if (mig_card) {
      const auto* profile = instance_for(card, ask);
      need.legal &= profile != nullptr && choice.start >= 0 &&
                    ((profile->starts >> choice.start) & 1) != 0 &&
                    now.instances.emplace(profile, choice.start).second;
      continue;
    }
    need.legal &= asks.insert(choice.ask).second && choice.start < 0;
    now.whole |= !ask.sized();
    now.memory += ask.memory_mib > 0 ? ask.memory_mib * 1000 : card.memory_mib * ask.memory_milli;
    now.cores += ask.core_milli;
  }
  need.legal &= !(now.whole && devices > 1);
  need.present |= devices > 0;
  need.whole |= now.whole;
  need.memory = std::max(need.memory, now.memory);
  need.cores = std::max(need.cores, now.cores);
  need.instances.merge(now.instances);
}

inline bool card_holds(const cluster::Card& card, std::size_t index,
                       const std::vector<Tenant>& tenants) {
  int present = 0;
  bool whole = false;
  std::int64_t memory = 0;
  int cores = 0;
  int media = 0;
  std::set<int> slices;
  for (const Tenant& tenant : tenants) {
    Need need;
    for (int phase = 0; phase < 3; ++phase) add_phase(card, index, tenant, phase, need);
    if (!need.legal) return false;
    present += need.present ? 1 : 0;
    whole |= need.whole;
    memory += need.memory;
    cores += need.cores;
    for (const auto& [profile, start] : need.instances) {
      media += profile->takes_media() ? 1 : 0;
      for (int slice = start; slice < start + profile->memory_slices; ++slice) {
        if (!slices.insert(slice).second) return false;
      }
    }
  }
  return !(whole && present > 1) && memory <= card.memory_mib * 1000 && cores <= 1000 && media <= 1;
}

/// True if the node holds all these pods at once.
inline bool node_holds(const cluster::Node& node, const std::vector<Tenant>& tenants) {
  std::int64_t cpu_milli = 0;
  for (const Tenant& tenant : tenants) cpu_milli += tenant.request.host.cpu_milli;
  for (std::size_t card = 0; card < node.cards.size(); ++card) {
    if (!card_holds(node.cards[card], card, tenants)) return false;
  }
  return cpu_milli <= node.allocatable.cpu_milli;
}

}  // namespace slicefit::test
