#include "queue/offers.hpp"

namespace slicefit::engine {
namespace {

constexpr std::chrono::minutes kDoubtedFor{1};
/// Bounds the evictions for a pod that can never run.
constexpr std::size_t kMostStrikes = 3;

}  // namespace

void Offers::set(std::optional<Offer> offer) {
  offered_ = std::move(offer);
  is_new_ = true;
}

bool Offers::add(const std::set<std::size_t>& orders) {
  bool is_news = false;
  for (const std::size_t order : orders) {
    if (!offered_ || order >= offered_->size() || (*offered_)[order]) continue;
    (*offered_)[order] = true;
    is_news = true;
  }
  return is_news;
}

Instant Offers::strike(std::size_t order, Instant now) {
  if (vain_.size() < kMostStrikes) vain_.push_back(order);
  doubt(now + kDoubtedFor);
  return doubted_until_;
}

void Offers::doubt(Instant until) {
  doubted_until_ = until;
  presumed_.clear();
  unseen_.clear();
  is_new_ = true;
}

bool Offers::is_trusted(Instant now) const {
  return now >= doubted_until_ && vain_.size() < kMostStrikes;
}

void Offers::presume(const cluster::Pod& pod, const cluster::Request& request,
                     const cluster::Ledger& ledger, Evaluator& evaluator) {
  presumed_.resize(ledger.nodes_seen());
  unseen_.resize(ledger.nodes_seen());
  const std::vector<bool> full = evaluator.full_nodes(request);
  for (std::size_t order = 0; order < full.size(); ++order) {
    const Entry* entry = ledger.entry_at(order);
    presumed_[order] = presumed_[order] || full[order];
    unseen_[order] =
        unseen_[order] || entry == nullptr ||
        !admits(entry->state.node->labels, entry->state.node->taints, *pod.constraints);
  }
}

std::vector<bool> Offers::presumed_at(Instant now) const {
  std::vector<bool> others = presumed_;
  for (const std::size_t order : vain_) {
    if (order < others.size() && now < doubted_until_ + kAvoidedFor) others[order] = false;
  }
  return std::ranges::count(others, true) > 0 ? others : presumed_;
}

std::optional<std::vector<bool>> Offers::open_nodes(const PodState& state,
                                                    const cluster::Request& request,
                                                    const ClusterState& cluster,
                                                    Evaluator& evaluator, Instant now) {
  const cluster::Pod& pod = *state.pod;
  const bool may_guess = !pod.constraints->has_too_many &&
                         (pod.constraints->volumes.empty() || cluster.knows_volumes());
  // If we can check all its needs, the scheduler most likely kept the room for a nominated pod.
  if (pod.has_known_needs() && is_trusted(now) && state.watched) return std::nullopt;
  if (!offered_)
    return may_guess ? std::nullopt
                     : std::optional(std::vector<bool>(cluster.ledger().nodes_seen()));
  if (pod.lacks_resources && state.watched && may_guess && is_trusted(now) &&
      std::exchange(is_new_, false)) {
    presume(pod, request, cluster.ledger(), evaluator);
  }
  std::vector<bool> open = *offered_;
  const std::vector<bool> presumed = presumed_at(now);
  for (std::size_t order = 0; order < std::min(open.size(), presumed.size()); ++order)
    open[order] = open[order] || presumed[order] || unseen_[order];
  return open;
}

}  // namespace slicefit::engine
