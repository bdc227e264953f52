#include "directory.hpp"

#include <algorithm>
#include <bit>

#include "warm.hpp"

namespace slicefit::engine {
namespace {

/// Never 0, which marks a free slot.
std::size_t hash_of(std::string_view name) {
  return std::max<std::size_t>(1, std::hash<std::string_view>{}(name));
}

}  // namespace

Directory::Slot& Directory::slot_of(std::size_t hash) {
  for (std::size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.hash == hash || slot.hash == 0) return slot;
  }
}

void Directory::rebuild(const cluster::Ledger& ledger) {
  slots_.resize(std::bit_ceil(3 * ledger.entries().size() + 1));
  entries_.assign(ledger.nodes_seen(), nullptr);
  for (const auto* entry : ledger.entries()) {
    const std::size_t hash = hash_of(entry->state.node->name);
    slot_of(hash) = {hash, entry->order};
    entries_[entry->order] = entry;
  }
}

std::vector<Candidate> Directory::look_up(const cluster::Ledger& ledger, NodeNames nodes) {
  if (slots_.empty()) rebuild(ledger);
  if (4 * nodes.size() > entries_.size()) {
    warm(slots_);
    warm(entries_);
    warm(ledger.gists());
  }
  std::vector<Candidate> candidates;
  candidates.reserve(nodes.size());
  for (const std::string_view name : nodes) {
    const Slot& slot = slot_of(hash_of(name));
    Candidate& candidate = candidates.emplace_back();
    candidate.order = static_cast<std::uint32_t>(slot.order);
    candidate.entry = slot.hash != 0 ? entries_[slot.order] : nullptr;
  }
  return candidates;
}

}  // namespace slicefit::engine
