#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "slicefit/cluster/gang.hpp"
#include "slicefit/cluster/grant.hpp"
#include "slicefit/cluster/request.hpp"

namespace slicefit::cluster {

[[nodiscard]] Device describe(const Card& card, const Ask& ask, const Grant& grant);
[[nodiscard]] std::vector<Device> describe(const Node& node, const Request& request,
                                           std::span<const Grant> grants);

/// The part of the memory that a container sees of the device which is its own to use.
[[nodiscard]] double memory_fraction(const Node& node, const Device& device);

/// The part of its memory that vLLM takes by default.
inline constexpr double kVllmUtilization = 0.9;

struct PodRef {
  std::string uid{};  ///< Opaque.
  std::string ns{};
  std::string name{};

  [[nodiscard]] std::string full_name() const { return ns.empty() ? name : ns + "/" + name; }
  bool operator==(const PodRef&) const = default;
};

/// The LLM that a pod serves, as its annotations give it.
struct Serving {
  std::string model{};
  std::int64_t context = 0;  ///< Tokens; 0 for the model's longest.
  std::int64_t concurrency = 1;
  std::string weights{};    ///< A format; empty for the model's own.
  std::string kv_cache{};   ///< Likewise.
  std::size_t ask = 0;      ///< The one that runs it.
  bool keeps_size = false;  ///< The container states its memory, or asks for all of a card.
  bool needs_nvlink = true;
};

/// What a pod says of how long it runs.
struct Timing {
  std::optional<double> limit_seconds{};        ///< Kubernetes ends it after this,
  std::optional<double> kueue_limit_seconds{};  ///< and Kueue, if that runs, after this.
  double grace_seconds = 0;  ///< How long it may then take to stop, if that is unusually long.
  std::optional<double> expected_seconds{};  ///< Its hint, which may be wrong.
  /// The keys under which its run time is learned: that of its series of jobs, and a looser one.
  std::string workload{};
  std::string family{};
  std::string owner{};          ///< The key of its controller's Group, which may have a limit too.
  std::int64_t start_time = 0;  ///< When its kubelet took it, in seconds since 1970.
  std::string problem{};        ///< Why its hint is ignored.
};

/// The name as a key of `Timing`: printable, and cut to a bounded length that stays unique.
[[nodiscard]] std::string workload_key(std::string_view name);

/// A pod's DRA claims. The reader fills in the first member, and `dra::Index` the rest.
struct Claims {
  struct Entry {
    std::string name{};   ///< In the pod's spec.
    std::string claim{};  ///< The ResourceClaim's name; empty until its template has been used.

    bool operator==(const Entry&) const = default;
  };

  std::vector<Entry> entries{};
  bool is_simulated = false;  ///< It is placed by a shadow, whatever its claims really have.
  bool lacks_one = false;     ///< We have yet to see one of them.
  bool are_all_read = true;   ///< Else only the scheduler knows where they can be met.
  bool is_guess = false;      ///< An ask is looser than its request, which we cannot read.
  bool outlast_it = false;    ///< A pod that is made in its place gets the same GPUs.
  std::string node{};         ///< Where they have been given GPUs.
  std::string note{};         ///< What we do not decide for it, and why.

  bool operator==(const Claims&) const = default;
};

/// What makes a pod again once it has been evicted.
enum class Controller : std::uint8_t { none, job, service };

struct Pod {
  PodRef ref{};
  std::string version{};  ///< The API server's resource version; opaque.
  Request request{};
  std::optional<Policy> policy{};         ///< The pod's own choice, if it made one.
  std::vector<Isolation> isolations{};    ///< Those that it asks for by itself; empty for any.
  std::vector<std::string> containers{};  ///< Of a pod with GPUs: all names, init containers first.
  std::string workload{};                 ///< The UID of its controller, if it has one.
  std::string class_name{};
  std::string team{};
  std::int64_t priority = 0;
  std::int64_t created = 0;  ///< Seconds since 1970.

  // These are read only for pods with GPUs, and for members of a gang.
  std::string scheduler{};
  /// The namespace and name of its Deployment, Job or the like, or else its own. Unlike `workload`,
  /// it outlasts a rollout.
  std::string app{};
  std::shared_ptr<const Serving>
      serving{};  ///< Null once it is bound: its record then has the size.
  Labels labels{};
  base::Shared<Constraints> constraints{};
  Gang gang{};
  Controller controller = Controller::none;
  bool never_preempts = false;
  bool from_kueue = false;
  bool ready = false;
  bool disrupted = false;  ///< It has been evicted or preempted.
  base::Shared<Timing> timing{};
  std::shared_ptr<const Claims> claims{};  ///< Null if it has none.

  std::int64_t started = 0;  ///< When it was bound; 0 if it was born on its node, or has none.

  // Only traces use these five.
  std::uint64_t arrival = 0;  ///< From 1. It orders the pods of one second, even once evicted.
  bool shares_time =
      false;  ///< Its part of a card is one of time too, which no profile is known to give.
  std::optional<std::int64_t> ended{};  ///< When it finished.
  std::string daemon{};                 ///< Its DaemonSet, or its own name if it is a static pod.
  std::vector<std::string> node_models{};  ///< The GPU products that it selects nodes by.

  /// It has a preferred affinity or a soft spread constraint, which kube-scheduler puts first.
  bool has_preferences = false;
  /// Why its GPU request makes no sense; empty if it does. A bound pod counts regardless.
  std::string problem{};

  std::string node{};
  std::string nominated_node{};
  std::vector<Device> devices{};  ///< Its device record, if it carries one made for it.
  bool gated = false;             ///< No scheduler may try it yet.
  bool unschedulable = false;     ///< A scheduler has tried it and given up for now.
  bool lacks_resources = false;   ///< By that scheduler's count, some node was too full for it.
  bool scheduler_failed = false;  ///< Its last try ended in an error, and the next comes by itself.
  bool admitted = false;          ///< Its kubelet has taken it, and so has asked for its devices.
  bool terminating = false;
  bool finished = false;
  bool succeeded = false;
  /// It is the engine's own, and holds room for a member that the controller has yet to make.
  bool is_placeholder = false;
  /// It is the engine's own, and holds the GPUs of a claim that several pods use, or none.
  bool is_claim = false;

  /// Whether its claims are for GPUs shows only once they have been joined.
  [[nodiscard]] bool may_want_gpus() const { return !request.asks.empty() || claims; }
  [[nodiscard]] bool lacks_a_claim() const { return claims && claims->lacks_one; }
  /// True if `devices` are what its claims have been given.
  [[nodiscard]] bool is_allocated() const { return claims && !claims->node.empty(); }
  /// False if only the scheduler can tell which nodes meet its needs.
  [[nodiscard]] bool has_known_needs() const {
    return constraints->complete && (!claims || claims->are_all_read);
  }
  /// An eviction for a request that we cannot read might be in vain.
  [[nodiscard]] bool may_preempt() const {
    return !never_preempts && !(claims && claims->is_guess);
  }
  /// It ends only to be replaced, and its replacement needs that room.
  [[nodiscard]] bool runs_for_good() const {
    return controller == Controller::service || !daemon.empty();
  }
};

}  // namespace slicefit::cluster
