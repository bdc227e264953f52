#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "slicefit/base/shared.hpp"

namespace slicefit::cluster {

/// What a pod says of its gang, and of its own part in it.
struct Membership {
  std::string group{};       ///< The key of the Group that has the last word on the size, if any.
  std::string role{};        ///< Its name in that Group.
  int size = 0;              ///< 0 if only the Group can say.
  bool is_inferred = false;  ///< Nobody has asked for a gang; we go by the kind of workload.
  bool is_remade = false;    ///< Its operator makes a pod again that has been evicted.
  bool is_staged = false;    ///< Its controller may make the next member only once this one runs.
  std::int64_t rank = 0;     ///< Members that are close in this talk the most.

  // Node labels whose value it is to share with others.
  std::string required{};  ///< With all members.
  std::string required_in_set{};
  std::string pod_set{};  ///< The members with which it shares that.
  std::string preferred{};
};

/// The size of a gang whose Group may yet come.
inline constexpr int kUnknownSize = std::numeric_limits<int>::max();

/// Pods that start all together or not at all.
struct Gang {
  std::string name{};  ///< With its namespace; empty for a pod that is in none.
  /// The fewest members with which it runs; under 2 it is no gang. The engine settles it in its own
  /// copy of the pod.
  int size = 0;
  base::Shared<Membership> membership{};  ///< Unset for a pod from a trace.
};

/// An object that gives the size of a gang, such as a PodGroup or a JobSet.
struct Group {
  std::string key{};  ///< Its kind, namespace and name, joined by `/`.
  /// By role, how many pods have to run once that role has come; under "" for all other roles.
  /// Empty for a Group that is gone.
  std::map<std::string, int> sizes{};
  std::set<std::string> preludes{};        ///< The roles that have ended before the others come.
  bool counts_finished = false;            ///< Its sizes go down as members finish.
  std::optional<double> limit_seconds{};   ///< None of its pods runs for longer,
  std::optional<std::int64_t> deadline{};  ///< or past this time, in seconds since 1970.
  std::optional<double> kueue_limit_seconds{};  ///< As in `Timing`.

  bool operator==(const Group&) const = default;
};

}  // namespace slicefit::cluster
