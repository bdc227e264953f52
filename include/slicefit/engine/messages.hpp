#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "slicefit/cluster/holding.hpp"
#include "slicefit/dra/index.hpp"
#include "slicefit/placement/prices.hpp"
#include "slicefit/placement/refusal.hpp"
#include "slicefit/placement/worth.hpp"
#include "slicefit/timing/history.hpp"

namespace slicefit::engine {

using cluster::Instant;

using NodeNames = std::span<const std::string_view>;

/// Nodes are given by their position in the list that was offered.
struct FilterReply {
  std::vector<std::size_t> passed{};
  std::vector<std::pair<std::size_t, placement::Refusal>> refused{};
  std::string
      detail{};  ///< If none passed: what is wrong with the request, or what its model needs.
  std::string error{};  ///< Neither yes nor no: the scheduler is to back off and ask again.
  /// If set, there is no answer yet. Ask again after the next event, or at this time.
  std::optional<Instant> ask_again_by{};
  /// If set, gives what `Engine::prioritize` would for these nodes, for as long as `Engine::stamp`
  /// is `stamp`. It does not use the engine.
  std::function<std::vector<std::size_t>()> rank{};
  std::uint64_t stamp = 0;
};

/// By node, the UIDs of the pods that would be evicted there.
using Victims = std::map<std::string, std::vector<std::string>>;

/// What measurements say to keep pods away from.
struct Avoidance {
  std::set<std::pair<std::string, std::string>> apart{};  ///< Apps that are to share no card.
  std::set<std::string> hot_cards{};                      ///< By UUID. They are the last choice.
};

/// For how long a pod's cards have measured idle, with no gap.
struct Idleness {
  std::chrono::seconds time{};
  std::size_t cards = 0;  ///< How many were measured.
};

/// The Binding to write. The engine must be told what became of it.
struct WriteBinding {
  cluster::PodRef pod{};
  /// The pod's version, as a precondition: once the pod has changed, this write can never land.
  std::string version{};
  std::string node{};
  std::vector<cluster::Device> record{};
  cluster::NodePtr target{};              ///< Null for a node that we do not know.
  std::vector<std::string> containers{};  ///< As in `Pod`.
};

struct AlreadyBound {};
struct UnknownPod {};
struct BindRefused {
  std::string reason;
};

using BindStep = std::variant<WriteBinding, AlreadyBound, UnknownPod, BindRefused>;

enum class WriteResult : std::uint8_t { done, refused, unknown };

/// Effect: change the pod, so that kube-scheduler tries it again.
struct Wake {
  cluster::PodRef pod;
};

/// Effect: set the pod's nominated node, unless the pod has changed. Answer with
/// `Engine::nomination_failed` if the API server takes no such write.
struct Nominate {
  cluster::PodRef pod;
  std::string version;
  std::string node;  ///< Empty to take the nomination back.
};

/// Effect: change a DeviceClass, so that kube-scheduler tries the pods that wait for devices again.
struct WakeClaims {};

/// Effect: learn the fate of a Binding, or of a pod that no watch has shown, by changing the pod
/// and reading it back in one write. Answer with `Engine::settled`.
struct Settle {
  cluster::PodRef pod;
  std::uint64_t attempt = 0;
};

/// Effect: the pod that held this node's lock has gone, so end the lock.
struct Unlock {
  cluster::NodePtr node;
};

/// Effect: leave a Warning event on the pod.
struct Warn {
  cluster::PodRef pod;
  std::string reason;
  std::string message;
};

enum class Cause : std::uint8_t { priority, quota, reclaim, move, broken_gang, time_limit, idle };

[[nodiscard]] std::string_view to_string(Cause cause);

/// One pod that is to leave its place.
struct Eviction {
  cluster::PodRef pod{};
  std::string node{};
  Cause cause = Cause::priority;
  std::string to_node{};  ///< For a move: where its replacement is to go, and on which devices.
  std::vector<cluster::Device> to_devices{};
  std::string gang{};  ///< Set if its whole gang is evicted. Those come one after another.
};

/// Effect: evict all of these, or none if the API server would refuse one.
/// Answer with `Engine::eviction_failed` for each that was not evicted.
struct Evict {
  std::optional<cluster::PodRef> for_pod{};  ///< Nothing if it is for no pod that waits.
  std::string gain{};                        ///< For people: what it makes room for.
  std::vector<Eviction> evictions{};

  /// True if stopping before this one would leave a gang evicted in part.
  [[nodiscard]] bool continues_gang(std::size_t at) const {
    return at > 0 && !evictions[at].gang.empty() && evictions[at].gang == evictions[at - 1].gang;
  }
};

class Scores;

/// The verdicts of recent requests on all nodes, under new prices.
struct Rescored {
  std::shared_ptr<Scores> scores{};
  placement::Weights weights{};
};

/// Effect: learn prices from this snapshot. Answer with `Engine::set_prices`.
struct Reprice {
  placement::Forecast forecast{};
  std::vector<cluster::NodeState> nodes{};
  placement::PricesPtr previous{};
  std::vector<std::size_t> orders{};  ///< Of `nodes`, in the ledger.
  placement::Weights weights{};
  std::vector<std::pair<cluster::Request, int>> recent{};

  [[nodiscard]] placement::PricesPtr solve() const;
  /// Optional: it spares the next call of each shape from scoring every node again.
  [[nodiscard]] Rescored rescore(const placement::PricesPtr& prices) const;
};

/// Nodes to empty of pods with GPUs: the named ones, or else so many, whichever cost fewest moves.
struct NodesToFree {
  std::size_t count = 0;
  std::vector<std::string> names{};
};

/// Why a node cannot be emptied.
struct Blocked {
  std::string node{};
  std::string pod{};  ///< Empty if it is for no single pod.
  std::string reason{};
};

struct PlanResult;

/// What planning has come up with. Nothing has been done about it yet.
struct Plans {
  std::vector<Evict> evictions{};
  std::shared_ptr<const PlanResult> details{};
  std::vector<Blocked> blocked{};
};

/// Long work on a snapshot. It does not use the engine, so run it outside the engine's lock.
template <class Result>
using Deferred = std::function<Result()>;

/// Effect: plan room for waiting jobs. Answer with `Engine::carry_out`.
struct MakePlans {
  Deferred<Plans> run;
};

/// When a waiting job should start, in seconds from the moment of the forecast.
struct ExpectedStart {
  cluster::PodRef pod{};  ///< The one that speaks for the job.
  double seconds = 0;
  double earliest = 0;  ///< Four starts in five lie between these two.
  double latest = 0;
  double uncorrected = 0;  ///< `seconds`, before past forecasts' errors were allowed for.
  timing::Basis basis = timing::Basis::nothing;  ///< Of the end of the last pod in its way.
  std::size_t jobs_before = 0;                   ///< That should start first.
};

struct Starts {
  Instant at{};
  std::map<std::string, ExpectedStart> by_job{};  ///< Without those of which nothing is known.
};

/// Effect: work out when the waiting jobs will start. Answer with `Engine::note_starts`.
struct ForecastStarts {
  Deferred<Starts> run;
};

using Effect = std::variant<Wake, Nominate, WakeClaims, Settle, dra::Chore, Unlock, Warn, Evict,
                            Reprice, MakePlans, ForecastStarts>;

/// What has to outlast a restart, and pods cannot carry.
struct Memory {
  std::map<std::string, double> past_use{};  ///< As `tenancy::PastUse`.
  std::vector<Instant> moves{};              ///< When each move of the last hour was made.
  timing::Records run_times{};
};

}  // namespace slicefit::engine
