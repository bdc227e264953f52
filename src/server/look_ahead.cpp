#include "look_ahead.hpp"

#include <algorithm>

namespace slicefit::server {
namespace {

constexpr std::size_t kLeastNodes = 100;
/// Fences and shunned cards change without the stamp.
constexpr std::chrono::seconds kFreshFor{1};

}  // namespace

void LookAhead::Job::write() {
  std::call_once(written, [this] { answer = kube::prioritize_reply(call, reply.rank()); });
}

void LookAhead::prepare(kube::NodesCall call, engine::FilterReply reply) {
  if (!reply.rank || reply.passed.size() < kLeastNodes || call.objects) return;
  const auto job = std::make_shared<Job>(std::move(call), std::move(reply));
  writer_.post("ranking", [job](const std::stop_token&) { job->write(); });
  const std::scoped_lock lock(mutex_);
  last_ = job;
}

std::optional<std::string> LookAhead::take(const kube::NodesCall& call, std::uint64_t stamp) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Job> job = std::move(last_);
  lock.unlock();
  const auto name_of = [&](std::size_t position) { return job->call.nodes[position]; };
  if (!job || job->reply.stamp != stamp || job->call.pod_json != call.pod_json ||
      std::chrono::steady_clock::now() > job->filtered + kFreshFor ||
      !std::ranges::equal(job->reply.passed, call.nodes, {}, name_of))
    return std::nullopt;
  job->write();
  return std::move(job->answer);
}

}  // namespace slicefit::server
