#include "state/gangs.hpp"

#include <algorithm>

namespace slicefit::engine {
namespace {

std::string_view kind_in(std::string_view key) { return key.substr(0, key.find('/')); }

}  // namespace

void Gangs::put(const cluster::Pod* old, const cluster::Pod& pod) {
  if (old != nullptr && old->gang.name != pod.gang.name) remove(*old);
  if (pod.gang.name.empty()) return;
  Roll& roll = rolls_.try_emplace(pod.gang.name, Roll{context_.now}).first->second;
  roll.group = pod.gang.membership->group;
  roll.members.insert(pod.ref.uid);
  roll.without_gpus.erase(pod.ref.uid);
  if (pod.request.asks.empty() && !pod.is_placeholder && !pod.lacks_a_claim())
    roll.without_gpus.insert(pod.ref.uid);
  note_change(pod.gang.name);
}

void Gangs::remove(const cluster::Pod& pod) {
  const auto roll = rolls_.find(pod.gang.name);
  if (roll == rolls_.end()) return;
  note_change(pod.gang.name);
  roll->second.members.erase(pod.ref.uid);
  roll->second.without_gpus.erase(pod.ref.uid);
  if (!roll->second.members.empty()) return;
  rolls_.erase(roll);
  forget_deleted(pod.gang.name);
}

const std::set<std::string>& Gangs::members_of(const std::string& gang) const {
  static const std::set<std::string> kNobody;
  const auto found = rolls_.find(gang);
  return found == rolls_.end() ? kNobody : found->second.members;
}

std::vector<std::string> Gangs::names() const {
  std::vector<std::string> all;
  all.reserve(rolls_.size());
  for (const auto& [name, roll] : rolls_) all.push_back(name);
  return all;
}

void Gangs::note_change(const std::string& gang) {
  if (!gang.empty()) changed_.insert(gang);
}

void Gangs::put_succeeded(const cluster::Pod& pod) {
  if (pod.gang.name.empty() || !gang_of_succeeded_.emplace(pod.ref.uid, pod.gang.name).second)
    return;
  succeeded_[pod.gang.name][pod.ref.uid] = {pod.gang.membership->role};
  note_change(pod.gang.name);
}

void Gangs::remove_succeeded(const std::string& uid) {
  const auto entry = gang_of_succeeded_.extract(uid);
  if (!entry) return;
  succeeded_.at(entry.mapped()).at(uid).is_deleted = true;
  if (!rolls_.contains(entry.mapped())) forget_deleted(entry.mapped());
}

void Gangs::keep_only_succeeded(const std::unordered_set<std::string>& uids) {
  for (const auto& [uid, gang] : std::unordered_map(gang_of_succeeded_)) {
    if (!uids.contains(uid)) remove_succeeded(uid);
  }
}

void Gangs::forget_deleted(const std::string& gang) {
  const auto found = succeeded_.find(gang);
  if (found == succeeded_.end()) return;
  std::erase_if(found->second, [](const auto& each) { return each.second.is_deleted; });
  if (found->second.empty()) succeeded_.erase(found);
}

int Gangs::succeeded_beside(const cluster::Pod& pod) const {
  const auto found = succeeded_.find(pod.gang.name);
  const cluster::Group* group = group_of(pod);
  // They may be of an earlier run under that name, so the new pods get time to come first.
  if (found == succeeded_.end() || (group != nullptr && group->counts_finished) ||
      context_.now < settles_at(pod.gang.name))
    return 0;
  const std::string& role = pod.gang.membership->role;
  return static_cast<int>(std::ranges::count_if(found->second, [&](const auto& each) {
    return group == nullptr || each.second.role == role ||
           !(group->preludes.contains(role) || group->preludes.contains(each.second.role));
  }));
}

void Gangs::put_groups(std::string_view kind, std::string_view api,
                       const std::vector<cluster::Group>& groups, bool whole_list) {
  std::set<std::string_view> keys;
  if (whole_list) {
    listed_kinds_.emplace(kind);
    std::erase_if(groups_, [&](const auto& each) {
      return each.second.api == api && kind_in(each.first) == kind;
    });
  }
  for (const cluster::Group& group : groups) {
    const auto old = groups_.extract(group.key);
    if (!group.sizes.empty()) groups_.emplace(group.key, Listed{group, std::string(api)});
    if (old ? old.mapped().group != group : !group.sizes.empty()) keys.insert(group.key);
  }
  if (!whole_list && keys.empty()) return;
  for (const auto& [name, roll] : rolls_) {
    if (whole_list ? kind_in(roll.group) == kind : keys.contains(roll.group)) note_change(name);
  }
}

const cluster::Group* Gangs::find_group(const std::string& key) const {
  const auto found = groups_.find(key);
  return found == groups_.end() ? nullptr : &found->second.group;
}

int Gangs::size_of(const cluster::Pod& pod) const {
  if (!pod.gang.membership.is_set()) return pod.gang.size;
  const int size = stated_size_of(pod);
  // With all its pods there and no GPU among them, it is left to kube-scheduler.
  const Roll& roll = rolls_.at(pod.gang.name);
  const bool is_all_cpu = roll.without_gpus.size() == roll.members.size();
  return is_all_cpu && std::ssize(roll.members) >= size ? std::min(size, 1) : size;
}

int Gangs::stated_size_of(const cluster::Pod& pod) const {
  const cluster::Membership& stated = *pod.gang.membership;
  if (stated.is_inferred && !context_.tenancy().infers_gangs) return 0;
  if (const cluster::Group* group = group_of(pod)) {
    const auto size = group->sizes.find(group->sizes.contains(stated.role) ? stated.role : "");
    return size != group->sizes.end() ? size->second : 0;
  }
  if (stated.group.empty() || stated.size > 0) return stated.size;
  const bool may_come = awaits_groups_ && (!listed_kinds_.contains(kind_in(stated.group)) ||
                                           context_.now < settles_at(pod.gang.name));
  return may_come ? cluster::kUnknownSize : 0;
}

}  // namespace slicefit::engine
