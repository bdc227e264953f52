#include "evaluate/directory.hpp"

#include <bit>
#include <cstring>

#include "evaluate/prefetch.hpp"

namespace slicefit::engine {
namespace {

/// A word at a time, the last overlapping the one before. It is inlined, which std::hash is not.
std::size_t hash_of_name(std::string_view name) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  base::Hasher hasher;
  if (name.size() < kWord) return hasher.add(name).value();
  for (std::size_t from = 0; from < name.size(); from += kWord) {
    std::uint64_t word = 0;
    std::memcpy(&word, &name[std::min(from, name.size() - kWord)], kWord);
    hasher.add(word);
  }
  return hasher.add(name.size()).value();
}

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
    known_[entry->order] = {hash_of_name(entry->state.node->name), entry};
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
    const std::uint32_t order = slot_of(hash_of_name(name));
    Candidate& candidate = candidates.emplace_back();
    candidate.order = order;
    candidate.entry = order != kFree ? known_[order].entry : nullptr;
  }
  return candidates;
}

}  // namespace slicefit::engine
