#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace slicefit::agent {

/// The kubelet's own record of its devices, which it writes after each container that it serves.
/// Unlike the pod-resources API it has pod UIDs and init containers. Only GPU resources are kept.
struct Checkpoint {
  struct Entry {
    std::string pod_uid{};
    std::string container{};
    std::string resource{};
    std::vector<std::string> ids{};  ///< Sorted.
    std::string answer{};            ///< The plugin's, in base64.
  };

  std::vector<Entry> entries{};  ///< An ended pod's stay until the next allocation.
  std::map<std::string, std::vector<std::string>> offered{};  ///< The healthy ids, by resource.
};

/// Throws InputError.
[[nodiscard]] Checkpoint parse_checkpoint(std::string_view json);
/// Empty if the kubelet has written none yet.
[[nodiscard]] Checkpoint read_checkpoint(const std::filesystem::path& plugins_dir);

/// For those who look often, and can bear a moment's lag: it reads the file only when that is new.
class CheckpointWatch {
 public:
  explicit CheckpointWatch(std::filesystem::path plugins_dir)
      : plugins_dir_(std::move(plugins_dir)) {}
  [[nodiscard]] const Checkpoint& latest();

 private:
  std::filesystem::path plugins_dir_;
  std::filesystem::file_time_type read_at_ = std::filesystem::file_time_type::min();
  Checkpoint checkpoint_;
};

}  // namespace slicefit::agent
