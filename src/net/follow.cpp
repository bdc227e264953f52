#include "slicefit/net/follow.hpp"

#include <algorithm>
#include <random>

#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/parallel.hpp"
#include "slicefit/kube/api.hpp"

namespace slicefit::net {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using kube::Reflector;

constexpr auto kShortestWatch = 300s;
constexpr auto kWatchSlack = 30s;
constexpr auto kPageTimeout = 90s;
constexpr std::chrono::milliseconds kFirstBackoff = 200ms;
constexpr std::chrono::milliseconds kLongestBackoff = 15s;

/// From `least` to twice that, so that clients do not come back all at once.
template <class Duration>
Duration jittered(Duration least) {
  thread_local std::minstd_rand random(std::random_device{}());
  return Duration(std::uniform_int_distribution(least.count(), 2 * least.count())(random));
}

/// Makes the reflector's next call. `listed` is when the current list was asked for.
base::HttpResponse step(Client& api, Reflector& reflector, const OnChange& on_change,
                        Clock::time_point& listed, Clock::time_point audit_at,
                        const Client::Cancelled& cancelled) {
  // A watch of under two seconds would be taken for one that failed.
  const auto watch_for =
      std::clamp(std::chrono::ceil<std::chrono::seconds>(audit_at - Clock::now()), 2s,
                 jittered(kShortestWatch));
  const std::string path = reflector.next_path(watch_for);
  std::string nonsense;
  const auto pass_on = [&](kube::Change change) {
    for (const std::string& fault : change.unreadable) {
      spdlog::error("ignoring one of the {}, {}", reflector.name(), fault);
    }
    if (change.type == kube::Change::Type::listed || !change.objects.empty()) {
      on_change(std::move(change), listed);
    }
  };
  const auto digest = [&](auto read, std::string_view text) {
    try {
      if (auto change = (reflector.*read)(text)) pass_on(std::move(*change));
    } catch (const base::InputError& error) {
      nonsense = error.what();
      reflector.relist();
    }
    return nonsense.empty();
  };
  base::HttpResponse response;
  if (reflector.watching()) {
    const auto on_line = [&](std::string_view line) {
      return digest(&Reflector::on_event, line) && reflector.watching();
    };
    response = api.stream(path, watch_for + kWatchSlack, Client::Pieces::lines, on_line, cancelled);
  } else {
    if (reflector.at_first_page()) listed = Clock::now();
    const auto on_bytes = [&](std::string_view bytes) {
      return digest(&Reflector::on_bytes, bytes);
    };
    response = api.stream(path, kPageTimeout, Client::Pieces::as_they_come, on_bytes, cancelled);
    if (response.ok() && nonsense.empty()) digest(&Reflector::on_page, "");
  }
  return nonsense.empty() ? response : base::HttpResponse{.error = nonsense};
}

}  // namespace

void follow(Client& api, Reflector reflector, const OnChange& on_change,
            const std::stop_token& stop, const Client::Cancelled& outdated,
            std::optional<std::chrono::seconds> audit_every) {
  const auto cancelled = [&] { return stop.stop_requested() || (outdated && outdated()); };
  Clock::time_point listed;
  auto audit_at = Clock::time_point::max();
  auto backoff = kFirstBackoff;
  bool has_answered = false;  // With a list, or by saying that there is none.
  bool is_refused = false;
  while (!cancelled()) {
    if (Clock::now() >= audit_at) reflector.audit();
    const bool watching = reflector.watching();
    const auto started = Clock::now();
    const base::HttpResponse response =
        step(api, reflector, on_change, listed, audit_at, cancelled);
    if (!watching && audit_every) audit_at = Clock::now() + *audit_every;
    // Only a watch that lasted shows a healthy server; lists and watches that end at once must not
    // spin.
    const bool lasted = watching && Clock::now() - started > 1s;
    if (lasted) backoff = kFirstBackoff;
    has_answered = has_answered || reflector.watching();
    is_refused = is_refused && !response.ok();
    if (cancelled() || (response.ok() && (lasted || !watching))) continue;
    reflector.on_failure(response.status);
    if (is_optional(reflector.kind()) && (response.status == 403 || response.status == 404)) {
      // An API server that is starting refuses everyone for a moment. So what has been read stays.
      if (!std::exchange(is_refused, true))
        spdlog::info("going on without {}{}: {}", has_answered ? "news of " : "", reflector.name(),
                     kube::failure_of(response));
      if (!std::exchange(has_answered, true)) on_change({.is_absent = true}, listed);
      base::pause(stop, backoff);
    } else {
      if (!response.ok())
        spdlog::warn("cannot {} {}: {}", watching ? "watch" : "list", reflector.name(),
                     kube::failure_of(response));
      const std::chrono::milliseconds asked = std::min(response.retry_after, 60s);
      base::pause(stop, std::max(jittered(backoff), asked));
    }
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
}

}  // namespace slicefit::net
