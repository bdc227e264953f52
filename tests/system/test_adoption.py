"""The agent beside NVIDIA's plugin, and the documented way to `enforce` and back."""

import json
import time

from harness import agent
from harness.extender import slicefit
from harness.objects import GPU
from harness.process import wait_for

from agent_support import NODE, AgentTest, mig, printer, size
from support import need

DAEMON_PODS = f"/api/v1/namespaces/{agent.NAMESPACE}/pods"


class Reporting(AgentTest):
    def test_the_graph_is_true_on_a_stock_node(self):
        self.start_node(plain=4, mig=1)
        with self.gpus.changed() as state:
            state["cards"][4]["instances"] = [
                {"profile": "3g.40gb", "start": start, "uuid": f"MIG-{start}"} for start in (0, 4)]
            for card in state["cards"]:
                card["switchLinks"] = 0
            state.update(nvlinks=[[0, 1, 12]], clique="7b968a6d-c8aa-45e1-9e07-e1e51be99c31.1")
        before = self.gpus.state()["cards"]
        agent.start_stock_plugin(self.plane, self.gpus, GPU, "GPU-0", "GPU-1", "GPU-2", "GPU-3")
        agent.start_stock_plugin(self.plane, self.gpus, "nvidia.com/mig-3g.40gb", "MIG-0", "MIG-4")
        self.start_agent("report")
        wait_for("the report", lambda: [card["uuid"] for card in self.node().get("cards", [])]
                 == [f"GPU-{index}" for index in range(5)])
        report = agent.annotation(self.plane, NODE, agent.REPORT)
        self.assertIn({"a": 0, "b": 1, "code": "NV12"}, report["links"])
        self.assertEqual(self.extender.status()["cliques"][0]["name"], report["clique"])

        pods = [self.create(pod) for pod in (
            printer("one", {GPU: 1}), printer("init", {GPU: 1}, init={GPU: 2}),
            printer("slice", mig("3g.40gb")), printer("direct", {GPU: 1}, nodeName=NODE))]
        for pod in pods:
            name, given = pod["metadata"]["name"], self.printed(pod)["NVIDIA_VISIBLE_DEVICES"]
            wait_for(f"{name} to be observed",
                     lambda: self.holders()[name]["accuracy"] == "observed")
            [device] = [each for each in self.holders()[name]["devices"]
                        if each["container"] == "main"]
            self.assertEqual(
                given, f"MIG-{device['mig_start']}" if name == "slice" else device["uuid"])
        self.assertEqual((self.node()["stack"], self.node()["placement"], self.node()["free"]),
                         ("stock", "estimated", 0.5))
        self.assertIn("(observed)", slicefit("explain", "one", "--server", self.extender.url))

        def node_patches():
            return [line for line in self.api.call("GET", "/metrics").splitlines()
                    if line.startswith("apiserver_request_total{") and 'verb="PATCH"' in line
                    and 'resource="nodes",scope="resource",subresource=""' in line]

        written = node_patches()
        time.sleep(2)
        self.assertTrue(written)
        self.assertEqual(node_patches(), written)
        self.assertEqual(self.gpus.state()["cards"], before)

    def test_enforce_refuses_to_start_beside_another_plugin_and_waits_for_its_pods(self):
        self.start_node(plain=2)
        stock = agent.start_stock_plugin(self.plane, self.gpus, GPU, "GPU-0", "GPU-1")
        self.printed(self.create(printer("old", {GPU: 1})))
        enforcer = self.start_agent("enforce")
        self.assertEqual(enforcer.child.wait(30), 1)
        self.assertIn("another device plugin", self.event(NODE, "AgentStopped"))
        self.assertIsNone(self.inventory())
        stock.kill()
        enforcer.start()
        wait_for("the reason",
                 lambda: "default/old still has GPUs" in self.node().get("problem", ""))
        second = self.start_agent("enforce")
        self.assertEqual(second.child.wait(30), 1)
        self.assertIn("another slicefit-agent", second.output())
        self.api.delete_pod("old")
        self.run_printer(printer("new", {GPU: 2}))

    def test_a_driver_that_does_not_load_is_named(self):
        self.start_node(plain=1)
        with self.gpus.changed() as state:
            state["fail"] = {"nvmlInit_v2": 9}
        self.assertEqual(self.start_agent("report").child.wait(30), 1)
        self.assertIn("nvmlInit_v2: Driver Not Loaded", self.event(NODE, "NvmlFailed"))


class DaemonSets(AgentTest):
    def apply_manifests(self):
        """Adds only what this machine lacks: a pod network, and the fake driver's file."""
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self.api.port,
               "FAKE_NVML": "/fake/gpus.json"}
        for path in ("20-report.yaml", "30-enforce.yaml"):
            daemons = json.loads(self.plane.kubectl(
                "create", "--dry-run=client", "-o", "json", "-f", agent.MANIFESTS / path))
            spec = daemons["spec"]["template"]["spec"]
            spec["hostNetwork"] = True
            spec["volumes"].append(
                {"name": "fake", "hostPath": {"path": str(self.gpus.path.parent)}})
            for container in spec.get("initContainers", []) + spec["containers"]:
                container["env"] += [{"name": name, "value": str(value)}
                                     for name, value in env.items()]
                container["volumeMounts"].append({"name": "fake", "mountPath": "/fake"})
            self.api.call("POST", f"/apis/apps/v1/namespaces/{agent.NAMESPACE}/daemonsets", daemons)
        agent.import_image(spec["containers"][0]["image"])

    def drain(self):
        self.plane.kubectl("drain", NODE, "--ignore-daemonsets", "--force", "--grace-period=1")

    def start_stock_plugin(self):
        plugin = agent.start_stock_plugin(self.plane, self.gpus, GPU, "GPU-0")
        wait_for("a true report", lambda: self.node().get("stack") == "stock"
                 and self.node()["cards"][0]["uuid"] == "GPU-0")
        return plugin

    def check_a_stock_pod(self, name):
        self.assertEqual(self.printed(self.create(printer(name, {GPU: 1}))),
                         {"NVIDIA_VISIBLE_DEVICES": "GPU-0", "DONE": "yes"})
        wait_for("it to be observed", lambda: self.holders()[name]["accuracy"] == "observed")

    def test_to_enforce_and_back(self):
        need("kube-controller-manager")
        self.start_node(plain=1, mig=1)
        self.apply_manifests()
        self.plane.start_controllers("daemonset", "root-ca-certificate-publisher-controller")
        self.plane.start("kube-scheduler", f"--kubeconfig={self.plane.admin_kubeconfig}",
                         "--leader-elect=false", "--secure-port=0")
        self.label({"nvidia.com/gpu.present": "true"})
        stock = self.start_stock_plugin()
        self.check_a_stock_pod("before")

        self.drain()
        stock.kill()  # What the GPU Operator does on its label.
        self.plane.kubectl("label", "node", NODE, "slicefit.io/agent=enforce")
        self.plane.kubectl("uncordon", NODE)
        self.wait_until_enforcing()
        self.run_printer(printer("shared", size(1000), "batch"))
        self.run_printer(printer("slice", size(1000), "online"))

        self.drain()
        self.plane.kubectl("label", "node", NODE, "slicefit.io/agent-")
        wait_for("the enforcing pod to go", lambda: [
            pod["metadata"]["generateName"] for pod in self.api.items(DAEMON_PODS)] == ["report-"])
        self.start_stock_plugin()
        self.plane.kubectl("uncordon", NODE)
        self.check_a_stock_pod("after")
        self.assertEqual((self.gpus.instances(), self.gpus.exclusive()), ({}, set()))
        self.assertIsNone(self.inventory())
