#pragma once

#include "queue/offers.hpp"

namespace slicefit::engine {

/// The waiting jobs, and their order. Pods go in and out, and `refresh` makes jobs of them.
class Queue {
 public:
  /// Jobs that are alike in all that the queue sees. If the oldest gets no room, none does.
  struct Class {
    std::map<Age, JobPtr> jobs{};

    // Admission's notes, on its last try.
    bool over_quota = true;
    std::optional<int> level{};
    bool is_vetted = false;  ///< Planning has looked whether it could ever start.

    [[nodiscard]] const JobPtr& head() const { return jobs.begin()->second; }
  };
  using Classes = std::unordered_map<base::Fingerprint, Class>;
  struct Askers {
    cluster::Request gpus{};
    std::map<base::Fingerprint, cluster::Host>
        classes{};  ///< With the least else that it asks for.
  };

  Queue(const Context& context, ClusterState& cluster, const RunTimes& run_times,
        const Quotas& quotas, Evaluator& evaluator)
      : context_(context),
        cluster_(cluster),
        run_times_(run_times),
        quotas_(quotas),
        evaluator_(evaluator) {}

  // Pods.

  /// `checked` says that it has just been found not to fit. A pod keeps the time of its first wait.
  void add(const std::string& uid, std::optional<Offer> offer, bool checked);
  /// For a pod that was taken out: it waits again as before.
  void put_back(const std::string& uid);
  /// The same for one that did not come for the room that was held on this node.
  void put_back_in_doubt(const std::string& uid, std::size_t order, Offer offer);
  /// It has room now, or has been sent to ask for it.
  void take_out(const std::string& uid);
  /// It is bound or gone.
  void forget(const std::string& uid);
  /// The pod has changed.
  void update(const std::string& uid);
  /// If the pod waits, it may now fit anywhere.
  void renew(const std::string& uid);
  /// Something has changed that bears on these pods, which may now fit anywhere.
  void update_if(const std::function<bool(const cluster::Pod&)>& is_affected);
  /// Something has changed in the gang besides its waiting pods.
  void update_gang(const std::string& gang);
  /// Notes where we vetoed the pod's preemption. Any room there may make one work.
  void set_vetoes(const std::string& uid, std::set<std::size_t> orders);
  /// The pods with a veto on one of these nodes, which are then free of vetoes.
  [[nodiscard]] std::vector<std::string> take_vetoed(const std::vector<std::size_t>& orders);

  /// Brings the jobs up to date. What follows reads them as they were at its last call.
  void refresh();
  [[nodiscard]] Instant next_deadline() const {
    return doubts_.empty() ? kNever : doubts_.begin()->first;
  }

  // Jobs.

  [[nodiscard]] bool contains(const std::string& uid) const;
  /// True if room has been held for the pod in vain.
  [[nodiscard]] bool is_doubted(const std::string& uid) const {
    return waits_.contains(uid) && waits_.at(uid).offers.has_strikes();
  }
  [[nodiscard]] std::size_t pods() const { return pods_; }
  /// Counts the times that a pod has begun to wait.
  [[nodiscard]] std::uint64_t arrivals() const { return arrivals_; }
  /// Null unless it waits.
  [[nodiscard]] JobPtr job(const std::string& id) const;
  [[nodiscard]] JobPtr job_of(const std::string& uid) const;
  /// The pod as a job of its own, whether or not it waits.
  [[nodiscard]] JobPtr as_lone_job(const cluster::Pod& pod) const;
  /// In their order.
  [[nodiscard]] std::vector<std::pair<Rank, JobPtr>> jobs() const;

  [[nodiscard]] Classes& classes() { return classes_; }
  /// Nothing unless the job waits.
  [[nodiscard]] std::optional<base::Fingerprint> class_of(const std::string& id) const;
  /// The classes that may fit anywhere. The others can fit only where room has been freed.
  [[nodiscard]] std::set<base::Fingerprint>& unchecked() { return unchecked_; }
  /// Gives the job a class of its own, since room is kept for it alone.
  void set_apart(const std::string& id);
  /// Those set apart that have left, or are no longer what they were.
  [[nodiscard]] std::set<std::string> take_changed_jobs() {
    return std::exchange(changed_jobs_, {});
  }
  /// The classes whose head has changed, and those that have gone.
  [[nodiscard]] std::set<base::Fingerprint> take_news() { return std::exchange(news_, {}); }
  /// The classes by the GPUs that a member of theirs asks for, with no CPU or memory.
  [[nodiscard]] const std::map<base::Fingerprint, Askers>& by_gpus() const { return by_gpus_; }

  void check_invariants() const;

 private:
  struct Wait {
    Instant since{};
    Offers offers{};
    MemberPtr member{};  ///< Null while it is taken out.
    std::string job{};
  };
  struct Record {
    std::set<std::string> pods{};
    JobPtr job{};
    base::Fingerprint job_class = 0;
    bool apart = false;
  };

  void enter(const std::string& uid, bool checked);
  [[nodiscard]] Member member_of(const PodState& state) const;
  [[nodiscard]] MemberPtr describe(const PodState& state, Offers& offers) const;
  [[nodiscard]] JobPtr build(const std::string& id, const std::set<std::string>& uids) const;
  /// Sets its stay, and moves its age by its run time.
  void apply_run_time(Job& job) const;
  /// Enters the class of which this is a job in `by_gpus_`, or takes it out.
  void index(base::Fingerprint key, const Job& job, bool enters);
  void rebuild(const std::string& id, bool checked);

  const Context& context_;
  ClusterState& cluster_;
  const RunTimes& run_times_;
  const Quotas& quotas_;
  Evaluator& evaluator_;
  std::unordered_map<std::string, Wait> waits_;
  std::size_t pods_ = 0;
  std::uint64_t arrivals_ = 0;
  std::unordered_map<std::string, Record> records_;  ///< By job.
  Classes classes_;
  std::set<base::Fingerprint> unchecked_;
  std::map<std::string, bool> outdated_;  ///< By job: true if it is known not to fit.
  std::set<std::string> changed_jobs_;
  std::set<base::Fingerprint> news_;
  std::map<base::Fingerprint, Askers> by_gpus_;
  std::map<std::string, std::set<std::size_t>> vetoes_;
  std::set<std::pair<Instant, std::string>> doubts_;  ///< When each pod's ends.
  std::uint64_t kinds_version_ = 0;
  std::uint64_t trees_version_ = 0;
};

}  // namespace slicefit::engine
