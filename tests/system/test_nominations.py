"""Bursts of pods behind the real kube-scheduler, with their nodes nominated."""

import re
from collections import Counter

from harness.api import PODS, node_of
from harness.objects import GPU, pod, stock_node
from harness.process import wait_for

from support import whole
from teams_support import TeamsTest

ZONE = "topology.kubernetes.io/zone"


def nodes(count):
    return [stock_node(f"n{index}", 8, {ZONE: "ab"[index % 2]}) for index in range(count)]


def ones(count, prefix="p", **spec):
    return [whole(f"{prefix}{index:02}", **spec) for index in range(count)]


class Nominations(TeamsTest):
    def start_behind(self, pods, *cluster):
        """The pods wait when the scheduler starts, so that they are sure to be a burst."""
        self.start(*cluster, settings={"nominateFromNodes": 0}, scheduler=False)
        for each in pods:
            self.create(each)
        self.plane.start_scheduler(self.plane.scheduler_config(self.extender))

    def nodes_of(self, pods):
        return [self.bound(each["metadata"]["name"]) for each in pods]

    def counted(self, series):
        metrics = self.extender.request("GET", "/metrics")[1]
        return sum(map(int, re.findall(rf"^{series}.* (\d+)$", metrics, re.M)))

    def nominated(self):
        return self.counted('slicefit_nominations_total{result="done"')

    def test_a_burst_is_packed_and_never_ranked(self):
        self.start_behind(pods := ones(48), *nodes(12))
        self.assertEqual(sorted(Counter(self.nodes_of(pods)).values()), [8] * 6)
        self.assertGreater(self.nominated(), 0)
        self.assertLess(self.counted("slicefit_rankings_total"), 3)
        self.assert_sound()

    def test_a_preference_in_the_middle_of_a_burst_is_kept(self):
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
            "weight": 1, "preference": {"matchExpressions": [
                {"key": ZONE, "operator": "In", "values": ["b"]}]}}]}}
        pods = [*ones(3, "a"), *ones(2, "b", affinity=affinity), *ones(11, "c")]
        self.start_behind(pods, *nodes(4))
        used = self.nodes_of(pods)
        self.assertEqual(used[:5], ["n0", "n0", "n0", "n1", "n1"])
        self.assertEqual(Counter(used), {"n0": 8, "n1": 8})
        self.assertGreater(self.nominated(), 0)

    def test_a_wrong_nomination_fails_no_pod(self):
        pods = [pod(f"p{index}", {GPU: 1, "example.com/nic": 1}) for index in range(8)]
        cluster = nodes(6)
        for each in cluster:
            each["status"]["allocatable"]["example.com/nic"] = "2"
        events = self.api.watch(PODS)
        self.start_behind(pods, *cluster)
        self.assertEqual(sorted(Counter(self.nodes_of(pods)).values()), [2, 2, 2, 2])
        waiting, misled = {each["metadata"]["name"] for each in pods}, set()
        while waiting:
            seen = next(events)
            name, status = seen["metadata"]["name"], seen["status"]
            self.assertNotIn("False", [each["status"] for each in status.get("conditions", [])])
            if status.get("nominatedNodeName", "") not in ("", node_of(self.get(name))):
                misled.add(name)
            waiting -= {name} if node_of(seen) else set()
        self.assertTrue(misled)

    def test_an_urgent_pod_preempts_only_what_it_needs(self):
        self.start_behind(pods := ones(16), *nodes(2))
        self.nodes_of(pods)
        for each in [*ones(6, "late"), whole("urgent", 2, priorityClassName="urgent")]:
            self.create(each)
        self.bound("urgent")
        left = self.api.items(PODS)
        self.assertEqual(sum(each["metadata"]["name"].startswith("p") for each in left), 14)
        self.assert_sound()

    def test_a_pod_that_is_left_waiting_keeps_no_nomination(self):
        pods = [pod(f"p{index}", {GPU: 1, "example.com/nic": 1}, preemptionPolicy="Never",
                    priorityClassName="patient") for index in range(4)]
        self.api.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses",
                      {"metadata": {"name": "patient"}, "value": 0, "preemptionPolicy": "Never"})
        only = stock_node("n0", 8)
        only["status"]["allocatable"]["example.com/nic"] = "1"
        self.start_behind(pods, only)
        self.bound("p0")
        for name in ("p1", "p2", "p3"):
            self.refused(name, "Insufficient example.com/nic")
            wait_for("the withdrawal", lambda: "nominatedNodeName" not in self.get(name)["status"])
        self.assertGreater(self.nominated(), 0)

    def test_without_the_right_to_nominate_pods_take_the_slow_way(self):
        path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/slicefit"
        rules = self.api.call("GET", path)["rules"]
        self.addCleanup(self.api.call, "PATCH", path, {"rules": rules})
        self.api.call("PATCH", path,
                      {"rules": [each for each in rules if each["resources"] != ["pods/status"]]})
        self.start_behind(pods := ones(16), *nodes(4))
        self.assertEqual(sorted(Counter(self.nodes_of(pods)).values()), [8, 8])
        self.assertEqual(self.extender.process.output().count("HTTP 403 on pods/status"), 1)
