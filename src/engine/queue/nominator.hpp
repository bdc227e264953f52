#pragma once

#include "queue/admission.hpp"

namespace slicefit::engine {

/// Places the pods that kube-scheduler has yet to try, holds their room, and nominates their nodes.
/// The scheduler tries a nominated node first, and if that passes looks at no other.
///
/// It plans in the scheduler's order, and only while the scheduler waits for the answer to a filter
/// call. So it never holds room against an older pod that the scheduler is working on.
class Nominator {
 public:
  struct Uses {
    ClusterState& cluster;
    const Quotas& quotas;
    Evaluator& evaluator;
    const Queue& queue;
    const Guarantees& guarantees;
    Admission& admission;
  };

  Nominator(const Context& context, const Uses& uses, Effects& effects)
      : context_(context), uses_(uses), effects_(effects) {}

  /// The watch shows the pod, which is not bound.
  void note(const PodState& state);
  /// It is bound or gone.
  void forget(const std::string& uid);
  /// The scheduler has come to the pod. True if it is for the first time. What was planned for the
  /// pod stays held.
  bool note_turn(const cluster::Pod& pod);
  /// Releases the room that was planned for the pod.
  void release(const std::string& uid);
  /// The scheduler has looked at all nodes for the pod, and found these.
  void learn_from(const cluster::Pod& pod, const Offer& offer);

  /// Plans a few pods. Gives the time at which to call it again at the latest, or nothing if the
  /// scheduler should go on. `asked` is when it made its call.
  [[nodiscard]] std::optional<Instant> step(Instant asked);
  /// True if the cluster is large enough, and nominations have not lately been refused.
  [[nodiscard]] bool is_on() const;
  /// True if pods are planned, or wait to be.
  [[nodiscard]] bool is_busy() const { return is_on() && !places_.empty(); }
  void rest();

  void check_invariants() const;

 private:
  /// The scheduler's order: the higher priority first, then the pod that came first.
  using Place = std::tuple<std::int64_t, std::uint64_t, std::string>;
  /// Pods for which the scheduler is taken to rule out the same nodes.
  using Likeness = std::optional<std::string>;

  struct Nomination {
    std::string node{};
    std::string version{};  ///< Of the pod, when it was last written.
    Instant since{};        ///< When it was written, and then when the watch showed it.
  };

  struct Closed {
    std::vector<bool> open{};  ///< As `Member::open`.
    Instant until{};
  };

  enum class Outcome : std::uint8_t {
    planned,
    passed_over,  ///< It will take no room from those behind it.
    blocks,       ///< Only its own turn shows what it takes.
  };

  static constexpr std::size_t kLeastWindow = 32;

  [[nodiscard]] static Place place_of(const PodState& state);
  [[nodiscard]] static Likeness likeness_of(const cluster::Pod& pod);
  [[nodiscard]] bool is_held(const std::string& uid, const std::string& node) const;
  void unplan(std::map<Place, Nomination>::iterator planned);
  void write(const PodState& state, Nomination& nomination);
  [[nodiscard]] Outcome plan(const PodState& state);
  /// True if it has stopped only to keep the step short.
  [[nodiscard]] bool plan_some();
  /// Until when to wait for the scheduler to see the next few nominations.
  [[nodiscard]] Instant review_lead();

  const Context& context_;
  Uses uses_;
  Effects& effects_;

  std::unordered_map<std::string, Place> places_;  ///< Each is in one of the next two.
  std::set<Place> unplanned_;
  std::map<Place, Nomination> planned_;
  std::size_t window_ = kLeastWindow;  ///< How many pods are planned at a time.
  std::optional<Place> blocker_;
  std::map<Likeness, Closed> closed_;
  std::string scheduler_;  ///< Of the last pod with GPUs that was asked about.
  bool in_burst_ = false;  ///< Its pod was planned, or one behind that is.
  Instant last_arrival_{};
  Instant last_landing_{};
  Instant rests_until_{};
};

}  // namespace slicefit::engine
