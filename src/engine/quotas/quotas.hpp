#pragma once

#include "reservations/reservations.hpp"
#include "state/cluster_state.hpp"

namespace slicefit::engine {

/// What each team uses, may still take, and is owed.
class Quotas {
 public:
  Quotas(const Context& context, const ClusterState& cluster, const Reservations& reservations)
      : context_(context), cluster_(cluster), reservations_(reservations) {}

  /// With the room that is kept for its preemptions, but for that of one job.
  [[nodiscard]] cluster::TeamUse use_of(const tenancy::Team& team,
                                        const std::string& but_job) const;
  [[nodiscard]] tenancy::Unpromised unpromised_micro(const std::string& but_job) const;
  /// The pods that the pod's rollout is to replace, if they cannot be preempted.
  [[nodiscard]] cluster::Tally replaced_by(const tenancy::PodPolicy& policy) const {
    return policy.revision.is_set() ? cluster_.ledger().replaced_by(*policy.revision)
                                    : cluster::Tally();
  }
  /// It leaves out what the pod itself holds, what is kept for its job, and `freed`.
  [[nodiscard]] tenancy::QuotaLeft left_for(const cluster::Pod& pod,
                                            const tenancy::PodPolicy& policy,
                                            const std::string& job,
                                            const tenancy::TeamCharges& freed = {}) const;

  [[nodiscard]] Rank rank_of(const Job& job) const;
  [[nodiscard]] Requester requester_of(const Job& job) const;
  /// For a job that would start at once, and so may backfill.
  [[nodiscard]] Requester requester_now(const Job& job) const {
    Requester requester = requester_of(job);
    requester.gone_by = seconds_after(context_.now, job.stay_seconds);
    return requester;
  }

  /// Takes in what the teams have used since the last call.
  void age_past_use();
  [[nodiscard]] const tenancy::PastUse& past_use() const { return past_use_; }
  [[nodiscard]] double past_use_of(const std::string& team) const;
  /// It drops the teams that the settings lack.
  void set_past_use(tenancy::PastUse past);

 private:
  /// As `use_of`, and without what the pod holds.
  [[nodiscard]] cluster::TeamUse use_beside(const cluster::Pod& pod, const tenancy::Team& team,
                                            const std::string& job) const;
  /// True if all of the job could lie within the guarantee of this team of its lineage.
  [[nodiscard]] bool is_within(const Job& job, const tenancy::Team& team) const;
  /// In cards, with its past use.
  [[nodiscard]] double recent_use_of(const tenancy::Team& team) const;

  const Context& context_;
  const ClusterState& cluster_;
  const Reservations& reservations_;
  tenancy::PastUse past_use_;
  std::optional<Instant> aged_at_;
};

}  // namespace slicefit::engine
