#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/agent/handout.hpp"
#include "slicefit/cluster/pod.hpp"

// Everything that is spoken with the kubelet and other plugins, over gRPC.
namespace slicefit::agent {

/// Begins the ids of our units, none of which stands for a device in particular; and our sockets.
inline constexpr std::string_view kOwnPrefix = "slicefit-";

using UnitIds = std::vector<std::string>;

/// The device plugin for one resource.
class Plugin {
 public:
  /// Called on other threads. What one of them throws, the kubelet is told.
  struct Handlers {
    std::function<Handout(const std::string& resource, const UnitIds& ids)> allocate;
    std::function<void(const std::string& resource, const UnitIds& sorted_ids)> pre_start;
  };

  /// Listens on `socket`, and registers with the kubelet beside it. Throws std::runtime_error.
  Plugin(std::filesystem::path socket, std::string resource, UnitIds units, Handlers handlers);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  /// Waits for the handlers that are running.
  ~Plugin();

  /// False once the kubelet has stopped listening to it, as when the kubelet restarts.
  [[nodiscard]] bool is_heard() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

/// The pods that the kubelet has taken or is taking, with no UIDs. Throws std::runtime_error.
[[nodiscard]] std::vector<cluster::PodRef> kubelet_pods(const std::filesystem::path& socket);

/// The units of another plugin. Nothing if no plugin answers there.
[[nodiscard]] std::optional<UnitIds> units_of(const std::filesystem::path& socket);

/// The variables in an answer that the kubelet's checkpoint has kept.
[[nodiscard]] Environment environment_in(const std::string& answer_base64);

}  // namespace slicefit::agent
