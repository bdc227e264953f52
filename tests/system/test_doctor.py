"""`doctor` and `explain` on a slicefit that was set up by hand."""

import json
import subprocess

from harness import SLICEFIT, objects
from harness.api import NODES, PODS
from harness.process import wait_for

from support import ClusterTest, FolderTest, share, whole


class Doctor(ClusterTest, FolderTest):
    def findings(self, *flags, account="slicefit/extender"):
        """By check, the text of each finding. Every one has a fix, and an error fails it."""
        result = subprocess.run(
            [SLICEFIT, "doctor", "--kubeconfig", self.plane.admin_kubeconfig, "--format", "json",
             "--server", self.extender.url, "--service-account", account, *flags],
            capture_output=True, text=True)
        checks = json.loads(result.stdout)["checks"]
        self.assertEqual([check for check in checks if "skipped" in check], [])
        found = [(check["name"], each) for check in checks for each in check["findings"]]
        self.assertTrue(all(each["fix"] for _, each in found))
        self.assertEqual(result.returncode, any(each["severity"] == "error" for _, each in found))
        return [f"{each['severity']}, {name}: {each['problem']}" for name, each in found]

    def assert_found(self, findings, *patterns):
        self.assertEqual(len(findings), len(patterns), findings)
        for finding, pattern in zip(findings, patterns):
            self.assertRegex(finding, pattern)

    def test_a_sound_installation_passes_and_each_fault_of_the_scheduler_is_named(self):
        self.start(objects.stock_node("n", 2))
        self.run_pod(whole("a"))
        config = self.plane.scheduler_config(self.extender)
        self.assertEqual(self.findings("--scheduler-config", self.write("good", config)), [])
        for old, new, pattern in (
            ("ignorable: false", "ignorable: true", "error.*bound anyway"),
            ("percentageOfNodesToScore: 100", "", "warning.*only a sample"),
            ("    bindVerb: bind\n", "", "error.*bindVerb"),
            ("weight: 31", "weight: 1", "warning.*spreading"),
            ("nvidia.com/mig-3g.40gb,", "x,", "error.*nvidia.com/mig-3g.40gb bypass"),
            ("extenders:", "others:", "error.*no extender"),
        ):
            bad = self.write("bad", config.replace(old, new))
            self.assert_found(self.findings("--scheduler-config", bad), pattern)
        self.assert_refused(["doctor", "--kubeconfig", self.plane.admin_kubeconfig,
                             "--scheduler-config", self.write("bad", "a: [")], "line 1")

    def test_missing_permissions_and_hamis_lock(self):
        node = objects.node("n", {objects.GPU: 10})
        node["metadata"]["annotations"]["hami.io/node-nvidia-register"] = (
            "u,10,15360,100,NVIDIA-Tesla T4,0,true:")
        self.start(node, scheduler=False)
        self.assert_found(self.findings(), "error, permissions.*may not get, patch nodes")
        self.assertIn("error, permissions: The account a/b may not create pods/binding.",
                      self.findings(account="a/b"))

    def test_nodes_that_are_broken_stale_or_shared_with_another_scheduler(self):
        broken, stale = objects.stock_node("broken", 1), objects.inventory_node("stale", [{}])
        broken["metadata"]["annotations"][objects.INVENTORY] = "{"
        inventory = json.loads(stale["metadata"]["annotations"][objects.INVENTORY])
        stale["metadata"]["annotations"][objects.INVENTORY] = json.dumps(inventory | {"agent": {}})
        stale["metadata"]["labels"]["nvidia.com/gpu.count"] = "2"
        self.start(broken, stale, objects.stock_node("shared", 2), scheduler=False)
        self.create(whole("rival", schedulerName="default-scheduler", nodeName="shared"))
        self.create(whole("past"))
        self.api.call("POST", f"{PODS}/past/binding",
                      {"metadata": {"name": "past"}, "target": {"name": "shared"}})
        self.assert_found(
            self.findings(), "warning, scheduler.*default/past without slicefit",
            "warning, node stacks.*broken.*not valid JSON",
            "node stacks.*model is unknown on: stale",
            "error, other schedulers.*default-scheduler has put default/rival on .* shared",
            "error, inventory.*no longer runs on: stale", "warning, inventory.*number of cards")

    def test_a_pool_without_a_taint_and_shares_that_no_node_can_give(self):
        self.start(objects.stock_node("other", 1), scheduler=False, serve_flags=["--pool", "a=b"])
        self.assert_found(self.findings(), "error, node stacks.*has the label a=b")
        self.api.call("POST", NODES, objects.stock_node("ours", 1, {"a": "b"}))
        self.create(share("part", 1000))
        self.create(whole("outside", schedulerName="default-scheduler", nodeName="other"))
        self.assert_found(self.findings(), "error, node stacks.*cut a card.*default/part",
                          "warning, other schedulers: No taint.*ours")


class Remedies(ClusterTest):
    def explain(self, pod):
        name = self.create(pod)["metadata"]["name"]
        return wait_for(name, lambda: self.extender.call(f"/v1/explain?pod={name}"))

    def test_the_remedy_is_one_that_would_help(self):
        tainted = objects.stock_node("tainted", 4)
        tainted["spec"]["taints"] = [{"key": "pool", "value": "a", "effect": "NoSchedule"}]
        self.start(tainted, objects.stock_node("full", 2, {"zone": "a"}),
                   objects.inventory_node("overfull", [{"model": "L4"}]), scheduler=False,
                   settings={"teams": [{"name": "t", "namespaces": ["default"],
                                        "limit": {"gpus": 6}}]})
        for node in ("full", "overfull"):
            self.create(whole(f"on-{node}", 2, nodeName=node))

        self.assertRegex(self.explain(whole("a", nodeSelector={"zone": "a"}))["remedy"], "^Wait")
        report = self.explain(whole("b", nodeSelector={"zone": "b"}))
        self.assertEqual({node["code"] for node in report["nodes"]}, {"ruled_out"})
        self.assertIn("node selector", report["remedy"])
        self.assertIn("tolerations", self.explain(whole("c", 4))["remedy"])
        sliced = objects.pod("d", {"nvidia.com/mig-3g.40gb": 1})
        self.assertIn("a profile that these cards have", self.explain(sliced)["remedy"])
        self.assertIn("typo, has not called",
                      self.explain(whole("e", schedulerName="typo"))["problem"])
        self.create(whole("more", 4, nodeName="tainted"))
        self.assertIn("its limit", self.explain(whole("f", nodeSelector={"zone": "a"}))["remedy"])
