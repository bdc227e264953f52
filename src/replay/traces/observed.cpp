#include "slicefit/replay/observed.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "slicefit/cluster/device_request.hpp"
#include "slicefit/cluster/levels.hpp"

namespace slicefit::replay {
namespace {

using cluster::Ask;
using cluster::Card;

/// True if the two ask for the same kind of device.
bool alike(Ask a, const Ask& b) {
  a.container = b.container;
  a.count = b.count;
  a.first_phase = b.first_phase;
  a.last_phase = b.last_phase;
  return a == b;
}

/// The request with the most devices, together with those like it that run at the same time.
Ask main_ask(const cluster::Request& request) {
  Ask largest{.count = 0};
  for (const Ask& ask : request.asks) {
    Ask together = ask;
    together.count = 0;
    for (const Ask& other : request.asks) {
      const bool running =
          other.first_phase <= ask.first_phase && ask.first_phase <= other.last_phase;
      if (running && alike(ask, other)) together.count += other.count;
    }
    if (together.count > largest.count) largest = together;
  }
  return largest;
}

/// A trace knows only the MIG profiles of the catalogue. Other partitions become shares.
void drop_odd_partitions(Card& card) {
  const auto is_known = [&](const cluster::Partition& each) {
    return card.model->mig.find(each.profile) != nullptr;
  };
  if (!card.listing || std::ranges::all_of(card.partitions, is_known)) return;
  card.partitions.clear();
  card.mode = cluster::CardMode::shareable;
}

/// The ask of a device plugin's pod that takes as much as this device of a claim.
Ask plain_ask(const Card& card, const cluster::Device& device, int count) {
  Ask ask{.count = count};
  const auto& profiles = card.model->mig.profiles;
  if (device.isolation == cluster::Isolation::whole) {
    // In a trace, a card in dynamic MIG cannot also be given whole.
    if (card.mode == cluster::CardMode::dynamic_mig)
      ask.resource = cluster::mig_resource(profiles.back().name);
  } else if (card.model->mig.find(device.mig_profile) != nullptr) {
    ask.resource = cluster::mig_resource(device.mig_profile);
  } else {
    ask.memory_milli = std::max(
        1, static_cast<int>(device.size_micro * cluster::kCardMilli / cluster::kCardMicro));
  }
  return ask;
}

bool same_in_trace(const cluster::Node& a, const cluster::Node& b) {
  return a.kind == b.kind && a.clique == b.clique && a.labels == b.labels;
}

}  // namespace

bool Observed::put_node(const cluster::NodePtr& node) {
  // A node is excluded for a while when its MIG layout changes; its last good form then stays.
  if (node->cards.empty()) return node->excluded.empty() && remove_node(node->name);
  for (const Card& card : node->cards) kinds_.try_emplace(card.kind, card);
  const cluster::NodePtr before = std::exchange(nodes_[node->name], node);
  return !before || !same_in_trace(*before, *node);
}

bool Observed::remove_node(const std::string& name) {
  daemons_.erase(name);
  return nodes_.erase(name) > 0;
}

bool Observed::put_daemon(const cluster::Pod& pod) {
  if (pod.daemon.empty() || pod.finished || !nodes_.contains(pod.node)) return false;
  cluster::Host& host = daemons_[pod.node][pod.ref.ns + "/" + pod.daemon];
  return std::exchange(host, pod.request.host) != pod.request.host;
}

std::vector<cluster::NodePtr> Observed::nodes() const {
  std::vector<std::string> levels = tenancy_.levels;
  std::erase_if(levels, [&](const std::string& label) {
    return std::ranges::all_of(
        nodes_, [&](const auto& each) { return domain_of(*each.second, label).empty(); });
  });
  std::vector<cluster::NodePtr> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& [name, node] : nodes_) {
    cluster::Usage usage;
    if (const auto own = daemons_.find(name); own != daemons_.end()) {
      for (const auto& [daemon, host] : own->second) usage.host += host;
    }
    cluster::Node rest = *node;
    rest.labels.clear();
    for (Card& card : rest.cards) drop_odd_partitions(card);
    for (std::size_t at = 0; at < levels.size(); ++at)
      rest.labels.emplace_back(cluster::trace_levels().at(at), domain_of(*node, levels[at]));
    rest.allocatable = free_host(*node, usage);
    nodes.push_back(seal(std::move(rest)));
  }
  return nodes;
}

bool Observed::is_simplified(const cluster::Pod& pod) {
  const auto& asks = pod.request.asks;
  return !std::ranges::all_of(asks, [&](const Ask& ask) { return alike(ask, asks.front()); });
}

double Observed::seconds_run(const cluster::Pod& pod, double end, double since) {
  const double start = std::max(since, static_cast<double>(std::max(pod.created, pod.started)));
  return pod.node.empty() ? 0 : std::max(0.0, end - start);
}

std::optional<Ask> Observed::plain_form(const cluster::Pod& pod, const Ask& ask) const {
  const auto is_own = [&](const cluster::Device& each) { return each.container == ask.container; };
  const auto device = std::ranges::find_if(pod.devices, is_own);
  if (const auto node = nodes_.find(pod.is_allocated() ? pod.claims->node : "");
      node != nodes_.end() && device != pod.devices.end()) {
    const auto card = std::ranges::find(node->second->cards, device->card_uuid, &Card::uuid);
    const int count = ask.resource == cluster::kClaimResource
                          ? static_cast<int>(std::ranges::count_if(pod.devices, is_own))
                          : ask.count;
    if (card != node->second->cards.end()) return plain_ask(*card, *device, count);
  }
  for (const auto& alternative : ask.claim) {
    const cluster::Request request{.asks = {{.claim = {alternative}}}};
    for (const auto& [key, card] : kinds_) {
      std::vector<cluster::Grant> grants;
      if (card.listing) offer_listed(card, request, {}, grants);
      if (!grants.empty())
        return plain_ask(card, describe(card, ask, grants.front()),
                         std::max(1, alternative->count));
    }
  }
  return std::nullopt;
}

void Observed::fit_to_cards(const cluster::Pod& pod, PodRow& row) const {
  Ask& ask = row.request.asks.front();
  const auto ran_on = nodes_.find(pod.node);
  std::vector<const Card*> cards;
  if (ran_on != nodes_.end()) {
    for (const Card& card : ran_on->second->cards) cards.push_back(&card);
  }
  // What `nvidia.com/gpu` stood for on the pod's node: a card, a MIG instance or a replica.
  const auto serving = [&]() -> const cluster::Partition* {
    for (const Card* card : cards) {
      const auto found =
          std::ranges::find(card->partitions, ask.resource, &cluster::Partition::resource);
      if (found != card->partitions.end()) return &*found;
    }
    return nullptr;
  }();
  if (serving != nullptr) {
    ask = {.resource = serving->profile.empty() ? std::string(cluster::kGpuResource)
                                                : cluster::mig_resource(serving->profile),
           .count = ask.count};
    if (serving->replicas > 1) ask.resource += cluster::kSharedSuffix;
    row.gpu_milli = std::max(1, cluster::kCardMilli / serving->replicas);
  }
  if (ask.memory_milli > 0) row.gpu_milli = ask.memory_milli;
  for (const auto& [key, card] : kinds_) cards.push_back(&card);
  const auto holder = std::ranges::find_if(
      cards, [&](const Card* card) { return card->memory_mib >= ask.memory_mib; });
  if (ask.memory_mib > 0 && holder != cards.end()) {
    const std::int64_t total = (*holder)->memory_mib;
    row.gpu_milli = static_cast<int>((ask.memory_mib * cluster::kCardMilli + total - 1) / total);
  }
}

std::optional<PodRow> Observed::row_of(const cluster::Pod& pod) const {
  const bool wants_gpus = !pod.request.asks.empty();
  const bool takes_host =
      nodes_.contains(pod.node) && pod.daemon.empty() && pod.request.host != cluster::Host{};
  if (!wants_gpus && !takes_host) return std::nullopt;
  const std::string team = tenancy::policy_of(pod, tenancy_).team;
  PodRow row{.name = pod.ref.full_name(),
             .request = {.host = pod.request.host},
             .team = !team.empty() ? team : (pod.team.empty() ? pod.ref.ns : pod.team),
             .class_name = pod.class_name,
             .priority = pod.priority,
             .begins = static_cast<double>(pod.created)};
  if (pod.gang.size != 1 && (tenancy_.infers_gangs || !pod.gang.membership->is_inferred))
    row.gang = pod.gang.name;
  if (pod.ended) row.ends = row.begins + seconds_run(pod, static_cast<double>(*pod.ended));
  if (!wants_gpus) return row;
  row.workload = pod.timing->workload;
  row.expected_seconds = pod.timing->expected_seconds;
  row.deadline_seconds = pod.timing->limit_seconds;
  if (const auto& limit = pod.timing->kueue_limit_seconds; limit && tenancy_.trusts_kueue(pod))
    row.deadline_seconds = std::min(*limit, row.deadline_seconds.value_or(*limit));
  row.request.asks = {main_ask(pod.request)};
  if (Ask& ask = row.request.asks.front(); ask.is_claim()) {
    const std::optional<Ask> plain = plain_form(pod, ask);
    if (!plain) return std::nullopt;
    ask = *plain;
  }
  fit_to_cards(pod, row);

  // `gpu_spec` names whole models, so any other way of choosing them is spelt out.
  cluster::CardFilter filter = *pod.request.filter;
  filter.use_uuids = filter.avoid_uuids = {};
  filter.by_identity = false;
  if (filter.models.empty()) filter.models = pod.node_models;
  std::set<std::string> models;
  for (const auto& [key, card] : kinds_) {
    if (filter != cluster::CardFilter{} && matches(filter, card)) models.insert(card.model->id);
  }
  if (models.empty()) models = {filter.models.begin(), filter.models.end()};
  row.request.filter.edit().models = {models.begin(), models.end()};
  return row;
}

}  // namespace slicefit::replay
