// What is seen of a cluster, written as a trace and read back.
#include <fstream>

#include "slicefit/replay/observed.hpp"
#include "slicefit/replay/pod_log.hpp"

#include "support/random_work.hpp"

using namespace slicefit;
using namespace slicefit::replay;
using namespace slicefit::test;

namespace {

/// By name, each pod's times.
std::map<std::string, std::pair<double, double>> times_in(const std::filesystem::path& path) {
  const Workload workload = read_pods(path, Mode::churn);
  std::map<std::string, std::pair<double, double>> times;
  for (std::size_t at = 0; at < workload.arrivals.size(); ++at) {
    times[workload.row(at).ref.name] = {workload.arrivals[at].begins, workload.arrivals[at].ends};
  }
  return times;
}

PodRow coming(const std::string& name, double begins) {
  return {.id = name, .name = name, .begins = begins};
}

}  // namespace

TEST_CASE("nodes and pods read back as they were written") {
  const TempFolder folder;
  rc::prop("any of them", [&] {
    cluster::Node made = *random_node(one_of({"n", "=sum(a)", "a,\"b\""}));
    for (cluster::Card& card : made.cards) card.healthy = true;
    const std::vector all{seal(made), node("s,2,A100-80GB,3g.40gb 1g.10gb+me|,stock")};
    base::write_texts(node_files(folder / "", all));
    const auto read = read_nodes(folder / "nodes.csv", catalogue());
    RC_ASSERT(std::ranges::equal(read, all, [](const auto& a, const auto& b) {
      return a->name == b->name && a->kind == b->kind;
    }));

    Observed observed;
    observed.put_node(all.front());
    cluster::Pod original = pod(one_of({"p", "-p", "p,q"}), {random_ask()}, pick(0, 9));
    original.priority = pick(-5, 5);
    original.created = pick(0, 99);
    const Workload back =
        parse_pods(pods_header() + to_csv(observed.row_of(original).value()), "", Mode::churn);
    RC_ASSERT(back.row(0).request == original.request);
    RC_ASSERT(back.row(0).ref.name == original.ref.full_name());
    RC_ASSERT(back.row(0).priority == original.priority);
    RC_ASSERT(back.arrivals[0].begins == static_cast<double>(original.created));
  });
}

TEST_CASE("a trace keeps what took room on GPU nodes") {
  Observed observed;
  observed.put_node(node("gpu,2,T4"));
  observed.put_node(node("cpu,0,"));
  cluster::Pod plain = pod("plain", {}, 2);
  plain.node = "cpu";
  CHECK(!observed.row_of(plain));
  plain.node = "gpu";
  CHECK(observed.row_of(plain));

  plain.daemon = "exporter";
  CHECK(!observed.row_of(plain));
  CHECK(observed.put_daemon(plain));
  plain.ref.uid = "its successor";
  CHECK(!observed.put_daemon(plain));
  REQUIRE(observed.nodes().size() == 1);
  CHECK(observed.nodes().front()->allocatable.cpu_milli == 62'000);

  cluster::Pod several = pod(
      "several", {in("init", whole(2), 0, 0), in("a", whole(1), 1, 1), in("b", whole(2), 1, 1)});
  several.request.filter.edit().use_types = {"t4"};
  CHECK(!Observed::is_simplified(several));
  const PodRow row = observed.row_of(several).value();
  CHECK(row.request.asks.front().count == 3);
  CHECK(row.request.filter->models == std::vector<std::string>{"T4"});
  CHECK(Observed::is_simplified(pod("odd", {whole(), in("b", mig("1g.10gb"))})));
}

TEST_CASE("the time that a pod waited is no part of its life") {
  cluster::Pod late = pod("late", {whole()});
  late.created = 100;
  late.ended = 1'000;
  CHECK(Observed().row_of(late).value().ends == 100);
  late.node = "n";
  late.started = 900;
  CHECK(Observed().row_of(late).value().ends == 200);
}

TEST_CASE("a pod log holds each pod's times, across restarts and within its limit") {
  const TempFolder folder;
  rc::prop("for any comings and goings", [&] {
    const auto path = folder / "pods.csv";
    std::filesystem::remove(path);
    const std::size_t limit = chance(50) ? 100'000 : 900;
    std::optional<PodLog> log(std::in_place, path, limit);
    std::map<std::string, std::pair<double, double>> expected;
    for (int now = 0; now < 40; ++now) {
      const std::string name = "pod " + std::to_string(now);
      log->put(coming(name, now));
      expected[name] = {now, kNever};
      // All but the first leave soon, so those that are there always fit the limit.
      const std::string other = "pod " + std::to_string(std::max(1, now - pick(0, 2)));
      for (const std::string& leaving : {other, "pod " + std::to_string(now > 3 ? now - 3 : -1)}) {
        log->end(leaving, [&](double since) { return now - since; });
        if (expected.contains(leaving))
          expected[leaving].second = std::min<double>(now, expected[leaving].second);
      }
      log->flush();
      RC_ASSERT(file_size(path) <= limit);
      if (!chance(15)) continue;
      std::ofstream(path, std::ios::app) << "utorn,by a cra";
      log.emplace(path, limit);
      log->put(coming("pod 0", now));
    }
    const auto kept = times_in(path);
    // From the time at which the oldest pod now begins, the log is complete.
    const double start = kept.at("pod 0").first;
    for (const auto& [name, times] : expected) {
      RC_ASSERT(kept.contains(name) || times.second <= start);
      if (kept.contains(name))
        RC_ASSERT(kept.at(name) == std::pair(std::max(start, times.first), times.second));
    }
    RC_ASSERT(kept.contains("pod 39"));
    RC_ASSERT((kept.size() == expected.size()) == (limit > 900));
  });
}

TEST_CASE("a pod log ends the pods that left unseen, and leaves other files alone") {
  const TempFolder folder;
  PodLog log(folder / "pods.csv", 10'000);
  log.put(coming("stays", 50));
  log.put(coming("left", 50));
  log.end_others({"stays"}, 49);
  log.flush();
  CHECK(times_in(folder / "pods.csv") ==
        decltype(times_in("")){{"stays", {50, kNever}}, {"left", {50, 50}}});

  for (const std::string& text :
       {std::string("name\nmine\n"), pods_header() + to_csv({.name = "exported"})}) {
    base::write_text(folder / "other.csv", text);
    CHECK_REFUSED(PodLog(folder / "other.csv", 10'000), "not a trace that slicefit is recording");
    CHECK(base::read_text(folder / "other.csv", base::kMiB) == text);
  }
}

TEST_CASE("a recording without the columns for run times goes on with them") {
  const TempFolder folder;
  base::write_text(
      folder / "pods.csv",
      "slicefit_id,name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,mig_profile,team,"
      "class,priority,slicefit_share_mib,slicefit_core_milli,slicefit_replica,"
      "slicefit_version,gang,creation_time,deletion_time\n"
      "uold,ns/old,0,0,1,1000,,,ns,,,,,,1,ns/g,5,\nucut,ns/cut,0");
  PodLog log(folder / "pods.csv", 10'000);
  log.put({.id = "new",
           .name = "new",
           .expected_seconds = 60,
           .deadline_seconds = 90,
           .workload = "=a,b",
           .begins = 9});
  log.flush();
  const Workload read = read_pods(folder / "pods.csv", Mode::queue);
  REQUIRE(read.arrivals.size() == 2);
  CHECK(std::pair(read.arrivals[0].begins, read.row(0).gang.name) ==
        std::pair(5.0, std::string("ns/g")));
  const cluster::Timing& stated = *read.row(1).timing;
  CHECK((stated.expected_seconds == 60 && stated.limit_seconds == 90 && stated.workload == "=a,b"));
}

TEST_CASE("a recording that version 0.1 began goes on, with gangs") {
  const TempFolder folder;
  base::write_text(
      folder / "pods.csv",
      "slicefit_id,name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,mig_profile,team,"
      "class,priority,slicefit_share_mib,slicefit_core_milli,slicefit_replica,"
      "slicefit_version,creation_time,deletion_time\n"
      "uold,ns/old,0,0,1,1000,,,ns,,,,,,1,5,\n");
  PodLog log(folder / "pods.csv", 10'000);
  log.end("old", [](double) { return 2; });
  for (const auto& [name, begins] : {std::pair("a", 10.0), {"b", 11.0}, {"retry", 30.0}})
    log.put({.id = name, .name = name, .gang = "ns/g", .begins = begins, .ends = begins + 20});
  log.flush();
  const Workload read = read_pods(folder / "pods.csv", Mode::queue);
  REQUIRE(read.arrivals.size() == 4);
  CHECK(std::pair(read.arrivals[0].ends, read.row(0).gang.name) == std::pair(7.0, std::string()));
  CHECK(read.row(1).gang.name == read.row(2).gang.name);
  CHECK(read.row(1).gang.name != read.row(3).gang.name);
}
