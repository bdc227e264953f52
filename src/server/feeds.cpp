#include "feeds.hpp"

#include <random>

#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/kube/api.hpp"

namespace slicefit::server {
namespace {

using namespace std::chrono_literals;
using engine::Engine;
using engine::Instant;
using kube::Change;
using kube::Kind;

constexpr auto kShortestWatch = 300s;
constexpr auto kWatchSlack = 30s;
constexpr auto kPageTimeout = 90s;
constexpr std::chrono::milliseconds kFirstBackoff = 200ms;
constexpr std::chrono::milliseconds kLongestBackoff = 15s;
/// How often to look again for an optional API that the cluster does not offer us.
constexpr auto kAbsentRetry = 60s;

/// From `least` to twice that, so that clients do not come back all at once.
template <class Duration>
Duration jittered(Duration least) {
  thread_local std::minstd_rand random(std::random_device{}());
  return Duration(std::uniform_int_distribution(least.count(), 2 * least.count())(random));
}

template <class T>
std::vector<T> take_all(Change& change) {
  std::vector<T> objects;
  objects.reserve(change.objects.size());
  for (kube::Object& object : change.objects) objects.push_back(std::get<T>(std::move(object)));
  change.objects = {};
  return objects;
}

void apply_nodes(Core& core, Change change) {
  auto nodes = take_all<cluster::NodePtr>(change);
  for (const auto& node : nodes) {
    if (node->sidelined.empty()) continue;
    spdlog::debug("node {} is sidelined: {}", node->name, node->sidelined);
  }
  core.with([&](Engine& engine, Instant) {
    switch (change.type) {
      case Change::Type::listed: engine.replace_nodes(std::move(nodes)); break;
      case Change::Type::put: engine.put_node(nodes.front()); break;
      case Change::Type::removed: engine.remove_node(nodes.front()->name); break;
    }
  });
}

void apply_pods(Core& core, Change change, Instant listed) {
  auto pods = take_all<cluster::Pod>(change);
  core.with([&](Engine& engine, Instant now) {
    switch (change.type) {
      case Change::Type::listed: engine.replace_pods(pods, listed, now); break;
      case Change::Type::put: engine.put_pod(pods.front(), now); break;
      case Change::Type::removed: engine.remove_pod(pods.front().ref.uid, now); break;
    }
  });
}

}  // namespace

Feeds::Feeds(net::Client& api, Core& core, Metrics& metrics, Recorder* recorder,
             CataloguePtr catalogue)
    : api_(api),
      core_(core),
      metrics_(metrics),
      recorder_(recorder),
      catalogue_(std::move(catalogue)) {
  for (const Kind kind : {Kind::dra_slices, Kind::nodes, Kind::pods}) {
    threads_.emplace_back([this, kind](const std::stop_token& stop) { run(kind, stop); });
  }
}

Feeds::~Feeds() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void Feeds::set_catalogue(CataloguePtr catalogue) {
  const std::scoped_lock lock(nodes_mutex_);
  catalogue_ = std::move(catalogue);
}

Feeds::CataloguePtr Feeds::catalogue() {
  const std::scoped_lock lock(nodes_mutex_);
  return catalogue_;
}

void Feeds::apply(Kind kind, Change change, Instant listed) {
  for (const std::string& fault : change.unreadable)
    spdlog::error("ignoring one of the {}, {}", to_string(kind), fault);
  if (change.type != Change::Type::listed && change.objects.empty()) return;
  if (change.type == Change::Type::listed) {
    metrics_.count(Metrics::Counter::lists, std::string(to_string(kind)));
    spdlog::info("listed {} {}", change.objects.size(), to_string(kind));
  }
  if (recorder_ != nullptr && kind != Kind::dra_slices) recorder_->note(kind, change);
  if (kind == Kind::pods) return apply_pods(core_, std::move(change), listed);
  const std::scoped_lock lock(nodes_mutex_);
  for (Change& joined : nodes_.apply(kind, std::move(change)))
    apply_nodes(core_, std::move(joined));
}

base::HttpResponse Feeds::step(Kind kind, kube::Reflector& reflector, Instant& listed,
                               const net::Client::Cancelled& cancelled) {
  const std::chrono::seconds watch_for = jittered(kShortestWatch);
  const std::string path = reflector.next_path(watch_for);
  std::string nonsense;
  const auto digest = [&](auto read, std::string_view text) {
    try {
      if (auto change = (reflector.*read)(text)) apply(kind, std::move(*change), listed);
    } catch (const base::InputError& error) {
      nonsense = error.what();
      reflector.relist();
    }
    return reflector.watching();
  };
  base::HttpResponse response;
  if (reflector.watching()) {
    const auto on_line = [&](std::string_view line) {
      return digest(&kube::Reflector::on_event, line);
    };
    response = api_.stream(path, watch_for + kWatchSlack, on_line, cancelled);
  } else {
    if (reflector.at_first_page()) listed = Clock::now();
    response = api_.send({.path = path}, kPageTimeout, cancelled);
    if (response.ok()) digest(&kube::Reflector::on_page, response.body);
  }
  return nonsense.empty() ? response : base::HttpResponse{.error = nonsense};
}

void Feeds::run(Kind kind, const std::stop_token& stop) {
  CataloguePtr in_use = catalogue();
  kube::Reflector reflector(kind, in_use);
  const auto outdated = [&] { return kind == Kind::nodes && catalogue() != in_use; };
  const auto cancelled = [&] { return stop.stop_requested() || outdated(); };
  Instant listed;
  auto backoff = kFirstBackoff;
  bool told_absent = false;
  while (!stop.stop_requested()) {
    if (outdated()) reflector = {kind, in_use = catalogue()};
    const bool watching = reflector.watching();
    const Instant started = Clock::now();
    const base::HttpResponse response = step(kind, reflector, listed, cancelled);
    // Only a watch that lasted shows a healthy server; lists and watches that end at once must not
    // spin.
    const bool lasted = watching && Clock::now() - started > 1s;
    if (lasted) backoff = kFirstBackoff;
    if (cancelled() || (response.ok() && (lasted || !watching))) continue;
    reflector.on_failure(response.status);
    if (kind == Kind::dra_slices && (response.status == 403 || response.status == 404)) {
      if (!std::exchange(told_absent, true)) {
        spdlog::info("DRA nodes are known by their label alone: {}", kube::failure_of(response));
      }
      pause(stop, kAbsentRetry);
      continue;
    }
    if (!response.ok()) {
      spdlog::warn("cannot {} {}: {}", watching ? "watch" : "list", to_string(kind),
                   kube::failure_of(response));
    }
    const std::chrono::milliseconds asked = std::min(response.retry_after, 60s);
    pause(stop, std::max(jittered(backoff), asked));
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
}

}  // namespace slicefit::server
