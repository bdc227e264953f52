"""What the real kube-scheduler does under the configuration that `scheduler-config` prints."""

import json
import random
import threading
from collections import Counter

from harness.api import NODES, PODS, node_of
from harness.audit import audit
from harness.objects import GPU, INVENTORY, RECORD, inventory_node, node, pod, stock_node
from harness.process import wait_for

from support import ClusterTest, need, share, whole

ZONE = "topology.kubernetes.io/zone"


def four_nodes():
    return [stock_node(f"n{index}", 8, {ZONE: "ab"[index // 2]}) for index in range(4)]


def small(name, cpu=8, **spec):
    return pod(name, {GPU: 1, "cpu": cpu, "memory": "16Gi"}, **spec)


class Packing(ClusterTest):
    def check_burst_leaves_whole_nodes(self, **options):
        self.start(*four_nodes(), **options)
        nodes = self.run_burst([small(f"small-{index}") for index in range(16)])
        self.assertEqual(sorted(Counter(nodes).values()), [8, 8])
        self.run_burst([whole("big-0", 8), whole("big-1", 8)])
        self.assert_sound()

    def test_a_burst_leaves_whole_nodes_free(self):
        self.check_burst_leaves_whole_nodes()

    def test_with_the_fast_path(self):
        self.check_burst_leaves_whole_nodes(settings={"fastPath": True})

    def test_with_whole_node_objects_in_each_call(self):
        self.check_burst_leaves_whole_nodes(
            edit=lambda config: config.replace("nodeCacheCapable: true", "nodeCacheCapable: false"))

    def test_a_deployment_is_packed(self):
        need("kube-controller-manager")
        self.start(*four_nodes())
        self.plane.start_controllers("deployment", "replicaset")
        template = small("", labels={"app": "web"})
        self.api.call("POST", "/apis/apps/v1/namespaces/default/deployments", {
            "metadata": {"name": "web"},
            "spec": {"replicas": 16, "selector": {"matchLabels": {"app": "web"}},
                     "template": {"metadata": template["metadata"], "spec": template["spec"]}}})
        wait_for("16 replicas", lambda: sum(map(bool, map(node_of, self.api.items(PODS)))) == 16)
        self.assertEqual(sorted(Counter(map(node_of, self.api.items(PODS))).values()), [8, 8])

    def test_a_pod_can_ask_to_be_spread(self):
        self.start(*four_nodes())
        nodes = self.run_burst([small(f"p{index}", annotations={"slicefit.io/policy": "spread"})
                                for index in range(8)])
        self.assertEqual(sorted(Counter(nodes).values()), [2, 2, 2, 2])


class OwnWishes(ClusterTest):
    """Each runs with the fast path on, which must stand back for a pod that has a preference."""

    def start_with_n0_fullest(self, nodes):
        self.start(*nodes, settings={"fastPath": True})
        self.run_pod(whole("tenant", 2, nodeSelector={"kubernetes.io/hostname": "n0"}))

    def test_a_preferred_zone_wins_and_is_packed(self):
        self.start_with_n0_fullest(four_nodes())
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
            "weight": 1, "preference": {"matchExpressions": [
                {"key": ZONE, "operator": "In", "values": ["b"]}]}}]}}
        nodes = self.run_burst([small(f"p{index}", affinity=affinity) for index in range(8)])
        self.assertIn(set(nodes), ({"n2"}, {"n3"}))

    def test_a_soft_spread_constraint_wins_and_is_packed(self):
        self.start_with_n0_fullest(four_nodes())
        constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway",
                      "labelSelector": {"matchLabels": {"app": "web"}}}
        nodes = self.run_burst([small(f"p{index}", 1, labels={"app": "web"},
                                      topologySpreadConstraints=[constraint])
                                for index in range(8)])
        self.assertEqual(nodes.count("n0"), 4)
        self.assertEqual(sorted(Counter(nodes).values()), [4, 4])

    def test_a_replica_set_with_a_soft_spread_takes_no_more_nodes_than_it_must(self):
        need("kube-controller-manager")
        self.start(*(stock_node(f"n{index}", 8, {ZONE: "ab"[index // 3]}) for index in range(6)))
        self.plane.start_controllers("replicaset")
        selector = {"matchLabels": {"app": "spread"}}
        template = small("", 1, labels=selector["matchLabels"], topologySpreadConstraints=[
            {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway",
             "labelSelector": selector}])
        self.api.call("POST", "/apis/apps/v1/namespaces/default/replicasets", {
            "metadata": {"name": "spread"},
            "spec": {"replicas": 26, "selector": selector,
                     "template": {"metadata": template["metadata"], "spec": template["spec"]}}})
        wait_for("26 replicas", lambda: sum(map(bool, map(node_of, self.api.items(PODS)))) == 26)
        self.assertEqual(sorted(Counter(map(node_of, self.api.items(PODS))).values()), [5, 5, 8, 8])

    def test_a_soft_taint_wins(self):
        nodes = four_nodes()
        nodes[0]["spec"]["taints"] = [{"key": "ageing", "effect": "PreferNoSchedule"}]
        self.start_with_n0_fullest(nodes)
        used = set(self.run_burst([small(f"p{index}") for index in range(6)]))
        self.assertEqual(len(used), 1)
        self.assertNotIn("n0", used)


class Neighbours(ClusterTest):
    def test_pods_of_other_schedulers_count(self):
        self.start(inventory_node("n1", [{}, {}]))
        self.create(whole("foreign", nodeName="n1", schedulerName="default-scheduler"))
        wait_for("the foreign pod", lambda: "foreign" in self.holders())
        self.assertEqual(self.run_pod(whole("first")), "n1")
        self.create(whole("second"))
        self.refused("second", "not enough free GPUs")

    def test_pods_without_gpus_are_never_refused(self):
        broken = inventory_node("broken", [{}])
        broken["metadata"]["annotations"][INVENTORY] = "{"
        self.start(broken, node("plain", {}), flags=["--all-pods"])
        for name in ("broken", "plain"):
            self.assertEqual(self.run_pod(pod(f"on-{name}", {"cpu": 1, GPU: 0},
                                              nodeSelector={"kubernetes.io/hostname": name})), name)
            self.assertNotIn(RECORD, self.get(f"on-{name}")["metadata"].get("annotations", {}))

    def test_a_bad_annotation_sidelines_one_node_until_it_is_mended(self):
        broken = inventory_node("broken", [{"memoryMiB": "lots"}])
        self.start(broken, inventory_node("sound", [{}]))
        self.assertEqual(self.run_pod(whole("first")), "sound")
        self.create(whole("second"))
        self.refused("second", "1 node's GPU inventory is unusable")
        self.assertIn("cards[0].memoryMiB: expected a whole number",
                      self.extender.status()["nodes"][0]["problem"])
        self.api.call("PATCH", f"{NODES}/broken",
                      {"metadata": inventory_node("broken", [{}])["metadata"]})
        self.assertEqual(self.bound("second"), "broken")

    def test_a_node_that_dra_manages_is_left_to_the_scheduler(self):
        self.start(node("dra", {}), node("plain", {}), scheduler=False)
        self.api.call("POST", "/apis/resource.k8s.io/v1/resourceslices", {
            "metadata": {"name": "dra-gpus"},
            "spec": {"driver": "gpu.nvidia.com", "nodeName": "dra", "devices": [{"name": "gpu-0"}],
                     "pool": {"name": "dra", "generation": 1, "resourceSliceCount": 1}}})
        mapped = self.create(whole("mapped"))
        wait_for("the slice", lambda: self.extender.filter(mapped, ["dra"])["NodeNames"])
        self.assertEqual(self.extender.filter(mapped, ["dra", "plain"])["NodeNames"], ["dra"])
        self.assertEqual(self.extender.bind(mapped, "dra"), "")
        claimant = self.create(
            pod("claimant", {}, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
        self.assertEqual(self.extender.filter(claimant, ["dra", "plain"])["NodeNames"],
                         ["dra", "plain"])

    def test_a_card_added_to_the_settings_is_used_without_a_restart(self):
        self.start(inventory_node("n1", [{"model": "G2"}]))
        self.create(share("a", 1000))
        self.refused("a", "GPU memory of this model is unknown")
        self.settings.write_text(json.dumps({"cards": [{"id": "G2", "memoryMiB": 1000}]}))
        self.assertEqual(self.bound("a"), "n1")


class Crashes(ClusterTest):
    def test_nothing_is_given_out_twice_across_kill_9(self):
        self.start(*(inventory_node(f"n{index}", [{"memoryMiB": 24576}] * 4) for index in range(4)))
        kill_after = [15, 35, 50]
        bindings = []
        # A dead process's last writes must not kill the next one while it starts.
        turn = threading.Lock()

        def on_binding(name, forward):
            answer = forward()
            with turn:
                bindings.append(name)
                if len(bindings) in kill_after:
                    self.extender.process.child.kill()  # Written, but slicefit never hears so.
            return answer

        def full():
            with turn:
                if self.extender.process.child.poll() is not None:
                    self.restart_extender()
            return audit(self.api).allocated == 16

        self.proxy.on_binding = on_binding
        sizes = random.Random(1).choices([6144, 12288], k=30) + [3072] * 80
        for index, mib in enumerate(sizes):
            self.create(share(f"p{index}", mib))
        wait_for("the cluster to fill", full, 120)
        self.assertGreater(len(bindings), max(kill_after))
        self.restart_extender()
        self.extender.wait_until_ready()
        self.assertEqual(self.extender.status()["demand_pods"], len(sizes))
        self.create(share("one-more", 1))
        self.refused("one-more", "not enough free GPU memory")
        self.assert_sound()

    def test_the_audit_sees_a_card_given_out_twice(self):
        self.start(inventory_node("n1", [{}]))
        self.run_pod(whole("first"))
        copied = {RECORD: self.get("first")["metadata"]["annotations"][RECORD]}
        self.create(whole("copy", annotations=copied, nodeName="n1"))
        self.assertEqual(audit(self.api).faults, ["card GPU-n1-0 is given out more than once"])
        wait_for("slicefit to notice", lambda: "problem" in self.extender.status()["nodes"][0])


class Preemption(ClusterTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.plane.kubectl("create", "priorityclass", "high", "--value=1000")

    def fill_four_nodes(self, **spec):
        self.start(*(stock_node(f"n{index}", 1) for index in range(4)),
                   settings={"classes": {"online": {"preemptible": False}}})
        self.run_burst([whole(f"low-{index}", **spec) for index in range(4)])
        wait_for("the watch", lambda: len(self.holders()) == 4)

    def survivors(self):
        return sum(each["metadata"]["name"].startswith("low") for each in self.api.items(PODS))

    def test_one_victim_with_a_short_lag(self):
        self.fill_four_nodes()
        self.proxy.pod_lag_seconds = 0.1
        self.run_pod(whole("urgent", priorityClassName="high"))
        self.assertEqual(self.survivors(), 3)

    def test_one_victim_with_a_stalled_watch(self):
        self.fill_four_nodes()
        self.proxy.pod_events.clear()
        self.create(whole("urgent", priorityClassName="high"))
        self.refused("urgent", "waiting for preempted pods")
        self.proxy.pod_events.set()
        self.bound("urgent")
        self.assertEqual(self.survivors(), 3)

    def assert_vetoed(self, urgent):
        self.create(urgent)
        self.refused("urgent", "preemption:")
        self.assertIn('slicefit_calls_total{code="200",verb="preempt"}',
                      self.extender.request("GET", "/metrics")[1])
        self.assertEqual(self.survivors(), 4)

    def test_no_victim_for_a_pod_that_could_not_run_there(self):
        self.fill_four_nodes()
        self.assert_vetoed(share("urgent", 1024, priorityClassName="high"))

    def test_no_victim_of_a_class_that_is_not_preemptible(self):
        self.fill_four_nodes(labels={"slicefit.io/class": "online"})
        self.assert_vetoed(whole("urgent", priorityClassName="high"))
