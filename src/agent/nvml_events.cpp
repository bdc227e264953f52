#include "nvml_events.hpp"

namespace slicefit::agent::nvml {
namespace {

/// A program's own fault raises these, and the card stays sound.
constexpr std::array<unsigned long long, 6> kApplicationXids{13, 31, 43, 45, 68, 109};
/// A storm of events must not hold up the caller; the rest wait for the next call.
constexpr int kMostEventsPerTake = 1024;

}  // namespace

void XidWatch::watch(std::span<const Card> cards) {
  if (events_ == nullptr) {
    EventSet made = nullptr;
    if (library_.attempt(kCreateEvents, &made) != kSuccess) return;
    events_ = made;
  }
  for (const auto& [uuid, device] : cards) {
    const auto known = watched_.find(device);
    if ((known != watched_.end() && known->second == uuid) || refused_.contains(uuid)) continue;
    const Status status = library_.attempt(kRegisterEvents, device, kXidEvent, events_);
    if (status == kSuccess) watched_[device] = uuid;
    if (status == kNotSupported || status == kUnknown) refused_.insert(uuid);
    if (status == kUnknown) {
      // That answer spoils the whole set, so the other cards need a new one.
      close();
      return watch(cards);
    }
  }
}

std::vector<Xid> XidWatch::take() {
  std::vector<Xid> xids;
  for (int taken = 0; taken < kMostEventsPerTake && !watched_.empty(); ++taken) {
    Event event{};
    const Status status = library_.attempt(kWaitForEvent, events_, &event, 0);
    // A lost card is for the scan to report, which can tell which one it is.
    if (status == kTimeout || status == kGpuIsLost || status == kFunctionNotFound) break;
    if (status != kSuccess) {
      if (xids.empty()) throw library_.error(kWaitForEvent.name, status);
      break;  // Throwing would drop those already taken.
    }
    if (event.type != kXidEvent || std::ranges::count(kApplicationXids, event.xid) > 0) continue;
    const auto card = watched_.find(event.card);
    xids.push_back({card != watched_.end() ? card->second : std::string(), event.xid});
  }
  return xids;
}

void XidWatch::close() {
  if (events_ != nullptr) library_.attempt(kFreeEvents, events_);
  events_ = nullptr;
  watched_.clear();
}

}  // namespace slicefit::agent::nvml
