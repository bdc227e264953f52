#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "slicefit/cluster/pod.hpp"

// The device record: the value of a pod's `slicefit.io/devices` annotation. See docs/formats.md.
namespace slicefit::kube {

inline constexpr int kRecordVersion = 1;

[[nodiscard]] std::string record_json(const std::string& pod_uid, const std::string& node,
                                      bool enforced, std::span<const cluster::Device> devices);

/// Empty unless `text` is a sound record made for this pod on this node. A pod's author can write
/// anything here, and a copied manifest carries another pod's record, so none of that is an error:
/// the pod is counted from its request instead.
[[nodiscard]] std::vector<cluster::Device> parse_record(std::string_view text,
                                                        const std::string& pod_uid,
                                                        const std::string& node);

}  // namespace slicefit::kube
