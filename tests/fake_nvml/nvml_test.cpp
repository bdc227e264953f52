#include "slicefit/agent/nvml.hpp"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

#include <nlohmann/json.hpp>
#include <sys/wait.h>
#include <unistd.h>

#include "slicefit/base/file.hpp"
#include "slicefit/hardware/catalogue.hpp"

#include "agent/nvml_library.hpp"
#include "agent/nvml_topology.hpp"
#include "support/property.hpp"

using namespace slicefit;
using namespace slicefit::agent;
using Json = nlohmann::json;
using Instances = std::vector<Instance>;
namespace fs = std::filesystem;

namespace {

constexpr const char* kMigCard = R"({"cards": [{"uuid": "GPU-a", "mig": true}]})";
constexpr const char* kTwoCards = R"({"cards": [{"uuid": "GPU-a"}, {"uuid": "GPU-b"}]})";

/// The fake driver's file, for as long as this lives.
class Driver {
 public:
  explicit Driver(const char* state) {
    std::string pattern = fs::temp_directory_path() / "fake-nvml-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("no temporary folder");
    folder_ = pattern;
    base::write_text(file(), state);
    setenv("FAKE_NVML", file().c_str(), 1);
    // Were a real driver found instead, these tests would cut up real cards.
    const nvml::Library library;
    if (get("/sessions") != 1) throw std::runtime_error("LD_LIBRARY_PATH must lead to the fake");
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Null if it is absent.
  [[nodiscard]] Json get(const std::string& pointer) const {
    return Json::parse(std::ifstream(file()))[Json::json_pointer(pointer)];
  }

  void set(const std::string& pointer, const Json& value) const {
    Json state = get("");
    state[Json::json_pointer(pointer)] = value;
    std::ofstream(file()) << state;
  }

 private:
  [[nodiscard]] fs::path file() const { return folder_ / "nvml.json"; }

  fs::path folder_;
};

template <class Action>
std::optional<NvmlError> failure_of(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const NvmlError& error) {
    return error;
  }
}

std::string link_of(const Machine& machine, std::size_t a, std::size_t b) {
  return to_string(machine.topology.link(a, b));
}

std::vector<std::string> xids_of(Nvml& nvml) {
  std::vector<std::string> texts;
  for (const Xid& xid : nvml.take_xids())
    texts.push_back(xid.card_uuid + " " + std::to_string(xid.code));
  return texts;
}

bool fits(const hardware::MigGeometry& geometry, const Instances& held,
          const hardware::MigProfile& profile, int start) {
  hardware::SliceMask used = 0;
  for (const Instance& instance : held) {
    const hardware::MigProfile& other = *geometry.find(instance.profile);
    if (other.takes_media() && profile.takes_media()) return false;
    used |= slices_of(other, instance.start);
  }
  return (legal_starts(profile, used) >> start & 1) != 0;
}

template <class Range>
auto any_in(const Range& range) {
  return range.begin()[test::pick(0, static_cast<int>(range.size()) - 1)];
}

}  // namespace

TEST_CASE("the driver is held for as long as the object lives") {
  const Driver driver("{}");
  {
    Nvml nvml;
    CHECK(driver.get("/sessions") == 1);
    CHECK(nvml.scan().gpus.empty());
  }
  CHECK(driver.get("/sessions") == 0);
  driver.set("/fail/nvmlDeviceGetCount_v2", 999);
  CHECK_THROWS_WITH(Nvml(), "nvmlDeviceGetCount_v2: Unknown Error");
  driver.set("/fail/nvmlInit_v2", 9);
  CHECK_THROWS_WITH(Nvml(), "nvmlInit_v2: Driver Not Loaded");
  CHECK(driver.get("/sessions") == 0);
}

TEST_CASE("a function that the driver lacks fails only where it is needed") {
  const Driver driver(kTwoCards);
  CHECK_THROWS_WITH(nvml::Library().call(nvml::Function<>{"nvmlAbsent"}),
                    "nvmlAbsent: Function Not Found");
  driver.set("/nvlinks", Json::parse("[[0, 1, 2]]"));
  for (const std::string name :
       {"nvmlDeviceGetGpuFabricInfoV", "nvmlEventSetCreate", "nvmlDeviceGetMigMode",
        "nvmlDeviceGetNvLinkRemoteDeviceType", "nvmlDeviceGetGpuInstanceProfileInfoV"}) {
    driver.set("/fail/" + name, 13);
  }
  Nvml nvml;
  const Machine machine = nvml.scan();
  CHECK(machine.gpus.at(0).fault.empty());
  CHECK(link_of(machine, 0, 1) == "NV2");
  CHECK(nvml.take_xids().empty());
}

TEST_CASE("a card that fails does not hide the others") {
  const Driver driver(R"({"cards": [
    {"uuid": "GPU-lost", "lost": true},
    {"uuid": "GPU-mute", "fail": {"nvmlDeviceGetHandleByIndex_v2": 15}},
    {"uuid": "GPU-a", "name": "Tesla T4", "memoryMiB": 15360},
    {"uuid": "GPU-b", "mig": true, "fail": {"nvmlDeviceGetMemoryInfo": 4}},
    {"uuid": "GPU-c", "mig": true, "fail": {"nvmlDeviceGetGpuInstanceProfileInfoV": 4}}],
    "nvlinks": [[2, 3, 4]]})");
  Nvml nvml;
  const Machine machine = nvml.scan();
  REQUIRE(machine.gpus.size() == 4);
  CHECK(machine.gpus[0].fault == "nvmlDeviceGetName: GPU is lost");
  CHECK(machine.gpus[1].product == "Tesla T4");
  CHECK(machine.gpus[1].memory_mib == 15360);
  CHECK(machine.gpus[1].geometry.profiles.empty());
  CHECK(machine.gpus[2].memory_mib == 0);
  CHECK(machine.gpus[2].fault.empty());
  CHECK(machine.gpus[3].mig_mode);
  CHECK(machine.gpus[3].fault == "nvmlDeviceGetGpuInstanceProfileInfoV: Insufficient Permissions");
  CHECK(link_of(machine, 1, 2) == "NV4");
  CHECK_NOTHROW(nvml.create_instance("GPU-b", "1g.10gb", 0));
  CHECK_THROWS_WITH(nvml.instances("GPU-lost"), "nvmlDeviceGetMigMode: GPU is lost");
}

TEST_CASE("links are named as nvidia-smi names them") {
  const Driver driver(kTwoCards);
  for (const char* code : {"PIX", "PXB", "PHB", "NODE", "SYS"}) {
    driver.set("/pcie/0", {0, 1, code});
    CHECK(link_of(Nvml().scan(), 1, 0) == code);
  }
  driver.set("/cards/0/switchLinks", 18);
  CHECK(link_of(Nvml().scan(), 0, 1) == "SYS");
  driver.set("/cards/1/switchLinks", 12);
  CHECK(link_of(Nvml().scan(), 0, 1) == "NV12");
}

TEST_CASE("the NUMA domain comes from sysfs, and is 0 if unknown") {
  const Driver driver("{}");
  nvml::PciInfo pci{};
  pci.bus = 0xCB;
  CHECK(nvml::numa_domain(driver.folder(), pci) == 0);
  const fs::path file = base::make_folder(driver.folder() / "0000:cb:00.0") / "numa_node";
  for (const auto& [text, domain] : {std::pair{"3\n", 3}, {"-1\n", 0}, {"", 0}}) {
    base::write_text(file, text);
    CHECK(nvml::numa_domain(driver.folder(), pci) == domain);
  }
}

TEST_CASE("a clique is seen whenever it forms, unless its cluster is null") {
  const Driver driver(kTwoCards);
  Nvml nvml;
  CHECK(nvml.scan().clique.empty());
  driver.set("/clique", "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9.32766");
  CHECK(nvml.scan().clique == "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9.32766");
  driver.set("/clique", "00000000-0000-0000-0000-000000000000.0");
  CHECK(nvml.scan().clique.empty());
}

TEST_CASE("links and geometry are read again only when cards or modes change, or after a fault") {
  const Driver driver(R"({"cards": [{"uuid": "GPU-a", "mig": true}, {"uuid": "GPU-b"}]})");
  Nvml nvml;
  const Machine first = nvml.scan();
  driver.set("/fail",
             {{"nvmlDeviceGetPciInfo_v3", 999}, {"nvmlDeviceGetGpuInstanceProfileInfoV", 999}});
  const Machine second = nvml.scan();
  CHECK(second.gpus.at(0).fault.empty());
  CHECK(second.gpus.at(0).geometry == first.gpus.at(0).geometry);
  CHECK(second.topology == first.topology);

  driver.set("/cards/0/mig", false);
  CHECK(nvml.scan().gpus.at(0).fault == "nvmlDeviceGetPciInfo_v3: Unknown Error");
  driver.set("/fail/nvmlDeviceGetPciInfo_v3", 0);
  CHECK(nvml.scan().gpus.at(0).fault.empty());
  driver.set("/cards/0/mig", true);
  CHECK(nvml.scan().gpus.at(0).fault == "nvmlDeviceGetGpuInstanceProfileInfoV: Unknown Error");
  driver.set("/cards/2/uuid", "GPU-c");
  CHECK(link_of(nvml.scan(), 1, 2) == "PHB");
}

TEST_CASE("the driver's geometry is the catalogue's, without a profile that is too wide") {
  const Driver driver(kMigCard);
  driver.set("/cards/0/wideProfile", true);
  const hardware::MigGeometry known = hardware::Catalogue().find("A100-80GB")->mig;
  const hardware::MigGeometry read = Nvml().scan().gpus.at(0).geometry;
  CHECK(read.compute_slices == 7);
  CHECK(read.memory_slices == 8);
  CHECK(std::ranges::is_permutation(read.profiles, known.profiles));
  driver.set("/cards/0/instances/0/profile", "8g.160gb");
  CHECK(Nvml().scan().gpus.at(0).fault == "the card holds a 8g.160gb, which slicefit cannot place");
}

TEST_CASE("instances with any number of compute instances are listed and destroyed") {
  const Driver driver(R"({"cards": [{"uuid": "GPU-a", "mig": true, "instances": [
    {"id": 2, "profile": "3g.40gb", "start": 4, "uuid": "MIG-x", "moreUuids": ["MIG-y", "MIG-z"]},
    {"id": 9, "profile": "1g.10gb", "start": 2},
    {"id": 5, "profile": "2g.20gb", "start": 0, "uuid": "MIG-w"}]}]})");
  Nvml nvml;
  const Instances expected{{5, "2g.20gb", 0, {"MIG-w"}},
                           {9, "1g.10gb", 2, {}},
                           {2, "3g.40gb", 4, {"MIG-x", "MIG-y", "MIG-z"}}};
  CHECK(nvml.instances("GPU-a") == expected);
  CHECK(nvml.scan().gpus.at(0).instances == expected);
  for (const Instance& instance : expected) nvml.destroy_instance("GPU-a", instance.id);
  CHECK(driver.get("/cards/0/instances").empty());
  CHECK_NOTHROW(nvml.destroy_instance("GPU-a", 2));
}

TEST_CASE("a busy instance stays whole, and the error says to try later") {
  const Driver driver(kMigCard);
  Nvml nvml;
  const Instance made = nvml.create_instance("GPU-a", "3g.40gb", 4);
  driver.set("/cards/0/instances/0/busy", true);
  const auto error = failure_of([&] { nvml.destroy_instance("GPU-a", made.id); });
  REQUIRE(error);
  CHECK(error->in_use());
  CHECK(nvml.instances("GPU-a") == Instances{made});
}

TEST_CASE("an instance that cannot be is refused with the reason") {
  const Driver driver(R"({"cards": [{"uuid": "GPU-a", "mig": true}, {"uuid": "GPU-b"}]})");
  Nvml nvml;
  CHECK(nvml.create_instance("GPU-a", "1g.10gb.me", 0).profile == "1g.10gb+me");
  CHECK_THROWS_WITH(nvml.create_instance("GPU-a", "4g.40gb", 0),
                    "nvmlDeviceCreateGpuInstanceWithPlacement: Insufficient Resources");
  CHECK_THROWS_WITH(nvml.create_instance("GPU-a", "3g.40gb", -1),
                    "a 3g.40gb cannot start at slice -1");
  CHECK_THROWS_WITH(nvml.create_instance("GPU-a", "9g", 0), "the card has no MIG profile \"9g\"");
  CHECK_THROWS_WITH(nvml.create_instance("GPU-b", "1g.10gb", 0), "GPU-b is not in MIG mode");
  CHECK_THROWS_WITH(nvml.create_instance("GPU-c", "1g.10gb", 0),
                    "nvmlDeviceGetHandleByUUID: Not Found");
}

TEST_CASE("whichever call fails, creating names it and leaves nothing") {
  const std::string call = GENERATE(
      "nvmlDeviceGetHandleByUUID", "nvmlDeviceGetMigMode", "nvmlDeviceGetGpuInstanceProfileInfoV",
      "nvmlDeviceGetGpuInstancePossiblePlacements_v2", "nvmlDeviceCreateGpuInstanceWithPlacement",
      "nvmlGpuInstanceGetInfo", "nvmlGpuInstanceGetComputeInstanceProfileInfo",
      "nvmlGpuInstanceCreateComputeInstance", "nvmlDeviceGetMaxMigDeviceCount",
      "nvmlDeviceGetMigDeviceHandleByIndex", "nvmlDeviceGetGpuInstanceId", "nvmlDeviceGetUUID");
  const Driver driver(kMigCard);
  Nvml nvml;
  driver.set("/fail/" + call, 4);
  CHECK_THROWS_WITH(nvml.create_instance("GPU-a", "3g.40gb", 4),
                    call + ": Insufficient Permissions");
  CHECK(driver.get("/cards/0/instances").empty());
  driver.set("/fail/" + call, 0);
  CHECK(nvml.create_instance("GPU-a", "3g.40gb", 4).uuids.size() == 1);
}

TEST_CASE("an undo that fails is reported along with the first cause") {
  const Driver driver(kMigCard);
  driver.set("/fail",
             {{"nvmlGpuInstanceCreateComputeInstance", 23}, {"nvmlGpuInstanceDestroy", 999}});
  CHECK_THROWS_WITH(Nvml().create_instance("GPU-a", "7g.80gb", 0),
                    "nvmlGpuInstanceCreateComputeInstance: Insufficient Resources; "
                    "the instance is left behind: nvmlGpuInstanceDestroy: Unknown Error");
}

TEST_CASE("a process killed halfway leaves a bare instance that the next one sees") {
  const Driver driver(kMigCard);
  driver.set("/dieAfter", "nvmlDeviceCreateGpuInstanceWithPlacement");
  const pid_t child = fork();
  if (child == 0) {
    failure_of([] { Nvml().create_instance("GPU-a", "2g.20gb", 2); });
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WTERMSIG(status) == SIGKILL);
  CHECK(driver.get("/dieAfter").is_null());
  CHECK(Nvml().instances("GPU-a") == Instances{{1, "2g.20gb", 2, {}}});
}

TEST_CASE("any sequence of creating and destroying agrees with a model") {
  const hardware::MigGeometry geometry = hardware::Catalogue().find("A100-80GB")->mig;
  rc::prop("instances, and a UUID of its own for each placement", [&] {
    const Driver driver(kMigCard);
    Nvml nvml;
    Instances held;
    std::map<std::pair<std::string, int>, std::string> uuids;
    for (int steps = test::pick(1, 25); steps > 0; --steps) {
      if (!held.empty() && test::chance(30)) {
        const Instance victim = any_in(held);
        nvml.destroy_instance("GPU-a", victim.id);
        std::erase(held, victim);
      } else {
        const hardware::MigProfile profile = any_in(geometry.profiles);
        const int start =
            test::chance(90) ? any_in(hardware::each_start(profile.starts)) : test::pick(0, 8);
        Instance made;
        const bool worked =
            !failure_of([&] { made = nvml.create_instance("GPU-a", profile.name, start); });
        RC_ASSERT(worked == fits(geometry, held, profile, start));
        if (worked) {
          uuids.try_emplace({profile.name, start}, made.uuids.at(0));
          RC_ASSERT(std::ranges::count(uuids, made.uuids[0],
                                       [](const auto& entry) { return entry.second; }) == 1);
          held.push_back({made.id, profile.name, start, {uuids.at({profile.name, start})}});
          std::ranges::sort(held, {}, &Instance::start);
        }
      }
      RC_ASSERT(nvml.instances("GPU-a") == held);
    }
  });
}

TEST_CASE("XIDs come once, even from a lost card, and without those of applications") {
  const Driver driver(kTwoCards);
  Nvml nvml;
  for (const int code : {13, 31, 43, 48, 45, 68, 109})
    driver.set("/xids/-", {{"card", "GPU-a"}, {"code", code}});
  driver.set("/xids/-", {{"card", "GPU-b"}, {"code", 79}});
  driver.set("/cards/1",
             {{"uuid", "GPU-b"}, {"lost", true}, {"fail", {{"nvmlDeviceGetUUID", 15}}}});
  CHECK(xids_of(nvml) == std::vector<std::string>{"GPU-a 48", "GPU-b 79"});
  CHECK(nvml.take_xids().empty());
  driver.set("/fail/nvmlEventSetWait_v2", 999);
  CHECK_THROWS_WITH(nvml.take_xids(), "nvmlEventSetWait_v2: Unknown Error");
}

TEST_CASE("a card that comes later is watched, and one that refuses does not stop the others") {
  const Driver driver(kTwoCards);
  driver.set("/cards/1/fail/nvmlDeviceRegisterEvents", GENERATE(3, 15, 999));
  Nvml nvml;
  driver.set("/cards/2/uuid", "GPU-c");
  CHECK(nvml.scan().gpus.size() == 3);
  for (const char* card : {"GPU-a", "GPU-c"}) driver.set("/xids/-", {{"card", card}, {"code", 48}});
  CHECK(xids_of(nvml) == std::vector<std::string>{"GPU-a 48", "GPU-c 48"});
}

TEST_CASE("exclusive mode is set and cleared on a whole card") {
  const Driver driver(kTwoCards);
  Nvml nvml;
  for (const bool exclusive : {true, false}) {
    nvml.set_exclusive("GPU-b", exclusive);
    CHECK(driver.get("/cards/1/exclusive") == exclusive);
  }
  driver.set("/cards/1/mig", true);
  CHECK_THROWS_WITH(nvml.set_exclusive("GPU-b", true), "nvmlDeviceSetComputeMode: Not Supported");
}
