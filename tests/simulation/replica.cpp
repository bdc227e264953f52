#include "replica.hpp"

#include "slicefit/kube/api.hpp"
#include "slicefit/kube/intake.hpp"

#include "claims.hpp"
#include "platform.hpp"

namespace slicefit::simulation {

using namespace std::chrono_literals;
using base::HttpResponse;

Replica::Replica(World& world, const std::string& name)
    : world_(world),
      name_(name),
      engine_(world.options),
      elector_({{"ns", "lease"}, "host", name}),
      reflector_(kube::Kind::pods, std::make_shared<hardware::Catalogue>()) {
  engine_.set_wall_clock(0, Instant());
  if (!world.has_claims) return;
  engine_.await_optional_lists();
  engine_.set_budgets({});
  engine_.put_volumes({}, true);
}

bool Replica::is_over() const {
  // The server notices at its next look, and only then stops its threads.
  return elector_.is_over(world_.now) && !is_frozen() && inbox_.empty();
}

void Replica::call(const base::HttpRequest& request, const World::OnAnswer& on_answer) {
  world_.send(request, [alive = weak_from_this(), on_answer](const HttpResponse& response) {
    if (const auto self = alive.lock()) self->later([on_answer, response] { on_answer(response); });
  });
}

bool Replica::may_write() const {
  return world_.now < elector_.deadline() || world_.bug == Bug::writes_past_deadline;
}

void Replica::write(const base::HttpRequest& request, const World::OnAnswer& on_answer) {
  if (may_write()) return call(request, on_answer);
  on_answer({.sent = false});
}

void Replica::elect() {
  elect_at_ = Instant::max();
  call(elector_.next_request(0), [this, sent = world_.now](const HttpResponse& response) {
    elect_at_ = world_.now + elector_.on_response(response, sent, world_.now);
    if (active_ || world_.now >= elector_.deadline()) return;
    world_.say(name_ + " leads");
    active_ = true;
    ++world_.outcome.terms;
    follow_changes();
    if (world_.bug == Bug::serves_before_listing) engine_.replace_pods({}, world_.now, world_.now);
  });
}

void Replica::follow_changes() {
  if (std::exchange(changes_seen_, world_.changes) == world_.changes) return;
  world_.has_claims ? publish(world_, engine_) : engine_.replace_nodes(world_.nodes);
  engine_.configure(world_.options);
  run_cycle();
}

void Replica::take_in(kube::Change change) {
  if (world_.bug == Bug::ignores_missed_deletes && engine_.ready()) change.uids.reset();
  take_in_pods(engine_, change, listed_, world_.now);
  run_cycle();
}

void Replica::list() {
  listing_ = true;
  if (reflector_.at_first_page()) listed_ = world_.now;
  call({.path = reflector_.next_path(60s)}, [this](const HttpResponse& response) {
    listing_ = false;
    if (!response.ok()) return reflector_.on_failure(response.status);
    if (auto change = reflector_.on_page(response.body)) take_in(std::move(*change));
    if (!reflector_.watching()) return;
    world_.say(name_ + " has listed");
    if (world_.loses_events && world_.bug != Bug::never_audits) audit_at_ = world_.now + 30s;
  });
}

void Replica::watch() {
  if (world_.fault(4)) stalled_until_ = world_.now + Millis(world_.below(20'000));
  if (world_.fault(10)) cursor_.reset();
  if (world_.now < stalled_until_) return;
  if (!cursor_) {
    cursor_ = std::stoul(parameter(reflector_.next_path(60s), "resourceVersion"));
    if (!world_.api.keeps(*cursor_))
      std::ignore = reflector_.on_event(R"({"type":"ERROR","object":{"code":410}})");
  }
  const auto& log = world_.api.log();
  const bool has_news = *cursor_ < log.size();
  for (; reflector_.watching() && *cursor_ < log.size(); ++*cursor_) {
    if (world_.loses_events && world_.fault(150) && log[*cursor_].type == "DELETED") continue;
    if (world_.fault(20)) *cursor_ -= std::min<std::size_t>(*cursor_, world_.below(5));
    const ApiServer::Event& event = log[*cursor_];
    if (auto change = reflector_.on_event(
            fmt::format(R"({{"type":"{}","object":{}}})", event.type, event.object)))
      take_in(std::move(*change));
  }
  if (reflector_.watching() && has_news) {
    std::ignore = reflector_.on_event(fmt::format(
        R"({{"type":"BOOKMARK","object":{{"metadata":{{"resourceVersion":"{}"}}}}}})", log.size()));
  }
  if (world_.now >= audit_at_) reflector_.audit();
  if (!reflector_.watching()) cursor_.reset();
}

void Replica::wake(const cluster::PodRef& pod) {
  write(kube::touch_pod_request(pod, std::to_string(world_.api.log().size())),
        [this, pod](const HttpResponse& response) {
          if (!response.ok() && response.status != 404 && response.sent) wake(pod);
        });
}

void Replica::nominate(const engine::Nominate& effect) {
  if (!engine_.is_wanted(effect)) return;
  write(kube::nomination_request(effect), [this, effect](const HttpResponse& response) {
    if (response.ok() || response.status == 404 || response.status == 409 || !response.sent) return;
    effect.node.empty() ? nominate(effect) : engine_.nomination_failed(world_.now);
  });
}

void Replica::settle(const engine::Settle& effect) {
  write(kube::touch_pod_request(effect.pod, "settle"),
        [this, effect](const HttpResponse& response) {
          if (response.ok()) engine_.settled(effect, kube::parse_pod(response.body), world_.now);
          if (response.status == 404) engine_.settled(effect, std::nullopt, world_.now);
        });
}

void Replica::evict(const engine::Evict& effect, std::size_t from) {
  const auto give_up = [this, effect, from](bool was_refused) {
    for (std::size_t at = from; at < effect.evictions.size(); ++at)
      engine_.eviction_failed(effect.evictions[at].pod.uid, was_refused && at == from);
  };
  if (from == effect.evictions.size()) return;
  if (!effect.continues_gang(from) && !engine_.is_wanted(effect))
    return later([=] { give_up(false); });
  const engine::Eviction& eviction = effect.evictions[from];
  world_.say(fmt::format("{} evicts {} for {} ({})", name_, eviction.pod.name, effect.gain,
                         to_string(eviction.cause)));
  const cluster::Pod* pod = world_.api.find(eviction.pod.name);
  if (eviction.cause == engine::Cause::time_limit && pod != nullptr && pod->ref == eviction.pod &&
      world_.now < Instant(std::chrono::seconds(pod->started)) + kMaxRunTime)
    world_.outcome.violation = pod->ref.name + " is evicted before its limit";
  if (eviction.cause == engine::Cause::idle && pod != nullptr && pod->ref == eviction.pod &&
      (pod->class_name != "notebook" ||
       world_.now < Instant(std::chrono::seconds(pod->started)) + kIdleAfter))
    world_.outcome.violation = pod->ref.name + " is evicted as idle, and cannot be";
  write(kube::eviction_request(eviction.pod, false), [=, this](const HttpResponse& response) {
    if (response.ok() || response.status == 404) return evict(effect, from + 1);
    later([=] { give_up(true); });
  });
}

void Replica::plan(const engine::MakePlans& effect) {
  // The cluster moves on while a plan is made.
  world_.after(Millis(world_.fault(200) ? world_.below(3'000) : 0), [alive = weak_from_this(),
                                                                     run = effect.run] {
    if (const auto self = alive.lock())
      self->later([own = self.get(), run] { own->engine_.carry_out(run(), own->world_.now); });
  });
}

void Replica::forecast(const engine::ForecastStarts& effect) {
  later([this, run = effect.run] {
    for (const engine::ExpectedStart& each : engine_.note_starts(run())) {
      if (!(0 <= each.earliest && each.earliest <= each.seconds && each.seconds <= each.latest))
        world_.outcome.violation = "the start of " + each.pod.name + " lies outside its own range";
    }
  });
}

void Replica::run_cycle() {
  const std::vector<engine::Effect> effects = engine_.run_cycle();
  engine_.check_invariants();
  if (world_.trace) {
    std::string kept;
    for (const engine::KeptView& each : engine_.snapshot().kept)
      kept += fmt::format(" [{}: {}]", each.node, each.purpose);
    if (std::exchange(kept_, kept) != kept)
      world_.say(name_ + " keeps" + (kept.empty() ? " nothing" : kept));
  }
  for (const engine::Effect& effect : effects) {
    if (const auto* own = std::get_if<engine::Wake>(&effect);
        own != nullptr && world_.bug != Bug::never_wakes)
      wake(own->pod);
    if (const auto* own = std::get_if<engine::Nominate>(&effect)) nominate(*own);
    if (std::holds_alternative<engine::WakeClaims>(effect)) wake_claims();
    if (const auto* own = std::get_if<dra::Chore>(&effect)) carry_out(*own);
    if (const auto* own = std::get_if<engine::Settle>(&effect)) settle(*own);
    if (const auto* own = std::get_if<engine::Evict>(&effect)) evict(*own, 0);
    if (const auto* own = std::get_if<engine::MakePlans>(&effect)) plan(*own);
    if (const auto* own = std::get_if<engine::ForecastStarts>(&effect)) forecast(*own);
  }
}

void Replica::bind(const cluster::PodRef& pod, const std::string& node,
                   const std::function<void(Answer)>& done) {
  const engine::BindStep step = engine_.begin_bind(pod, node);
  const auto* binding = std::get_if<engine::WriteBinding>(&step);
  if (binding == nullptr)
    return done(std::holds_alternative<engine::AlreadyBound>(step) ? Answer::bound : Answer::error);
  if (world_.fault(30)) freeze(Millis(world_.below(40'000)));
  later([this, done, binding = *binding] {
    write(kube::binding_request(binding, 0),
          [this, done, uid = binding.pod.uid](const HttpResponse& response) {
            // After a 409 the server reads the pod, and takes the write for unknown if that fails.
            auto result =
                response.status == 409 ? engine::WriteResult::unknown : kube::result_of(response);
            if (world_.bug == Bug::takes_timeout_for_refusal && !response.ok())
              result = engine::WriteResult::refused;
            engine_.finish_bind(uid, result, "", world_.now);
            done(response.ok() ? Answer::bound : Answer::error);
          });
  });
}

void Replica::schedule(const cluster::Pod& pod, const std::vector<std::string_view>& nodes,
                       const std::function<void(Answer)>& done) {
  if (!may_write()) return done(Answer::error);
  const engine::FilterReply reply = engine_.filter(
      world_.has_claims ? kube::parse_pod(world_.api.pods().at(pod.ref.name).json.dump()) : pod,
      nodes,
      // It may have waited in vain for its claim.
      world_.has_claims && world_.fault(300) ? world_.now - 1s : world_.now, world_.now);
  run_cycle();
  if (!reply.error.empty() || reply.ask_again_by) return done(Answer::error);
  if (reply.passed.empty()) return done(Answer::unschedulable);
  // Time stands still here, so it goes on without waiting for the writes.
  for (bool plans = reply.passed.size() == 1; plans; run_cycle())
    plans = engine_.nominate_next(world_.now, world_.now) == world_.now;
  // The scheduler may have reasons of its own for another node than our best.
  const std::string node(nodes[reply.passed[world_.random.below(reply.passed.size())]]);
  const std::string claim = claim_name(pod.ref.uid);
  if (world_.claims.find(claim) == nullptr)
    return later([this, ref = pod.ref, node, done] { bind(ref, node, done); });
  // After a failure the scheduler takes back its reservation, but not the allocation.
  const auto finish = [&claims = world_.claims, claim, done](Answer answer) {
    if (answer == Answer::error && claims.find(claim) != nullptr &&
        claims.find(claim)->is_reserved) {
      ClaimStore::Stored stored = *claims.find(claim);
      stored.is_reserved = false;
      claims.put(claim, std::move(stored));
    }
    done(answer);
  };
  allocate(claim, node, [alive = weak_from_this(), ref = pod.ref, node, finish](bool is_written) {
    const auto self = alive.lock();
    if (self)
      self->later([own = self.get(), is_written, ref, node, finish] {
        is_written ? own->bind(ref, node, finish) : finish(Answer::error);
      });
  });
}

std::optional<engine::Victims> Replica::preempt(const cluster::Pod& pod,
                                                const engine::Victims& proposed) {
  if (!may_write()) return std::nullopt;
  const auto review = engine_.begin_preempt(pod, proposed, world_.now);
  run_cycle();
  engine::Victims allowed = review();
  engine_.finish_preempt(pod.ref.uid, proposed, allowed, world_.now);
  run_cycle();
  return allowed;
}

void Replica::step() {
  for (std::size_t left = inbox_.size(); left > 0 && !is_frozen(); --left) {
    const auto job = std::move(inbox_.front());
    inbox_.pop_front();
    job();
    run_cycle();
  }
  if (is_frozen() || elector_.is_over(world_.now)) return;
  if (world_.now >= elect_at_) elect();
  if (!active_) return;
  if (!world_.fault(900)) follow_changes();
  if (world_.has_claims) watch_claims();
  if (reflector_.watching()) watch();
  if (!reflector_.watching() && !listing_) list();
  if (world_.is_fleet) engine_.set_idle(world_.idle, world_.now);
  engine_.tick(world_.now);
  run_cycle();
}

}  // namespace slicefit::simulation
