#pragma once

#include <deque>
#include <memory>

#include "slicefit/kube/lease.hpp"
#include "slicefit/kube/reflector.hpp"

#include "world.hpp"

namespace slicefit::simulation {

/// One slicefit for one term. It does in steps what the server's threads do. Dropping it is a
/// crash.
class Replica : public std::enable_shared_from_this<Replica> {
 public:
  enum class Answer : std::uint8_t { unschedulable, error, bound };

  Replica(World& world, const std::string& name);

  void step();
  /// Nothing of it runs until then.
  void freeze(Millis time) { frozen_until_ = world_.now + time; }
  /// Filter, prioritize and bind. `done` is never called if it crashes.
  void schedule(const cluster::Pod& pod, const std::vector<std::string_view>& nodes,
                const std::function<void(Answer)>& done);
  /// Writes a claim's allocation and reservation as a scheduler does. `done` is told if it worked.
  void allocate(const std::string& name, const std::string& node,
                const std::function<void(bool)>& done);
  /// Nothing if it gives no answer.
  [[nodiscard]] std::optional<engine::Victims> preempt(const cluster::Pod& pod,
                                                       const engine::Victims& proposed);

  [[nodiscard]] bool is_frozen() const { return world_.now < frozen_until_; }
  [[nodiscard]] bool is_active() const { return active_; }
  [[nodiscard]] bool is_over() const;
  [[nodiscard]] const engine::Engine& engine() const { return engine_; }

 private:
  void call(const base::HttpRequest& request, const World::OnAnswer& on_answer);
  /// As `call`, if it still holds the Lease.
  void write(const base::HttpRequest& request, const World::OnAnswer& on_answer);
  /// At its next step.
  void later(std::function<void()> job) { inbox_.push_back(std::move(job)); }
  void elect();
  void list();
  void watch();
  void take_in(kube::Change change);
  void wake(const cluster::PodRef& pod);
  void watch_claims();
  void nominate(const engine::Nominate& effect);
  void wake_claims();
  void carry_out(const dra::Chore& chore);
  void settle(const engine::Settle& effect);
  void evict(const engine::Evict& effect, std::size_t from);
  void forecast(const engine::ForecastStarts& effect);
  void plan(const engine::MakePlans& effect);
  /// Catches up with the nodes and the settings.
  void follow_changes();
  void bind(const cluster::PodRef& pod, const std::string& node,
            const std::function<void(Answer)>& done);
  [[nodiscard]] bool may_write() const;
  void run_cycle();

  World& world_;
  std::string name_;
  engine::Engine engine_;
  kube::Elector elector_;
  kube::Reflector reflector_;
  std::deque<std::function<void()>> inbox_;
  Instant frozen_until_{};
  Instant elect_at_{};
  bool active_ = false;
  int changes_seen_ = -1;
  std::string kept_;  ///< As last traced.

  bool listing_ = false;
  Instant listed_{};
  Instant audit_at_ = Instant::max();
  Instant stalled_until_{};
  std::optional<std::size_t> cursor_;  ///< In the server's log, while a watch is open.
  Instant claims_stalled_until_{};
  std::optional<std::size_t> claims_cursor_;
};

}  // namespace slicefit::simulation
