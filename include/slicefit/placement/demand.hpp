#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "slicefit/cluster/request.hpp"

namespace slicefit::placement {

/// One kind of GPU work, and how much of it has come lately.
struct Shape {
  cluster::Request request;  ///< Has exactly one ask.
  double weight = 0;
  std::size_t order = 0;  ///< When it was first seen.
};

/// What pods have asked for. It is bounded: old demand fades, and the rarest shapes are dropped.
class Demand {
 public:
  /// Counts one pod. Each of its containers that runs to the end and uses a GPU is a shape.
  void observe(const cluster::Request& request);

  /// The shapes, most frequent first.
  [[nodiscard]] std::vector<Shape> shapes() const;
  /// How many GPU pods have been counted, without fading.
  [[nodiscard]] std::size_t pods() const { return pods_; }

 private:
  void trim();

  std::map<base::Fingerprint, Shape> shapes_;
  std::size_t pods_ = 0;
  std::size_t next_order_ = 0;
};

}  // namespace slicefit::placement
