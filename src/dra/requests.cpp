// Devices: claims as asks.
#include <fmt/core.h>

#include "slicefit/dra/devices.hpp"

#include "selectors.hpp"

namespace slicefit::dra {
namespace {

using cluster::DeviceRequest;
using cluster::SliceDevice;
using Alternative = ClaimSpec::Alternative;

std::vector<cluster::DeviceConstraint> constraints_on(const ClaimSpec& spec,
                                                      const Alternative& asked,
                                                      const std::string& entry) {
  std::vector<cluster::DeviceConstraint> constraints;
  for (std::size_t at = 0; at < spec.constraints.size(); ++at) {
    const ClaimSpec::Constraint& each = spec.constraints[at];
    if (each.covers(asked.name))
      constraints.push_back({fmt::format("{}/{}", entry, at), each.attribute, each.is_distinct});
  }
  return constraints;
}

/// With the selectors that can be read.
std::shared_ptr<DeviceRequest> make_request(const DeviceClass& own, const Alternative& asked,
                                            std::vector<cluster::DeviceConstraint> constraints) {
  auto request = std::make_shared<DeviceRequest>();
  for (const Selectors some : {Selectors(own.selectors), Selectors(asked.selectors)})
    std::ranges::copy_if(some, std::back_inserter(request->selectors),
                         [](const auto& each) { return bool(each.matches); });
  request->count = asked.count;
  request->tolerations = asked.tolerations;
  request->capacity = asked.capacity;
  request->constraints = std::move(constraints);
  request->reads_identity =
      std::ranges::any_of(request->selectors, &cluster::DeviceSelector::reads_identity) ||
      std::ranges::any_of(request->constraints, [](const auto& each) {
        return !cluster::is_model_attribute(each.attribute);
      });
  return request;
}

std::string problem_of(const DeviceClass& own, const Alternative& asked) {
  if (!asked.problem.empty()) return asked.problem;
  const std::string in_class = problem_in(own.selectors);
  return in_class.empty() ? problem_in(asked.selectors)
                          : fmt::format("in its class {}, {}", own.name, in_class);
}

const Alternative* alternative_named(const ClaimSpec& spec, const std::string& name) {
  for (const ClaimSpec::Request& request : spec.requests) {
    const auto found = std::ranges::find(request.alternatives, name, &Alternative::name);
    if (found != request.alternatives.end()) return &*found;
  }
  return nullptr;
}

/// True if a result that names the one would read the same for the other, but for the name.
bool may_stand_for(const SliceDevice& a, const SliceDevice& b) {
  const cluster::DeviceTraits& first = *a.traits;
  const cluster::DeviceTraits& second = *b.traits;
  return a.driver == b.driver && first.binding == second.binding &&
         first.is_shareable == second.is_shareable &&
         (!first.is_shareable || first.capacity == second.capacity);
}

const SliceDevice& device_of_another_driver() {
  static const SliceDevice kDevice{.driver = "other.invalid",
                                   .traits = std::make_shared<const cluster::DeviceTraits>(),
                                   .identity = std::make_shared<const cluster::Attributes>()};
  return kDevice;
}

}  // namespace

bool ClaimSpec::Constraint::covers(std::string_view name) const {
  return requests.empty() || std::ranges::count(requests, name) > 0 ||
         std::ranges::count(requests, name.substr(0, name.find('/'))) > 0;
}

bool Devices::is_for_gpus(const DeviceClass& own, const Alternative& asked) {
  const auto selects_a_gpu = [&](Selectors more) {
    const auto has_one = [&](const cluster::Card& card) {
      return std::ranges::any_of(card.listing->devices, [&](const cluster::ListedDevice& each) {
        return may_select(own.selectors, each.device) && may_select(more, each.device);
      });
    };
    if (!more.empty() ||
        std::ranges::none_of(own.selectors, &cluster::DeviceSelector::reads_identity))
      return std::ranges::any_of(kinds_,
                                 [&](const auto& each) { return has_one(each.second.sample); });
    return std::ranges::any_of(
        built_, [&](const auto& each) { return std::ranges::any_of(each.second.cards, has_one); });
  };
  // A class that names no driver leaves that to the request.
  if (may_select(own.selectors, device_of_another_driver()))
    return !may_select(asked.selectors, device_of_another_driver()) &&
           selects_a_gpu(asked.selectors);
  const auto [slot, added] = gpu_classes_.try_emplace(own.name);
  // No node may have a device of the class today, as with MIG that is switched off everywhere.
  const auto names_a_driver = [](const cluster::DeviceSelector& each) {
    return each.expression.find(kNvidiaDriver) != std::string::npos ||
           each.expression.find(kAmdDriver) != std::string::npos;
  };
  if (added)
    slot->second = (!kinds_.empty() && std::ranges::any_of(own.selectors, names_a_driver)) ||
                   selects_a_gpu({});
  return slot->second;
}

std::string Devices::resource_of(const cluster::Ask& ask) const {
  const DeviceRequest& request = *ask.claim.front();
  std::set<std::string_view> resources;
  for (const auto& [key, kind] : kinds_) {
    const cluster::Listing& listing = *kind.sample.listing;
    for (std::uint64_t rest = request.matching(listing); rest != 0; rest &= rest - 1) {
      const auto at = static_cast<std::size_t>(std::countr_zero(rest));
      const cluster::ListedDevice& each = listing.devices[at];
      const bool is_share =
          each.device.traits->is_shareable &&
          !listed_grant(kind.sample, at, *consumption(each.device, request.capacity)).use.whole;
      resources.insert(is_share ? cluster::kClaimResource : each.resource);
    }
  }
  const bool has_one_form = resources.size() == 1 && ask.claim.size() == 1 && request.count > 0;
  return std::string(has_one_form ? *resources.begin() : cluster::kClaimResource);
}

Reading Devices::read(const ClaimSpec& spec, const std::string& entry) {
  Reading reading;
  for (const ClaimSpec::Request& request : spec.requests) {
    cluster::Ask ask{.container = entry + "/" + request.name, .count = 0};
    std::string problem;
    for (const Alternative& asked : request.alternatives) {
      const auto own = classes_.find(asked.class_name);
      if (own == classes_.end() || asked.is_admin || !is_for_gpus(own->second, asked)) break;
      if (problem.empty()) problem = problem_of(own->second, asked);
      auto constraints = constraints_on(spec, asked, entry);
      std::string key = asked.text;
      for (const auto& each : own->second.selectors) key += '\0' + each.expression;
      for (const auto& each : constraints)
        key += fmt::format("\n{} {} {}", each.id, each.attribute, each.is_distinct);
      ask.claim.push_back(requests_.get(key, [&] {
        auto made = make_request(own->second, asked, std::move(constraints));
        made->fingerprint = base::Hasher().add(key).value();
        return made;
      }));
      ask.count = std::max(ask.count,
                           asked.count > 0 ? asked.count : static_cast<int>(hardware::kMaxCards));
    }
    const bool is_ours = ask.is_claim() && ask.claim.size() == request.alternatives.size();
    reading.is_whole = reading.is_whole && is_ours && problem.empty();
    if (!is_ours) continue;
    if (reading.problem.empty()) reading.problem = problem;
    ask.resource = resource_of(ask);
    reading.asks.push_back(std::move(ask));
  }
  return reading;
}

std::optional<cluster::Request> Devices::read_as_chosen(const ClaimSpec& spec,
                                                        const Results& results) const {
  std::map<std::string, std::vector<const SliceDevice*>> chosen;
  for (const Result& result : results) {
    if (!result.takes_gpu()) continue;
    if (chosen[result.request].emplace_back(find(result)) == nullptr) return std::nullopt;
  }
  // A value that ties a GPU to a device which stays as it is must stay too.
  const auto pin = [&](const ClaimSpec::Constraint& stated, cluster::DeviceConstraint& constraint) {
    if (std::ranges::none_of(results, [&](const Result& each) {
          return !each.takes_gpu() && stated.covers(each.request);
        }))
      return true;
    for (const Result& each : results) {
      if (!each.takes_gpu() || !stated.covers(each.request)) continue;
      const cluster::Attribute* value = find(each)->attribute(stated.attribute);
      if (value == nullptr) return false;
      constraint.among.push_back(*value);
    }
    return true;
  };
  cluster::Request fixed{.filter = cluster::CardFilter{.by_identity = true}};
  for (const auto& [name, devices] : chosen) {
    const Alternative* asked = alternative_named(spec, name);
    const auto own = asked != nullptr ? classes_.find(asked->class_name) : classes_.end();
    const auto is_alike = [first = *devices.front()](const SliceDevice& each) {
      return may_stand_for(first, each);
    };
    if (own == classes_.end() || !problem_of(own->second, *asked).empty() ||
        !std::ranges::all_of(devices, [&](const SliceDevice* each) { return is_alike(*each); }))
      return std::nullopt;
    const auto request = make_request(own->second, *asked, constraints_on(spec, *asked, ""));
    auto constraint = request->constraints.begin();
    for (const ClaimSpec::Constraint& stated : spec.constraints) {
      if (stated.covers(name) && !pin(stated, *constraint++)) return std::nullopt;
    }
    // From 1.35 on the scheduler passes over a pool of which a slice is missing.
    request->selectors.push_back(
        {.matches = [this, is_alike, pool = devices.front()->pool](const SliceDevice& each) {
          return is_alike(each) &&
                 (each.pool == pool || is_complete(each.driver + "/" + each.pool));
        }});
    request->count = static_cast<int>(devices.size());
    request->reads_identity = true;
    fixed.asks.push_back({.container = name,
                          .resource = std::string(cluster::kClaimResource),
                          .count = request->count,
                          .claim = {request}});
  }
  return fixed;
}

}  // namespace slicefit::dra
