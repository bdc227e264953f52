#include "slicefit/cluster/device_request.hpp"

#include <algorithm>
#include <bit>

namespace slicefit::cluster {
namespace {

constexpr std::size_t kMaxVariants = 64;

std::optional<std::int64_t> rounded_up(std::int64_t asked, const Capacity& capacity) {
  if (!capacity.valid_values.empty()) {
    const auto found = std::ranges::lower_bound(capacity.valid_values, asked);
    return found != capacity.valid_values.end() ? std::optional(*found) : std::nullopt;
  }
  std::int64_t amount = std::max(asked, capacity.min);
  if (capacity.step > 0)
    amount += (capacity.step - (amount - capacity.min) % capacity.step) % capacity.step;
  return amount <= capacity.max.value_or(amount) ? std::optional(amount) : std::nullopt;
}

bool serves_resource(const ListedDevice& listed, const Ask& ask) {
  if (!listed.device.taints.empty() || (ask.sized() && !ask.elastic)) return false;
  return ask.any_stack ? listed.resource == ask.resource
                       : std::ranges::count(listed.mapped, ask.resource) > 0;
}

int count_on(const Node& node, const DeviceRequest& request) {
  if (request.count > 0) return request.count;
  int count = 0;
  for (const Card& card : node.cards)
    count += card.listing ? std::popcount(request.matching(*card.listing)) : 0;
  return std::clamp(count, 1, kMaxPodDevices);
}

}  // namespace

std::optional<Amounts> consumption(const SliceDevice& device, const Amounts& requested) {
  const Capacities& all = device.traits->capacity;
  Amounts consumed;
  for (const auto& [name, asked] : requested) {
    const auto found = all.find(qualified(device.driver, name));
    const auto amount = found != all.end() ? rounded_up(asked, found->second) : std::nullopt;
    if (!amount || *amount > found->second.value) return std::nullopt;
    consumed[found->first] = *amount;
  }
  for (const auto& [name, capacity] : all)
    consumed.emplace(name, capacity.by_default.value_or(capacity.value));
  return consumed;
}

bool DeviceRequest::matches(const SliceDevice& device) const {
  const auto is_possible = [&](const DeviceConstraint& constraint) {
    const Attribute* value = device.attribute(constraint.attribute);
    return value != nullptr && value->type != Attribute::Type::list &&
           (constraint.among.empty() || std::ranges::count(constraint.among, *value) > 0);
  };
  return std::ranges::all_of(selectors, [&](const auto& each) { return each.matches(device); }) &&
         tolerates(tolerations, device.taints) && std::ranges::all_of(constraints, is_possible) &&
         (capacity.empty() || consumption(device, capacity));
}

std::uint64_t DeviceRequest::matching(const Listing& listing) const {
  const auto find = [&] {
    std::uint64_t found = 0;
    for (std::size_t at = 0; at < listing.devices.size(); ++at)
      found |= matches(listing.devices[at].device) ? std::uint64_t{1} << at : 0;
    return found;
  };
  if (reads_identity) return find();
  const std::scoped_lock lock(mutex);
  const auto [slot, added] = known.try_emplace(listing.kind);
  if (added) slot->second = find();
  return slot->second;
}

Grant listed_grant(const Card& card, std::size_t listed, const Amounts& consumed) {
  const ListedDevice& own = card.listing->devices[listed];
  Grant grant = own.form;
  if (!own.device.traits->is_shareable) return grant;
  // Memory is counted exactly. Of all else, the capacity that runs out first stands for the cores.
  CardUse share{.memory = 1, .sharing = Isolation::time_slice};
  bool takes_all = !own.device.traits->capacity.empty();
  for (const auto& [name, capacity] : own.device.traits->capacity) {
    const std::int64_t amount = consumed.contains(name) ? consumed.at(name) : capacity.value;
    takes_all = takes_all && amount >= capacity.value;
    if (name.ends_with("/memory")) {
      share.memory = std::max<std::int64_t>(1, amount / kMilliPerMib * 1000);
    } else if (capacity.value > 0) {
      const double part = static_cast<double>(amount) / static_cast<double>(capacity.value);
      share.core_milli =
          std::max(share.core_milli, static_cast<int>(kCardMilli * std::min(1.0, part)));
    }
  }
  if (takes_all) return grant;
  grant.isolation = share.sharing;
  grant.use = share;
  return grant;
}

void offer_listed(const Card& card, const Request& request, Grant blank, std::vector<Grant>& out) {
  const Ask& ask = request.asks[blank.ask];
  const std::vector<ListedDevice>& devices = card.listing->devices;
  const auto offer = [&](std::size_t at, const Amounts& requested) {
    const SliceDevice& device = devices[at].device;
    if (const auto& only = request.filter->devices;
        !only.empty() && std::ranges::count(only, device.id()) == 0)
      return;
    const bool is_share = device.traits->is_shareable && !ask.any_stack;
    Grant& grant = out.emplace_back(
        is_share ? listed_grant(card, at, *consumption(device, requested)) : devices[at].form);
    grant.ask = blank.ask;
    grant.card = blank.card;
  };
  for (std::size_t at = 0; !ask.is_claim() && at < devices.size(); ++at) {
    if (serves_resource(devices[at], ask)) offer(at, {});
  }
  for (const auto& alternative : ask.claim) {
    for (std::uint64_t rest = alternative->matching(*card.listing); rest != 0; rest &= rest - 1)
      offer(static_cast<std::size_t>(std::countr_zero(rest)), alternative->capacity);
  }
}

const SliceDevice& device_of(const Node& node, const Grant& grant) {
  return node.cards[grant.card].listing->devices[static_cast<std::size_t>(grant.listed)].device;
}

bool meets_constraints(const Draft& draft, const Grant& grant) {
  const std::vector<Ask>& asks = draft.request().asks;
  if (!asks[grant.ask].is_claim()) return true;
  for (const DeviceConstraint& constraint : asks[grant.ask].claim.front()->constraints) {
    const auto value_of = [&](const Grant& each) {
      return *device_of(draft.node(), each).attribute(constraint.attribute);
    };
    for (const Grant& other : draft.grants()) {
      const auto& claim = asks[other.ask].claim;
      const bool is_tied =
          !claim.empty() &&
          std::ranges::count(claim.front()->constraints, constraint.id, &DeviceConstraint::id) > 0;
      if (is_tied && (value_of(other) == value_of(grant)) == constraint.is_distinct) return false;
    }
  }
  return true;
}

bool has_variants(const Request& request) {
  return std::ranges::any_of(request.asks, [](const Ask& ask) {
    return ask.claim.size() > 1 || (ask.is_claim() && ask.claim.front()->count == 0);
  });
}

std::vector<Request> variants_on(const Node& node, const Request& request) {
  std::vector<Request> variants{request};
  for (std::size_t at = 0; at < request.asks.size(); ++at) {
    if (!request.asks[at].is_claim()) continue;
    for (const Request& earlier : std::exchange(variants, {})) {
      for (const auto& alternative : request.asks[at].claim) {
        if (variants.size() == kMaxVariants) break;
        Ask& ask = variants.emplace_back(earlier).asks[at];
        ask.claim = {alternative};
        ask.count = count_on(node, *alternative);
      }
    }
  }
  return variants;
}

}  // namespace slicefit::cluster
