#pragma once

#include <string>
#include <vector>

#include "slicefit/engine/messages.hpp"

#include "candidate.hpp"

namespace slicefit::engine {

/// Finds thousands of nodes by name in a few adjacent pages of memory.
class Directory {
 public:
  /// Call it when a node comes or goes.
  void forget() { slots_.clear(); }
  /// One for each name, not judged yet.
  [[nodiscard]] std::vector<Candidate> look_up(const cluster::Ledger& ledger, NodeNames nodes);

 private:
  struct Known {
    const cluster::Ledger::Entry* entry;
    std::uint32_t order;
    std::uint32_t name_end;  ///< In `names_`, where the next one's begins.
  };

  void rebuild(const cluster::Ledger& ledger);
  /// The slot that has the name, or else the free one where it belongs.
  [[nodiscard]] std::uint32_t& slot_of(std::string_view name, std::size_t hash);

  std::string names_;
  std::vector<Known> known_;          ///< The first stands for every unknown node.
  std::vector<std::uint32_t> slots_;  ///< Indices into that; 0 if free.
};

}  // namespace slicefit::engine
