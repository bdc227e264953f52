#include "api_link.hpp"

#include <spdlog/spdlog.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/text.hpp"
#include "slicefit/kube/api.hpp"
#include "slicefit/kube/inventory.hpp"
#include "slicefit/kube/names.hpp"
#include "slicefit/net/event.hpp"
#include "slicefit/net/follow.hpp"

namespace slicefit::agent {
namespace {

using namespace std::chrono_literals;
using kube::Change;
using kube::Kind;

constexpr auto kTurn = 500ms;
constexpr auto kApiCallTime = 5s;

}  // namespace

ApiLink::ApiLink(const Options& options, bool with_pods)
    : node_(options.node), api_(options.cluster), unlisted_{Kind::own_node} {
  if (with_pods) unlisted_.insert(Kind::own_pods);
  for (const Kind kind : std::set(unlisted_)) {
    watches_.emplace_back([this, kind](const std::stop_token& stop) {
      net::follow(
          api_, {kind, node_}, [&](Change change, auto) { apply(kind, std::move(change)); }, stop);
    });
  }
}

void ApiLink::apply(Kind kind, Change change) {
  const std::scoped_lock lock(mutex_);
  const bool removed = change.type == Change::Type::removed;
  if (kind == Kind::own_node) {
    own_.reset();
    if (!removed && !change.objects.empty()) own_ = std::get<kube::OwnNode>(change.objects.front());
  } else {
    if (change.type == Change::Type::listed) pods_.clear();
    for (kube::Object& object : change.objects) {
      auto& pod = std::get<cluster::Pod>(object);
      const std::string name = pod.ref.full_name();
      pods_.erase(name);
      if (!removed) pods_.emplace(name, std::move(pod));
    }
  }
  unlisted_.erase(kind);
  // Pods change often, and only one that has left calls for work.
  news_ = news_ || kind == Kind::own_node || change.type != Change::Type::put;
  changed_.notify_all();
}

std::optional<kube::OwnNode> ApiLink::next_turn(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return unlisted_.empty(); });
  changed_.wait_for(lock, stop, kTurn, [&] { return std::exchange(news_, false); });
  if (stop.stop_requested()) return std::nullopt;
  if (!own_) throw base::InputError(fmt::format("the cluster has no node {}", base::quote(node_)));
  return own_;
}

ApiLink::Pods ApiLink::pods() {
  const std::scoped_lock lock(mutex_);
  return pods_;
}

std::optional<cluster::Pod> ApiLink::fetch(const cluster::PodRef& name) {
  const auto response = api_.send(kube::get_pod_request(name), kApiCallTime);
  if (response.status == 404) return std::nullopt;
  if (!response.ok()) {
    throw std::runtime_error(
        fmt::format("cannot read pod {}: {}", name.full_name(), kube::failure_of(response)));
  }
  cluster::Pod pod = kube::parse_pod(response.body);
  return pod.node == node_ && !pod.finished ? std::optional(std::move(pod)) : std::nullopt;
}

void ApiLink::publish(const std::string& inventory, const std::string& report) {
  std::unique_lock lock(mutex_);
  if (!own_ || std::chrono::steady_clock::now() < publish_after_) return;
  std::map<std::string, std::string> changes;
  if (own_->report != report) changes.emplace(kube::kReportAnnotation, report);
  if (own_->inventory != inventory && (!inventory.empty() || kube::is_agents(own_->inventory))) {
    changes.emplace(kube::kInventoryAnnotation, inventory);
  }
  if (changes.empty()) return;
  lock.unlock();
  const auto response = api_.send(kube::annotate_node_request(node_, changes), kApiCallTime);
  lock.lock();
  if (!response.ok()) {
    spdlog::warn("cannot annotate node {}: {}", node_, kube::failure_of(response));
    publish_after_ = std::chrono::steady_clock::now() + kApiCallTime;
  } else if (own_) {
    // The watch has yet to show it.
    own_->report = report;
    own_->inventory = inventory;
  }
}

void ApiLink::warn(const std::optional<cluster::PodRef>& pod, std::string reason,
                   std::string message) {
  spdlog::warn("{}{}", pod ? fmt::format("pod {}: ", pod->full_name()) : "",
               base::printable(message));
  net::leave_event(api_, {node_, pod, std::move(reason), std::move(message)}, kApiCallTime);
}

}  // namespace slicefit::agent
