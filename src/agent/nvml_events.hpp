#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "nvml_library.hpp"

namespace slicefit::agent::nvml {

/// Collects XIDs. Where the driver or a card offers no events, there are simply none.
class XidWatch {
 public:
  explicit XidWatch(const Library& library) : library_(library) {}
  XidWatch(const XidWatch&) = delete;
  XidWatch& operator=(const XidWatch&) = delete;
  ~XidWatch() { close(); }

  /// Starts on those of `cards` that are new, or whose last try failed for a passing reason.
  void watch(std::span<const Card> cards);
  [[nodiscard]] std::vector<Xid> take();

 private:
  void close();

  const Library& library_;
  EventSet events_ = nullptr;
  /// Kept because a card that has just failed may no longer give its UUID.
  std::map<Device, std::string> watched_;
  std::set<std::string> refused_;
};

}  // namespace slicefit::agent::nvml
