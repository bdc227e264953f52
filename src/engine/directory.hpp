#pragma once

#include <span>
#include <string>
#include <vector>

#include "slicefit/cluster/ledger.hpp"

namespace slicefit::engine {

/// Finds thousands of nodes by name in a few adjacent pages of memory.
class Directory {
 public:
  /// Call it when a node comes or goes.
  void forget() { slots_.clear(); }
  /// Null for each node that the ledger does not know.
  [[nodiscard]] std::vector<const cluster::Ledger::Entry*> look_up(
      const cluster::Ledger& ledger, std::span<const std::string> nodes);

 private:
  struct Known {
    std::string name;
    const cluster::Ledger::Entry* entry;
  };

  /// The slot that has the name, or else the free one where it belongs.
  [[nodiscard]] std::uint32_t& slot_of(const std::string& name);

  std::vector<Known> known_;
  std::vector<std::uint32_t> slots_;  ///< One more than an index into that; 0 if free.
};

}  // namespace slicefit::engine
