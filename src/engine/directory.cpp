#include "directory.hpp"

#include <bit>

#include "prefetch.hpp"

namespace slicefit::engine {
namespace {

constexpr std::hash<std::string_view> kHash;

}  // namespace

std::uint32_t& Directory::slot_of(std::string_view name, std::size_t hash) {
  for (;; ++hash) {
    std::uint32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == 0) return slot;
    const std::uint32_t begin = known_[slot - 1].name_end;
    if (std::string_view(&names_[begin], known_[slot].name_end - begin) == name) return slot;
  }
}

void Directory::rebuild(const cluster::Ledger& ledger) {
  names_.clear();
  known_ = {{nullptr, Candidate{}.order, 0}};
  slots_.resize(std::bit_ceil(4 * ledger.entries().size() + 1));
  for (const auto* entry : ledger.entries()) {
    const std::string& name = entry->state.node->name;
    slot_of(name, kHash(name)) = static_cast<std::uint32_t>(known_.size());
    names_ += name;
    known_.push_back({entry, static_cast<std::uint32_t>(entry->order),
                      static_cast<std::uint32_t>(names_.size())});
  }
}

std::vector<Candidate> Directory::look_up(const cluster::Ledger& ledger, NodeNames nodes) {
  if (slots_.empty()) rebuild(ledger);
  if (4 * nodes.size() > known_.size()) {
    prefetch_all(slots_);
    prefetch_all(known_);
    prefetch_all(names_);
    prefetch_all(ledger.gists());
  }
  std::vector<Candidate> candidates;
  candidates.reserve(nodes.size());
  for (const std::string_view name : nodes) {
    const Known& known = known_[slot_of(name, kHash(name))];
    candidates.push_back({known.entry, known.order});
  }
  return candidates;
}

}  // namespace slicefit::engine
