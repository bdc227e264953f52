#include "slicefit/replay/sacct.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "support/builders.hpp"
#include "support/property.hpp"

namespace slicefit::test {
namespace {

replay::SlurmJobs read_jobs(const std::string& text) {
  static const auto kNodes = nodes({"a,1,A100-40GB", "b,1,A100-80GB", "c,1,A10", "h,4,H100-80GB"});
  const auto path = std::filesystem::temp_directory_path() / fmt::format("sacct-{}", getpid());
  const std::shared_ptr<void> remover(nullptr, [&](void*) { std::filesystem::remove(path); });
  base::write_text(path, text);
  return replay::read_sacct(path, kNodes, {{"Big", "A100-80GB"}});
}

replay::SlurmJobs one_job(const std::string& tres, const std::string& limit = "UNLIMITED") {
  return read_jobs(
      fmt::format("JobID|Submit|Elapsed|Timelimit|AllocTRES\n7|100|01:00|{}|{}\n", limit, tres));
}

TEST_CASE("a GPU's type is taken for the models and the profile that it names") {
  const auto [type, meant] = GENERATE(table<std::string, std::string>({
      {"a100", "A100-40GB|A100-80GB "},
      {"a10", "A10 "},
      {"A100-80G", "A100-80GB "},
      {"nvidia_h100_80gb_hbm3", "H100-80GB "},
      {"big", "A100-80GB "},
      {"a100_3g.20gb", "A100-40GB 3g.20gb"},
      {"nvidia_a100_3g.39gb", "A100-80GB 3g.40gb"},
      {"3g.40gb", "A100-80GB|H100-80GB 3g.40gb"},
      {"k80", "k80 "},
  }));
  const replay::SlurmJobs jobs =
      one_job(fmt::format("gres/gpu:{}=1,gres/gpu=1,gres/gpumem=9G", type));
  const cluster::Request& request = jobs.pods.at(0).request;
  CHECK(fmt::format("{} {}", fmt::join(request.filter->models, "|"),
                    request.asks.at(0).profile()) == meant);
  CHECK(jobs.notes.size() == (type == "k80" ? 1 : 0));
}

TEST_CASE("a job's pods hold all its GPUs, one pod to a node, for its time and under its limit") {
  rc::prop("any job", [] {
    const int machines = pick(1, 12);
    const int gpus = pick(1, 8 * machines);
    const int limit = pick(1, 999'999);
    const std::string days = limit >= 86'400 ? fmt::format("{}-", limit / 86'400) : "";
    const replay::SlurmJobs jobs = one_job(
        fmt::format("cpu={},gres/gpu={},mem={}G,node={}", 3 * machines, gpus, 1.5 * machines,
                    machines),
        fmt::format("{}{:02}:{:02}:{:02}", days, limit / 3'600 % 24, limit / 60 % 60, limit % 60));
    RC_ASSERT(std::ssize(jobs.pods) == machines);
    int held = 0;
    for (const replay::PodRow& pod : jobs.pods) {
      for (const cluster::Ask& ask : pod.request.asks) held += ask.count;
      RC_ASSERT(pod.request.host == (cluster::Host{3'000, std::int64_t{1'536} << 20}));
      RC_ASSERT(pod.gang == (machines > 1 ? "7" : ""));
      RC_ASSERT(pod.ends == 160 && pod.deadline_seconds == limit);
    }
    RC_ASSERT(held == gpus);
  });
}

TEST_CASE("steps, repeats and jobs that held no GPU add no pod, and a second run does") {
  const replay::SlurmJobs jobs = read_jobs(R"(JobID|Account|JobName|Submit|Start|End|AllocTRES|
1|lab|say "hi|2026-01-05T08:00:00|2026-01-05T08:30:00|Unknown|gres/gpu=1|
1.batch|lab|batch|2026-01-05T08:30:00|2026-01-05T08:30:00|Unknown|gres/gpu=1|
2_[1-9]|lab|x|2026-01-05T08:00:00|Unknown|Unknown||
3|lab|x|2026-01-05T08:00:00|2026-01-05T08:00:00|2026-01-05T08:00:09|cpu=1|
JobID|Account|JobName|Submit|Start|End|AllocTRES|
1|lab|x|2026-01-05T08:00:00|2026-01-05T08:30:00|2026-01-05T09:30:00|gres/gpu=1|
1|lab|x|2026-01-05T09:31:00|2026-01-05T09:32:00|Unknown|gres/gpu=1|
)");
  REQUIRE(jobs.pods.size() == 2);
  CHECK(jobs.pods[0].team == "lab");
  CHECK(jobs.pods[0].ends == jobs.pods[0].begins + 3'600);
  CHECK(jobs.pods[0].waited_seconds == 1'800);
  CHECK(jobs.pods[1].name == "1-run2");
  CHECK_FALSE(jobs.pods[1].ends);
  CHECK(jobs.notes.size() == 3);
}

TEST_CASE("accounting that cannot be read is refused with its cause") {
  CHECK_REFUSED(one_job("billing=8+"), "alloctres");
  CHECK_REFUSED(one_job("gres/gpu=two"), "gres/gpu=two");
  CHECK_REFUSED(one_job("gres/gpu=1,mem=5X"), "mem=5x");
  CHECK_REFUSED(one_job("gres/gpu=9999"), "limit");
  CHECK_REFUSED(one_job("gres/gpu=1,node=999999"), "nodes");
  CHECK_REFUSED(one_job("gres/gpu=1", "2 days"), "timelimit");
  CHECK_REFUSED(one_job("cpu=1"), "no job in it ran on GPUs");
  CHECK_REFUSED(read_jobs("JobID|Submit|JobName|AllocTRES\n1|2|two\nlines|gres/gpu=1\n"),
                "line break");
  CHECK_REFUSED(read_jobs("JobID|Submit\n1|2\n"), "lacks the column alloctres");
  CHECK_REFUSED(read_jobs("JobID|Submit|AllocTRES\n1|2|gres/gpu=1\n"), "Start and End");
}

}  // namespace
}  // namespace slicefit::test
