#include "directory.hpp"

#include <bit>

#include "prefetch.hpp"

namespace slicefit::engine {

std::uint32_t& Directory::slot_of(const std::string& name) {
  for (std::size_t at = std::hash<std::string>{}(name);; ++at) {
    std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
    if (slot == 0 || known_[slot - 1].name == name) return slot;
  }
}

std::vector<const cluster::Ledger::Entry*> Directory::look_up(const cluster::Ledger& ledger,
                                                              std::span<const std::string> nodes) {
  if (slots_.empty()) {
    known_.clear();
    slots_.resize(std::bit_ceil(3 * ledger.entries().size() + 1));
    for (const auto* entry : ledger.entries()) {
      known_.push_back({entry->state.node->name, entry});
      slot_of(known_.back().name) = static_cast<std::uint32_t>(known_.size());
    }
  }
  if (4 * nodes.size() > known_.size()) {
    prefetch_all(slots_);
    prefetch_all(known_);
  }
  std::vector<const cluster::Ledger::Entry*> entries;
  entries.reserve(nodes.size());
  for (const std::string& node : nodes) {
    const std::uint32_t slot = slot_of(node);
    entries.push_back(slot == 0 ? nullptr : known_[slot - 1].entry);
    if (entries.back() == nullptr) continue;
    __builtin_prefetch(&entries.back()->state.fingerprint, 0, 2);
    __builtin_prefetch(&entries.back()->order, 0, 2);
  }
  return entries;
}

}  // namespace slicefit::engine
