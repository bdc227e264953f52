#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "context.hpp"

namespace slicefit::engine {

/// Which pods are in which gang, which of its members have succeeded, and how large it has to be.
class Gangs {
 public:
  /// How long after one pod of a gang we may still hear of its Group, or of the next pod.
  static constexpr std::chrono::seconds kGrace{3};

  explicit Gangs(const Context& context) : context_(context) {}

  /// `old` is null for a pod that is new.
  void put(const cluster::Pod* old, const cluster::Pod& pod);
  void remove(const cluster::Pod& pod);
  [[nodiscard]] bool empty() const { return rolls_.empty(); }
  [[nodiscard]] const std::set<std::string>& members_of(const std::string& gang) const;
  [[nodiscard]] std::vector<std::string> names() const;
  /// When the grace after its first pod ends.
  [[nodiscard]] Instant settles_at(const std::string& gang) const {
    return rolls_.at(gang).since + kGrace;
  }

  void note_change(const std::string& gang);
  /// Those in which a pod has come, gone, or changed what it holds.
  [[nodiscard]] const std::set<std::string>& changed() const { return changed_; }
  [[nodiscard]] std::set<std::string> take_changed() { return std::exchange(changed_, {}); }

  void put_succeeded(const cluster::Pod& pod);
  /// It still counts for as long as other members are there.
  void remove_succeeded(const std::string& uid);
  void keep_only_succeeded(const std::unordered_set<std::string>& uids);
  /// How many of the members that this pod's size counts on have succeeded.
  [[nodiscard]] int succeeded_beside(const cluster::Pod& pod) const;

  /// From now on, a kind of Group that has not been listed may have any.
  void await_groups() { awaits_groups_ = true; }
  void put_groups(std::string_view kind, std::string_view api,
                  const std::vector<cluster::Group>& groups, bool whole_list);
  /// As `cluster::Gang::size`, for a pod that has been put.
  [[nodiscard]] int size_of(const cluster::Pod& pod) const;
  /// Null if there is none.
  [[nodiscard]] const cluster::Group* find_group(const std::string& key) const;
  [[nodiscard]] const cluster::Group* group_of(const cluster::Pod& pod) const {
    return find_group(pod.gang.membership->group);
  }

 private:
  struct Roll {
    Instant since{};
    std::string group{};
    std::set<std::string> members{};
    std::set<std::string> without_gpus{};  ///< Of those, the real ones that ask for none.
  };
  struct Success {
    std::string role;
    bool is_deleted = false;
  };
  struct Listed {
    cluster::Group group;
    std::string api;
  };

  [[nodiscard]] int stated_size_of(const cluster::Pod& pod) const;
  void forget_deleted(const std::string& gang);

  const Context& context_;
  std::unordered_map<std::string, Roll> rolls_;
  std::set<std::string> changed_;
  std::unordered_map<std::string, std::map<std::string, Success>> succeeded_;  ///< By gang and UID.
  std::unordered_map<std::string, std::string> gang_of_succeeded_;
  std::unordered_map<std::string, Listed> groups_;
  std::set<std::string, std::less<>> listed_kinds_;
  bool awaits_groups_ = false;
};

}  // namespace slicefit::engine
