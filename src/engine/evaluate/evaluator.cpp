#include "evaluate/evaluator.hpp"

namespace slicefit::engine {
namespace {

using cluster::Ledger;
using placement::Refusal;

constexpr std::size_t kMostForms = 10'000;
/// A look at a node with obstacles, or a search, takes as long as this many from the cache.
constexpr std::size_t kSlowLook = 50;

/// The node without the pod's own holding and, if `contest`, the tentative holds that yield to it.
cluster::NodeState without_own(const Entry& entry, const cluster::Pod& pod, bool contest) {
  return Ledger::without(entry, [&](const cluster::Holding& held) {
    return held.owner.uid == pod.ref.uid || (contest && yields_to(held, pod));
  });
}

std::vector<Candidate> unjudged(std::span<const Entry* const> entries) {
  std::vector<Candidate> candidates(entries.size());
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (entries[at] != nullptr)
      candidates[at] = {entries[at], static_cast<std::uint32_t>(entries[at]->order)};
  }
  return candidates;
}

bool is_quota(std::optional<Refusal> refusal) {
  return refusal == Refusal::over_quota || refusal == Refusal::over_guarantee;
}

/// The empty node, and if its cards differ, the same with only the cards of each model open.
std::vector<cluster::NodeState> empty_states_of(const cluster::NodePtr& node) {
  std::vector states{cluster::empty_state(node)};
  std::set<std::string> models;
  for (const cluster::Card& card : node->cards) {
    if (!has_mixed_cards(*node) || !models.insert(card.model->id).second) continue;
    cluster::Usage usage = states.front().usage;
    for (std::size_t at = 0; at < usage.cards.size(); ++at)
      usage.cards[at].whole = node->cards[at].model->id != card.model->id;
    states.push_back(make_state(node, std::move(usage)));
  }
  return states;
}

}  // namespace

Evaluator::Evaluator(const Context& context, ClusterState& cluster, const RunTimes& run_times,
                     const Reservations& reservations, const Quotas& quotas)
    : context_(context),
      cluster_(cluster),
      ledger_(cluster.ledger()),
      run_times_(run_times),
      reservations_(reservations),
      quotas_(quotas) {
  cluster.subscribe(changed_);
}

void Evaluator::set_objective(ObjectivePtr objective, Scores* scores) {
  ++objectives_;
  objective_ = std::move(objective);
  scorer_.set_objective(objective_);
  shortlist_.forget_costs();
  scores_ = scores != nullptr ? std::exchange(*scores, std::move(scores_)) : Scores();
}

hardware::TreePtr Evaluator::tree() const {
  const Trees& trees = cluster_.trees();
  return context_.options->keeps_domains_whole && !trees.is_flat() ? trees.main() : nullptr;
}

Obstacles Evaluator::obstacles_on(const Subject& subject, const Entry& entry) const {
  std::vector<Neighbours::Sharer> sharers;
  const bool has_rivals = neighbours_->has_rivals(subject.pod.app);
  for (std::size_t at = 0; has_rivals && at < entry.holdings.size(); ++at) {
    const std::string& uid = entry.holdings[at]->owner.uid;
    if (const auto cards = shared_cards(entry.seats[at]); cards != 0 && uid != subject.pod.ref.uid)
      sharers.emplace_back(cluster_.pod(uid).app, cards);
  }
  return {reservations_.on(entry.order), subject.requester, subject.policy,
          neighbours_->shunned_by(subject.pod.app, *entry.state.node, sharers)};
}

cluster::NodeState Evaluator::state_for(const Subject& subject, const Candidate& candidate) const {
  return obstacles_on(subject, *candidate.entry)
      .seen_by(candidate, without_own(*candidate.entry, subject.pod, candidate.contested));
}

std::set<std::string> Evaluator::crowded_nodes(const Subject& subject) const {
  if (subject.policy.workload.empty()) return {};
  const cluster::Holding* own = ledger_.holding(subject.pod.ref.uid);
  std::set<std::string> nodes;
  for (const auto& [node, replicas] : ledger_.replicas(subject.policy.workload)) {
    if (replicas > (own != nullptr && own->node == node ? 1 : 0)) nodes.insert(node);
  }
  if (std::ssize(nodes) >= subject.policy.min_nodes) nodes.clear();
  return nodes;
}

std::vector<Candidate> Evaluator::judge(const Subject& subject,
                                        std::span<const Entry* const> entries) {
  return judge(subject, unjudged(entries));
}

std::vector<Candidate> Evaluator::judge(const Subject& subject, std::vector<Candidate> candidates) {
  judge_each(subject, candidates);
  choose_by_ends(subject, candidates);
  return candidates;
}

void Evaluator::judge_each(const Subject& subject, std::vector<Candidate>& candidates) {
  const cluster::Pod& pod = subject.pod;
  const tenancy::PodPolicy& policy = subject.policy;
  const cluster::Holding* own = ledger_.holding(pod.ref.uid);
  const Entry* own_entry = own != nullptr ? ledger_.entry(own->node) : nullptr;
  const tenancy::QuotaLeft quota = quotas_.left_for(pod, policy, subject.requester.job);
  std::unordered_map<base::Fingerprint, placement::Verdict> within_quota;
  const std::set<std::string> crowded = crowded_nodes(subject);
  auto round = scorer_.round(policy.request);
  Scores::Row& known = scores_.row(policy.request, candidates.size(), ledger_.nodes_seen());
  const bool shuns = !neighbours_->empty();
  const bool heeds_tree = !policy.request.asks.empty() && candidates.size() > 1;
  if (heeds_tree) leaf_ranks_.follow(ledger_, tree());
  work_ += kSlowLook + candidates.size();
  // Read once: the compiler has to assume that a write to a candidate changes them.
  const std::span gists(ledger_.gists());
  const bool is_refused = policy.refusal.has_value();
  const bool has_obstacles = shuns || !reservations_.empty();
  const bool has_crowded = !crowded.empty();
  const bool names_cards = policy.request.filter->names_cards();
  const std::int64_t sure_micro = quota.is_detailed() ? -1 : quota.headroom_micro();
  for (Candidate& candidate : candidates) {
    const Entry* entry = candidate.entry;
    placement::Verdict& verdict = candidate.verdict;
    if (is_refused || entry == nullptr) {
      if (!policy.request.asks.empty())
        verdict.refusal = policy.refusal.value_or(Refusal::unknown_node);
      continue;
    }
    const Ledger::Gist& gist = gists[candidate.order];
    candidate.leaf_rank = heeds_tree ? leaf_ranks_.rank_of(candidate.order) : 0;
    candidate.crowded = has_crowded && crowded.contains(entry->state.node->name);
    verdict = entry == own_entry ? round.verdict(without_own(*entry, pod, false))
                                 : known.verdict(candidate.order, gist.state, entry->state, round);
    if (verdict.refusal && gist.has_tentative) {
      verdict = round.verdict(without_own(*entry, pod, true));
      candidate.contested = true;
    }
    if (verdict.refusal) continue;
    bool is_plain = entry != own_entry && !candidate.contested && !names_cards;
    if (has_obstacles && (shuns || !reservations_.on(candidate.order).empty())) {
      work_ += kSlowLook;
      const Obstacles obstacles = obstacles_on(subject, *entry);
      obstacles.judge(candidate,
                      is_plain ? entry->state : without_own(*entry, pod, candidate.contested),
                      round);
      is_plain = is_plain && obstacles.empty();
    }
    if (verdict.refusal || verdict.charge_micro <= sure_micro) continue;
    const auto [slot, added] = within_quota.try_emplace(is_plain ? gist.state : candidate.order);
    if (added)
      slot->second =
          verdict_within(quota, state_for(subject, candidate), policy.request, *objective_);
    work_ += added ? kSlowLook : 0;
    verdict = slot->second;
  }
}

std::optional<const Entry*> Evaluator::shortlisted(const Member& member) {
  const cluster::Request& request = member.policy.request;
  if (request.filter->names_cards()) return std::nullopt;
  shortlist_.follow(ledger_, changed_.take());
  return shortlist_.best(request, *objective_);
}

Evaluator::Choice Evaluator::choose(const Member& member, const Requester& requester,
                                    const Entries* among) {
  const Subject subject{*member.pod, member.policy, requester};
  const cluster::Request& request = member.policy.request;
  const auto may_take = [&](const Entry* entry) {
    return member.may_run_on(*entry->state.node, entry->order) &&
           (!request.asks.empty() || !placement::host_shortage(entry->state, request));
  };
  Entries hopeful;
  if (const auto first = among == nullptr ? shortlisted(member) : std::nullopt) {
    if (*first == nullptr) return {};
    hopeful = is_timed(subject, **first) ? shortlist_.first(kFinalists, request, *objective_)
                                         : Entries{*first};
    // All else only takes room away or ranks a node lower, so it matters only if it bears on these.
    const auto is_plain = [&](const Entry* entry) {
      return may_take(entry) && obstacles_on(subject, *entry).empty();
    };
    bool are_enough =
        !tree() && member.policy.workload.empty() && std::ranges::all_of(hopeful, is_plain);
    if (are_enough) {
      const auto quota = quotas_.left_for(*member.pod, member.policy, requester.job);
      std::int64_t most_micro = 0;
      for (const cluster::Ask& ask : request.asks) most_micro += ask.count * cluster::kCardMicro;
      are_enough = !quota.is_detailed() && most_micro <= quota.headroom_micro();
    }
    if (are_enough && hopeful.size() == 1) return {unjudged(hopeful).front()};
    if (!are_enough) hopeful = shortlist_.may_fit(request);
    among = &hopeful;
  }
  std::vector<Candidate> candidates = unjudged(among != nullptr ? *among : ledger_.entries());
  judge_each(subject, candidates);
  std::erase_if(candidates, [&](const Candidate& each) {
    return (each.verdict.refusal && !is_quota(each.verdict.refusal)) || each.contested ||
           !may_take(each.entry);
  });
  choose_by_ends(subject, candidates);
  const Candidate* best = best_of(candidates);
  return best != nullptr ? Choice{*best} : Choice{.over_quota = !candidates.empty()};
}

Refusal Evaluator::closest(const Member& member, const Requester& requester) {
  const cluster::Request& request = member.policy.request;
  if (member.policy.refusal) return *member.policy.refusal;
  if (const auto first = shortlisted(member); first && *first == nullptr)
    return shortlist_.closest(request, *objective_);
  Refusal refusal = Refusal::no_inventory;
  for (const Candidate& each : judge({*member.pod, member.policy, requester}, ledger_.entries()))
    refusal = std::max(refusal, each.verdict.refusal.value_or(refusal));
  return refusal;
}

Entries Evaluator::with_room(const cluster::Request& request, const Entries& entries) {
  work_ += entries.size();
  auto round = scorer_.round(request);
  const bool is_one_device = request.asks.size() == 1 && request.asks.front().count == 1;
  Entries found;
  std::ranges::copy_if(entries, std::back_inserter(found), [&](const Entry* entry) {
    return is_one_device ? round.has_a_card(entry->state) : round.fits(entry->state);
  });
  return found;
}

std::vector<bool> Evaluator::full_nodes(const cluster::Request& request) {
  std::vector<bool> full(ledger_.nodes_seen());
  auto round = scorer_.round(request);
  for (const Entry* entry : ledger_.entries()) full[entry->order] = !round.fits(entry->state);
  return full;
}

std::variant<Assignment, Refusal> Evaluator::assign(const Subject& subject,
                                                    const Candidate& candidate) {
  const cluster::Request& request = subject.policy.request;
  const cluster::NodeState state = state_for(subject, candidate);
  const auto quota = quotas_.left_for(subject.pod, subject.policy, subject.requester.job);
  const auto timed = timed_objective(subject, *candidate.entry);
  const auto outcome =
      place_within(quota, state, request, timed ? *timed : *objective_, placement::Effort::full);
  const auto* placed = std::get_if<placement::Placement>(&outcome);
  if (placed == nullptr) return std::get<Refusal>(outcome);
  Assignment assignment{
      holding_for(subject.pod, subject.policy, state.node->name, cluster::HoldState::tentative),
      placed->cost};
  assignment.holding.record = describe(*state.node, request, placed->grants);
  return assignment;
}

const std::vector<cluster::Charges>& Evaluator::forms_of(cluster::Request request) {
  if (std::exchange(forms_version_, cluster_.kinds_version()) != cluster_.kinds_version() ||
      forms_.size() > kMostForms)
    forms_.clear();
  // What it is charged does not depend on these, and one node stands for all of its kind.
  request.host = {};
  if (request.filter.is_set()) {
    cluster::CardFilter& filter = request.filter.edit();
    filter.use_uuids = filter.avoid_uuids = {};
    filter.nvlink = filter.one_numa = false;
  }
  const auto [slot, added] = forms_.try_emplace(fingerprint(request));
  if (!added) return slot->second;
  for (const cluster::NodePtr& node : cluster_.node_kinds()) {
    for (const cluster::NodeState& empty : empty_states_of(node)) {
      const auto placed = try_place(empty, request, *objective_, placement::Effort::quick);
      if (!placed || placed->grants.empty()) continue;
      const cluster::Charges charges(*node, uses_of(empty, request, placed->grants));
      if (std::ranges::count(slot->second, charges) == 0) slot->second.push_back(charges);
    }
  }
  return slot->second;
}

}  // namespace slicefit::engine
