#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/base/hash.hpp"
#include "slicefit/base/shared.hpp"

namespace slicefit::cluster {

inline constexpr std::string_view kGpuResource = "nvidia.com/gpu";
inline constexpr std::string_view kMigResourcePrefix = "nvidia.com/mig-";
inline constexpr std::string_view kSharedSuffix = ".shared";
/// Stands for the resource of a claim that devices of several forms would serve.
inline constexpr std::string_view kClaimResource = "claim";

/// Thousandths of a card in one card.
inline constexpr int kCardMilli = 1000;
inline constexpr int kMilliPerPercent = 10;
/// The most devices that one pod may ask for, over all its containers.
inline constexpr int kMaxPodDevices = 256;
/// The most asks in one pod: containers with GPUs, once for each resource that they name.
inline constexpr std::size_t kMaxPodAsks = 64;

/// The resource by which a pod asks for a MIG profile.
[[nodiscard]] std::string mig_resource(std::string_view profile_name);

/// How a container is kept from its neighbours on a card, strongest first.
enum class Isolation : std::uint8_t { whole, mig, mps, time_slice };

[[nodiscard]] std::string_view to_string(Isolation isolation);
[[nodiscard]] std::optional<Isolation> parse_isolation(std::string_view name);

/// CPU and main memory. Sums stop at a ceiling far above any machine, so they cannot overflow.
struct Host {
  std::int64_t cpu_milli = 0;
  std::int64_t memory_bytes = 0;

  Host& operator+=(const Host& other);
  bool operator==(const Host&) const = default;
};

inline constexpr std::int64_t kHostCeiling = std::int64_t{1} << 61;

struct DeviceRequest;

/// What one container asks for under one resource name, or one request of a DRA claim.
struct Ask {
  std::string container{};  ///< For a claim: its name in the pod, `/`, and the request's.
  std::string resource{kGpuResource};
  int count = 1;

  // The size on each card. With all three at 0, the container takes a device as the node offers it.
  std::int64_t memory_mib = 0;  ///< Wins over `memory_milli`.
  int memory_milli = 0;         ///< Thousandths of the card's memory; 0 with no MiB means all.
  int core_milli = 0;           ///< Thousandths of its cores; 0 reserves none.

  // A pod runs in phases: one for each init container that uses a GPU, then the main one. An init
  // container lives for one phase, and a sidecar from its own to the last.
  int first_phase = 0;
  int last_phase = 0;

  /// Acceptable isolations, most wanted first.
  std::vector<Isolation> isolations{Isolation::whole, Isolation::mig, Isolation::mps,
                                    Isolation::time_slice};
  bool ranked = false;   ///< A class chose them, so their order counts for a share too.
  bool implied = false;  ///< The container gives a size, but does not name the resource.

  std::int64_t model_mib = 0;  ///< What the pod's LLM needs on each device; 0 if it names none.
  /// `memory_mib` is the model's and not the pod's, so a node that cannot cut a device to that size
  /// may give a larger one.
  bool elastic = false;

  /// For a claim: its alternatives, best first. These decide; `resource` only says what they come
  /// to on today's devices, and `count` is the most that one takes.
  std::vector<std::shared_ptr<const DeviceRequest>> claim{};
  bool any_stack = false;  ///< It is no pod's, and a DRA device of that form will do.

  /// Makes the ask as large as its model needs.
  void size_for_model(std::int64_t mib) {
    memory_mib = model_mib = mib;
    elastic = true;
  }

  [[nodiscard]] bool is_claim() const { return !claim.empty(); }
  /// True if it states a size, so that it may get less than a card.
  [[nodiscard]] bool sized() const { return memory_mib > 0 || memory_milli > 0 || core_milli > 0; }
  /// True if it leaves room for a neighbour on the card, and accepts one.
  [[nodiscard]] bool shares() const;
  [[nodiscard]] bool accepts(Isolation isolation) const;
  /// The MIG profile that the resource names, or an empty text.
  [[nodiscard]] std::string_view profile() const;

  bool operator==(const Ask&) const = default;
};

/// The cards that a pod accepts. An empty list sets no condition.
struct CardFilter {
  std::vector<std::string> models{};       ///< Catalogue ids or product names, each matched whole.
  std::vector<std::string> use_types{};    ///< Parts of the product name, in any letter case.
  std::vector<std::string> avoid_types{};  ///< The same, excluded.
  std::vector<std::string> use_uuids{};
  std::vector<std::string> avoid_uuids{};
  bool one_numa = false;               ///< The pod's cards must lie in one NUMA domain.
  bool nvlink = false;                 ///< No two of them may be known to lack NVLink between them.
  bool by_identity = false;            ///< A claim may tell apart cards of one model.
  std::vector<std::string> devices{};  ///< The ids of DRA devices. Set `by_identity` with them.

  /// True if nodes that are built alike may still differ for the pod.
  [[nodiscard]] bool names_cards() const {
    return !use_uuids.empty() || !avoid_uuids.empty() || by_identity;
  }
  bool operator==(const CardFilter&) const = default;
};

enum class Policy : std::uint8_t { pack, spread };

[[nodiscard]] std::optional<Policy> parse_policy(std::string_view name);

/// A pod's own rule for choosing among the cards of a node. It comes before the cost.
enum class CardPolicy : std::uint8_t { none, fullest, emptiest, idle_only };

/// Everything about a pod that decides where it fits and what it costs there.
struct Request {
  Host host{};
  std::vector<Ask> asks{};  ///< Empty for a pod without GPUs.
  base::Shared<CardFilter> filter{};
  Policy policy = Policy::pack;
  CardPolicy card_policy = CardPolicy::none;

  /// The phase in which the pod's ordinary containers run.
  [[nodiscard]] int last_phase() const;
  bool operator==(const Request&) const = default;
};

/// A request's GPUs for people: "2 cards", "0.47 card", "8192 MiB", "3g.40gb", "no GPU".
[[nodiscard]] std::string size_label(const Request& request);

/// Equal for requests that differ at most in their containers' names.
[[nodiscard]] base::Fingerprint fingerprint(const Request& request);

}  // namespace slicefit::cluster
