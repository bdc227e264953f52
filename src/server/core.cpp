#include "core.hpp"

#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/kube/api.hpp"
#include "slicefit/kube/dra.hpp"
#include "slicefit/net/event.hpp"

#include "effects/evictor.hpp"

namespace slicefit::server {
namespace {

using namespace std::chrono_literals;
using engine::Engine;
using engine::Instant;

constexpr auto kTick = 50ms;
constexpr auto kWriteTimeout = 10s;
constexpr int kTries = 5;
/// Each makes the scheduler try all pods that wait for devices, which is slow work for it.
constexpr auto kBetweenClaimWakes = 100ms;

std::string fresh_stamp() {
  return std::to_string(std::chrono::system_clock::now().time_since_epoch().count());
}

base::HttpResponse send_patiently(net::Client& api, const base::HttpRequest& request,
                                  const std::stop_token& stop) {
  for (int tries = 1;; ++tries) {
    base::HttpResponse response = api.send(request, kWriteTimeout);
    const bool passing = response.status == 0 || response.status == 429 || response.status >= 500;
    if (!passing || tries == kTries || !pause(stop, tries * 500ms)) return response;
  }
}

}  // namespace

Core::Core(engine::Options options, net::Client* api, Metrics& metrics)
    : api_(api),
      metrics_(metrics),
      node_locks_(api != nullptr ? std::make_unique<NodeLocks>(*api) : nullptr),
      engine_(std::move(options)),
      ticker_([this](const std::stop_token& stop) {
        while (pause(stop, kTick)) {
          with([](Engine& engine, Instant now) {
            engine.set_wall_clock(wall_seconds(), now);
            engine.tick(now);
            engine.refresh_prices(now);
          });
        }
      }) {
  with([](Engine& engine, Instant now) { engine.set_wall_clock(wall_seconds(), now); });
}

Core::~Core() {
  // Each thread posts to the others' queues, so all have to end before any queue goes.
  ticker_ = {};
  for (Worker* worker :
       {&pricer_, &planner_, &waker_, &settler_, &evictor_, &claim_writer_, &nominator_})
    worker->stop();
}

engine::FilterReply Core::filter(const kube::NodesCall& call) {
  const Instant asked = Clock::now();
  Turn turn(*this);
  const auto wait_until = [&](Instant until) {
    dispatch();
    changed_.wait_until(turn.lock, until);
  };
  engine::FilterReply reply;
  for (;; wait_until(*reply.ask_again_by)) {
    if (role_ != Role::active)
      return {.error = role_ == Role::standby ? "this slicefit is on standby"
                                              : "this slicefit is stopping"};
    reply = engine_.filter(call.pod, call.nodes, asked, Clock::now());
    if (!reply.ask_again_by) break;
  }
  while (api_ != nullptr && reply.passed.size() == 1) {
    const std::optional<Instant> until = engine_.nominate_next(asked, Clock::now());
    if (!until) break;
    wait_until(*until);
  }
  return reply;
}

std::string Core::settings_error() {
  const std::scoped_lock lock(mutex_);
  return settings_error_;
}

void Core::set_settings_error(std::string error) {
  const std::scoped_lock lock(mutex_);
  settings_error_ = std::move(error);
}

void Core::dispatch() {
  for (engine::Effect& effect : engine_.run_cycle()) {
    if (auto* reprice = std::get_if<engine::Reprice>(&effect)) {
      pricer_.post({}, [this, snapshot = std::move(*reprice)](const std::stop_token&) {
        auto prices = snapshot.solve();
        const engine::Rescored rescored = snapshot.rescore(prices);
        with([&](Engine& engine, Instant) { engine.set_prices(std::move(prices), rescored); });
      });
    } else if (auto* to_plan = std::get_if<engine::MakePlans>(&effect)) {
      planner_.post({}, [this, run = std::move(to_plan->run)](const std::stop_token&) mutable {
        const engine::Plans plans = std::exchange(run, {})();
        with([&](Engine& engine, Instant now) { engine.carry_out(plans, now); });
      });
    } else if (auto* starts = std::get_if<engine::ForecastStarts>(&effect)) {
      pricer_.post("starts", [this, run = std::move(starts->run)](const std::stop_token&) mutable {
        const engine::Starts found = std::exchange(run, {})();
        with([&](Engine& engine, Instant) { engine.note_starts(found); });
      });
    } else if (api_ == nullptr) {
      continue;
    } else if (const auto* to_wake = std::get_if<engine::Wake>(&effect)) {
      waker_.post(to_wake->pod.uid,
                  [this, pod = to_wake->pod](const auto& stop) { wake(pod, stop); });
    } else if (auto* to_nominate = std::get_if<engine::Nominate>(&effect)) {
      nominator_.post(std::to_string(++jobs_), [this, job = std::move(*to_nominate)](
                                                   const auto& stop) { nominate(job, stop); });
    } else if (std::holds_alternative<engine::WakeClaims>(effect)) {
      claim_writer_.post("wake", [this](const auto& stop) { wake_claims(stop); });
    } else if (const auto* chore = std::get_if<dra::Chore>(&effect)) {
      claim_writer_.post(chore->claim.uid, [this, job = *chore](const auto&) { carry_out(job); });
    } else if (const auto* to_settle = std::get_if<engine::Settle>(&effect)) {
      settler_.post(to_settle->pod.uid, [this, job = *to_settle](const auto&) { settle(job); });
    } else if (auto* to_evict = std::get_if<engine::Evict>(&effect)) {
      evictor_.post(std::to_string(++jobs_),
                    [this, job = std::move(*to_evict)](const auto&) { carry_out(job); });
    } else if (const auto* to_warn = std::get_if<engine::Warn>(&effect)) {
      waker_.post(to_warn->reason + "/" + to_warn->pod.uid, [this, job = *to_warn](const auto&) {
        net::leave_event(*api_, {"", job.pod, job.reason, job.message, "slicefit"}, kWriteTimeout);
      });
    } else if (const auto* to_unlock = std::get_if<engine::Unlock>(&effect)) {
      waker_.post("node/" + to_unlock->node->name,
                  [this, node = to_unlock->node](const auto&) { node_locks_->tidy(*node); });
    }
  }
}

void Core::before_moves(std::function<void()> save) {
  const std::scoped_lock lock(saving_);
  before_moves_ = std::move(save);
}

void Core::carry_out(const engine::Evict& effect) {
  if (effect.evictions.front().cause == engine::Cause::move) {
    const std::scoped_lock lock(saving_);
    if (before_moves_) before_moves_();
  }
  evict(effect, *this, *api_, metrics_);
}

void Core::wake(const cluster::PodRef& pod, const std::stop_token& stop) {
  const auto response = send_patiently(*api_, kube::touch_pod_request(pod, fresh_stamp()), stop);
  if (response.status == 404) return;
  metrics_.count(Metrics::Counter::wakes, response.ok() ? "done" : "failed");
  if (!response.ok())
    spdlog::warn("cannot wake pod {}: {}", pod.full_name(), kube::failure_of(response));
}

void Core::nominate(const engine::Nominate& effect, const std::stop_token& stop) {
  if (!read([&](const Engine& engine) { return engine.is_wanted(effect); })) return;
  const base::HttpRequest request = kube::nomination_request(effect);
  const bool withdraws = effect.node.empty();
  const auto response =
      withdraws ? send_patiently(*api_, request, stop) : api_->send(request, kWriteTimeout);
  if (response.status == 404 || response.status == 409)
    return metrics_.count(Metrics::Counter::nominations, "outdated");
  const char* done = withdraws ? "withdrawn" : "done";
  metrics_.count(Metrics::Counter::nominations, response.ok() ? done : "failed");
  if (response.ok()) return;
  // The server's own message names the pod.
  warn_once("nominate pods, so bursts are scheduled more slowly",
            response.status == 0 ? kube::failure_of(response)
                                 : "HTTP " + std::to_string(response.status) + " on pods/status");
  with([](Engine& engine, Instant now) { engine.nomination_failed(now); });
}

void Core::warn_once(const std::string& kind, const std::string& failure) {
  const std::scoped_lock lock(warning_);
  if (std::exchange(failures_[kind], failure) != failure && !failure.empty())
    spdlog::warn("cannot {}: {}", kind, failure);
}

void Core::wake_claims(const std::stop_token& stop) {
  const auto response = send_patiently(*api_, kube::wake_claims_request(fresh_stamp()), stop);
  metrics_.count(Metrics::Counter::wakes, response.ok() ? "done" : "failed");
  warn_once("wake the pods that wait for devices", response.ok() ? "" : kube::failure_of(response));
  pause(stop, kBetweenClaimWakes);
}

void Core::carry_out(const dra::Chore& chore) {
  const auto response = api_->send(kube::chore_request(chore, fresh_stamp()), kWriteTimeout);
  const bool settles = chore.type == dra::Chore::Type::settle;
  const char* kind =
      settles ? "learn whether a claim was allocated" : "clear a claim that no pod has reserved";
  if (!response.ok() && response.status != 404 && response.status != 409)
    return warn_once(kind, kube::failure_of(response));
  if (!settles && response.ok()) metrics_.count(Metrics::Counter::allocations, "cleared");
  if (!settles || response.status == 409) return;
  try {
    kube::NodeContext context;
    std::optional<dra::Claim> claim;
    if (response.ok())
      claim = std::get<dra::Claim>(kube::parse_dra(dra::Source::claims, response.body, context));
    with([&](Engine& engine, Instant now) { engine.settled(chore, std::move(claim), now); });
  } catch (const base::InputError& error) {
    warn_once(kind, error.what());
  }
}

void Core::settle(const engine::Settle& effect) {
  const auto response =
      api_->send(kube::touch_pod_request(effect.pod, fresh_stamp()), kWriteTimeout);
  std::optional<cluster::Pod> pod;
  try {
    if (response.ok()) {
      pod = kube::parse_pod(response.body);
    } else if (response.status != 404) {
      throw base::InputError(kube::failure_of(response));
    }
  } catch (const base::InputError& error) {
    // The engine asks again for as long as it does not know.
    spdlog::warn("cannot learn whether pod {} was bound: {}", effect.pod.full_name(), error.what());
    return;
  }
  with([&](Engine& engine, Instant now) { engine.settled(effect, pod, now); });
}

}  // namespace slicefit::server
