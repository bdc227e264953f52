// Index: which pod has which claim.
#include <algorithm>

#include <fmt/core.h>

#include "slicefit/dra/index.hpp"

#include "names.hpp"

namespace slicefit::dra {
namespace {

using cluster::Ask;
using cluster::Device;
using cluster::Pod;

std::vector<cluster::Claims::Entry> entries_of(const Pod* pod) {
  return pod != nullptr && pod->claims ? pod->claims->entries
                                       : std::vector<cluster::Claims::Entry>();
}

/// For devices whose request we could not take for a GPU's.
Ask ask_for_any(std::string container) {
  static const auto kAny = std::make_shared<const cluster::DeviceRequest>();
  return {.container = std::move(container),
          .resource = std::string(cluster::kClaimResource),
          .count = 0,
          .claim = {kAny}};
}

/// The scheduler makes one request for each container and resource, in their order.
void deal_to_containers(std::vector<Device> devices, Pod& pod) {
  std::ranges::sort(devices, {}, [](const Device& each) {
    return std::tuple(each.container.size(), each.container, each.dra_id);
  });
  auto next = devices.begin();
  for (const Ask& ask : pod.request.asks) {
    // All that are left go to each in turn, so the last keeps any surplus.
    if (ask.is_claim()) continue;
    for (Device& each : std::span(next, devices.end())) each.container = ask.container;
    next += std::min<std::ptrdiff_t>(ask.count, devices.end() - next);
  }
  std::ranges::move(devices, std::back_inserter(pod.devices));
}

}  // namespace

Index::Named Index::claims_of(const Pod& pod) const {
  const auto find = [&](const std::string& name) {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? &claims_.at(found->second) : nullptr;
  };
  Named named;
  for (const cluster::Claims::Entry& each : entries_of(&pod)) {
    const Entry* entry = find(name_of(pod.ref, each));
    if (entry == nullptr || std::ranges::count(named, entry, &Named::value_type::second) == 0)
      named.emplace_back(each.name, entry);
  }
  if (by_name_.empty() || std::ranges::all_of(pod.request.asks, &Ask::is_claim)) return named;
  if (const Entry* extended = find(name_by_owner(pod.ref.uid, "")))
    named.emplace_back("", extended);
  return named;
}

std::optional<std::string> Index::entry_of(const Pod& pod, const std::string& claim_uid) const {
  for (const auto& [name, entry] : claims_of(pod)) {
    if (entry != nullptr && entry->claim.ref.uid == claim_uid) return name;
  }
  return std::nullopt;
}

std::vector<const Pod*> Index::users_of(const Entry& entry) const {
  std::set<std::string> uids{entry.claim.owner};
  for (const std::string& name : names_of(entry.claim)) {
    if (const auto found = users_.find(name); found != users_.end())
      uids.insert(found->second.begin(), found->second.end());
  }
  std::vector<const Pod*> users;
  for (const std::string& uid : uids) {
    const Pod* pod = find_pod_(uid);
    if (pod != nullptr && entry_of(*pod, entry.claim.ref.uid)) users.push_back(pod);
  }
  return users;
}

bool Index::is_alone_on(const Entry& entry, const std::string& pod_uid) const {
  if (std::ranges::count(entry.claim.reserved_for, "") > 0) return false;
  const auto named = users_.find(entry.claim.ref.full_name());
  if (named != users_.end() && named->second.size() > 1) return false;
  return std::ranges::all_of(users_of(entry),
                             [&](const Pod* each) { return each->ref.uid == pod_uid; });
}

bool Index::asks_for(const Entry& entry, const Pod& pod) const {
  return pod.gang.name.empty() || std::ranges::none_of(users_of(entry), [&](const Pod* each) {
           return each->gang.name == pod.gang.name && each->ref.uid < pod.ref.uid;
         });
}

void Index::note_pod(const Pod* old, const Pod* pod) {
  const bool has_entries = (old != nullptr && old->claims) || (pod != nullptr && pod->claims);
  if (!has_entries ||
      (old != nullptr && pod != nullptr && old->claims && entries_of(old) == entries_of(pod)))
    return;
  for (const Pod* each : {old, pod}) {
    if (each == nullptr) continue;
    for (const cluster::Claims::Entry& entry : entries_of(each)) {
      const std::string name = name_of(each->ref, entry);
      users_[name].insert(each->ref.uid);
      if (each == old) users_[name].erase(each->ref.uid);
      if (users_[name].empty()) users_.erase(name);
    }
    for (const auto& [name, entry] : claims_of(*each)) {
      if (entry != nullptr) touch(entry->claim.ref.uid);
    }
  }
}

void Index::find_devices(Entry& entry) const {
  const std::vector<Device> before = std::exchange(entry.devices, {});
  for (const Result& result :
       entry.assumed.empty() ? entry.claim.results : entry.assumed.back().results) {
    if (!result.takes_gpu()) continue;
    if (auto device = devices_.describe(result)) {
      device->container = result.request.substr(0, result.request.find('/'));
      entry.devices.push_back(std::move(*device));
      entry.node = devices_.node_of(result);
    } else if (const auto last = std::ranges::find(before, result.id(), &Device::dra_id);
               last != before.end()) {
      entry.devices.push_back(*last);
    }
  }
  if (entry.devices.empty()) entry.node.clear();
}

void Index::add_claim(const std::string& name, const Entry& entry, Pod& pod,
                      cluster::Claims& claims) {
  const bool has_devices = !entry.devices.empty() && !claims.is_simulated;
  if (has_devices) claims.node = entry.node;
  if (entry.claim.is_extended && !pod.is_claim)
    return has_devices ? deal_to_containers(entry.devices, pod) : void();
  Reading reading = devices_.read(*entry.claim.spec, name);
  claims.are_all_read = claims.are_all_read && reading.is_whole;
  if (!reading.problem.empty()) {
    claims.is_guess = true;
    claims.note = fmt::format(
        "slicefit cannot read its claim {}: {}. The scheduler picks that claim's devices, and they "
        "count as any others.",
        entry.claim.ref.name, reading.problem);
  }
  const std::size_t were_read = reading.asks.size();
  for (Device device : has_devices ? entry.devices : std::vector<Device>()) {
    device.container = name + "/" + device.container;
    auto ask = std::ranges::find(reading.asks, device.container, &Ask::container);
    if (ask == reading.asks.end()) ask = reading.asks.insert(ask, ask_for_any(device.container));
    if (ask >= reading.asks.begin() + static_cast<std::ptrdiff_t>(were_read)) ++ask->count;
    pod.devices.push_back(std::move(device));
  }
  if (reading.asks.size() > were_read && claims.note.empty())
    claims.note = fmt::format(
        "Its claim {} does not ask for GPUs alone, so they count only from their allocation.",
        entry.claim.ref.name);
  // A claim lasts as long as its pod.
  const int last_phase = pod.request.last_phase();
  for (Ask& ask : reading.asks) {
    ask.last_phase = last_phase;
    if (std::ranges::any_of(ask.claim, &cluster::DeviceRequest::reads_identity))
      pod.request.filter.edit().by_identity = true;
    pod.request.asks.push_back(std::move(ask));
  }
}

std::optional<Pod> Index::join(const Pod& pod) {
  const Named named = claims_of(pod);
  if (pod.is_claim || (named.empty() && !pod.claims)) return std::nullopt;
  Pod joined = pod;
  std::erase_if(joined.request.asks, &Ask::is_claim);
  std::erase_if(joined.devices, [](const Device& each) { return !each.dra_id.empty(); });
  if (pod.request.filter->by_identity) joined.request.filter.edit().by_identity = false;
  cluster::Claims claims{.entries = entries_of(&pod),
                         .is_simulated = pod.claims && pod.claims->is_simulated};
  claims.lacks_one = awaits_lists_ && !is_complete();
  const std::vector<Device> recorded = std::exchange(joined.devices, {});
  for (const auto& [name, entry] : named) {
    const bool is_elsewhere =
        entry != nullptr && entry->devices.empty() && !entry->claim.results.empty();
    if (entry == nullptr || is_elsewhere) {
      claims.lacks_one = claims.lacks_one ||
                         (entry == nullptr && listed_[static_cast<std::size_t>(Source::claims)]);
      claims.are_all_read = false;
    } else if (entry->devices.empty() ? asks_for(*entry, pod) : is_alone_on(*entry, pod.ref.uid)) {
      add_claim(name, *entry, joined, claims);
      claims.outlast_it = claims.outlast_it || entry->claim.owner != pod.ref.uid;
    } else {
      claims.are_all_read = false;
      claims.note =
          fmt::format("It shares its claim {}, whose GPUs count only once.", entry->claim.ref.name);
    }
  }
  if (joined.devices.empty()) joined.devices = recorded;
  if (joined.request.asks.size() > cluster::kMaxPodAsks)
    joined.problem =
        fmt::format("more than the limit of {} requests for GPUs", cluster::kMaxPodAsks);
  joined.claims = std::make_shared<const cluster::Claims>(std::move(claims));
  return joined;
}

Pod Index::holder_of(const Entry& entry, const std::vector<const Pod*>& users) {
  const Claim& claim = entry.claim;
  Pod holder{.ref = {holder_uid(claim.ref.uid), claim.ref.ns, "claim:" + claim.ref.name},
             .is_claim = true};
  holder.app = holder.ref.full_name();
  if (!users.empty()) {
    holder.class_name = users.front()->class_name;
    holder.team = users.front()->team;
    holder.priority = users.front()->priority;
  }
  // The controller manager frees it as soon as it sees that its pods have gone.
  holder.disrupted = users.empty() && !claim.reserved_for.empty() &&
                     std::ranges::count(claim.reserved_for, "") == 0;
  if (users.empty() || std::ranges::any_of(users, &Pod::runs_for_good))
    holder.controller = cluster::Controller::service;
  cluster::Claims claims;
  add_claim("claim", entry, holder, claims);
  holder.claims = std::make_shared<const cluster::Claims>(std::move(claims));
  return holder;
}

Changes Index::take_changes() {
  has_changes_ = false;
  changes_.nodes = devices_.take_changed_nodes();
  for (const std::string& pool : devices_.take_changed_pools()) {
    if (const auto found = by_pool_.find(pool); found != by_pool_.end())
      stale_claims_.insert(found->second.begin(), found->second.end());
  }
  if (std::exchange(devices_version_, devices_.version()) != devices_.version()) {
    for (const auto& [uid, entry] : claims_) stale_claims_.insert(uid);
  }
  for (const std::string& uid : std::exchange(stale_claims_, {})) {
    const auto found = claims_.find(uid);
    if (found == claims_.end()) continue;
    Entry& entry = found->second;
    find_devices(entry);
    const std::vector<const Pod*> users = users_of(entry);
    for (const Pod* user : users) stale_pods_.insert(user->ref.uid);
    const bool needs_holder = !entry.devices.empty() &&
                              (users.size() != 1 || !is_alone_on(entry, users.front()->ref.uid));
    if (std::exchange(entry.has_holder, needs_holder) && !needs_holder)
      changes_.gone.push_back(holder_uid(uid));
    if (needs_holder) changes_.holders.push_back(holder_of(entry, users));
  }
  for (const std::string& uid : std::exchange(stale_pods_, {})) {
    const Pod* pod = find_pod_(uid);
    auto joined = pod != nullptr ? join(*pod) : std::nullopt;
    if (joined && !(pod->claims && std::tie(*pod->claims, pod->request, pod->devices) ==
                                       std::tie(*joined->claims, joined->request, joined->devices)))
      changes_.pods.push_back(std::move(*joined));
  }
  return std::exchange(changes_, {});
}

}  // namespace slicefit::dra
