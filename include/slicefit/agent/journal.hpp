#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/agent/nvml.hpp"
#include "slicefit/cluster/pod.hpp"

namespace slicefit::agent {

/// What an enforcing agent has done to its node. Each thing is entered before it is done, and taken
/// out after it is undone, so a crash leaves nothing that the next agent does not know as its own.
struct Journal {
  struct Tenant {
    cluster::PodRef pod{};
    std::vector<cluster::Device> record{};  ///< As it was when the pod was served.

    bool operator==(const Tenant&) const = default;
  };

  struct Made {
    std::string pod_uid{};
    std::string card_uuid{};
    std::string profile{};
    int start = 0;
    std::string uuid{};  ///< Empty until it has been made.

    [[nodiscard]] bool is(const std::string& card, const Instance& instance) const;
    bool operator==(const Made&) const = default;
  };

  std::map<std::string, Tenant> tenants{};  ///< By pod UID.
  std::vector<Made> instances{};
  std::set<std::string> mps_cards{};
  std::string mig_config{};  ///< MIG Manager's label on the node while the instances were made.

  [[nodiscard]] bool has_made(const std::string& card, const Instance& instance) const;
  bool operator==(const Journal&) const = default;
};

[[nodiscard]] std::string journal_json(const Journal& journal);
/// Throws InputError.
[[nodiscard]] Journal parse_journal(std::string_view json);

}  // namespace slicefit::agent
