#pragma once

#include <bitset>

#include "slicefit/cluster/holding.hpp"
#include "slicefit/dra/devices.hpp"

namespace slicefit::dra {

using cluster::Instant;

/// The UID of the pod that stands for a claim. No real one holds a line break.
[[nodiscard]] inline std::string holder_uid(const std::string& claim_uid) {
  return "\nclaim\n" + claim_uid;
}

/// A write to a claim that has become due.
struct Chore {
  enum class Type : std::uint8_t {
    /// Change the claim and read it back in one write. No allocation that we allowed before can
    /// land after that. Answer with `Index::settled`.
    settle,
    /// Clear its allocation, which no pod has reserved, if it is still of this version.
    clear,
  };

  Type type = Type::settle;
  cluster::PodRef claim{};
  std::int64_t version = 0;
  Instant due{};
};

/// What has become of nodes and pods since they were last joined.
struct Changes {
  std::vector<cluster::NodePtr> nodes{};
  std::vector<cluster::Pod> pods{};
  std::vector<cluster::Pod> holders{};  ///< Each `is_claim`.
  std::vector<std::string> gone{};      ///< The UIDs of such holders.
  /// The scheduler counted a device as taken for a while, and has been given another.
  bool has_swapped = false;
};

/// Joins pods with their claims, so that the rest of slicefit sees ordinary asks and devices. The
/// GPUs of a claim that exactly one pod uses are that pod's. Any other claim holds its own.
/// The streams may come in any order. Not thread-safe.
class Index {
 public:
  /// Gives the caller's latest copy of a pod, joined or not; null if it has none.
  using FindPod = std::function<const cluster::Pod*(const std::string& uid)>;

  explicit Index(FindPod find_pod) : find_pod_(std::move(find_pod)) {}

  /// From now on a pod with claims lacks them until every source has answered.
  void await_lists() { awaits_lists_ = true; }
  void apply(Update update, Instant now);
  /// True once every source has been listed, or found absent.
  [[nodiscard]] bool is_complete() const { return answered_.all(); }
  [[nodiscard]] bool has_listed(Source source) const {
    return listed_[static_cast<std::size_t>(source)];
  }
  [[nodiscard]] bool is_in_use() const { return devices_.any() || !users_.empty(); }
  [[nodiscard]] Devices& devices() { return devices_; }

  /// The pod with the asks and devices of its claims; nothing if it has none. Safe to repeat.
  [[nodiscard]] std::optional<cluster::Pod> join(const cluster::Pod& pod);
  /// The caller has replaced its copy of a pod. Either may be null.
  void note_pod(const cluster::Pod* old, const cluster::Pod* pod);
  /// True if a claim has yet to be allocated, so that a pod may be waiting for devices.
  [[nodiscard]] bool has_waiting_pods() const { return unallocated_ > 0; }
  [[nodiscard]] bool has_changes() const { return has_changes_; }
  [[nodiscard]] Changes take_changes();

  // Allocations on their way to the API server.

  /// Takes in a claim that the watch may not have shown yet. Gives our copy, without results
  /// unless it is known to be allocated.
  const Claim& introduce(const Claim& claim, Instant now);
  /// What we allowed before for this version of the claim in place of the same results, if any.
  [[nodiscard]] const Results* earlier_answer(const Claim& proposed) const;
  /// True if no other claim has these devices, or may be about to.
  [[nodiscard]] bool is_free(const std::string& claim_uid, const Results& results) const;
  /// Counts `results` as the claim's until it shows at a later version than `proposed`.
  void assume(const Claim& proposed, Results results, Instant now);
  [[nodiscard]] bool has_assumptions() const;
  /// The name under which the pod has the claim; nothing if it does not.
  [[nodiscard]] std::optional<std::string> entry_of(const cluster::Pod& pod,
                                                    const std::string& claim_uid) const;

  /// `may_be_bound` is asked about the pods whose allocation would be cleared.
  [[nodiscard]] std::vector<Chore> take_chores(
      Instant now, const std::function<bool(const cluster::Pod&)>& may_be_bound);
  /// `claim` is as the API server had it after the write, or nothing if it is gone.
  void settled(const Chore& chore, std::optional<Claim> claim, Instant now);

 private:
  struct Assumption {
    std::int64_t version = 0;
    Results proposed{};
    Results results{};
    Instant made{};
  };
  struct Entry {
    Claim claim{};
    bool is_watched = false;
    std::vector<Assumption> assumed{};
    Instant changed{};  ///< Or last seen to.
    // Its GPUs. One that its pool no longer publishes stays as it last was.
    std::string node{};
    std::vector<cluster::Device> devices{};  ///< With their requests as containers.
    bool has_holder = false;
    bool was_ours = false;  ///< We have allowed an allocation of it.
  };
  using Named = std::vector<std::pair<std::string, const Entry*>>;

  void put(Claim claim, bool is_watched, Instant now);
  void remove(const std::string& uid);
  /// Enters it in the tables below, or takes it out.
  void file(Entry& entry, bool is_there);
  void touch(const std::string& claim_uid);

  /// With their names in the pod. The entry is null for one that we have not seen.
  [[nodiscard]] Named claims_of(const cluster::Pod& pod) const;
  [[nodiscard]] std::vector<const cluster::Pod*> users_of(const Entry& entry) const;
  [[nodiscard]] bool is_alone_on(const Entry& entry, const std::string& pod_uid) const;
  /// Of the members of a gang that share a claim, one asks for it.
  [[nodiscard]] bool asks_for(const Entry& entry, const cluster::Pod& pod) const;
  void find_devices(Entry& entry) const;
  /// Adds what the claim asks for and has to the pod, and to `claims`.
  void add_claim(const std::string& name, const Entry& entry, cluster::Pod& pod,
                 cluster::Claims& claims);
  [[nodiscard]] cluster::Pod holder_of(const Entry& entry,
                                       const std::vector<const cluster::Pod*>& users);

  FindPod find_pod_;
  Devices devices_;
  bool awaits_lists_ = false;
  std::bitset<kSources> answered_;
  std::bitset<kSources> listed_;

  std::unordered_map<std::string, Entry> claims_;  ///< By UID.
  /// Their UIDs by `NAMESPACE/NAME`, and by the UID of their pod, a space, and their entry.
  std::unordered_map<std::string, std::string> by_name_;
  std::unordered_map<std::string, std::set<std::string>> by_pool_;
  std::unordered_map<std::string, std::set<std::string>>
      users_;                        ///< Pods, by the names of `by_name_`.
  std::set<std::string> unsettled_;  ///< Those that may need a chore.
  std::ptrdiff_t unallocated_ = 0;

  bool has_changes_ = false;
  std::set<std::string> stale_claims_;
  std::set<std::string> stale_pods_;
  std::uint64_t devices_version_ = 0;
  Changes changes_;
};

}  // namespace slicefit::dra
