#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "slicefit/engine/engine.hpp"
#include "slicefit/kube/extender.hpp"
#include "slicefit/net/client.hpp"

#include "effects/node_locks.hpp"
#include "reports/metrics.hpp"
#include "worker.hpp"

namespace slicefit::server {

using Clock = std::chrono::steady_clock;

enum class Role : std::uint8_t {
  standby,  ///< Another replica holds the Lease.
  active,
  leaving,  ///< It finishes the binds that are due, and filters no more pods.
};

/// The engine behind its mutex, with the clock that drives it and the threads that carry out its
/// effects. Thread-safe. Nothing slow runs under the mutex: no I/O, JSON, LP or plan.
class Core {
 public:
  /// `api` is null when there is no Kubernetes.
  Core(engine::Options options, net::Client* api, Metrics& metrics);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  /// Runs `use(engine, now)` and then a cycle under the mutex, and gives its result.
  template <class Use>
  auto with(const Use& use) {
    const Turn turn(*this);
    return use(engine_, Clock::now());
  }

  /// The same for a call that changes nothing, so no cycle follows it.
  template <class Read>
  auto read(Read look) {
    const std::scoped_lock lock(mutex_);
    return look(std::as_const(engine_));
  }

  /// The engine's filter, waiting as long as the engine asks, also for its nominations.
  [[nodiscard]] engine::FilterReply filter(const kube::NodesCall& call);

  [[nodiscard]] Role role() const { return role_; }
  void set_role(Role role) { role_ = role; }

  /// Why the settings file as it stands is not in force; empty if it is.
  [[nodiscard]] std::string settings_error();
  void set_settings_error(std::string error);

  /// Only with an `api`.
  [[nodiscard]] NodeLocks& node_locks() { return *node_locks_; }

  /// `save` is called before pods are moved, so that a restart cannot renew the budget. Once this
  /// has returned, the one that it replaces is no longer running.
  void before_moves(std::function<void()> save);

  void wait_for_prices() { pricer_.wait_until_idle(); }

 private:
  /// Holds the mutex, and passes on what the engine came up with before letting go.
  struct Turn {
    explicit Turn(Core& owner) : core(owner), lock(owner.mutex_) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      core.dispatch();
      core.changed_.notify_all();
    }

    Core& core;
    std::unique_lock<std::mutex> lock;
  };

  void dispatch();
  void carry_out(const engine::Evict& effect);
  void wake(const cluster::PodRef& pod, const std::stop_token& stop);
  void nominate(const engine::Nominate& effect, const std::stop_token& stop);
  void settle(const engine::Settle& effect);
  void wake_claims(const std::stop_token& stop);
  void carry_out(const dra::Chore& chore);
  /// Logs a failure, unless the last one of that kind was the same.
  void warn_once(const std::string& kind, const std::string& failure);

  net::Client* api_;
  Metrics& metrics_;
  std::unique_ptr<NodeLocks> node_locks_;
  std::atomic<Role> role_ = Role::active;
  std::mutex mutex_;
  std::condition_variable changed_;
  engine::Engine engine_;
  std::string settings_error_;
  std::uint64_t jobs_ = 0;  ///< Names the effects of which each is a job of its own.
  std::mutex saving_;       ///< Guards the next. Taken before `mutex_`.
  std::function<void()> before_moves_;
  std::mutex warning_;  ///< Guards the next.
  std::map<std::string, std::string> failures_;
  Worker pricer_;
  Worker planner_;
  Worker waker_;
  Worker settler_;
  Worker evictor_;
  Worker claim_writer_;
  Worker nominator_{8};  ///< One write takes several ms.
  std::jthread ticker_;
};

}  // namespace slicefit::server
