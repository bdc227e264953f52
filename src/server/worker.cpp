#include "worker.hpp"

namespace slicefit::server {

Worker::Worker(std::size_t threads) {
  while (threads_.size() < threads)
    threads_.emplace_back([this](const std::stop_token& stop) { run(stop); });
}

void Worker::post(const std::string& key, Job job) {
  const std::scoped_lock lock(mutex_);
  if (!keys_.insert(key).second) return;
  jobs_.emplace_back(key, std::move(job));
  posted_.notify_one();
}

void Worker::wait_until_idle() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return jobs_.empty() && running_ == 0; });
}

void Worker::stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void Worker::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    const auto [key, job] = std::move(jobs_.front());
    jobs_.pop_front();
    keys_.erase(key);
    ++running_;
    lock.unlock();
    job(stop);
    lock.lock();
    --running_;
    ended_.notify_all();
  }
}

}  // namespace slicefit::server
