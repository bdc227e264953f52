"""slicefit-agent as the device plugin of a real kubelet, behind the real scheduler."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from harness import agent
from harness.api import NODES, PODS, ApiError, node_of
from harness.extender import slicefit
from harness.objects import GPU, GPU_MEMORY, RECORD, devices_of, node
from harness.process import wait_for

from agent_support import NODE, AgentTest, mig, printer, size
from support import need

JOBS = "/apis/batch/v1/namespaces/default/jobs"


def thirty_pods():
    kinds = [
        {"limits": {GPU: 1}}, {"limits": {GPU: 1}, "init": {GPU: 2}},
        {"limits": {GPU: 1}, "second": {GPU: 1}},
        {"limits": mig("3g.40gb")}, {"limits": mig("1g.10gb"), "init": mig("1g.10gb")},
        {"limits": mig("2g.20gb"), "second": mig("1g.10gb")},
        {"limits": size(2000, cards=2), "work": "experiment"},
        {"limits": size(9000), "work": "batch", "second": size(3000, cores=10)},
        {"limits": size(3000), "work": "experiment", "init": size(7000)}]
    for step in range(7):
        kinds += [{"limits": size(5000 + 1000 * step), "work": "online"},
                  {"limits": size(4000 + step, cores=5 + step), "work": "batch"},
                  {"limits": size(6000 + step), "work": "experiment"}]
    return [printer(f"p{index}", **kind) for index, kind in enumerate(kinds)]


class MixedBurst(AgentTest):
    def setUp(self):
        super().setUp()
        self.start_node(plain=9, mig=4)
        self.enforce()

    def check_all(self, pods):
        self.assertEqual(len(pods), 30)
        for pod in pods:
            self.assert_has_its_record(pod)
        devices = [device for pod in pods
                   for own in devices_of(self.get(pod["metadata"]["name"])).values()
                   for device in own]
        self.assertEqual({device["isolation"] for device in devices},
                         {"whole", "mig", "mps", "time-slice"})
        self.assertEqual(set(self.gpus.instances()),
                         {(each["card"], each["profile"], each["start"])
                          for each in devices if each["isolation"] == "mig"})
        self.assert_sound()

    def test_thirty_pods_each_get_their_record(self):
        with ThreadPoolExecutor(8) as pool:
            self.check_all(list(pool.map(self.create, thirty_pods())))
        self.assertRegex(slicefit("status", "--server", self.extender.url),
                         r"enforced \(agent\) .* mig, \d mps, \d time-slice, 5 whole")
        self.delete_all_and_check_that_nothing_is_left()

    def test_the_same_when_the_agent_dies_between_the_two_halves_of_an_instance(self):
        """The kubelet fails the pods that reach it while no plugin is there, so these are Jobs."""
        need("kube-controller-manager")
        self.plane.start_controllers("job")
        # A share that the scheduler refuses meanwhile waits for its sweep, which the chart hastens.
        self.scheduler.kill()
        self.plane.start_scheduler(self.plane.scheduler_config(self.extender),
                                   "--pod-max-in-unschedulable-pods-duration=5s")
        for index, pod in enumerate(thirty_pods()):
            if index == 15:
                wait_for("some instances", lambda: len(self.gpus.instances()) >= 3)
                with self.gpus.changed() as state:
                    state["dieAfter"] = "nvmlDeviceCreateGpuInstanceWithPlacement"
            template = {"metadata": {"labels": pod["metadata"]["labels"]},
                        "spec": {**pod["spec"], "restartPolicy": "Never"}}
            self.api.call("POST", JOBS, {"metadata": {"name": pod["metadata"]["name"]},
                                         "spec": {"template": template}})
        self.assertEqual(self.agent.child.wait(60), -9)
        self.assertIn("", self.gpus.instances().values())
        self.agent.start()

        def running():
            pods = [pod for pod in self.api.items(PODS) if pod["status"]["phase"] == "Running"]
            return len(pods) == 30 and pods

        self.check_all(wait_for("a pod of each Job to run", running, 180))
        self.api.call("DELETE", f"{JOBS}?propagationPolicy=Background")
        self.delete_all_and_check_that_nothing_is_left()


class Refusals(AgentTest):
    def forge(self, name, limits, device):
        """Gives a pod a record of its own, and binds it as another scheduler would."""
        uid = self.create(printer(name, limits, schedulerName="nobody"))["metadata"]["uid"]
        record = {"version": 1, "pod": uid, "node": NODE, "containers": {"main": [device]}}
        return {"metadata": {"name": name, "annotations": {RECORD: json.dumps(record)}}}

    def bind(self, name, change=None):
        self.api.call("POST", f"{PODS}/{name}/binding", {
            "metadata": {"name": name}, "target": {"kind": "Node", "name": NODE}, **(change or {})})

    def test_a_forged_record_gets_no_card(self):
        self.start_node(plain=2)
        self.enforce()
        [held] = self.run_printer(printer("honest", {GPU: 1}))
        free = {**held, "card": ({"GPU-0", "GPU-1"} - {held["card"]}).pop()}

        copied = printer("copied", {GPU: 1}, nodeName=NODE)
        copied["metadata"]["annotations"] = self.get("honest")["metadata"]["annotations"]
        self.create(copied)
        self.assertIn("no device record", self.failure("copied"))

        with self.assertRaisesRegex(ApiError, "cannot be changed"):
            self.api.call("PATCH", f"{PODS}/perfect", self.forge("perfect", {GPU: 1}, free))
        self.bind("perfect")
        self.assertIn("no device record", self.failure("perfect"))

        # Whoever may bind pods gets past the policy, but not past the agent's own checks.
        self.bind("taken", self.forge("taken", {GPU: 1}, held))
        self.assertIn("another pod holds", self.failure("taken"))
        self.bind("more", self.forge("more", size(1000), {**free, "isolation": "mps"}))
        self.assertIn("does not match", self.event("more", "BadDeviceRecord"))
        self.assertEqual(self.run_printer(printer("next", {GPU: 1}))[0]["card"], free["card"])

    def test_an_nvml_failure_is_named_and_leaks_nothing(self):
        self.start_node(plain=1, mig=2)
        self.enforce()
        with self.gpus.changed() as state:
            state["cards"][0]["fail"] = {"nvmlDeviceSetComputeMode": 4}
            state["cards"][2]["fail"] = {"nvmlGpuInstanceCreateComputeInstance": 23}
        self.create(printer("two", {"nvidia.com/mig-7g.80gb": 2}))
        self.assertRegex(self.event("two", "DeviceSetupFailed"),
                         "GPU-2: nvmlGpuInstanceCreateComputeInstance: Insufficient Resources")
        self.assertIn("Insufficient Resources", self.failure("two"))
        self.assertEqual(self.gpus.instances(), {})
        self.create(printer("shared", size(1000), "batch"))
        self.assertIn("nvmlDeviceSetComputeMode", self.event("shared", "DeviceSetupFailed"))
        wait_for("the cards to close", lambda: [
            card.get("cordoned") for card in self.node()["cards"]] == [True, None, True])
        self.assertEqual(self.run_printer(printer("next", mig("7g.80gb")))[0]["card"], "GPU-1")
        self.delete_all_and_check_that_nothing_is_left()

    def test_a_size_without_a_count_is_not_started_without_a_gpu(self):
        self.start_node(plain=1)
        self.enforce()
        self.create(printer("bare", {GPU_MEMORY: 1000}))
        self.refused("bare", "a GPU size without nvidia.com/gpu")

    def test_the_agent_may_change_only_its_own_annotations(self):
        self.api.call("POST", NODES, node("mine", {}))
        self.api.call("POST", NODES, node("other", {}))
        as_agent = type(self.api)(self.api.port, self.api.ca, agent.agent_token(self.plane, "mine"))
        self.addCleanup(as_agent.close)
        report = {"metadata": {"annotations": {agent.REPORT: "{}"}}}

        def denial(name, change):
            try:
                as_agent.call("PATCH", f"{NODES}/{name}", change)
            except ApiError as error:
                return str(error)

        self.assertIn("only the node", wait_for("the policy", lambda: denial("other", report)))
        self.assertIsNone(denial("mine", report))
        for change in ({"metadata": {"labels": {"a": "b"}}}, {"spec": {"unschedulable": True}},
                       {"metadata": {"annotations": {"a": "b"}}}):
            self.assertIn("only its own annotations", denial("mine", change))


class Recovery(AgentTest):
    def test_the_kubelet_allocates_in_another_order_than_pods_were_bound(self):
        """The scenario of the wrong device handed over."""
        self.start_node(plain=2)
        self.enforce()
        pods = {}
        for name, mib, card in (("b", 30720, "GPU-1"), ("a", 2048, "GPU-0")):
            pod = printer(name, size(mib), schedulerName="nobody")
            pod["metadata"]["annotations"]["nvidia.com/use-gpuuuid"] = card
            pods[name] = self.create(pod)
            time.sleep(1)  # The kubelet sorts a batch by creation time, which counts seconds.
        self.kubelet.process.child.send_signal(signal.SIGSTOP)
        for name in "ab":
            self.extender.filter(pods[name], [NODE])
            self.assertEqual(self.extender.bind(pods[name], NODE), "")
        self.kubelet.process.child.send_signal(signal.SIGCONT)
        for name, card, mib in (("a", "GPU-0", "2048"), ("b", "GPU-1", "30720")):
            env = self.printed(pods[name])
            self.assertEqual((env["SLICEFIT_DEVICES"], env["SLICEFIT_MEMORY_MIB"]), (card, mib))
            notes = self.get(name)["metadata"]["annotations"]
            self.assertEqual(env["SLICEFIT_VLLM_UTILIZATION"],
                             notes["slicefit.io/vllm-utilization"])
            self.assertLess(float(env["SLICEFIT_MEMORY_FRACTION"]), 1)

    def test_restarts_of_the_agent_and_the_kubelet_and_a_reboot(self):
        self.start_node(plain=1, mig=1)
        self.enforce()
        self.run_printer(printer("slice", mig("3g.40gb")))
        self.run_printer(printer("ends", mig("1g.10gb")))
        self.run_printer(printer("shared", size(1000), "batch"))
        before = self.gpus.instances()

        self.assertEqual(self.agent.terminate(), 0)
        self.create(printer("waits", mig("2g.20gb")))
        self.refused("waits", "inventory is unusable")
        self.assertIn("has stopped", self.node()["problem"])
        self.api.delete_pod("ends")
        self.agent.start()
        self.assert_has_its_record(self.get("waits"))
        kept = before.keys() & self.gpus.instances().keys()
        self.assertEqual([profile for _, profile, _ in kept], ["3g.40gb"])

        self.kubelet.stop()
        wait_for("the node to pause", lambda: "problem" in self.node())
        self.kubelet.start()
        self.wait_until_enforcing()
        self.run_printer(printer("later", size(2000), "batch"))

        def lose_what_a_reboot_loses():
            for process in (self.agent, self.mps_host):
                process.kill()
            with self.gpus.changed() as state:
                for card in state["cards"]:
                    card.update(instances=[], exclusive=False)
            self.mps_host.start()
            self.agent.start()

        self.kubelet.reboot(while_down=lose_what_a_reboot_loses)
        self.wait_until_enforcing()
        self.run_printer(printer("fresh", mig("1g.10gb")))

        def settled():
            """The kubelet fails a pod that it takes up again before the plugin has registered."""
            statuses = {name: self.get(name)["status"] for name in ("slice", "waits", "shared")}
            again = [name for name, status in statuses.items() if status["phase"] != "Failed"]
            restarted = all(statuses[name].get("containerStatuses", [{}])[0].get("restartCount")
                            for name in again)
            return restarted and [again]

        for name in wait_for("each pod to fail or run again", settled)[0]:
            self.assert_has_its_record(self.get(name))
        self.assert_sound()
        self.delete_all_and_check_that_nothing_is_left()

    def test_a_container_that_restarts_has_its_instance_made_again_or_is_held_back(self):
        self.start_node(plain=0, mig=1)
        self.enforce()
        pod = printer("p", mig("3g.40gb"))
        pod["spec"]["containers"][0]["command"][-1] += " & sleep 1"
        self.run_printer(pod)
        before = self.gpus.instances()
        with self.gpus.changed() as state:
            state["cards"][0]["instances"] = []
        wait_for("the instance to be back", lambda: self.gpus.instances() == before)
        with self.gpus.changed() as state:
            state["cards"][0]["instances"] = []
            state["uuidSalt"] = "another"
        self.assertIn("another UUID", self.event("p", "OutdatedDevices"))
        self.delete_all_and_check_that_nothing_is_left()


class OtherOwners(AgentTest):
    def test_it_touches_no_instance_that_it_did_not_make(self):
        self.start_node(plain=0, mig=2)
        with self.gpus.changed() as state:
            state["cards"][0]["instances"] = [{"profile": "3g.40gb", "start": 4, "uuid": "MIG-own"}]
        self.enforce()
        pod = printer("static", size(30000))
        pod["metadata"]["annotations"]["nvidia.com/use-gpuuuid"] = "GPU-0"
        self.assertEqual(self.run_printer(pod)[0]["start"], 4)
        self.assertEqual(self.run_printer(printer("made", mig("3g.40gb")))[0]["card"], "GPU-1")

        with self.gpus.changed() as state:
            state["cards"][1]["instances"][0]["busy"] = True
        self.api.delete_pod("made")
        self.assertIn("in use", self.event(NODE, "DeviceUpkeepFailed").lower())
        wait_for("the card to close", lambda: self.node()["cards"][1].get("cordoned"))
        self.create(printer("next", mig("7g.80gb")))
        self.refused("next", "closed to new pods")
        with self.gpus.changed() as state:
            state["cards"][1]["instances"][0]["busy"] = False
        self.assert_has_its_record(self.get("next"))
        self.delete_all_and_check_that_nothing_is_left(staying=[("GPU-0", "3g.40gb", 4)])

    def hold_node(self, labels):
        self.label(labels)
        wait_for("the driver to be let go", lambda: self.gpus.state()["sessions"] == 0)
        # Work that ended before this would leave the old inventory in force for a moment.
        wait_for("the agent to pause", lambda: "paused" in self.inventory()["agent"])

    def test_it_stands_back_for_a_driver_upgrade_and_ends_the_daemons_of_evicted_pods(self):
        self.start_node(plain=1)
        self.enforce()
        self.run_printer(printer("shared", size(1000), "batch"))
        (agent.SHARED_MEMORY / "left-behind").touch()
        self.hold_node({"nvidia.com/gpu-driver-upgrade-state": "pod-deletion-required"})
        self.delete_all_and_check_that_nothing_is_left()
        self.hold_node({"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"})
        self.create(printer("next", {GPU: 1}))
        self.refused("next", "inventory is unusable")
        self.label({"nvidia.com/gpu-driver-upgrade-state": "upgrade-done"})
        self.assert_has_its_record(self.get("next"))

    def test_it_stands_back_for_mig_manager_and_leaves_its_instances_alone(self):
        self.start_node(plain=1, mig=1)
        self.enforce()
        [made] = self.run_printer(printer("old", mig("3g.40gb")))
        self.hold_node({"nvidia.com/mig.config": "custom",
                        "nvidia.com/mig.config.state": "pending"})
        wait_for("slicefit to set the node aside", lambda: "problem" in self.node())
        # The new layout has an instance just like the agent's, UUID and all.
        with self.gpus.changed() as state:
            state["cards"][0]["mig"] = True
        self.label({"nvidia.com/mig.config.state": "success"})
        self.wait_until_enforcing()
        self.assertEqual(self.run_printer(printer("new", mig("1g.10gb")))[0]["card"], "GPU-0")
        self.delete_all_and_check_that_nothing_is_left([("GPU-1", "3g.40gb", made["start"])])

    def test_a_card_that_fails_or_vanishes_takes_no_pods_and_keeps_its_tenant(self):
        self.start_node(plain=3)
        self.enforce()
        self.assertEqual(self.run_printer(printer("a", {GPU: 1}))[0]["card"], "GPU-0")
        with self.gpus.changed() as state:
            gone = state["cards"].pop(0)
            state["xids"] = [{"card": "GPU-1", "code": 13}, {"card": "GPU-2", "code": 79}]
        wait_for("a to be flagged", lambda: self.holders()["a"]["accuracy"] == "card-lost")
        self.assertEqual(self.run_printer(printer("b", {GPU: 1}))[0]["card"], "GPU-1")
        self.assertIn("Card GPU-2 on gpu-1: the driver reported Xid 79",
                      slicefit("status", "--server", self.extender.url))
        self.create(printer("c", {GPU: 1}))
        with self.gpus.changed() as state:
            state["cards"].append(gone)
        wait_for("the card to be back", lambda: self.holders()["a"]["accuracy"] == "enforced")
        self.refused("c", "GPU is unhealthy")
        self.assertEqual(node_of(self.get("c")), "")
