#include "slicefit/server/service.hpp"

#include <arpa/inet.h>
#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/settings/settings.hpp"

#include "core.hpp"
#include "feeds.hpp"
#include "listener.hpp"
#include "routes.hpp"
#include "state_keeper.hpp"

namespace slicefit::server {
namespace {

using namespace std::chrono_literals;
using engine::Engine;
using engine::Instant;

/// Binds run side by side, each on its own connection.
constexpr std::size_t kVerbWorkers = 128;
constexpr std::size_t kReadWorkers = 16;
constexpr auto kSettingsPoll = 400ms;

void require_loopback(const Address& address) {
  in_addr ipv4{};
  const bool loopback =
      address.host == "localhost" || address.host == "::1" ||
      (inet_pton(AF_INET, address.host.c_str(), &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24U == 127);
  if (loopback) return;
  throw base::InputError(
      "--listen must be a loopback address, because whoever reaches it can bind pods. Run slicefit "
      "beside the scheduler, and use --read-listen for probes and metrics");
}

}  // namespace

struct Service::Parts {
  Options options;
  settings::Settings settings;
  Metrics metrics;
  std::unique_ptr<net::Client> api;
  std::unique_ptr<Core> core;
  std::unique_ptr<Recorder> recorder;
  std::unique_ptr<Feeds> feeds;
  std::unique_ptr<NeighbourWatch> neighbours;
  std::unique_ptr<StateKeeper> state_keeper;
  std::unique_ptr<Listener> verbs;
  std::unique_ptr<Listener> reads;
  std::jthread settings_watch;

  /// Reads the nodes, or has them read, with these extra cards.
  void use_cards(const std::vector<hardware::CardModel>& cards) {
    const auto catalogue = std::make_shared<const hardware::Catalogue>(cards);
    if (const auto* source = std::get_if<NodeSource>(&options.cluster)) {
      auto nodes = (*source)(*catalogue);
      core->with([&](Engine& engine, Instant) { engine.replace_nodes(std::move(nodes)); });
    } else if (feeds) {
      feeds->set_catalogue(catalogue);
    } else {
      feeds = std::make_unique<Feeds>(*api, *core, metrics, recorder.get(), catalogue);
    }
  }

  void reload(const std::string& text) {
    settings::Settings fresh = settings::parse_settings(text, options.settings_file.string());
    if (fresh.cards != settings.cards) use_cards(fresh.cards);
    settings = std::move(fresh);
    core->with([&](Engine& engine, Instant) { engine.configure(settings.engine); });
    if (recorder) recorder->set_tenancy(settings.engine.tenancy);
    neighbours->configure(settings.insight);
    metrics.count(Metrics::Counter::reloads, "applied");
    spdlog::info("reloaded {}", options.settings_file.string());
  }

  /// Goes by the text, since a ConfigMap changes through a link. A text must be seen twice: a file
  /// caught half-written can be valid, and would turn quotas off for a moment.
  void watch_settings(std::string applied, const std::stop_token& stop) {
    std::string last = applied;
    while (pause(stop, kSettingsPoll)) {
      try {
        const std::string text = settings::read_settings_text(options.settings_file);
        if (std::exchange(last, text) != text) continue;
        if (text != applied) reload(text);
        applied = text;
        core->set_settings_error({});
      } catch (const base::InputError& error) {
        if (core->settings_error() == error.what()) continue;
        core->set_settings_error(error.what());
        metrics.count(Metrics::Counter::reloads, "rejected");
        spdlog::error("keeping the last good settings: {}", error.what());
      }
    }
  }
};

Service::Service(Options options) : parts_(std::make_unique<Parts>()) {
  Parts& parts = *parts_;
  parts.options = std::move(options);
  require_loopback(parts.options.listen);
  const auto& file = parts.options.settings_file;
  const std::string text = file.empty() ? "" : settings::read_settings_text(file);
  parts.settings = settings::parse_settings(text, file.string());
  if (const auto* connection = std::get_if<net::Connection>(&parts.options.cluster)) {
    parts.api = std::make_unique<net::Client>(*connection);
  }
  parts.core = std::make_unique<Core>(parts.settings.engine, parts.api.get(), parts.metrics);
  if (!parts.api) {
    parts.core->with([](Engine& engine, Instant now) { engine.replace_pods({}, now, now); });
    parts.use_cards(parts.settings.cards);
  }
  parts.verbs = std::make_unique<Listener>(
      parts.options.listen, all_routes(*parts.core, parts.api.get(), parts.metrics), kVerbWorkers);
  if (parts.options.read_listen) {
    parts.reads = std::make_unique<Listener>(*parts.options.read_listen,
                                             read_routes(*parts.core, parts.metrics), kReadWorkers);
  }
  // Only once the port is ours: a second slicefit must not wake the first one's pods, or write to
  // its trace.
  if (const auto& trace = parts.options.trace) {
    parts.recorder = std::make_unique<Recorder>(trace->folder, trace->limit_bytes);
    parts.recorder->set_tenancy(parts.settings.engine.tenancy);
  }
  if (parts.api) parts.use_cards(parts.settings.cards);
  parts.neighbours = std::make_unique<NeighbourWatch>(*parts.core, parts.api.get(), parts.metrics);
  parts.neighbours->configure(parts.settings.insight);
  if (parts.api && !parts.options.state_config_map.empty()) {
    parts.state_keeper =
        std::make_unique<StateKeeper>(kube::parse_state_place(parts.options.state_config_map),
                                      *parts.core, *parts.neighbours, *parts.api);
  }
  std::error_code ignored;
  if (std::filesystem::is_regular_file(file, ignored)) {
    parts.settings_watch = std::jthread(
        [&parts, text](const std::stop_token& stop) { parts.watch_settings(text, stop); });
  }
}

Service::~Service() = default;

Address Service::address() const { return parts_->verbs->address(); }

void Service::wait_for_prices() { parts_->core->wait_for_prices(); }

void Service::drain() {
  parts_->verbs->drain();
  if (parts_->recorder) parts_->recorder->finish();
}

}  // namespace slicefit::server
