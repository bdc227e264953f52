"""DRA claims behind the real scheduler and controller manager. The slices are made up."""

import json
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT, SLICEFIT, dra
from harness.api import PODS, node_of
from harness.dra import AMD, CLAIMS, NIC, NVIDIA, cards, mig
from harness.extender import slicefit
from harness.process import free_port, wait_for
from harness.replicas import LEASE, is_active

from dra_support import DraTest
from support import rows, whole
from teams_support import JOBS, URGENT, member, of, teams

UNREADABLE = f"[1].all(each, device.attributes['{NVIDIA}'].profile == '3g.20gb')"


def whole_cards(node, count):
    return [{"devices": [dra.whole_card(node, card) for card in range(count)]}]


class ClaimPacking(DraTest):
    def small_then_large(self, run):
        dra.add_mig_nodes(self.api, "abc")
        self.serve()
        run([dra.pod(f"{name}-{at}", self.template(f"{name}-{at}", mig(profile)), templates=True)
             for name, profile, count in (("small", "1g", 3), ("large", "4g", 6))
             for at in range(count)])
        self.assert_sound()
        self.assertEqual({pod["accuracy"] for pod in self.holders().values()}, {"enforced"})

    def test_three_small_leave_room_for_six_large_one_at_a_time(self):
        self.small_then_large(lambda pods: [self.run_pod(each) for each in pods])

    def test_three_small_leave_room_for_six_large_in_a_burst(self):
        self.small_then_large(self.run_burst)

    def test_a_scheduler_with_no_extender_is_steered_and_woken(self):
        dra.add_mig_nodes(self.api, "a")
        self.serve(scheduler=False)
        pods = [self.create(self.claimant(name, mig(profile), schedulerName="default-scheduler"))
                for name, profile in (("s1", "1g"), ("s2", "1g"), ("l1", "4g"), ("l2", "4g"))]
        dra.start_stock_scheduler(self.plane)
        self.assertEqual([self.bound(pod["metadata"]["name"]) for pod in pods], ["a"] * 4)
        self.assert_sound()

    def test_every_form_of_card(self):
        dra.add_node(self.api, "static", [{"devices": [
            dra.static_instance("static", 0, "2g.10gb", 0),
            dra.static_instance("static", 0, "3g.20gb", 4)]}])
        dra.add_node(self.api, "hopper", [dra.dynamic_card("hopper", at, True) for at in (0, 1)])
        # The scheduler of 1.34.3 holds a share against the first device of its slice alone.
        dra.add_node(self.api, "shares",
                     [{"devices": [dra.shareable_card("shares", card)]} for card in (0, 1)])
        dra.add_node(self.api, "amd",
                     [{"devices": dra.amd_devices(0, 1) + dra.amd_devices(1, 4)}], AMD)
        self.serve()

        def on(node):
            return {"nodeSelector": {"kubernetes.io/hostname": node}}

        self.assertEqual(self.run_claim("fixed", mig("3g"), **on("static")),
                         ["static/gpu-0-mig-3g20gb-4"])
        small, = self.run_claim("small", mig("1g"), **on("hopper"))
        card, = self.run_claim("card", cards(), **on("hopper"))
        self.assertFalse(small.startswith(card))
        # First fit would put the 5 beside the 10, and leave no room for the 30.
        for gib in (10, 35, 5, 30):
            self.run_claim(f"s{gib}", cards(capacity={"requests": {"memory": f"{gib}Gi"}}),
                           **on("shares"))
        self.assertEqual(self.given("s5"), self.given("s35"))
        self.run_claim("part", {"deviceClassName": AMD})
        self.assertEqual(self.run_claim("rest", {"deviceClassName": AMD, "selectors": dra.selectors(
            f"device.attributes['{AMD}'].type == 'amdgpu'")}), ["amd/gpu-0-0"])
        self.assertEqual({name: pod["cards"] for name, pod in self.holders().items()}, {
            "fixed": 0.5, "small": 0.125, "card": 1, "s10": 0.25, "s35": 0.875, "s5": 0.125,
            "s30": 0.75, "part": 0.25, "rest": 1})
        self.assertRegex(slicefit("status", "--server", self.extender.url), "hopper .* ########")
        decisions = self.extender.call("/v1/overview")["decisions"]
        self.assertEqual([bool(each["cost"]) for each in decisions], [True] * 9)
        self.assert_sound()

        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        slicefit("export", "--kubeconfig", self.plane.admin_kubeconfig, "--out", folder, "--force")
        self.assertEqual({row["name"].split("/")[1]: row["mig_profile"] or row["gpu_milli"]
                          for row in rows(folder / "pods.csv")},
                         {"fixed": "3g.20gb", "small": "1g.5gb", "card": "7g.40gb", "s10": "250",
                          "s35": "875", "s5": "125", "s30": "750", "part": "250", "rest": "1000"})
        self.assertIn("slicefit", slicefit("replay", "--nodes", folder / "nodes.csv",
                                           "--pods", folder / "pods.csv"))

    def test_alternatives_all_constraints_taints_and_admin_access(self):
        dra.add_mig_nodes(self.api, "m", 1)
        specs = whole_cards("w", 4)
        specs[0]["devices"][0]["taints"] = [{"key": "hot", "effect": "NoSchedule"}]
        dra.add_node(self.api, "w", specs)
        self.api.call("PATCH", "/api/v1/namespaces/default",
                      {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
        self.serve()
        self.assertEqual(self.run_claim("pair", mig("1g"), mig("4g"), constraints=[
            {"matchAttribute": f"{NVIDIA}/parentUUID"}])[1], "m/gpu-0-mig-4g20gb-0")
        self.run_claim("watcher", cards(4, adminAccess=True, tolerations=[{"operator": "Exists"}]))
        self.assertNotIn("watcher", self.holders())
        self.assertEqual(
            sorted(self.run_claim("second", [mig("4g"), cards(2)],
                                  constraints=[{"matchAttribute": dra.ROOT}])),
            ["w/gpu-2", "w/gpu-3"])
        self.assertEqual(self.results("second")[0]["request"], "r0/a1")
        self.api.call("POST", dra.TAINT_RULES, {"metadata": {"name": "repair"}, "spec": {
            "deviceSelector": {"device": "gpu-1"}, "taint": {"key": "x", "effect": "NoSchedule"}}})
        self.assertEqual(self.run_claim("tolerant", cards(tolerations=[
            {"key": "hot", "operator": "Exists"}])), ["w/gpu-0"])
        self.create(self.claimant("all", {"deviceClassName": NVIDIA, "allocationMode": "All"}))
        self.refused("all", "cannot allocate")
        wait_for("its claim to be read",
                 lambda: self.explain("all")["request"]["gpus"] == "all matching devices")
        self.assert_sound()

    def test_a_gpu_stays_with_the_nic_that_it_is_tied_to(self):
        dra.add_node(self.api, "n", whole_cards("n", 4))
        dra.publish(self.api, "n", [{"devices": [
            {"name": "nic-0", "attributes": {dra.ROOT: {"string": "pci0000:00"}}}]}], NIC)
        self.serve()
        self.run_claim("there", cards(1, f"device.attributes['{NVIDIA}'].uuid == 'GPU-n-3'"))
        # By itself slicefit takes gpu-2, which leaves a pair free.
        self.assertIn(self.run_claim("tied", cards(), {"deviceClassName": NIC},
                                     constraints=[{"matchAttribute": dra.ROOT}]),
                      (["n/gpu-0", "n/nic-0"], ["n/gpu-1", "n/nic-0"]))

    def test_a_mapped_resource_gets_the_card_that_leaves_a_pair(self):
        dra.add_node(self.api, "n", whole_cards("n", 4))
        self.serve()
        self.run_claim("there", cards(1, f"device.attributes['{NVIDIA}'].uuid == 'GPU-n-3'"))
        self.run_pod(whole("mapped"))
        claim = self.get("mapped")["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
        self.assertEqual(self.given(claim), ["n/gpu-2"])
        self.assertEqual([each["device"] for each in self.holders()["mapped"]["devices"]],
                         [f"{NVIDIA}/n/gpu-2"])

    def test_a_claim_that_cannot_be_read_keeps_the_first_fit_and_counts(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve(teams(t={"limit": {"gpus": 0.75}}))
        odd = {**cards(1, UNREADABLE), "deviceClassName": dra.MIG_CLASS}
        self.assertEqual(self.run_claim("odd", odd), ["n/gpu-0-mig-3g20gb-0"])
        self.assertEqual(self.extender.status()["teams"][0]["used"], 0.5)
        self.assertRegex(slicefit("explain", "odd", "--server", self.extender.url),
                         "cannot read its claim odd: a selector has CEL")
        self.create(self.claimant("too-much", odd))
        self.refused("too-much", "over its GPU quota")


class ClaimQueue(DraTest):
    def test_a_limit_holds_and_the_next_pod_is_woken(self):
        dra.add_mig_nodes(self.api, "ab")
        # The scheduler calls slicefit for these pods only as it does for a gang's head.
        self.serve(teams(t={"limit": {"gpus": 1}}), flags=())
        self.run_burst([self.claimant(name, mig("3g")) for name in ("one", "two")])
        self.create(self.claimant("three", mig("1g")))
        self.refused("three", "over its GPU quota")
        self.api.delete_pod("one")
        self.bound("three")
        self.assert_sound()

    def test_a_gang_starts_whole_or_not_at_all(self):
        for name in "ab":
            dra.add_node(self.api, name, whole_cards(name, 2))
        self.serve()
        self.run_claim("blocker", cards())
        self.template("two", cards(2))
        for name in ("m0", "m1"):
            self.create(dra.pod(name, "two", templates=True, **{
                key: member(name, "g", 2)["metadata"][key] for key in ("labels", "annotations")}))
        for name in ("m0", "m1"):
            self.refused(name, "gang")
        self.assertEqual([each["metadata"]["name"] for each in self.api.items(CLAIMS)
                          if dra.results_of(each)], ["blocker"])
        self.api.delete_pod("blocker")
        self.assertEqual({self.bound("m0"), self.bound("m1")}, {"a", "b"})
        self.assert_sound()

    def test_an_urgent_pod_evicts_only_what_is_in_its_way(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve()
        self.run_burst([self.claimant("left", mig("4g")), self.claimant("right", mig("3g"))])
        self.assertEqual(self.run_claim("urgent", mig("4g"), **URGENT), ["n/gpu-0-mig-4g20gb-0"])
        self.assertEqual(list(self.evicted(1)), ["left"])
        self.assert_sound()

    def test_a_guaranteed_shape_is_reclaimed(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve(teams(a={"guaranteed": {"shapes": [{"mig": "4g.20gb"}]}}, b={}))
        self.run_claim("borrower", mig("7g"), **of("b"))
        self.run_claim("owner", mig("4g"), **of("a"))
        self.assertEqual(list(self.evicted(1)), ["borrower"])

    def test_a_move_frees_a_card(self):
        dra.add_mig_nodes(self.api, "n")
        self.serve()
        self.run_burst([self.claimant(name, mig("7g" if name == "full" else "4g"))
                        for name in ("full", "half")])
        pod = dra.pod("web", self.template("web", mig("3g")), templates=True, restartPolicy="Never")
        self.api.call("POST", JOBS, {"metadata": {"name": "web"},
                                     "spec": {"template": {"spec": pod["spec"]}}})
        first, = self.running("web", 1)
        self.api.delete_pod("full")
        self.run_claim("other", mig("4g"))
        self.api.delete_pod("half")
        self.create(self.claimant("large", mig("7g")))
        self.refused("large", "")
        wait_for("a plan", lambda: first in slicefit("defrag", "--server", self.extender.url))
        slicefit("defrag", "--apply", "--server", self.extender.url)
        self.bound("large")
        wait_for("its replacement", lambda: self.running("web", 1) != [first])
        self.assert_sound()

    def test_a_shared_claim_counts_once_until_its_last_pod_has_gone(self):
        dra.add_node(self.api, "n", whole_cards("n", 2))
        self.serve(teams(t={"limit": {"gpus": 1}}))
        self.claim("shared", cards())
        self.run_burst([dra.pod(name, "shared") for name in ("one", "two", "three")])
        self.create(self.claimant("next", cards()))
        self.refused("next", "over its GPU quota")
        self.assertEqual(list(self.holders()), ["claim:shared"])
        self.assertIn("shares its claim", self.explain("two")["claims"])
        for name in ("one", "two"):
            self.api.delete_pod(name)
        wait_for("the last pod to have it", lambda: list(self.holders()) == ["three"])
        self.restart_extender()
        self.extender.wait_until_ready()
        self.assertEqual(list(self.holders()), ["three"])
        self.api.delete_pod("three")
        self.bound("next")

    def test_shadow_mode_shows_the_pod_that_would_have_run(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.start(scheduler=False, serve_flags=["--mode", "shadow"])
        small = self.create(self.claimant("small", mig("1g"), schedulerName="default-scheduler"))
        wait_for("the pod", lambda: self.explain(small["metadata"]["name"]))
        dra.start_stock_scheduler(self.plane)
        self.bound("small")
        self.create(self.claimant("large", mig("4g"), schedulerName="default-scheduler"))
        self.refused("large", "cannot allocate")
        wait_for("the shadow", lambda: [each["pod"] for each in self.extender.status()["shadow"][
            "would_run"]["pods"]] == ["default/large"])


class ClaimFaults(DraTest):
    def test_a_failed_bind_leaves_no_allocation(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve()
        self.proxy.on_binding = lambda name, forward: (
            (403, b"{}") if name == "doomed" else forward())
        self.create(self.claimant("doomed", mig("7g")))
        wait_for("the allocation", lambda: self.results("doomed"), pause=0.01)
        self.refused("doomed", "Binding failed")
        self.api.delete_pod("doomed")
        wait_for("it to be cleared", lambda: not self.results("doomed"))
        self.run_claim("next", mig("7g"))

    def test_the_refusals_of_a_restarting_api_server_free_no_device(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve()
        self.run_claim("holder", mig("7g"))
        self.claim("rival", mig("1g"))
        result = {"request": "r0", "driver": NVIDIA, "pool": "n", "device": "gpu-0-mig-1g5gb-0"}
        allocation = {"status": {"allocation": {"devices": {"results": [result]}}}}

        def denial():
            with self.assertRaises(OSError) as caught:
                self.api.call("PATCH", f"{CLAIMS}/rival/status", allocation)
            return str(caught.exception)

        for kind in ("resourceclaims", "resourceslices"):
            with self.subTest(kind):
                refused = []
                self.proxy.forbids = lambda path: f"/{kind}?" in path and not refused.append(path)
                self.proxy.cut_watches(pods_only=False)
                wait_for("a second try", lambda: len(refused) > 1)
                self.assertIn("another claim has that device", denial())
                self.assertEqual(list(self.holders()), ["holder"])
                # One that starts meanwhile has nothing to go by.
                self.restart_extender()
                self.extender.wait_until_ready()
                wait_for("the webhook", lambda: "slicefit cannot read" in denial())
                self.proxy.forbids = lambda path: False
                wait_for("the lists", lambda: any(
                    node["cards"] for node in self.extender.status()["nodes"]))

    def test_a_write_that_never_lands_holds_its_device_only_for_a_while(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve()
        self.claim("lost", mig("7g"))
        result = {"request": "r0", "driver": NVIDIA, "pool": "n", "device": "gpu-0-mig-7g40gb-0"}
        path = f"{CLAIMS}/lost/status"
        self.api.call("PATCH", f"{path}?dryRun=All",
                      {"status": {"allocation": {"devices": {"results": [result]}}}})
        self.assertEqual(self.holders(), {})
        # Validation comes after the webhook.
        self.assertRaisesRegex(OSError, "422", self.api.call, "PATCH", path, {"status": {
            "allocation": {"devices": {"results": [result]}},
            "reservedFor": [{"resource": "pods", "name": "", "uid": "u"}]}})
        self.assertEqual(list(self.holders()), ["claim:lost"])
        self.run_claim("next", mig("7g"))

    def test_claims_wait_while_slicefit_is_down(self):
        dra.add_mig_nodes(self.api, "n", 1)
        self.serve(scheduler=False)
        dra.start_stock_scheduler(self.plane)
        self.extender.process.kill()
        self.create(self.claimant("early", mig("1g"), schedulerName="default-scheduler"))
        self.refused("early", "failed calling webhook")
        self.restart_extender()
        self.bound("early")
        self.run_claim("large", mig("4g"), schedulerName="default-scheduler")

    def test_two_schedulers_race_through_a_standby(self):
        for name in "abcd":
            dra.add_node(self.api, name, whole_cards(name, 4))
        port = free_port()
        dra.add_webhook(self.api, port)
        self.extender = self.plane.start_extender(*LEASE, *dra.webhook_flags(),
                                                  kubeconfig=self.plane.scheduler_kubeconfig)
        standby = self.plane.start_extender(*LEASE, *dra.webhook_flags(port), ready=False,
                                            kubeconfig=self.plane.scheduler_kubeconfig)
        dra.wait_for_webhook(self.api, standby.process)
        self.plane.start_scheduler(
            self.plane.scheduler_config(self.extender, "--all-pods"), dra.GATES)
        dra.start_stock_scheduler(self.plane)
        pods = [self.claimant(f"p{at}", cards(),
                              schedulerName=("slicefit", "default-scheduler")[at % 2])
                for at in range(24)]
        for pod in pods:
            self.create(pod)
        wait_for("all cards to be taken",
                 lambda: sum(map(bool, map(node_of, self.api.items(PODS)))) >= 16)
        self.assertFalse(is_active(standby))
        self.assert_sound()

    def test_doctor_finds_what_claims_lack(self):
        dra.add_mig_nodes(self.api, "n", 1)
        dra.add_node(self.api, "odd", [{"devices": [{"name": "mystery"}]}])
        self.start(scheduler=False)

        def findings():
            return subprocess.run(
                [SLICEFIT, "doctor", "--kubeconfig", self.plane.admin_kubeconfig,
                 "--server", self.extender.url], capture_output=True, text=True).stdout

        self.assertIn("No webhook sends slicefit the allocations", findings())
        self.assertRegex(findings(), 'odd.*device "mystery" is of no known type')
        dra.add_webhook(self.api, free_port())
        self.assertNotIn("No webhook", findings())

    def test_the_claims_that_size_prints_are_served(self):
        dra.add_mig_nodes(self.api, "m", 1)
        dra.add_node(self.api, "w", whole_cards("w", 4))
        self.serve()
        for name, model, node in (("small", "Qwen3-0.6B", "m"), ("large", "Llama-3.1-70B", "w")):
            text = slicefit("size", "--model", model, "--context", "1024", "--card", "A100-40GB",
                            "--claim", *(["--weights", "fp8"] if node == "w" else []))
            template, = (json.loads(line) for line in text.splitlines() if line.startswith("{"))
            template["metadata"]["name"] = name
            self.api.call("POST", dra.TEMPLATES, template)
            self.assertEqual(self.run_pod(dra.pod(name, name, templates=True)), node)

    def test_the_claims_that_advise_prints_are_served(self):
        dra.add_node(self.api, "s", [{"devices": [dra.shareable_card("s", 0)]}])
        self.serve()
        usage, advice = self.plane.folder / "usage.csv", self.plane.folder / "advice.json"
        usage.write_text("time,namespace,pod,workload,memory_used_mib,gpu_util\n" + "".join(
            f"{600 * step},default,chat-0,chat,{3000 + step},5\n" for step in range(80)))
        advice.write_text(slicefit("advise", "--csv", usage, "--model", "A100-40GB", "--claim"))
        self.plane.kubectl("apply", "-f", advice)
        for name in "ab":
            self.assertEqual(self.run_pod(dra.pod(name, "chat-gpu", templates=True)), "s")
        self.assertIn("3840Mi", advice.read_text())
        # The device's policy rounds that up.
        self.assertEqual([dra.results_of(claim)[0]["consumedCapacity"]["memory"]
                          for claim in self.api.items(CLAIMS)], ["4Gi"] * 2)

    def test_the_example_in_the_docs(self):
        dra.add_mig_nodes(self.api, "m", 1)
        self.serve()
        self.plane.kubectl("apply", "-f", ROOT / "config/dra-example.yaml")
        dra.start_stock_scheduler(self.plane)
        self.assertEqual(self.bound("notebook"), "m")
        claim, = self.api.items(CLAIMS)
        self.assertIn(dra.results_of(claim)[0]["device"],
                      slicefit("explain", "default/notebook", "--server", self.extender.url))
