"""Replicas with a Lease, and the audit, on a real control plane."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import objects
from harness.api import NODES, PODS, node_of
from harness.extender import Extender
from harness.process import wait_for
from harness.replicas import LEASE, LEASES, Replica, is_active

from fault_proxy import FaultProxy
from support import ClusterTest, need, share, skip, whole

CARD = {"memoryMiB": 24576}


class Failover(ClusterTest):
    def setUp(self):
        super().setUp()
        self.api.call("DELETE", LEASES)
        self.pool = self.enterContext(ThreadPoolExecutor(2))

    def replica(self):
        """A slicefit with no scheduler, and the proxy through which it reaches the API server."""
        proxy = self.enterContext(FaultProxy(self.api))
        token = {"token": self.plane.token("slicefit")}
        kubeconfig = self.plane.kubeconfig(f"via-{proxy.server_port}", token, {"server": proxy.url})
        extender = Extender(self.plane.folder, ["--kubeconfig", kubeconfig, *LEASE])
        self.plane.processes.append(extender.process)
        return extender, proxy

    def pair(self):
        self.api.call("POST", NODES, objects.inventory_node("n", [CARD]))
        leader, proxy = self.replica()
        leader.wait_until_ready()
        return leader, proxy, *self.replica()

    def test_split_brain(self):
        leader, proxy, standby, _ = self.pair()
        p, q = self.create(whole("p")), self.create(whole("q"))
        self.assertIn("standby", standby.filter(q, ["n"])["Error"])
        self.assertEqual(leader.filter(p, ["n"])["NodeNames"], ["n"])
        leader.process.child.send_signal(signal.SIGSTOP)
        frozen_bind = self.pool.submit(leader.bind, p, "n")
        standby.wait_until_ready()
        self.assertEqual(standby.bind(q, "n"), "")

        proxy.pod_events.clear()
        leader.process.child.send_signal(signal.SIGCONT)
        self.assertTrue(frozen_bind.exception() or frozen_bind.result())
        wait_for("a fresh start", lambda: leader.request("GET", "/readyz")[1] == "on standby\n")
        self.assertEqual(node_of(self.get("p")), "")
        self.assertTrue(is_active(standby))
        self.assert_sound()

    def test_a_write_in_flight_that_overlaps_is_reported(self):
        leader, proxy, standby, _ = self.pair()
        held, go = threading.Event(), threading.Event()
        proxy.on_binding = lambda name, forward: (held.set(), go.wait(), forward())[2]
        self.pool.submit(leader.bind, self.create(whole("p")), "n")
        held.wait()
        leader.process.kill()
        standby.wait_until_ready()
        self.assertEqual(standby.bind(self.create(whole("q")), "n"), "")
        go.set()
        wait_for("the event", lambda: "GpuOvercommitted" in json.dumps(
            self.api.items("/api/v1/namespaces/default/events")))
        self.assertIn("slicefit_overcommitted_nodes 1", standby.request("GET", "/metrics")[1])

    def test_stale_cache(self):
        leader, _, standby, proxy = self.pair()
        proxy.pod_lag_seconds = 20
        self.assertEqual(leader.bind(self.create(whole("p")), "n"), "")
        self.assertEqual(leader.process.terminate(), 0)
        self.assertIn("released the Lease", leader.process.output())
        standby.wait_until_ready()
        q = self.create(whole("q"))
        self.assertEqual(standby.filter(q, ["n"])["NodeNames"], [])
        self.assertIn("not enough free GPUs", standby.bind(q, "n"))

    def test_sigterm_takes_the_bind_that_is_due(self):
        leader, proxy, standby, _ = self.pair()
        p, q = self.create(share("p", 4096)), self.create(share("q", 4096))
        proxy.write_seconds = 0.3
        leader.filter(p, ["n"])
        leader.process.child.terminate()
        wait_for("the drain", lambda: leader.request("GET", "/readyz")[1] == "stopping\n")
        self.assertIn("stopping", leader.filter(q, ["n"])["Error"])
        self.assertEqual(leader.bind(p, "n"), "")
        self.assertEqual(leader.process.child.wait(30), 0)
        standby.wait_until_ready()
        self.assertEqual(standby.bind(q, "n"), "")


class Pods(ClusterTest):
    def test_the_active_slicefit_is_the_one_beside_the_active_scheduler(self):
        need("unshare")
        if os.geteuid() != 0:
            skip("giving each scheduler a host's name needs root")
        self.api.call("POST", NODES, objects.inventory_node("n", [CARD] * 8))
        replicas = [Replica(self.plane, host) for host in ("one", "two")]
        for turn in range(2):
            active = wait_for("a leader", lambda: [r for r in replicas if is_active(r.extender)])[0]
            names = [f"p{turn}-{at}" for at in range(16)]
            for name in names:
                self.create(share(name, 6144))
                if name == names[8]:
                    active.scheduler.terminate()
            for name in names:
                self.bound(name)
            self.assertEqual([each is not active for each in replicas],
                             [is_active(each.extender) for each in replicas])
            active.revive()
        self.assert_sound()


class Audit(ClusterTest):
    def test_events_that_were_lost_are_reported_and_mended(self):
        self.start(objects.inventory_node("n", [{}] * 2), scheduler=False)
        self.extender.command += ["--audit-every", "2s"]
        self.restart_extender()
        self.create(whole("gone", nodeName="n"))
        wait_for("the pod", lambda: "gone" in self.holders())

        self.proxy.loses = lambda event: event["object"]["metadata"].get("name") != "marker"
        self.api.delete_pod("gone")
        self.create(whole("unseen", nodeName="n"))
        self.create(whole("marker"))
        wait_for("the repair", lambda: list(self.holders()) == ["unseen"])
        self.proxy.loses = lambda event: False
        self.api.call("DELETE", f"{PODS}/unseen?gracePeriodSeconds=0")
        self.create(whole("seen", nodeName="n"))

        def metrics():
            return self.extender.request("GET", "/metrics")[1]

        wait_for("more audits", lambda: 'audits_total{resource="pods"} 4' in metrics())
        for kind in ("missing", "leaked"):
            self.assertIn(f'slicefit_drift_total{{kind="{kind}"}} 1\n', metrics())
        self.assertIn('slicefit_lists_total{resource="pods"} 1\n', metrics())
