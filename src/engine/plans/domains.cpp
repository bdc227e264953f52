#include "plans/domains.hpp"

#include "plans/tree_choice.hpp"

namespace slicefit::engine {
namespace {

using hardware::SwitchTree;
using Amounts = std::vector<std::int64_t>;

constexpr std::size_t kMostChoices = 4;

bool takes_whole_cards(const cluster::Ask& ask) {
  return !ask.sized() && ask.resource == cluster::kGpuResource;
}

std::span<const MemberPtr> members_of(const Job& job, const Part& part) {
  return std::span(job.members).subspan(part.begin, part.end - part.begin);
}

/// The depth of the lowest level that the part requires.
std::size_t floor_of(const Part& part) {
  std::size_t floor = 0;
  const std::vector<std::string>& levels = part.tree->levels();
  for (std::size_t at = 0; at < levels.size(); ++at) {
    if (std::ranges::count(part.required, levels[at]) > 0) floor = at + 1;
  }
  return floor;
}

/// True if the domain lies in one that the part may take.
bool is_allowed(const Part& part, SwitchTree::Id domain) {
  const SwitchTree& tree = *part.tree;
  const std::size_t floor = floor_of(part);
  const auto running = part.running_on ? tree.leaf_of(*part.running_on) : std::nullopt;
  if (tree.depth(domain) < floor || (running && tree.depth(tree.join(domain, *running)) < floor))
    return false;
  for (; domain != SwitchTree::kRoot; domain = tree.parent(domain)) {
    if (tree.name(domain).empty() &&
        std::ranges::count(part.required, tree.levels()[tree.depth(domain) - 1]) > 0)
      return false;
  }
  return true;
}

/// The nodes of one card model that have room, or with no model those of all.
struct Pool {
  Amounts slots{};  ///< By order: how many of the part's largest member a node takes.
  std::set<std::size_t> others{};  ///< The nodes of other models.
  std::size_t sample = 0;
  bool is_any = false;
};

Domain nodes_in(const SwitchTree& tree, std::span<const SwitchTree::Id> domains,
                const Pool* pool = nullptr) {
  if (domains.front() == SwitchTree::kRoot && (pool == nullptr || pool->others.empty())) return {};
  std::vector<std::size_t> nodes;
  for (const SwitchTree::Id domain : domains) {
    std::ranges::copy_if(tree.machines(domain), std::back_inserter(nodes), [&](std::size_t order) {
      return pool == nullptr || !pool->others.contains(order);
    });
  }
  std::ranges::sort(nodes);
  return nodes;
}

/// How many such members the node seems to take: beside its tenants `now`, and else without them.
std::int64_t slots_on(Trial& trial, const NodeSnapshot& node, const Member& member,
                      const Requester& requester, bool now) {
  const cluster::Request& request = member.policy.request;
  if ((now ? node.free_micro : node.capacity_micro) == 0 ||
      !member.may_run_on(node.node(), node.order) ||
      (!member.follows_members && !trial.peers_admit(member, node.order)))
    return 0;
  std::optional<cluster::NodeState> own;
  if (!now) {
    cluster::Usage usage = cluster::empty_state(node.state.node).usage;
    for (const Room& room : trial.rooms_on(node.order)) room.add_to(usage);
    own = make_state(node.state.node, std::move(usage));
  } else if (trial.has_changed(node.order) || !node.reserved.empty()) {
    own = trial.state_for(
        {.order = static_cast<std::uint32_t>(node.order), .borrowed = true, .hot = true}, member,
        requester);
  }
  const cluster::NodeState& state = own ? *own : node.state;
  if (!trial.fits(member, state)) return 0;
  const auto& rules = member.pod->constraints->peers;
  if (rules && !(rules->ports.empty() && rules->anti_affinity.empty())) return 1;
  const auto idle =
      static_cast<std::int64_t>(hardware::size_of(idle_cards(node.node(), state.usage)));
  std::int64_t slots = (idle > 0 && std::ranges::all_of(request.asks, takes_whole_cards)
                            ? idle * cluster::kCardMicro
                            : free_micro(node.node(), state.usage)) /
                       member.micro;
  const cluster::Host host = free_host(node.node(), state.usage);
  for (const auto& [free, asked] : {std::pair(host.cpu_milli, request.host.cpu_milli),
                                    {host.memory_bytes, request.host.memory_bytes}})
    slots = asked > 0 ? std::min(slots, free / asked) : slots;
  return std::max<std::int64_t>(1, slots);
}

/// The part in units of its largest member.
struct Size {
  const Member* unit = nullptr;
  std::int64_t slots = 0;  ///< 0 if it has no GPUs.
};

Size size_of(const Job& job, const Part& part) {
  const Member& unit = *std::ranges::max(members_of(job, part), {}, &Member::micro);
  std::int64_t micro = 0;
  for (const MemberPtr& member : members_of(job, part)) micro += member->micro;
  return {&unit, unit.micro > 0 ? (micro + unit.micro - 1) / unit.micro : 0};
}

/// One for each model if there are several, and then that of all.
std::vector<Pool> pools_of(Trial& trial, const Applicant& applicant, const Member& unit, bool now) {
  Pool any{.slots = Amounts(trial.snapshot().nodes->size()), .is_any = true};
  std::map<std::string_view, std::vector<std::size_t>> by_model;
  trial.each_node({}, [&](const NodeSnapshot& node) {
    if (node.node().cards.empty()) return;
    any.slots[node.order] = slots_on(trial, node, unit, applicant.requester, now);
    by_model[node.node().cards.front().model->id].push_back(node.order);
  });
  std::vector<Pool> pools;
  for (const auto& [model, nodes] : by_model) {
    Pool pool{.slots = Amounts(any.slots.size())};
    for (const std::size_t order : nodes) pool.slots[order] = any.slots[order];
    const auto most = std::ranges::max_element(pool.slots);
    if (by_model.size() == 1 || *most == 0) continue;
    pool.sample = static_cast<std::size_t>(most - pool.slots.begin());
    for (const auto& [other, more] : by_model) {
      if (other != model) pool.others.insert(more.begin(), more.end());
    }
    pools.push_back(std::move(pool));
  }
  pools.push_back(std::move(any));
  return pools;
}

struct Option {
  const Pool* pool = nullptr;
  Choice choice{};
  double cost = 0;  ///< Of a member on that model.
};

std::vector<Option> options_in(const Trial& trial, const std::vector<Pool>& pools, const Part& part,
                               std::int64_t slots) {
  std::vector<Option> options;
  for (const Pool& pool : pools) {
    for (Choice& choice : choose_domains(*part.tree, pool.slots, slots,
                                         trial.snapshot().options->keeps_domains_whole)) {
      if (is_allowed(part, choice.holder)) options.push_back({&pool, std::move(choice)});
    }
  }
  return options;
}

/// With one model and no levels there is nothing to choose, and no need to count.
bool has_no_choice(const Trial& trial, const Part& part) {
  const hardware::CardModel* model = nullptr;
  bool is_uniform = part.tree->levels().empty();
  for (std::size_t order = 0; is_uniform && order < trial.snapshot().nodes->size(); ++order) {
    const NodeSnapshot* node = trial.node(order);
    if (node == nullptr || node->node().cards.empty()) continue;
    const hardware::CardModel* own = node->node().cards.front().model.get();
    is_uniform = model == nullptr || model == own || model->id == own->id;
    model = own;
  }
  return is_uniform;
}

void add_once(std::vector<Domain>& domains, Domain domain) {
  if (std::ranges::count(domains, domain) == 0) domains.push_back(std::move(domain));
}

}  // namespace

std::vector<Domain> allowed_domains(Trial& trial, const Job& job, const Part& part) {
  if (part.required.empty()) return {Domain()};
  const SwitchTree& tree = *part.tree;
  Amounts free(trial.snapshot().nodes->size());
  Amounts capacity(free.size());
  trial.each_node({}, [&](const NodeSnapshot& node) {
    std::int64_t planned = 0;
    for (const Room& room : trial.rooms_on(node.order)) planned += room.micro;
    free[node.order] = std::max<std::int64_t>(0, node.free_micro - planned);
    capacity[node.order] = node.capacity_micro - planned;
  });
  free = tree.sum_up(free);
  capacity = tree.sum_up(capacity);
  std::int64_t need = 0;
  for (const MemberPtr& member : members_of(job, part)) {
    const auto micro = [](const cluster::Charges& form) { return form.of().micro; };
    if (!has_sizes(member->policy.request) && !member->forms.empty())
      need += micro(std::ranges::min(member->forms, {}, micro));
  }
  // The fullest that may hold it comes first, so that the emptier ones are left for larger gangs.
  std::multimap<std::pair<bool, std::int64_t>, SwitchTree::Id> ordered;
  for (SwitchTree::Id domain = 0; domain < tree.size(); ++domain) {
    if (tree.depth(domain) != floor_of(part) || capacity[domain] < need ||
        !is_allowed(part, domain))
      continue;
    const bool is_short = free[domain] < need;
    ordered.emplace(std::pair(is_short, is_short ? -free[domain] : free[domain]), domain);
  }
  std::vector<Domain> domains;
  for (const auto& [key, domain] : ordered) domains.push_back(nodes_in(tree, {&domain, 1}));
  return domains;
}

std::vector<Domain> open_domains(Trial& trial, const Applicant& applicant, const Part& part,
                                 std::optional<std::size_t> near) {
  const SwitchTree& tree = *part.tree;
  const Size size = size_of(*applicant.job, part);
  std::vector<Domain> allowed = allowed_domains(trial, *applicant.job, part);
  if (size.slots == 0 || has_no_choice(trial, part)) return allowed;
  const std::vector<Pool> pools = pools_of(trial, applicant, *size.unit, true);
  std::vector<Option> options = options_in(trial, pools, part, size.slots);
  for (Option& option : options) {
    if (!option.pool->is_any)
      option.cost = trial.verdict(*size.unit, trial.node(option.pool->sample)->state).cost;
  }
  const auto leaf = near ? tree.leaf_of(*near) : std::nullopt;
  std::ranges::sort(options, {}, [&](const Option& each) {
    const std::size_t apart =
        leaf ? tree.levels().size() - tree.depth(tree.join(each.choice.holder, *leaf)) : 0;
    return std::tuple(each.pool->is_any, near && each.pool->others.contains(*near), apart,
                      each.choice.spans, each.cost, each.choice.slack, each.pool,
                      each.choice.holder);
  });
  // If the narrowest fail, the counts have missed some rule, and wider domains may do.
  std::vector<Domain> domains;
  for (const bool is_any : {false, true}) {
    const auto first =
        std::ranges::find(options, is_any, [](const Option& each) { return each.pool->is_any; });
    const auto last = std::find_if(first, options.end(),
                                   [&](const Option& each) { return each.pool->is_any != is_any; });
    const std::span best(first, std::min(kMostChoices, static_cast<std::size_t>(last - first)));
    for (const Option& each : best)
      add_once(domains, nodes_in(tree, each.choice.leaves, each.pool));
    for (std::size_t depth = tree.levels().size() + 1; depth-- > floor_of(part);) {
      for (const Option& each : best) {
        const SwitchTree::Id wider = tree.ancestor(each.choice.holder, depth);
        if (tree.depth(wider) == depth) add_once(domains, nodes_in(tree, {&wider, 1}, each.pool));
      }
    }
  }
  std::erase_if(allowed, [&](const Domain& each) { return std::ranges::count(domains, each) > 0; });
  std::ranges::move(allowed, std::back_inserter(domains));
  return domains;
}

std::vector<Domain> domains_to_clear(Trial& trial, const Applicant& applicant, const Part& part) {
  const SwitchTree& tree = *part.tree;
  const Size size = size_of(*applicant.job, part);
  if (size.slots == 0 || has_no_choice(trial, part)) return {};
  const std::vector<Pool> pools = pools_of(trial, applicant, *size.unit, false);
  std::vector<Option> options = options_in(trial, pools, part, size.slots);
  std::erase_if(options, [&](const Option& each) {
    return each.pool->is_any && tree.depth(each.choice.holder) == floor_of(part);
  });
  for (Option& option : options) {
    std::int64_t free = 0;
    for (const std::size_t order : tree.machines(option.choice.holder))
      free += option.pool->slots[order] > 0 ? trial.node(order)->free_micro : 0;
    option.cost = -cluster::in_cards(free);
  }
  std::ranges::sort(options, {}, [](const Option& each) {
    return std::tuple(each.pool->is_any, each.choice.spans, each.cost, each.pool,
                      each.choice.holder);
  });
  std::vector<Domain> domains;
  for (const Option& each : std::span(options).first(std::min(kMostChoices, options.size())))
    domains.push_back(nodes_in(tree, {&each.choice.holder, 1}, each.pool));
  return domains;
}

}  // namespace slicefit::engine
