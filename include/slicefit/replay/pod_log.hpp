#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "slicefit/replay/trace_writer.hpp"

namespace slicefit::replay {

/// A pod file that grows while a cluster runs: a row when a pod comes, and one more with the same
/// id when it goes. Past its limit, each pod's rows are merged and the pods that left first
/// are dropped. The trace then begins where they ended, as it lacks pods before that. Not
/// thread-safe.
class PodLog {
 public:
  /// Carries on with the file if there is one. Throws InputError if it is not such a log.
  PodLog(std::filesystem::path path, std::size_t limit_bytes);

  /// Each of these three only queues its rows, and is safe to repeat. A pod keeps the time at
  /// which it first came.
  void put(PodRow row);
  /// `seconds_run` is asked how long the pod has run since the time that it is given.
  void end(const std::string& id, const std::function<double(double since)>& seconds_run);
  /// Ends all pods but these, such as those that left while nobody was watching.
  void end_others(const std::set<std::string>& ids, double now);

  /// Writes the rows queued. On failure it throws InputError and keeps them, within the limit.
  void flush();

 private:
  void end_line(std::map<std::string, std::string>::iterator open, double now);
  [[nodiscard]] std::string compacted(const std::string& text);

  std::filesystem::path path_;
  std::size_t limit_bytes_;
  std::map<std::string, std::string> open_;  ///< By id cell, the rows of the pods that are there.
  std::string queued_;
  /// The file's size after our last write. Nothing if it has to be written anew.
  std::optional<std::size_t> size_;
};

}  // namespace slicefit::replay
