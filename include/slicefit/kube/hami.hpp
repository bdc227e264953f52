#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "slicefit/base/http.hpp"
#include "slicefit/engine/messages.hpp"

// What HAMi's device plugin expects of a scheduler. See docs/hami.md. Times are seconds since 1970.
namespace slicefit::kube {

/// True if the pod's devices are for HAMi's plugin to hand out.
[[nodiscard]] bool is_for_hami(const engine::WriteBinding& binding);

/// The annotations from which the plugin reads the pod's devices.
[[nodiscard]] std::map<std::string, std::string> hami_annotations(
    const engine::WriteBinding& binding, std::int64_t now);

/// HAMi's monitor finds a node's pods by a label, which a Binding cannot carry.
[[nodiscard]] base::HttpRequest hami_label_request(const engine::WriteBinding& binding);

/// The node lock, which tells the plugin whose devices the kubelet is asking for.
struct HamiLock {
  std::int64_t since = 0;
  std::optional<cluster::PodRef> owner{};  ///< With no UID.
};

/// Nothing for an empty text. One that makes no sense is an old lock with no owner.
[[nodiscard]] std::optional<HamiLock> parse_hami_lock(const std::string& text);

struct LockedNode {
  std::string name{};
  std::string version{};
  std::optional<HamiLock> lock{};
};

/// Throws InputError.
[[nodiscard]] LockedNode parse_locked_node(std::string_view json);

/// Sets the lock, or ends it if there is no `owner`. It fails with 409 if the node has changed.
[[nodiscard]] base::HttpRequest hami_lock_request(const LockedNode& node,
                                                  const std::optional<cluster::PodRef>& owner,
                                                  std::int64_t now);

enum class LockState : std::uint8_t {
  needed,     ///< The plugin has yet to serve its owner.
  served,     ///< The plugin is about to end it, and would end a new one in its place.
  ended,      ///< It may be taken over.
  abandoned,  ///< The same, once `hami_abandon_request` has been carried out on its owner.
};

/// `owner_json` is the pod that the lock names, or empty if there is none. Throws InputError.
[[nodiscard]] LockState judge_lock(const LockedNode& node, std::string_view owner_json,
                                   std::int64_t now);

/// Makes the plugin pass the pod over, and outdates any Binding of it that is still on its way.
/// It fails with 409 if the pod is no longer as in `owner_json`.
[[nodiscard]] base::HttpRequest hami_abandon_request(std::string_view owner_json);

}  // namespace slicefit::kube
