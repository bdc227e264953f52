#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "slicefit/cluster/request.hpp"

namespace slicefit::placement {

/// One kind of GPU work, and how much of it has come lately.
struct Shape {
  std::shared_ptr<const cluster::Request> request;  ///< Has exactly one ask.
  base::Fingerprint type = 0;                       ///< Its `device_type`.
  double weight = 0;
  std::size_t order = 0;  ///< When it was first seen.
};

/// Equal for requests with one ask that differ only in its count, and in CPU and memory.
[[nodiscard]] base::Fingerprint device_type(cluster::Request request);

/// The work to expect, going by the work that came.
struct Forecast {
  std::vector<Shape> shapes{};  ///< Most frequent first.
  /// How many pods leave for each that comes: 0 while a cluster only fills, and 1 in steady churn.
  double turnover = 0;
};

/// What pods have asked for. It is bounded: old demand fades, and the rarest shapes are dropped.
class Demand {
 public:
  /// Counts one pod. Each of its containers that runs to the end and uses a GPU is a shape.
  void observe(const cluster::Request& request);
  void observe_departure(const cluster::Request& request);

  /// Lets the past fade, by the pods that have come since the last call and by how unlike the past
  /// they were. `cards` is the size of the cluster: a larger one has a longer memory.
  void age(std::size_t cards);

  [[nodiscard]] Forecast forecast() const;
  /// How many GPU pods have been counted, without fading.
  [[nodiscard]] std::size_t pods() const { return pods_; }

 private:
  struct Tally {
    Shape shape;
    double fresh = 0;  ///< Pods since `age` was last called.
  };

  [[nodiscard]] std::vector<Shape> ranked() const;
  [[nodiscard]] double surprise() const;

  std::unordered_map<base::Fingerprint, Tally> tallies_;
  std::size_t pods_ = 0;
  std::size_t pods_when_aged_ = 0;
  std::size_t next_order_ = 0;
  double arrivals_ = 0;
  double departures_ = 0;
};

}  // namespace slicefit::placement
