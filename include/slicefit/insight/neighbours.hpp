#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "slicefit/insight/options.hpp"

// Noisy neighbours, from latency and the ledger's record in Prometheus. Times are seconds since
// 1970.
namespace slicefit::insight {

class Store;

/// A service's samples on one side of the comparison, as medians.
struct Side {
  std::size_t samples = 0;
  double latency = 0;
  double load = 0;
};

struct Finding {
  std::string pod{};  ///< The one that was slowed, with its namespace.
  std::string workload{};
  std::string measure{};  ///< What its latency is of, in seconds unless the query is the user's.
  std::string suspect{};  ///< A workload.
  std::string suspect_pod{};         ///< The last of its pods on the card.
  std::vector<std::string> alike{};  ///< Other workloads that would explain it about as well.
  std::string node{};
  std::string card{};
  bool when_busy = false;  ///< Else whenever the suspect was on the card.
  std::int64_t first = 0;  ///< Of the slowed samples.
  std::int64_t last = 0;
  double ratio = 1;
  double log10_odds = 0;  ///< Of a slowdown against none.
  Side with{};
  Side without{};

  /// The evidence in a sentence.
  [[nodiscard]] std::string text() const;
};

struct Survey {
  std::size_t sharing_pods = 0;     ///< That had a neighbour on a card known for sure.
  std::size_t services = 0;         ///< Those of them with latency series.
  std::size_t pairs = 0;            ///< Of such a pod and a neighbouring workload.
  std::vector<Finding> findings{};  ///< The greatest slowdown first.
};

/// Looks at the window that ends at `until`.
[[nodiscard]] Survey survey_neighbours(Store& store, const NeighbourOptions& options,
                                       std::int64_t until);

/// The UUIDs of the cards that have been busy or warm past the limits for the last ten minutes.
[[nodiscard]] std::set<std::string> hot_cards(Store& store, const NeighbourOptions& options,
                                              std::int64_t now);

}  // namespace slicefit::insight
