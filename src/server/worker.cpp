#include "worker.hpp"

namespace slicefit::server {

Worker::Worker() : thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Worker::post(const std::string& key, Job job) {
  const std::scoped_lock lock(mutex_);
  if (!keys_.insert(key).second) return;
  jobs_.emplace_back(key, std::move(job));
  changed_.notify_all();
}

void Worker::wait_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return jobs_.empty() && !busy_; });
}

void Worker::stop() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
}

void Worker::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    const auto [key, job] = std::move(jobs_.front());
    jobs_.pop_front();
    keys_.erase(key);
    busy_ = true;
    lock.unlock();
    job(stop);
    lock.lock();
    busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace slicefit::server
