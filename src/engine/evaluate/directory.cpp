#include "evaluate/directory.hpp"

#include <bit>

#include "evaluate/prefetch.hpp"

namespace slicefit::engine {
namespace {

constexpr std::hash<std::string_view> kHash{};

}  // namespace

std::uint32_t& Directory::slot_of(std::size_t hash) {
  for (std::size_t at = hash;; ++at) {
    std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
    if (slot == kFree || known_[slot].hash == hash) return slot;
  }
}

void Directory::rebuild(const cluster::Ledger& ledger) {
  slots_.assign(std::bit_ceil(6 * ledger.entries().size() + 1), kFree);
  known_.assign(ledger.nodes_seen(), {});
  for (const auto* entry : ledger.entries()) {
    known_[entry->order] = {kHash(entry->state.node->name), entry};
    slot_of(known_[entry->order].hash) = static_cast<std::uint32_t>(entry->order);
  }
}

std::vector<Candidate> Directory::look_up(const cluster::Ledger& ledger, NodeNames nodes) {
  if (slots_.empty()) rebuild(ledger);
  if (4 * nodes.size() > known_.size()) {
    prefetch(slots_);
    prefetch(known_);
    prefetch(ledger.gists());
  }
  std::vector<Candidate> candidates;
  candidates.reserve(nodes.size());
  for (const std::string_view name : nodes) {
    const std::uint32_t order = slot_of(kHash(name));
    Candidate& candidate = candidates.emplace_back();
    candidate.order = order;
    candidate.entry = order != kFree ? known_[order].entry : nullptr;
  }
  return candidates;
}

}  // namespace slicefit::engine
