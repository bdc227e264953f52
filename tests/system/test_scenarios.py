"""Faults that users of other GPU schedulers have reported, each on a real control plane."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.api import PODS, node_of
from harness.extender import slicefit
from harness.objects import (GPU, GPU_MEMORY, container, devices_of, inventory_node, node, pod,
                             stock_node)
from harness.process import wait_for

from support import ClusterTest, share, whole

ONE_CARD = inventory_node("n1", [{"memoryMiB": 24576}])


def quota(cards):
    return {"teams": [{"name": "search", "namespaces": ["default"], "limit": {"gpus": cards}}]}


def failure(code, message):
    return code, json.dumps({"kind": "Status", "code": code, "message": message}).encode()


def reasons(reply):
    return set(reply["FailedAndUnresolvableNodes"].values())


class DoubleAllocation(ClusterTest):
    def test_burst(self):
        self.start(ONE_CARD, scheduler=False)
        self.proxy.pod_events.clear()
        pods = [self.create(share(name, 12288)) for name in "abc"]
        for each in pods:
            self.assertEqual(self.extender.filter(each, ["n1"])["NodeNames"], ["n1"])
        with ThreadPoolExecutor(3) as pool:
            errors = list(pool.map(lambda each: self.extender.bind(each, "n1"), pods))
        self.assertEqual(sorted(errors), ["", "", "not enough free GPU memory"])
        self.assertEqual(sorted(map(node_of, self.api.items(PODS))), ["", "n1", "n1"])
        self.assertEqual(self.extender.status()["waiting_pods"], 1)
        self.assert_sound()

    def test_restart_with_a_terminating_pod(self):
        self.start(ONE_CARD, settings=quota(2))
        self.run_pod(whole("a"))
        self.api.delete_pod("a", grace_seconds=600)
        self.proxy.reads.clear()
        self.restart_extender()
        b = self.create(whole("b"))
        self.refused("b", "has not read the cluster yet")
        self.assertEqual(self.extender.request("GET", "/readyz")[0], 503)
        self.assertNotEqual(self.extender.bind(b, "n1"), "")
        self.proxy.reads.set()
        self.refused("b", "not enough free GPUs")
        self.assertEqual(self.holders()["a"]["state"], "releasing")
        self.assertEqual(self.extender.status()["teams"][0]["used"], 1)
        self.api.delete_pod("a")
        self.assertEqual(self.bound("b"), "n1")

    def bind_a_with_no_answer(self, on_binding):
        self.start(ONE_CARD, scheduler=False)
        self.proxy.pod_events.clear()
        self.proxy.patches.clear()
        self.proxy.on_binding = on_binding
        a, b = self.create(whole("a")), self.create(whole("b"))
        self.extender.filter(a, ["n1"])
        self.assertIn("504", self.extender.bind(a, "n1"))
        self.proxy.on_binding = lambda name, forward: forward()
        self.assertEqual(reasons(self.extender.filter(b, ["n1"])), {"not enough free GPUs"})
        self.assertEqual(self.extender.bind(b, "n1"), "not enough free GPUs")
        self.assertEqual(self.holders()["a"]["state"], "unknown")
        return a, b

    def test_unknown_bind_result_committed(self):
        a, b = self.bind_a_with_no_answer(lambda _, forward: forward() and failure(504, "timeout"))
        devices = devices_of(self.get("a"))
        self.assertEqual(self.extender.bind(a, "n1"), "")
        self.assertEqual(devices_of(self.get("a")), devices)
        self.proxy.let_all_go()
        self.assertEqual(self.holders()["a"]["state"], "bound")
        self.assertEqual(self.extender.bind(b, "n1"), "not enough free GPUs")
        self.assert_sound()

    def test_unknown_bind_result_not_committed(self):
        delayed = []
        _, b = self.bind_a_with_no_answer(
            lambda _, forward: delayed.append(forward) or failure(504, "timeout"))
        self.proxy.patches.set()
        wait_for("the hold to go", lambda: "a" not in self.holders())
        self.assertEqual(self.extender.bind(b, "n1"), "")
        # The first Binding turns up at last, and must be too late.
        self.assertEqual(delayed[0]()[0], 409)
        self.assert_sound()


class Leaks(ClusterTest):
    def test_missed_delete(self):
        self.start(inventory_node("n1", [{}] * 8))
        self.run_pod(whole("big", 8))
        self.proxy.pod_events.clear()
        self.api.delete_pod("big")
        new = self.create(whole("big", 8))
        self.refused("big", "not enough free GPUs")
        self.proxy.expire_next_watch = True
        self.proxy.cut_watches()
        self.proxy.pod_events.set()
        self.assertEqual(self.bound("big"), "n1")
        self.assertIn('slicefit_lists_total{resource="pods"} 2',
                      self.extender.request("GET", "/metrics")[1])
        self.assertEqual(self.extender.call("/v1/explain?pod=default/big")["uid"],
                         new["metadata"]["uid"])

    def p_passes_filter(self):
        self.start(inventory_node("n1", [{}] * 4), settings=quota(1))
        p = self.create(whole("p", schedulerName="nobody"))
        for _ in range(3):
            self.assertEqual(self.extender.filter(p, ["n1"])["NodeNames"], ["n1"])
            self.assertEqual(self.extender.status()["teams"][0]["used"], 1)
        return p

    def test_failed_bind(self):
        p = self.p_passes_filter()
        self.proxy.on_binding = lambda name, forward: (
            failure(403, "forbidden") if name == "p" else forward())
        self.assertIn("403", self.extender.bind(p, "n1"))
        self.assertEqual(self.holders(), {})
        self.assertEqual(self.run_pod(whole("q")), "n1")

    def test_pod_deleted_before_bind(self):
        self.p_passes_filter()
        self.api.delete_pod("p")
        self.assertEqual(self.run_pod(whole("q")), "n1")

    def test_absent_bind(self):
        self.p_passes_filter()
        self.assertEqual(self.run_pod(whole("q")), "n1")
        self.assertEqual(list(self.holders()), ["q"])


class Waiting(ClusterTest):
    def test_lost_wake_up(self):
        self.start(ONE_CARD)
        self.run_pod(share("a", 24576))
        self.create(share("b", 24576))
        self.refused("b", "not enough free GPU memory")

        def refusals():
            metrics = self.extender.request("GET", "/metrics")[1]
            return metrics.split('slicefit_refusals_total{reason="no_gpu_memory"}')[1].split()[0]

        before = refusals()
        self.proxy.pod_events.clear()
        self.finish("a")
        wait_for("the scheduler to retry b too early", lambda: refusals() != before)
        self.assertEqual(node_of(self.get("b")), "")
        self.proxy.pod_events.set()
        self.assertEqual(self.bound("b"), "n1")

    def test_room_that_appeared_during_a_restart(self):
        self.start(ONE_CARD, settings=quota(0))
        self.create(whole("a"))
        self.refused("a", "over its GPU quota")
        self.extender.process.kill()
        self.settings.write_text("{}")
        self.restart_extender()
        self.assertEqual(self.bound("a"), "n1")

    def test_head_of_queue_poison(self):
        group = "admissionregistration.k8s.io/v1"
        for kind, plural, spec in (
            ("ValidatingAdmissionPolicy", "validatingadmissionpolicies", {
                "matchConstraints": {"resourceRules": [{
                    "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                    "resources": ["pods/binding"]}]},
                "validations": [{"expression": "request.name != 'p'", "message": "p is poison"}]}),
            ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings",
             {"policyName": "poison", "validationActions": ["Deny"]}),
        ):
            self.api.call("POST", f"/apis/{group}/{plural}", {
                "apiVersion": group, "kind": kind, "metadata": {"name": "poison"}, "spec": spec})
        self.start(ONE_CARD)

        def policy_is_live():
            try:
                self.api.call("POST", f"{PODS}/p/binding?dryRun=All",
                              {"metadata": {"name": "p"}, "target": {"name": "n1"}})
            except OSError as error:
                return "poison" in str(error)

        wait_for("the admission rule", policy_is_live)
        self.create(whole("p"))
        self.refused("p", "p is poison")
        self.assertEqual(self.run_pod(whole("q")), "n1")
        self.assertIn("p is poison",
                      slicefit("explain", "default/p", "--server", self.extender.url))
        events = self.api.items("/api/v1/namespaces/default/events")
        self.assertEqual({event["reason"] for event in events
                          if event["involvedObject"]["name"] == "p"}, {"FailedScheduling"})

    def test_cryptic_pending_reason(self):
        self.start(inventory_node("other-model", [{"model": "T4"}]),
                   inventory_node("other-model-too", [{"model": "T4"}]),
                   inventory_node("fragmented", [{}, {}]),
                   inventory_node("sick", [{"healthy": False}]), node("bare", {GPU: 0}),
                   edit=lambda config: config.replace("gpu, ignoredByScheduler: false",
                                                      "gpu, ignoredByScheduler: true"))
        a30 = {"nvidia.com/use-gputype": "a30"}
        for name in ("x", "y"):
            self.run_pod(share(name, 14000, annotations=a30))
        self.create(share("stuck", 16000, annotations=a30))
        message = self.refused("stuck", "2 no GPU of the requested model")
        for reason in ("1 free GPU memory is fragmented across cards", "1 GPU is unhealthy",
                       "1 node has no GPU inventory"):
            self.assertIn(reason, message)
        explained = slicefit("explain", "default/stuck", "--server", self.extender.url)
        self.assertIn("position 1 of 1", explained)
        self.assertIn("Remedy:   Ask for no more than the largest free share", explained)
        self.assertRegex(explained, r"fragmented +A30 +0 +10576 +21152 ")

        self.settings.write_text(json.dumps(quota(1.5)))
        wait_for("the new settings", lambda: self.extender.status()["teams"])
        self.create(whole("greedy"))
        self.refused("greedy", "2 team is over its GPU quota")


class Containers(ClusterTest):
    def test_init_containers(self):
        self.start(ONE_CARD)
        self.run_pod(share("first", 10240,
                           initContainers=[container("init", {GPU: 1, GPU_MEMORY: 20480})]))
        self.assertAlmostEqual(self.holders()["first"]["cards"], 20 / 24, places=5)
        self.create(share("second", 10240))
        self.refused("second", "not enough free GPU memory")
        self.assertEqual(self.run_pod(share("rest", 4096)), "n1")
        self.assert_sound()

    def three_containers(self, cards):
        self.start(inventory_node("n1", [{"memoryMiB": 10240}] * cards))
        self.create(pod("trio", {}, containers=[
            container("left", {GPU: 1, GPU_MEMORY: 8192}), container("middle", {"cpu": 1}),
            container("right", {GPU: 1, GPU_MEMORY: 8192})]))

    def test_multi_container_pod(self):
        self.three_containers(cards=2)
        self.bound("trio")
        record = devices_of(self.get("trio"))
        self.assertEqual({name: [device["card"] for device in record[name]] for name in record},
                         {"left": ["GPU-n1-0"], "right": ["GPU-n1-1"]})

    def test_multi_container_pod_with_one_card(self):
        self.three_containers(cards=1)
        self.refused("trio", "all containers together")
        self.assertEqual(self.holders(), {})


class MigPlacement(ClusterTest):
    CARD = inventory_node("n1", [{"model": "NVIDIA A100-SXM4-80GB", "mig": "dynamic"}])

    def start_of(self, name, profile):
        self.run_pod(pod(name, {f"nvidia.com/mig-{profile}": 1}))
        return devices_of(self.get(name))["main"][0]["start"]

    def test_scattered_instances_refuse_a_large_profile(self):
        self.start(self.CARD)
        starts = {name: self.start_of(name, "1g.10gb") for name in "abcdefg"}
        for name in (name for name, start in starts.items() if start not in (0, 1, 5)):
            self.api.delete_pod(name)
        self.create(pod("large", {"nvidia.com/mig-3g.40gb": 1}))
        wait_for("the deletions", lambda: len(self.holders()) == 3)
        self.assertEqual(reasons(self.extender.filter(self.get("large"), ["n1"])),
                         {"free MIG slices are fragmented"})

    def test_3g_leaves_room_for_4g(self):
        self.start(self.CARD, stock_node("no-mig", 8))
        self.assertEqual(self.start_of("three", "3g.40gb"), 4)
        self.assertEqual(self.start_of("four", "4g.40gb"), 0)
        self.assert_sound()
