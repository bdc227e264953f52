"""Stands in for a kubelet with HAMi's device plugin, which cannot run without a GPU.

It knows a call's pod as that plugin does, from the node's lock alone.
"""

import json
import threading
import time
from datetime import datetime

from harness.api import NODES, PODS, node_of
from harness.objects import GPU, node

from support import ClusterTest

REGISTER = "hami.io/node-nvidia-register"
LOCK = "hami.io/mutex.lock"
PHASE = "hami.io/bind-phase"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"


def hami_node(name, cards, **each):
    result = node(name, {GPU: 10 * cards})
    result["metadata"]["annotations"][REGISTER] = json.dumps([
        {"id": f"GPU-{index}", "index": index, "count": 10, "devmem": 81920, "devcore": 100,
         "type": "NVIDIA A100-SXM4-80GB", "mode": "hami-core", "health": True, **each}
        for index in range(cards)])
    return result


def lock_of(api, name):
    return api.call("GET", f"{NODES}/{name}")["metadata"].get("annotations", {}).get(LOCK)


class HamiTest(ClusterTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.plane.kubectl("create", "clusterrolebinding", "extender-hami",
                          "--clusterrole=slicefit-hami", "--serviceaccount=slicefit:extender")


class HamiPlugin:
    def __init__(self, api, name, write_seconds=0):
        self.api, self.name, self.write_seconds = api, name, write_seconds
        self.given = {}  # By pod and container: what it was started with.
        self.stopped = threading.Event()

    def __enter__(self):
        self.thread = threading.Thread(target=self.run)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.thread.join()

    def run(self):
        admitted = set()
        while not self.stopped.wait(0.02):
            batch = [pod for pod in self.api.items(PODS)
                     if node_of(pod) == self.name and pod["metadata"]["uid"] not in admitted]
            # Newest first, so that nothing can rest on the order of binds.
            for pod in reversed(batch):
                admitted.add(pod["metadata"]["uid"])
                for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
                    if GPU in each["resources"].get("limits", {}):
                        self.given[pod["metadata"]["name"], each["name"]] = self.allocate()

    def patch(self, path, annotations):
        time.sleep(self.write_seconds)
        self.api.call("PATCH", path, {"metadata": {"annotations": annotations}})

    def allocate(self):
        stamp, _, name = lock_of(self.api, self.name).split(",")
        datetime.fromisoformat(stamp)
        pod = self.api.call("GET", f"{PODS}/{name}")
        lists = pod["metadata"]["annotations"][TO_ALLOCATE].split(";")
        first = next(index for index, devices in enumerate(lists) if devices)
        devices, lists[first] = lists[first], ""
        self.patch(f"{PODS}/{name}", {TO_ALLOCATE: ";".join(lists)})
        if not any(lists):
            self.patch(f"{PODS}/{name}", {PHASE: "success"})
            self.patch(f"{NODES}/{self.name}", {LOCK: None})
        return devices
