// Index: claims, and the allocations that are on their way.
#include "slicefit/dra/index.hpp"

#include <algorithm>

#include "names.hpp"

namespace slicefit::dra {
namespace {

using namespace std::chrono_literals;

/// A write that we have allowed lands within milliseconds, if at all.
constexpr auto kSettleAfter = 3s;
/// The scheduler leaves an allocation behind when a bind fails. This is longer than an earlier
/// slicefit's Binding can be on its way.
constexpr auto kClearAfter = 5s;
/// For one of which we know neither who made it nor who waits for it.
constexpr auto kClearStrayAfter = 2min;

}  // namespace

void Index::touch(const std::string& claim_uid) {
  stale_claims_.insert(claim_uid);
  has_changes_ = true;
}

void Index::file(Entry& entry, bool is_there) {
  const std::string& uid = entry.claim.ref.uid;
  for (const std::string& name : names_of(entry.claim)) {
    if (is_there) by_name_[name] = uid;
    if (const auto found = by_name_.find(name);
        !is_there && found != by_name_.end() && found->second == uid)
      by_name_.erase(found);
    if (const auto users = users_.find(name); users != users_.end())
      stale_pods_.insert(users->second.begin(), users->second.end());
  }
  if (entry.claim.is_extended) stale_pods_.insert(entry.claim.owner);
  bool has_gpus = false;
  const auto file_results = [&](const Results& results) {
    for (const Result& result : results) {
      if (!result.takes_gpu()) continue;
      has_gpus = true;
      std::set<std::string>& takers = by_pool_[result.pool_id()];
      takers.insert(uid);
      if (!is_there) takers.erase(uid);
      if (takers.empty()) by_pool_.erase(result.pool_id());
    }
  };
  file_results(entry.claim.results);
  const bool is_stray = has_gpus && entry.claim.reserved_for.empty() && entry.claim.has_finalizer;
  for (const Assumption& each : entry.assumed) file_results(each.results);
  if (entry.claim.results.empty() && entry.assumed.empty()) unallocated_ += is_there ? 1 : -1;
  unsettled_.erase(uid);
  if (is_there && (is_stray || !entry.assumed.empty() || !entry.is_watched)) unsettled_.insert(uid);
  touch(uid);
}

void Index::put(Claim claim, bool is_watched, Instant now) {
  const auto [slot, added] = claims_.try_emplace(claim.ref.uid);
  Entry& entry = slot->second;
  if (!added) file(entry, false);
  entry.is_watched = entry.is_watched || is_watched;
  if (added || claim.version != entry.claim.version) entry.changed = now;
  if (added || claim.version >= entry.claim.version) entry.claim = std::move(claim);
  // A write is for one version of the claim, so by now it has either landed or failed.
  std::erase_if(entry.assumed, [&](const Assumption& each) {
    const bool is_over = each.version < entry.claim.version ||
                         (each.version == entry.claim.version && !entry.claim.results.empty());
    changes_.has_swapped = changes_.has_swapped || (is_over && each.proposed != each.results);
    return is_over;
  });
  file(entry, true);
}

void Index::remove(const std::string& uid) {
  const auto found = claims_.find(uid);
  if (found == claims_.end()) return;
  file(found->second, false);
  if (found->second.has_holder) changes_.gone.push_back(holder_uid(uid));
  claims_.erase(found);
}

void Index::apply(Update update, Instant now) {
  using Type = Update::Type;
  const auto source = static_cast<std::size_t>(update.source);
  const bool is_whole = update.type == Type::listed || update.type == Type::absent;
  if (is_whole) {
    answered_.set(source);
    listed_[source] = update.type == Type::listed;
    for (const auto& [name, pods] : users_) stale_pods_.insert(pods.begin(), pods.end());
  }
  has_changes_ = true;
  if (update.source != Source::claims) {
    devices_.apply(std::move(update));
  } else {
    std::set<std::string> missing;
    for (auto each = claims_.begin(); is_whole && each != claims_.end(); ++each) {
      // The list may be older than one of which only a review has told us.
      if (each->second.is_watched && each->second.assumed.empty()) missing.insert(each->first);
    }
    for (Object& object : update.objects) {
      Claim& claim = std::get<Claim>(object);
      missing.erase(claim.ref.uid);
      update.type == Type::removed ? remove(claim.ref.uid) : put(std::move(claim), true, now);
    }
    for (const std::string& uid : missing) remove(uid);
  }
  devices_.set_countable(has_listed(Source::classes) && has_listed(Source::claims));
}

const Claim& Index::introduce(const Claim& claim, Instant now) {
  if (!claims_.contains(claim.ref.uid)) {
    // Its version is the caller's word, and must not keep out what the watch will show.
    put({.ref = claim.ref,
         .owner = claim.owner,
         .entry = claim.entry,
         .is_extended = claim.is_extended,
         .spec = claim.spec},
        false, now);
  }
  return claims_.at(claim.ref.uid).claim;
}

const Results* Index::earlier_answer(const Claim& proposed) const {
  const std::vector<Assumption>& assumed = claims_.at(proposed.ref.uid).assumed;
  const bool is_same = !assumed.empty() && assumed.back().version == proposed.version &&
                       assumed.back().proposed == proposed.results;
  return is_same ? &assumed.back().results : nullptr;
}

bool Index::is_free(const std::string& claim_uid, const Results& results) const {
  std::set<std::string> others;
  for (const Result& result : results) {
    if (const auto found = by_pool_.find(result.pool_id()); found != by_pool_.end())
      others.insert(found->second.begin(), found->second.end());
  }
  others.erase(claim_uid);
  Results taken;
  for (const std::string& uid : others) {
    const Entry& entry = claims_.at(uid);
    std::ranges::copy(entry.claim.results, std::back_inserter(taken));
    for (const Assumption& each : entry.assumed)
      std::ranges::copy(each.results, std::back_inserter(taken));
  }
  return devices_.has_room(taken, results);
}

void Index::assume(const Claim& proposed, Results results, Instant now) {
  Entry& entry = claims_.at(proposed.ref.uid);
  file(entry, false);
  Assumption made{proposed.version, proposed.results, std::move(results), now};
  std::erase_if(entry.assumed, [&](const Assumption& each) {
    return each.results == made.results && each.version <= made.version;
  });
  entry.assumed.push_back(std::move(made));
  entry.changed = now;
  entry.was_ours = true;
  file(entry, true);
}

bool Index::has_assumptions() const {
  return std::ranges::any_of(
      unsettled_, [&](const std::string& uid) { return !claims_.at(uid).assumed.empty(); });
}

std::vector<Chore> Index::take_chores(
    Instant now, const std::function<bool(const cluster::Pod&)>& may_be_bound) {
  const auto is_stray = [&](const Entry& entry) {
    if (now < entry.changed + kClearAfter) return false;
    const std::vector<const cluster::Pod*> users = users_of(entry);
    // Whoever has allocated for a pod behind a gate means to use that.
    if (std::ranges::any_of(users,
                            [&](const auto* pod) { return pod->gated || may_be_bound(*pod); }))
      return false;
    return entry.was_ours || !users.empty() ||
           (devices_.knows_node(entry.node) && now >= entry.changed + kClearStrayAfter);
  };
  std::vector<Chore> chores;
  for (const std::string& uid : unsettled_) {
    Entry& entry = claims_.at(uid);
    const bool settles = !entry.assumed.empty() || !entry.is_watched;
    if (settles ? now < entry.changed + kSettleAfter : !is_stray(entry)) continue;
    entry.changed = now;
    chores.push_back({settles ? Chore::Type::settle : Chore::Type::clear, entry.claim.ref,
                      entry.claim.version, now});
  }
  return chores;
}

void Index::settled(const Chore& chore, std::optional<Claim> claim, Instant now) {
  const auto found = claims_.find(chore.claim.uid);
  if (found == claims_.end()) return;
  if (!claim || claim->ref.uid != chore.claim.uid) return remove(chore.claim.uid);
  file(found->second, false);
  std::erase_if(found->second.assumed,
                [&](const Assumption& each) { return each.made < chore.due; });
  file(found->second, true);
  changes_.has_swapped = true;
  put(std::move(*claim), false, now);
}

}  // namespace slicefit::dra
