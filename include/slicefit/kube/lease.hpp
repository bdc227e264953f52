#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "slicefit/base/http.hpp"
#include "slicefit/kube/namespaced_name.hpp"

namespace slicefit::kube {

/// How long others wait for a Lease that has stopped changing.
inline constexpr std::chrono::seconds kLeaseDuration{15};
/// How long its holder may begin writes after it last asked to renew it. A Binding has 4 s, and so
/// ends before anyone else takes over.
inline constexpr std::chrono::seconds kRenewDeadline{10};

struct LeaseOptions {
  NamespacedName lease{};
  std::string host{};    ///< The name that this replica's pod has for itself.
  std::string unique{};  ///< Tells this term from any other on that host.
  /// The Lease of the kube-scheduler replicas, in the same namespace. If it is named, only the
  /// replica on the host that holds that one contends.
  std::string scheduler_lease{};
};

/// One replica's bid for one term of leadership. It says which call to make next and digests the
/// answers; the caller does the I/O. Expiry goes by the local clock alone.
class Elector {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  explicit Elector(LeaseOptions options);

  /// `wall` is in seconds since 1970, and is written for people to read.
  [[nodiscard]] base::HttpRequest next_request(std::int64_t wall) const;
  /// `sent` is no later than when the request left. Gives how long to wait before the next.
  [[nodiscard]] std::chrono::milliseconds on_response(const base::HttpResponse& response,
                                                      Instant sent, Instant now);

  /// Until when it may write; in the past unless it leads.
  [[nodiscard]] Instant deadline() const { return deadline_; }
  /// True once a term has begun and run out. It never leads again, since others may have led since.
  [[nodiscard]] bool is_over(Instant now) const { return has_led_ && now >= deadline_; }
  /// True if it leads, but the active scheduler is now on another host.
  [[nodiscard]] bool should_yield() const { return has_led_ && scheduler_elsewhere_; }
  /// The last one seen; empty if there is none.
  [[nodiscard]] const std::string& holder() const { return holder_; }

  /// Frees the Lease for the next replica at once. Nothing unless it is this one's.
  [[nodiscard]] std::optional<base::HttpRequest> release_request(std::int64_t wall) const;

 private:
  enum class Step : std::uint8_t { read_scheduler, read, write };

  [[nodiscard]] std::string identity() const { return options_.host + "_" + options_.unique; }
  [[nodiscard]] base::HttpRequest write_request(const std::string& holder, std::int64_t wall) const;
  void observe(const base::HttpResponse& response, Instant now);
  [[nodiscard]] std::chrono::milliseconds end_round();

  LeaseOptions options_;
  Step step_ = Step::read;
  bool scheduler_here_ = false;
  bool scheduler_elsewhere_ = false;

  std::string holder_;
  std::string version_;  ///< Empty if there is no Lease.
  std::string acquired_;
  std::int64_t transitions_ = 0;
  Instant expires_{};

  bool has_led_ = false;
  Instant deadline_ = Instant::min();
};

}  // namespace slicefit::kube
