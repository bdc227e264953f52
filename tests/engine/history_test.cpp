// Drives the engine against a simulated API server whose writes and events come late or fail.
#include <deque>

#include "driver.hpp"
#include "support/model.hpp"
#include "support/random_work.hpp"

using namespace std::chrono_literals;
using namespace slicefit;
using namespace slicefit::engine;
using namespace slicefit::test;

namespace {

class History {
 public:
  History() : nodes_{random_node("n0"), random_node("n1")}, driver_(nodes_) {}

  void step() {
    const std::string uid = std::to_string(pick(0, created_));
    switch (pick(0, 9)) {
      case 0: create(); break;
      case 1: remove(uid); break;
      case 2: answer_write(); break;
      case 3: land_late_write(); break;
      case 4: deliver_event(); break;
      case 5: settle(); break;
      case 6: driver_.wait(one_of({50ms, 4000ms})); break;
      default: schedule(uid);
    }
    for (const auto& node : nodes_) {
      std::vector<Tenant> tenants;
      for (const auto& [id, pod] : stored_) {
        if (pod.node == node->name) tenants.push_back(tenant_of(pod.request, pod.devices));
      }
      RC_ASSERT(node_holds(*node, tenants));
    }
  }

  /// Once faults stop, the ledger holds exactly the pods that are bound.
  void check_nothing_leaks() {
    do {
      while (!in_flight_.empty()) answer_write();
      driver_.wait(5s);
      while (!driver_.settles.empty()) settle();
    } while (!in_flight_.empty());
    while (!events_.empty()) deliver_event();
    const auto bound =
        std::ranges::count_if(stored_, [](auto& each) { return !each.second.node.empty(); });
    // No scheduler comes for the room that waiting pods are given, three times each at most.
    for (int turn = 0; turn < 3 * created_ && std::cmp_greater(driver_.holdings(), bound); ++turn)
      driver_.wait(40s);
    RC_ASSERT(std::cmp_equal(driver_.holdings(), bound));
  }

 private:
  void store(cluster::Pod& pod) {
    pod.version = std::to_string(++version_);
    events_.push_back(pod);
  }

  void create() {
    const std::string uid = std::to_string(created_++);
    store(stored_[uid] = random_pod(uid));
  }

  void remove(const std::string& uid) {
    if (!stored_.contains(uid) || chance(50)) return;
    stored_[uid].finished = true;
    store(stored_[uid]);
    stored_.erase(uid);
  }

  void schedule(const std::string& uid) {
    if (!stored_.contains(uid) || !stored_[uid].node.empty()) return create();
    if (chance(80)) driver_.filter(stored_[uid]);
    const BindStep step = driver_.engine.begin_bind(stored_[uid].ref, one_of({"n0", "n1"}));
    if (const auto* write = std::get_if<WriteBinding>(&step)) in_flight_.push_back(*write);
  }

  bool commit(const WriteBinding& write) {
    const auto found = stored_.find(write.pod.uid);
    if (found == stored_.end() || found->second.version != write.version) return false;
    found->second.node = write.node;
    found->second.devices = write.record;
    store(found->second);
    return true;
  }

  void answer_write() {
    if (in_flight_.empty()) return;
    const WriteBinding write = in_flight_.front();
    in_flight_.pop_front();
    WriteResult result = WriteResult::refused;
    if (chance(50)) {
      result = WriteResult::unknown;
      late_.push_back(write);
    } else if (chance(80) && commit(write)) {
      result = WriteResult::done;
    }
    driver_.engine.finish_bind(write.pod.uid, result, "", driver_.now);
  }

  void land_late_write() {
    if (late_.empty()) return;
    commit(late_.front());
    late_.pop_front();
  }

  void deliver_event() {
    if (events_.empty()) return;
    driver_.engine.put_pod(events_.front(), driver_.now);
    events_.pop_front();
  }

  void settle() {
    if (driver_.settles.empty()) return;
    const Settle effect = driver_.settles.back();
    driver_.settles.pop_back();
    std::optional<cluster::Pod> answer;
    if (stored_.contains(effect.pod.uid)) {
      store(stored_[effect.pod.uid]);
      answer = stored_[effect.pod.uid];
    }
    if (answer && answer->node.empty() && chance(20)) schedule(effect.pod.uid);
    driver_.engine.settled(effect, answer, driver_.now);
  }

  std::vector<cluster::NodePtr> nodes_;
  Driver driver_;
  std::map<std::string, cluster::Pod> stored_;
  std::deque<cluster::Pod> events_;
  std::deque<WriteBinding> in_flight_;
  std::deque<WriteBinding> late_;
  int created_ = 0;
  int version_ = 0;
};

}  // namespace

TEST_CASE("no card is given out twice and none is leaked, whatever becomes of the writes") {
  rc::prop("seeded histories", [] {
    History history;
    for (int steps = pick(20, 250); steps > 0; --steps) history.step();
    history.check_nothing_leaks();
  });
}
