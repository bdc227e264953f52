"""slicefit in place of HAMi's scheduler, on a real control plane."""

import contextlib
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness.api import NODES, PODS, node_of
from harness.extender import slicefit
from harness.objects import GPU, GPU_MEMORY, container, devices_of, inventory_node
from harness.process import wait_for

from hami_plugin import LOCK, PHASE, REGISTER, HamiPlugin, HamiTest, hami_node, lock_of
from support import share, whole

MIG = {"mode": "mig", "count": 7, "migProfiles": [
    {"name": "1g.10gb", "memoryMB": 9728, "core": 15, "sliceCount": 1,
     "placements": [{"start": start, "size": 1} for start in range(7)]},
    {"name": "3g.40gb", "memoryMB": 40192, "core": 43, "sliceCount": 3,
     "placements": [{"start": 0, "size": 4}, {"start": 4, "size": 4}]}]}


def on_card(pod, card):
    pod["metadata"]["annotations"]["nvidia.com/use-gpuuuid"] = card
    return pod


class HamiNodes(HamiTest):
    def test_each_container_gets_what_was_recorded_for_it(self):
        self.start(hami_node("n1", 2))
        plugin = self.enterContext(HamiPlugin(self.api, "n1"))
        two = share("two", 1000, initContainers=[container("cpu", {})])
        two["spec"]["containers"].append(container("more", {GPU: 2, GPU_MEMORY: 3000}))
        self.run_burst([on_card(share("a", 2048), "GPU-0"),
                        on_card(share("b", 30720), "GPU-1"), two])
        wait_for("all to be served", lambda: len(plugin.given) == 4 and not lock_of(self.api, "n1"))
        card = devices_of(self.get("two"))["main"][0]["card"]
        self.assertEqual(plugin.given, {
            ("a", "main"): "GPU-0,NVIDIA,2048,0:", ("b", "main"): "GPU-1,NVIDIA,30720,0:",
            ("two", "main"): f"{card},NVIDIA,1000,0:",
            ("two", "more"): "GPU-0,NVIDIA,3000,0:GPU-1,NVIDIA,3000,0:"})
        self.assertEqual(self.get("a")["metadata"]["labels"], {"hami.io/vgpu-node": "n1"})
        self.assertRegex(slicefit("status", "--server", self.extender.url),
                         r"enforced \(hami\) .* 2 time-slice")

    def test_pods_that_hami_placed_are_adopted_and_mig_starts_are_explicit(self):
        theirs = share("theirs", 8000, nodeName="n1")
        theirs["metadata"]["annotations"] = {
            "hami.io/vgpu-devices-allocated": "GPU-0,NVIDIA,9728,15:;",
            "hami.io/vgpu-mig-allocations": json.dumps([
                {"containerIndex": 0, "deviceIndex": 0, "gpuUUID": "GPU-0", "profile": "1g.10gb",
                 "placement": {"start": 6, "size": 1}}])}
        self.create(theirs)
        self.start(hami_node("n1", 1, **MIG))
        self.run_pod(share("ours", 20000))
        self.assertEqual(
            json.loads(self.get("ours")["metadata"]["annotations"]["hami.io/vgpu-mig-allocations"]),
            [{"containerIndex": 0, "deviceIndex": 0, "gpuUUID": "GPU-0", "profile": "3g.40gb",
              "placement": {"start": 0, "size": 4}}])
        self.assertEqual(self.node_slices(), "3333..1.")
        self.create(share("third", 20000))
        self.refused("third", "no free MIG slices")

    def node_slices(self):
        return self.extender.status()["nodes"][0]["cards"][0]["slices"]

    def test_a_card_that_vanishes_keeps_its_tenant_and_is_occupied_on_return(self):
        def report(*cards):
            entries = json.loads(hami_node("n1", 2)["metadata"]["annotations"][REGISTER])
            value = json.dumps([{**entries[card], "index": index}
                                for index, card in enumerate(cards)])
            self.api.call("PATCH", f"{NODES}/n1", {"metadata": {"annotations": {REGISTER: value}}})

        self.start(hami_node("n1", 2))
        self.enterContext(HamiPlugin(self.api, "n1"))
        self.run_pod(on_card(whole("a"), "GPU-0"))
        report(1)
        wait_for("a to be flagged", lambda: self.holders()["a"]["accuracy"] == "card-lost")
        self.assertEqual(self.holders()["a"]["cards"], 1)
        self.run_pod(whole("b"))
        self.assertEqual(devices_of(self.get("b"))["main"][0]["card"], "GPU-1")
        report(1, 0)
        wait_for("the card to be back", lambda: self.holders()["a"]["accuracy"] == "enforced")
        self.create(whole("c"))
        self.refused("c", "not enough free GPUs")


class HamiLock(HamiTest):
    def owner(self):
        return (lock_of(self.api, "n1") or "").split(",")[-1]

    def test_it_is_kept_for_a_pod_that_the_plugin_has_yet_to_serve_and_ends_with_it(self):
        self.start(hami_node("n1", 4))
        self.run_pod(whole("a"))
        self.create(whole("b"))
        self.refused("b", "has yet to serve pod default/a")
        self.assertEqual(self.owner(), "a")
        self.api.delete_pod("a")
        self.bound("b")
        self.assertEqual(self.owner(), "b")
        self.api.delete_pod("b", grace_seconds=600)
        self.run_pod(whole("c"))
        self.assertEqual(self.get("b")["metadata"]["annotations"][PHASE], "failed")
        served = {"metadata": {"annotations": {PHASE: "success"}}}
        self.api.call("PATCH", f"{PODS}/c", served)
        self.run_pod(whole("d"))
        self.api.delete_pod("d")
        wait_for("the lock to end", lambda: not lock_of(self.api, "n1"))

    def test_a_crash_between_lock_and_binding(self):
        self.start(hami_node("n1", 4), scheduler=False)
        delayed = []

        def crash(_, forward):
            delayed.append(forward)
            self.extender.process.kill()
            return 504, b""

        self.proxy.on_binding = crash
        a, b = self.create(whole("a")), self.create(whole("b"))
        self.extender.filter(a, ["n1"])
        self.assertRaises(OSError, self.extender.bind, a, "n1")
        self.proxy.on_binding = lambda _, forward: forward()
        self.restart_extender()
        self.extender.wait_until_ready()
        self.assertEqual(self.owner(), "a")
        wait_for("b to be bound", lambda: self.extender.bind(b, "n1") == "")
        self.assertEqual(self.owner(), "b")
        # The first Binding turns up at last. The plugin would give that pod b's card.
        self.assertEqual(delayed[0]()[0], 409)

    def test_a_binding_that_is_rejected_leaves_no_lock(self):
        self.start(hami_node("n1", 1), scheduler=False)
        self.proxy.on_binding = lambda *_: (403, b"no")
        self.assertIn("403", self.extender.bind(self.create(whole("a")), "n1"))
        self.assertNotIn(LOCK, self.api.call("GET", f"{NODES}/n1")["metadata"]["annotations"])


class SlowWrites(HamiTest):
    def test_a_stalled_bind_holds_up_neither_filter_nor_another_node(self):
        self.start(hami_node("n1", 2), hami_node("n2", 1), scheduler=False)
        reached, go_on = threading.Event(), threading.Event()

        def stall(name, forward):
            if name == "a":
                reached.set()
                go_on.wait()
            return forward()

        self.proxy.on_binding = stall
        a, b = self.create(whole("a")), self.create(whole("b"))
        with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
            stack.callback(go_on.set)
            stalled = pool.submit(self.extender.bind, a, "n1")
            self.assertTrue(reached.wait(60))
            self.assertEqual(self.extender.filter(b, ["n1", "n2"])["NodeNames"], ["n1", "n2"])
            self.assertEqual(self.extender.bind(b, "n2"), "")
            self.assertFalse(stalled.done())

    def test_sixty_four_pods_on_a_node_that_needs_no_lock(self):
        self.start(inventory_node("n1", [{"model": "A100-80GB", "memoryMiB": 81920}] * 8))
        self.proxy.write_seconds = 0.05
        self.assertEqual(set(self.run_burst([share(f"p{at}", 4096) for at in range(64)])), {"n1"})
        self.assertIn('slicefit_binds_total{result="bound"} 64',
                      self.extender.request("GET", "/metrics")[1])
        self.assertNotRegex(self.scheduler.output(), "Timeout|deadline exceeded")
        self.assert_sound()

    def test_sixty_four_pods_on_a_hami_node(self):
        self.start(hami_node("n1", 8))
        self.proxy.write_seconds = 0.05
        plugin = self.enterContext(HamiPlugin(self.api, "n1", write_seconds=0.05))
        for index in range(64):
            self.create(share(f"p{index}", 4096))
        wait_for("all to be served", lambda: len(plugin.given) == 64, 300)
        pods = self.api.items(PODS)
        self.assertEqual({node_of(pod) for pod in pods}, {"n1"})
        for pod in pods:
            self.assertEqual(plugin.given[pod["metadata"]["name"], "main"],
                             f"{devices_of(pod)['main'][0]['card']},NVIDIA,4096,0:")
        self.assertEqual(max(Counter(plugin.given.values()).values()), 10)
        self.assertNotRegex(self.scheduler.output(), "Timeout|deadline exceeded")
