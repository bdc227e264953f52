#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "slicefit/cluster/holding.hpp"
#include "slicefit/placement/place.hpp"
#include "slicefit/placement/prices.hpp"
#include "slicefit/tenancy/tenancy.hpp"

// Copies of the engine's state, for reports that are put together outside its lock.
namespace slicefit::engine {

struct TenantView {
  cluster::PodRef pod;
  cluster::HoldState state = cluster::HoldState::bound;
  cluster::Seat seat;
};

struct NodeView {
  cluster::NodeState state;
  std::vector<TenantView> tenants;  ///< The pods that hold GPUs.
};

struct TeamView {
  tenancy::Team team;
  std::int64_t used_micro = 0;
};

struct Snapshot {
  bool ready = false;
  std::vector<NodeView> nodes{};  ///< Those with GPUs, or with a reason to have none.
  std::vector<TeamView> teams{};
  std::size_t waiting_pods = 0;
  std::size_t demand_pods = 0;
  placement::PricesPtr prices{};
};

struct NodeVerdict {
  cluster::NodeState state;
  placement::Outcome outcome;
  std::vector<cluster::Device> devices{};  ///< What the pod would get there.
  bool crowded = false;  ///< It comes last, since the pod's replicas are to span more nodes.
};

struct Explanation {
  cluster::Pod pod{};
  std::optional<TeamView> team{};
  std::optional<TenantView> holding{};
  std::string node{};              ///< Where the holding is.
  std::size_t queue_position = 0;  ///< From 1, by priority and then age; 0 if it does not wait.
  std::size_t waiting_pods = 0;
  std::string bind_error{};          ///< Why its last bind failed.
  std::vector<NodeVerdict> nodes{};  ///< Best first, refusals last. Empty once it is bound.
};

}  // namespace slicefit::engine
