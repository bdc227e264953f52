#include "slicefit/cluster/ledger.hpp"

#include <algorithm>

namespace slicefit::cluster {

namespace {

/// True if no holding's seat depends on another's, so one can come or go without moving the rest.
bool independent(const Ledger::Entry& entry) {
  return entry.state.node && std::ranges::all_of(entry.seats, &Seat::as_recorded);
}

bool has_tentative(const Ledger::Entry& entry) {
  return std::ranges::count(entry.holdings, HoldState::tentative, &Holding::state) > 0;
}

}  // namespace

void Ledger::count(const std::string& node, const Entry& entry, int sign) {
  for (std::size_t at = 0; at < entry.holdings.size(); ++at) {
    const Holding& held = *entry.holdings[at];
    const bool stays = !held.is_leaving();
    if (stays && !held.workload.empty()) {
      const std::pair key(held.workload, node);
      if ((replicas_[key] += sign) == 0) replicas_.erase(key);
    }
    if ((held.team.empty() && !held.pinned) || held.request.asks.empty()) continue;
    const Charges charges = charges_of(entry.state.node, entry.seats[at]);
    const auto charge = [&](TeamUse& use, const std::string& shape) {
      use.all.add(charges, sign);
      if (stays) use.staying.add(shape, charges, sign);
      if (stays && held.pinned) use.pinned.add(shape, charges, sign);
    };
    charge(teams_[held.team], held.shape);
    for (const std::string& department : held.departments) charge(teams_[department], {});
    if (!stays || !held.revision.is_set()) continue;
    auto& [pods, tally] = revisions_[*held.revision];
    tally.add(held.shape, charges, sign);
    if ((pods += sign) == 0) revisions_.erase(*held.revision);
  }
}

void Ledger::count_priority(const Holding& held, int sign) {
  if (!held.request.asks.empty() && (priorities_[held.priority] += sign) == 0)
    priorities_.erase(held.priority);
}

template <class Change>
void Ledger::update(const std::string& node, Change change) {
  Entry& entry = entries_[node];
  const base::Fingerprint before = entry.state.fingerprint;
  count(node, entry, -1);
  if (entry.state.node) touch(entry);
  if (change(entry)) {
    entry.state =
        make_state(entry.state.node, usage_of(*entry.state.node, entry.holdings, entry.seats));
  } else {
    reseat(entry);
  }
  if (entry.state.node) {
    gists_[entry.order] = {entry.state.fingerprint, has_tentative(entry),
                           entry.state.usage.tenants == 0 && !entry.state.node->cards.empty()};
  }
  changes_ += entry.state.fingerprint != before ? 1U : 0U;
  count(node, entry, +1);
  if (!entry.state.node && entry.holdings.empty()) entries_.erase(node);
}

void Ledger::reseat(Entry& entry) {
  // On a node that we do not know, every recorded card is a lost one, and stays charged.
  static const NodePtr kNoNode = seal({});
  Seating seating = seat(entry.state.node ? entry.state.node : kNoNode, entry.holdings);
  if (entry.state.node) entry.state = std::move(seating.state);
  entry.seats = std::move(seating.seats);
  for (std::size_t at = 0; at < entry.seats.size(); ++at) {
    const Seat& seat = entry.seats[at];
    if (seat.accuracy != Accuracy::estimated || seat.as_recorded) continue;
    holdings_.at(entry.holdings[at]->owner.uid).estimate = seat.devices;
  }
}

void Ledger::put_node(NodePtr node) {
  const std::string name = node->name;
  update(name, [&](Entry& entry) {
    if (!entry.state.node) {
      entry.order = gists_.size();
      gists_.emplace_back();
      known_.push_back(&entry);
      by_order_.push_back(&entry);
      touch(entry);
    }
    entry.state.node = std::move(node);
    return false;
  });
}

void Ledger::remove_node(const std::string& name) {
  update(std::string(name), [&](Entry& entry) {
    if (std::erase(known_, &entry) > 0) by_order_[entry.order] = nullptr;
    entry.state = {};
    return false;
  });
}

void Ledger::hold(Holding holding) {
  const std::string uid = holding.owner.uid;
  const auto known = holdings_.find(uid);
  if (known != holdings_.end() && known->second.node != holding.node) release(uid);
  update(std::string(holding.node), [&](Entry& entry) {
    const auto [slot, added] = holdings_.try_emplace(uid);
    Holding& held = slot->second;
    const bool in_place =
        !added && held.request == holding.request && held.record == holding.record;
    if (added) entry.holdings.push_back(&held);
    if (held.expires) expiries_.erase({*held.expires, uid});
    if (holding.expires) expiries_.emplace(*holding.expires, uid);
    holding.estimate = std::move(held.estimate);
    count_priority(held, -1);
    held = std::move(holding);
    count_priority(held, +1);
    if (!independent(entry)) return false;
    auto own = added ? seat_beside(entry.state, held) : std::nullopt;
    if (!own) return in_place;
    entry.seats.push_back(std::move(*own));
    return true;
  });
}

void Ledger::release(const std::string& uid) {
  const auto found = holdings_.find(uid);
  if (found == holdings_.end()) return;
  const Holding& holding = found->second;
  if (holding.expires) expiries_.erase({*holding.expires, uid});
  count_priority(holding, -1);
  update(holding.node, [&](Entry& entry) {
    const bool others_stay = independent(entry);
    const auto at = std::ranges::find(entry.holdings, &holding) - entry.holdings.begin();
    entry.holdings.erase(entry.holdings.begin() + at);
    entry.seats.erase(entry.seats.begin() + at);
    return others_stay;
  });
  holdings_.erase(found);
}

void Ledger::set_state(const std::string& uid, HoldState state) {
  Holding& held = holdings_.at(uid);
  if (held.expires) expiries_.erase({*held.expires, uid});
  held.expires.reset();
  held.state = state;
  const Entry* own = entry(held.node);
  if (own == nullptr) return;
  gists_[own->order].has_tentative = has_tentative(*own);
  touch(*own);
}

void Ledger::touch(const Entry& entry) {
  for (NodeSet* changed : subscribers_) changed->insert(entry.order);
}

const Ledger::Entry* Ledger::entry(const std::string& node) const {
  const auto found = entries_.find(node);
  return found == entries_.end() || !found->second.state.node ? nullptr : &found->second;
}

const Holding* Ledger::holding(const std::string& uid) const {
  const auto found = holdings_.find(uid);
  return found == holdings_.end() ? nullptr : &found->second;
}

const Seat* Ledger::seat_of(const std::string& uid) const {
  const Holding* held = holding(uid);
  if (held == nullptr) return nullptr;
  const Entry& entry = entries_.at(held->node);
  const auto at = std::ranges::find(entry.holdings, held) - entry.holdings.begin();
  return &entry.seats[static_cast<std::size_t>(at)];
}

const TeamUse& Ledger::use_of(const std::string& team) const {
  static const TeamUse kNothing;
  const auto found = teams_.find(team);
  return found == teams_.end() ? kNothing : found->second;
}

Tally Ledger::replaced_by(const Revision& revision) const {
  Tally largest;
  for (auto next = revisions_.lower_bound({revision.service});
       next != revisions_.end() && next->first.service == revision.service; ++next) {
    const Tally& other = next->second.second;
    if (next->first != revision && other.total().of().micro > largest.total().of().micro)
      largest = other;
  }
  return largest;
}

std::map<std::string, int> Ledger::replicas(const std::string& workload) const {
  std::map<std::string, int> by_node;
  for (auto next = replicas_.lower_bound({workload, {}});
       next != replicas_.end() && next->first.first == workload; ++next) {
    by_node.emplace(next->first.second, next->second);
  }
  return by_node;
}

std::vector<std::string> Ledger::expired(Instant now) const {
  std::vector<std::string> owners;
  for (const auto& [expires, uid] : expiries_) {
    if (expires > now) break;
    owners.push_back(uid);
  }
  return owners;
}

NodeState Ledger::without(const Entry& entry, const Choice& gone) {
  std::vector<const Holding*> staying = entry.holdings;
  if (std::erase_if(staying, [&](const Holding* held) { return gone(*held); }) == 0) {
    return entry.state;
  }
  return seat(entry.state.node, staying).state;
}

}  // namespace slicefit::cluster
