#include "slicefit/kube/reflector.hpp"

#include <fmt/core.h>

#include "slicefit/kube/api.hpp"

#include "support/builders.hpp"

using namespace std::chrono_literals;
using namespace slicefit;
using namespace slicefit::kube;

namespace {

Reflector listed_nodes() {
  Reflector reflector(Kind::nodes, std::make_shared<hardware::Catalogue>());
  CHECK(reflector.next_path(1s) == "/api/v1/nodes?limit=10000");
  CHECK_FALSE(
      reflector.on_page(R"({"metadata":{"continue":"a+b="},"items":[{"metadata":{"name":"a"}}]})"));
  CHECK(reflector.next_path(1s) == "/api/v1/nodes?limit=10000&continue=a%2Bb%3D");
  CHECK_FALSE(reflector.on_page(R"({"metadata":{"continue":"c"},"items":[]})"));
  const auto change = reflector.on_page(
      R"({"metadata":{"resourceVersion":"7"},"items":[{"metadata":{"name":"b"}}]})");
  CHECK(change.value().objects.size() == 2);
  return reflector;
}

/// Sends a page of 3,000 objects, 3 MiB in all, but for its end. Counts those passed on meanwhile.
std::size_t send_long_page(Reflector& reflector) {
  CHECK_FALSE(reflector.on_bytes(R"({"metadata":{"resourceVersion":"7"},"items":[)"));
  std::size_t passed_on = 0;
  for (int count = 0; count < 3'000; ++count) {
    const auto change =
        reflector.on_bytes(fmt::format(R"({1}{{"metadata":{{"name":"n{0}","uid":"{0}"}}}}{2:1000})",
                                       count, count == 0 ? "" : ",", ""));
    if (!change) continue;
    CHECK(change->type == Change::Type::page);
    passed_on += change->objects.size();
  }
  return passed_on;
}

}  // namespace

TEST_CASE("a list is swapped in whole, and the watch resumes from the last version seen") {
  Reflector reflector = listed_nodes();
  CHECK_THAT(reflector.next_path(1s), Catch::EndsWith("resourceVersion=7"));
  const auto change = reflector.on_event(
      R"({"type":"DELETED","object":{"metadata":{"name":"a","resourceVersion":"8"}}})");
  CHECK(change.value().type == Change::Type::removed);
  CHECK_FALSE(
      reflector.on_event(R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"x"}}})"));
  reflector.on_failure(0);
  reflector.on_failure(429);
  CHECK_THAT(reflector.next_path(1s), Catch::EndsWith("resourceVersion=x"));
}

TEST_CASE("410 starts a fresh list, as a status or as an event") {
  Reflector by_status = listed_nodes();
  by_status.on_failure(410);
  CHECK(by_status.at_first_page());
  Reflector by_event = listed_nodes();
  CHECK_FALSE(by_event.on_event(R"({"type":"ERROR","object":{"code":410}})"));
  CHECK(by_event.at_first_page());
}

TEST_CASE("only a clear rejection, or a request never sent, shows that a write did not happen") {
  using engine::WriteResult;
  CHECK(result_of({.status = 201}) == WriteResult::done);
  for (const int status : {403, 404, 429})
    CHECK(result_of({.status = status}) == WriteResult::refused);
  for (const int status : {0, 408, 500, 504})
    CHECK(result_of({.status = status}) == WriteResult::unknown);
  CHECK(result_of({.sent = false}) == WriteResult::refused);
}

TEST_CASE("no single pod can stop a list") {
  std::string containers = R"({"name":"first"})";
  for (int count = 0; count < 2'000; ++count) {
    containers += R"(,{"resources":{"limits":{"nvidia.com/gpu":"1"}},"name":")" +
                  std::to_string(count) + "\"}";
  }
  Reflector reflector(Kind::pods, std::make_shared<hardware::Catalogue>());
  const auto change = reflector.on_page(
      R"({"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"odd"},"spec":{"priority":"high"}},)"
      R"({"metadata":{"name":"huge","managedFields":)" +
      std::string(5'000, '[') + std::string(5'000, ']') + R"(},"spec":{"containers":[)" +
      containers + "]}}]}");
  CHECK_THAT(change.value().unreadable.at(0),
             Catch::StartsWith("odd: list.items[0].spec.priority"));
  CHECK_THAT(std::get<cluster::Pod>(change.value().objects.at(0)).problem,
             Catch::Contains("limit of 64"));
}

TEST_CASE("pods are passed on while their page still arrives, and nodes only at its end") {
  const Kind kind = GENERATE(Kind::pods, Kind::nodes);
  Reflector reflector(kind, std::make_shared<hardware::Catalogue>());
  const std::size_t early = send_long_page(reflector);
  const Change last = reflector.on_page("]}").value();
  CHECK(last.type == Change::Type::listed);
  CHECK(early + last.objects.size() == 3'000);
  if (kind == Kind::pods) {
    CHECK(early > 1'000);
    CHECK(last.uids->size() == 3'000);
  } else {
    CHECK(early == 0);
  }
}

TEST_CASE("a page that breaks off leaves nothing behind, and the next ones are smaller") {
  const Kind kind = GENERATE(Kind::pods, Kind::nodes);
  Reflector reflector(kind, std::make_shared<hardware::Catalogue>());
  for (const char* limit : {"limit=2500", "limit=625", "limit=500"}) {
    send_long_page(reflector);
    reflector.on_failure(0);
    CHECK_THAT(reflector.next_path(1s), Catch::Contains(limit));
  }
  CHECK_FALSE(reflector.on_bytes(R"({"metadata":{"resourceV)"));
  reflector.on_failure(0);
  const Change list =
      reflector.on_page(R"({"metadata":{"resourceVersion":"8"},"items":[]})").value();
  CHECK(list.objects.empty());
  if (kind == Kind::pods) CHECK(list.uids->empty());
}
