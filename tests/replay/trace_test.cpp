#include "support/builders.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::replay;
using namespace slicefit::test;

namespace {

using Cells = std::vector<std::string>;

/// The rows as some spreadsheet saves them, columns rotated.
std::string saved(std::vector<Cells> rows) {
  const std::string delimiter = one_of({",", ";", "\t"});
  const std::string end = one_of({"\n", "\r\n", "\r"});
  const int turn = pick(0, 4);
  const std::string mark = chance(30) ? "\"" : "";
  if (chance(30)) rows.front() = {"Name", "CPU_MILLI", "Memory MiB", " num_gpu ", "gpu_milli"};
  std::string text = chance(30) ? "Pods, \"May" + end + end : "";
  for (Cells& row : rows) {
    std::ranges::rotate(row, row.begin() + turn);
    for (const std::string& cell : row)
      text.append(mark).append(cell).append(mark).append(delimiter);
    if (chance(50)) text.pop_back();
    text += end;
    if (chance(20)) text.append(chance(50) ? delimiter : "").append(end);
  }
  return text;
}

const std::string kPodHeader = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,mig_profile\n";

}  // namespace

TEST_CASE("a trace reads the same however a spreadsheet saved it") {
  rc::prop("any pods", [] {
    std::vector<Cells> rows{{"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"}};
    std::vector<cluster::Request> expected;
    for (int left = pick(1, 5); left > 0; --left) {
      const int cpu = pick(0, 99'000);
      const int milli = pick(1, 999);
      rows.push_back({"pod", std::to_string(cpu) + one_of({"", ".0", "0E-01"}), "1", "2",
                      std::to_string(milli)});
      expected.push_back(
          {{cpu, 1 << 20}, {{.container = "main", .count = 2, .memory_milli = milli}}});
    }
    const std::string text = saved(rows);
    RC_LOG(text);
    RC_ASSERT(
        std::ranges::equal(*parse_pods(text, "pods").rows, expected, {}, &cluster::Pod::request));
  });
}

TEST_CASE("a bad pod row names its line, column and cause") {
  for (const auto& [rows, cause] : std::vector<std::pair<std::string, std::string>>{
           {"a,1,1,1,1000,\n\nb,lots,1,1,1000,", "p:4: column cpu_milli: \"lots\" is not a whole"},
           {"\"a\nb\",1,1,0,0,\nc,-1,1,0,0,", "p:4: column cpu_milli"},
           {"a,\"8,000\",1,1,1000,", "in digits alone"},
           {"a,1,1,1,1001,", "p:2: column gpu_milli"},
           {"a,1,1,0,500,", "500 with num_gpu 0"},
           {"a,1,1,1", "p:2: column gpu_milli: the cell is empty"},
           {",1,1,0,0,", "column name"},
           {"a,1,1,1,,large", "not a profile"},
           {"a,1,1,0,0,,extra", "p:2: 7 cells, but the header has 6"},
           {"a,1,1,0,0,\n\"b,1,1,0,0,\nc,1,1,0,0,", "p:3: a quote"}}) {
    CHECK_REFUSED(parse_pods(kPodHeader + rows, "p"), cause);
  }
  CHECK_REFUSED(parse_pods("name,cpu_milli,memory_mib,num_gpu\n", "p"),
                "lacks the column gpu_milli");
  CHECK_REFUSED(parse_pods("slicefit_version," + kPodHeader + "2,a,1,1,0,0,", "p"),
                "newer slicefit");
}

TEST_CASE("a bad node row names its line, column and cause") {
  CHECK_REFUSED(nodes({"a,1,T4", "a,1,T4"}), "nodes:3: column sn: \"a\" is also on line 2");
  CHECK_REFUSED(node("a,65,T4"), "from 0 to 64");
  CHECK_REFUSED(node("a,1,T4,dynamic"), "has no MIG");
  CHECK_REFUSED(node("a,1,A30,dynamic,stock"), "no dynamic MIG");
  CHECK_REFUSED(node("a,1,A30,3g.40gb"), "it has 1g.6gb");
  CHECK_REFUSED(node("a,1,A30,4g.24gb 1g.6gb"), "does not fit on one A30");
  CHECK_REFUSED(node("a,3,A30,4g.24gb|dynamic"), "2 layouts for 3 cards");
  CHECK_REFUSED(node("a,1,A30,,hami"), "neither stock nor enforced");
  CHECK_REFUSED(node("a,3,A30,,,2 PIX"), "shows 2 GPUs");
}

TEST_CASE("times are read only by the modes that go by them") {
  const std::string header =
      "name;cpu_milli;memory_mib;num_gpu;gpu_milli;creation_time;deletion_time\n";
  CHECK(parse_pods(header + "a;1;1;0;0;2,5;1.0E+03\nb;1;1;0;0;1.250;", "p", Mode::churn).arrivals ==
        std::vector<Arrival>{{1, 0, 1.25, kNever}, {0, 0, 2.5, 1000}});
  for (const auto& [times, cause] : std::vector<std::pair<std::string, std::string>>{
           {"noon;9", "p:2: column creation_time: \"noon\" is not a number of seconds"},
           {"1;inf", "p:2: column deletion_time"},
           {";9", "p:2: column creation_time: the cell is empty"},
           {"9;8", "p:2: column deletion_time: it is before creation_time"}}) {
    const std::string text = header + "a;1;1;0;0;" += times;
    CHECK_REFUSED(parse_pods(text, "p", Mode::queue), cause);
    CHECK(parse_pods(text, "p").arrivals.size() == 1);
  }
  CHECK_REFUSED(parse_pods(kPodHeader, "p", Mode::churn), "lacks the column creation_time");
  CHECK_REFUSED(
      parse_pods("creation_time," + kPodHeader + "\"3,600\",a,1,1,0,0,", "p", Mode::churn),
      "no thousands separator");
  CHECK_REFUSED(parse_pods("\n", "p"), "p:1: the file is empty");
}
