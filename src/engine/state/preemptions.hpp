#pragma once

#include <map>

#include "context.hpp"

namespace slicefit::engine {

/// The pods for which kube-scheduler is evicting others, so that we do not evict for them too.
class Preemptions {
 public:
  explicit Preemptions(const Context& context) : context_(context) {}

  void put(const std::string& uid, Victims victims) {
    all_[uid] = {std::move(victims), context_.now + kRemembered};
  }
  void remove(const std::string& uid) { all_.erase(uid); }
  /// True if any has ended.
  bool expire() {
    return std::erase_if(all_,
                         [&](const auto& each) { return each.second.second <= context_.now; }) > 0;
  }

  /// What we allowed, on each node from which the scheduler may choose. Null if there is nothing.
  [[nodiscard]] const Victims* find(const std::string& uid) const {
    const auto found = all_.find(uid);
    return found == all_.end() ? nullptr : &found->second.first;
  }
  /// The pods for which we have allowed victims so lately that their nominated nodes may not have
  /// been seen yet.
  [[nodiscard]] std::vector<std::string> fresh() const {
    std::vector<std::string> uids;
    for (const auto& [uid, each] : all_) {
      if (!each.first.empty() && context_.now < each.second - kRemembered + kFresh)
        uids.push_back(uid);
    }
    return uids;
  }

 private:
  static constexpr std::chrono::seconds kFresh{1};
  /// Long enough for the victims' usual grace period; past it, the pod's nominated node tells.
  static constexpr std::chrono::minutes kRemembered{1};

  const Context& context_;
  std::map<std::string, std::pair<Victims, Instant>> all_;
};

}  // namespace slicefit::engine
