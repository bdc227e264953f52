#include "platform.hpp"

#include <algorithm>

#include "slicefit/replay/trace.hpp"
#include "slicefit/tenancy/quota.hpp"

namespace slicefit::simulation {
namespace {

using namespace std::chrono_literals;
using cluster::kCardMicro;

std::vector<cluster::NodePtr> nodes_of(const std::string& rows) {
  std::vector<cluster::NodePtr> nodes = replay::parse_nodes(
      "cpu_milli,memory_mib,sn,gpu,model,mig,stack\n" + rows, "nodes", hardware::Catalogue(), {});
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    cluster::Node node = *nodes[at];
    node.labels = {{"zone", at % 2 == 0 ? "east" : "west"}};
    nodes[at] = seal(std::move(node));
  }
  return nodes;
}

tenancy::Team draw_team(World& world, const std::string& name) {
  tenancy::Team team{.name = name,
                     .namespaces = {name},
                     .guaranteed_micro = world.one_of({0, 1, 2, 2}) * kCardMicro,
                     .weight = world.one_of({1.0, 2.0})};
  if (world.chance(15)) {
    const cluster::Ask ask{
        .count = 2, .isolations = {cluster::Isolation::whole}, .any_stack = true};
    team.shapes = {{"2 cards on one node", {.asks = {ask}}}};
  }
  return team;
}

/// Puts `a` and `b` in a department, beside a team `c` or with that and them in a wider one.
void draw_departments(World& world, bool has_limit) {
  std::vector<tenancy::Team>& teams = world.options.tenancy.teams;
  tenancy::Team inner{.name = "inner", .is_department = true};
  for (tenancy::Team& team : teams) {
    if (has_limit) team.shapes.clear();
    inner.guaranteed_micro += guaranteed_micro(team, 1);
    team.above = {"inner"};
  }
  if (!has_limit || inner.guaranteed_micro < kLimitCards * kCardMicro)
    inner.guaranteed_micro += world.below(2) * kCardMicro;
  teams.insert(teams.begin(), inner);
  tenancy::Team third = draw_team(world, "c");
  if (world.chance(40)) {
    for (tenancy::Team& team : teams) team.above.emplace_back("outer");
    third.is_department = true;
    third.shapes.clear();
    third.name = "outer";
    third.guaranteed_micro += inner.guaranteed_micro;
  }
  teams.push_back(third);
}

/// It keeps the patience, on which the work rests, and the first team's limit, on which a check
/// does.
void draw_settings(World& world, bool has_teams, bool has_limit) {
  tenancy::Options& options = world.options.tenancy;
  options.classes = {{.name = "fixed", .preemptible = false},
                     {.name = "brief", .max_run_time = kMaxRunTime}};
  options.teams.clear();
  if (has_teams) options.teams = {draw_team(world, "a"), draw_team(world, "b")};
  if (world.is_fleet) {
    if (has_teams) draw_departments(world, has_limit);
    options.classes.push_back(
        {.name = "notebook", .preemptible = world.chance(50), .reclaim_idle_after = kIdleAfter});
    options.frees_nodes = world.chance(40);
  }
  if (has_limit) options.teams.front().limit_micro = kLimitCards * kCardMicro;
  options.reserve_after =
      world.one_of<std::optional<std::chrono::seconds>>({0s, 2s, 2s, 10s, std::nullopt});
  options.gang_hold = 20s;
  options.levels.assign(world.chance(50) ? 1 : 0, "zone");
  options.gang_timeout = world.one_of<std::optional<std::chrono::seconds>>({15s, std::nullopt});
  options.preempts_by_priority = world.chance(85);
  options.min_run_time = world.one_of({0s, 0s, 5s});
  options.defrags_by_itself = world.chance(30);
  world.options.fast_path = world.chance(30);
  if (world.is_timed) {
    options.orders_by_run_time = world.chance(80);
    options.backfill = world.chance(80) ? tenancy::Backfill::estimates : tenancy::Backfill::limits;
  }
  for (const tenancy::Team& team : options.teams)
    world.say(fmt::format("team {} is guaranteed {} cards and {} shapes", team.name,
                          team.guaranteed_micro / kCardMicro, team.shapes.size()));
}

void change_node(World& world) {
  const cluster::NodePtr& sound = world.hardware[world.random.below(world.hardware.size())];
  std::erase_if(world.nodes,
                [&](const cluster::NodePtr& each) { return each->name == sound->name; });
  cluster::Node node = *sound;
  const std::string_view change =
      world.one_of({"cordons", "relabels", "breaks", "removes", "mends", "mends", "mends"});
  world.say(fmt::format("{} node {}", change, node.name));
  if (change == "cordons") node.taints = {{std::string(cluster::kCordonTaint), "", "NoSchedule"}};
  if (change == "relabels") node.labels = {{"zone", world.one_of({"east", "west"})}, {"new", ""}};
  if (change == "breaks" && node.stack == cluster::Stack::enforced)
    node.cards.back().healthy = false;
  if (change != "removes") world.nodes.push_back(seal(std::move(node)));
}

}  // namespace

void set_up_platform(World& world) {
  static const std::array kClusters{
      nodes_of("64000,1000,n0,2,A30\n64000,1000,n1,1,A30\n64000,1000,n2,1,A100-80GB,dynamic\n"),
      nodes_of("64000,1000,n0,2,A30,,stock\n64000,1000,n1,2,A30,,stock\n"),
      nodes_of("64000,1000,n0,2,A30\n64000,1000,n1,2,A30\n"),
      nodes_of("64000,1000,n0,4,A30,,stock\n64000,1000,n1,2,A30\n64000,1000,n2,2,A30\n64000,1000,"
               "n3,1,A100-80GB,dynamic\n")};
  world.hardware = kClusters.at(world.random.below(kClusters.size()));
  for (cluster::NodePtr& each : world.hardware) {
    if (!world.has_claims) break;
    cluster::Node node = *each;
    node.stack = cluster::Stack::enforced;
    for (cluster::Card& card : node.cards) {
      if (card.mode == cluster::CardMode::whole_only) card.mode = cluster::CardMode::shareable;
    }
    each = seal(std::move(node));
  }
  world.nodes = world.hardware;
  for (const cluster::NodePtr& node : world.nodes)
    world.say(fmt::format("node {} has {} cards, {}", node->name, node->cards.size(),
                          to_string(node->stack)));
  world.options.tenancy.patience = world.chance(50) ? 15s : 30min;
  const bool has_teams = world.chance(70);
  draw_settings(world, has_teams, has_teams && world.chance(40));
}

void change_platform(World& world) {
  if (world.is_fleet && world.fault(10)) {
    world.idle.clear();
    for (const auto& [name, stored] : world.api.pods()) {
      if (world.chance(70)) world.idle[stored.pod.ref.full_name()] = {1h, 2};
    }
  }
  if (world.fault(3)) {
    change_node(world);
    ++world.changes;
  }
  if (world.fault(2)) {
    const auto& teams = world.options.tenancy.teams;
    const bool has_limit = !teams.empty() && teams.front().limit_micro;
    world.say("reloads the settings");
    draw_settings(world, has_limit || world.chance(70), has_limit);
    ++world.changes;
  }
}

}  // namespace slicefit::simulation
