"""The dashboard, in Chromium."""

import json
import random
import signal

from harness import objects, work
from harness.api import NODES
from harness.extender import Extender, slicefit
from harness.process import wait_for
from harness.replicas import LEASE, is_active

from support import ClusterTest, FolderTest, browse, share, whole

HEADER = "sn,cpu_milli,memory_mib,gpu,model,mig,topology\n"
MARKUP = "<img src=x onerror=alert(1)>"


class Dashboard(FolderTest):
    def serve(self, rows, settings=None):
        self.extender = Extender(self.folder, [
            "--nodes", self.write("nodes.csv", HEADER + "".join(f"{row}\n" for row in rows)),
            "--config", self.write("settings.yaml", json.dumps(settings or {}))])
        self.addCleanup(self.extender.process.kill)

    def place(self, pod, node):
        if self.extender.filter(pod, [node])["NodeNames"]:
            self.assertEqual(self.extender.bind(pod, node), "")

    def open(self, width=1280):
        self.page = browse(self, self.extender.url, width)
        self.page.wait_for_text("#shown", "1 to")
        return self.page

    def small_cluster(self):
        self.write("links.txt", "GPU0 GPU1 GPU2\nGPU0 X NV4 SYS\nGPU1 NV4 X SYS\nGPU2 SYS SYS X\n")
        self.serve(["linked,64000,65536,3,A30,,links.txt", f"{MARKUP},64000,65536,1,A30",
                    "sliced,64000,65536,1,A100-80GB,dynamic"],
                   {"teams": [{"name": MARKUP, "namespaces": ["default"], "limit": {"gpus": 9}}]})
        self.place(share(MARKUP, 6144), "linked")
        self.place(objects.pod("speech", {"nvidia.com/mig-3g.40gb": 1}), "sliced")
        self.place(whole("large", 3), "linked")

    def test_it_shows_nodes_teams_waiting_pods_and_decisions_as_text(self):
        self.small_cluster()
        page = self.open()
        self.assertIn("0.8 of 5 cards", page.text("#figures"))
        self.assertRegex(page.text("#team-list"), r"alert\(1\)>\s+0.75\s+0\s+0.75\s+9")
        self.assertRegex(page.text("#decision-list"), r"fragmentation(.|\n)*card 0 3g.40gb at \d")
        page.wait_for_text("#queue", f"It would fit on linked without default/{MARKUP}")
        self.assertIn(MARKUP, page.text("#tiles"))
        self.assertEqual(page.value("document.images.length"), 0)
        self.assertEqual(page.value("""performance.getEntriesByType("resource")
            .filter(it => !it.name.startsWith(location.origin)).length"""), 0)

        colors = []
        for scheme in ("light", "dark"):
            page.prefer(scheme)
            colors.append(page.value("getComputedStyle(document.body).backgroundColor"))
        self.assertNotEqual(*colors)
        self.assertEqual(page.errors, [])

    def test_the_keyboard_opens_a_node_and_keeps_its_place_through_a_refresh(self):
        self.small_cluster()
        page = self.open()
        page.tab_to('[data-key="linked"]')
        page.press("Enter")
        self.assertIn("NV4: 0-1", page.text("#node-details"))
        self.assertEqual(page.value("document.querySelectorAll('#node line').length"), 3)
        self.assertRegex(page.text("#node-details"), r"main\s+card \d\s+mps\s+0.25\s+6,144")
        page.press("Escape")
        self.place(whole("later"), "linked")
        page.wait_for_text('[data-key="linked"]', "pods: 2")
        self.assertEqual(page.value("document.activeElement.dataset.key"), "linked")
        self.extender.process.kill()
        page.wait_for_text("#notices", "may be out of date")

    def test_a_frozen_server_makes_the_page_say_that_it_is_stale_wherever_one_looks(self):
        self.small_cluster()
        page = self.open()
        page.value("scrollTo(0, document.body.scrollHeight)")
        self.extender.process.child.send_signal(signal.SIGSTOP)
        page.wait_for_text("#stale", "has not answered")
        self.assertTrue(page.is_in_sight("#stale"))
        page.value("document.querySelector('.tile').click()")
        self.assertTrue(page.is_in_sight("#node-stale") and page.is_in_sight("#close"))
        self.extender.process.child.send_signal(signal.SIGCONT)
        wait_for("fresh data", lambda: page.text("#stale") == "")

    def test_waiting_pods_are_paged_and_found_and_the_address_keeps_the_view(self):
        self.small_cluster()
        for number in range(45):
            self.place(whole(f"waits-{number:02}", 3), "linked")
        page = self.open()
        page.wait_for_text("#queue-shown", "1 to 20 of 46")
        for _ in range(2):
            page.value("document.querySelector('#queue-next').click()")
        page.wait_for_text("#queue", "waits-44")
        page.type_into("#find", "its-3")
        page.wait_for_text("#queue-shown", "1 to 10 of 10")
        self.assertTrue(page.is_in_sight("#found-waiting"))

        page.type_into("#find", "speec")
        page.wait_for_text("#shown", "1 to 1 of 1")
        page.value("document.querySelector('.tile').click()")
        other = browse(self, page.value("location.href"))
        other.wait_for_text("#node-details", "default/speech")
        self.assertEqual((other.text("#shown"), other.value("document.all.find.value")),
                         ("1 to 1 of 1", "speec"))
        self.assertEqual(page.errors + other.errors, [])

    def test_a_replay_that_met_an_outage_is_run_again(self):
        self.small_cluster()
        page = self.open()
        page.tab_to("#weight-topology")
        page.press("ArrowRight")
        page.wait_for_text("#settings", "topology: 0.5\n")
        self.extender.process.kill()
        page.press("ArrowRight")
        page.wait_for_text("#outcome", "does not answer")
        self.assertTrue(page.value("document.querySelector('#paste').hidden"))
        self.extender.start()
        self.addCleanup(self.extender.process.kill)
        self.place(whole("new"), "linked")
        page.value("document.querySelector('#replay').click()")
        page.wait_for_text("#outcome", "1 pods on 3 nodes")
        self.assertIn("topology: 1\n", page.text("#settings"))

    def test_nothing_is_cut_off_on_a_phone(self):
        self.small_cluster()
        page = self.open(width=360)
        page.wait_for_text("#queue", "It would fit")
        self.assertEqual(page.cut_off(), [])
        page.value("document.querySelector('[data-key=linked]').click()")
        page.wait_for_text("#node-details", "NV4")
        self.assertEqual(page.cut_off(), [])

    def test_limits_and_guarantees_of_every_kind_are_shown(self):
        self.serve(["n,64000,65536,4,A30"], {"teams": [{
            "name": "t", "namespaces": ["default"], "guaranteed": {"shapes": [{"gpus": 2}]},
            "limit": {"memoryMiB": 90000, "models": {"A30": {"gpus": 3}}}}]})
        self.place(whole("p"), "n")
        for text in (self.open().text("#team-list"),
                     slicefit("status", "--server", self.extender.url),
                     slicefit("explain", "p", "--server", self.extender.url)):
            for term in ("90000 MiB", "3 cards of A30", "2 cards on one node"):
                self.assertIn(term, text)
            self.assertNotIn("none", text)

    def test_small_pods_and_mistakes_get_fitting_words(self):
        self.serve(["m,64000,65536,1,A100-80GB,dynamic"])
        self.place(objects.pod("two", {"nvidia.com/mig-3g.40gb": 2}), "m")
        self.place(objects.pod("least", {"nvidia.com/mig-1g.10gb": 1}), "m")
        self.place(share("bytes", "12Gi"), "m")
        page = self.open()
        page.wait_for_text("#queue", "Wait for pods to finish, or add nodes.")
        self.assertRegex(page.text("#decision-list"), r"card 0 3g.40gb at \d, card 0 3g.40gb at \d")
        said = slicefit("explain", "bytes", "--server", self.extender.url)
        self.assertIn("write 12288 and not 12Gi", said)
        self.assertNotIn("16777217", said + page.text("body"))

    def test_it_shows_the_switch_tree(self):
        self.extender = Extender(self.folder, ["--nodes", self.write("nodes.csv", (
            "sn,cpu_milli,memory_mib,gpu,model,domain\n"
            f"a,1000,1000,2,A30,s/{MARKUP}\nb,1000,1000,2,A30,s/r2\n"))])
        self.addCleanup(self.extender.process.kill)
        self.place(whole("p"), "b")
        self.assertRegex(self.open().text("#domains"),
                         r"s\s+level 1\s+2\s+1\s+4\s+3\s+<img .*\s+r2\s+level 2\s+1\s+0\s+2\s+1")

    def test_a_slider_replays_the_work_and_gives_settings_that_load(self):
        self.small_cluster()
        page = self.open()
        page.tab_to("#weight-topology")
        page.press("ArrowRight", "ArrowRight")
        page.wait_for_text("#settings", "topology: 1\n")
        self.assertRegex(page.text("#outcome"), r"allocated\s+75%(.|\n)*3 pods on 3 nodes, at the")
        self.assertIn("valid", slicefit("check-config", self.write("new", page.text("#settings"))))
        self.assertEqual(self.extender.call("/v1/overview")["weights"]["topology"], 0.3)

    def test_weights_change_a_replay_and_bad_ones_are_refused(self):
        names = work.node_names(10)
        self.serve(f"{name},64000,524288,8,A100-80GB" for name in names)
        self.assertIn("no GPU work", self.extender.request("GET", "/v1/replay")[1])
        draw = random.Random(1)
        for index in range(70):
            self.place(work.pod(f"p{index}", draw), draw.choice(names))

        def changes(query):
            figures = self.extender.call(f"/v1/replay?{query}")["figures"]
            return [each["key"] for each in figures if each["present"] != each["tried"]]

        self.assertEqual(changes("topology=0.3"), [])
        self.assertNotEqual(changes("host=20&wholeNode=0"), [])
        for query in ("speed=1", "host=-1", "host=nan", "host=1x", "host="):
            self.assertEqual(self.extender.request("GET", f"/v1/replay?{query}")[0], 400, query)

    def test_of_5000_nodes_it_maps_all_and_draws_a_page(self):
        self.serve(f"{name},64000,524288,8,A100-80GB" for name in work.node_names(5_000))
        self.place(whole("needle", 3), "gpu-node-04321")
        page = self.open()
        self.assertEqual(page.text("#shown"), "1 to 24 of 5,000")
        self.assertLess(page.value("document.querySelectorAll('*').length"), 1_000)
        page.click("#map", 2, 2)
        page.wait_for_text("#node-name", "gpu-node-00000")
        page.press("Escape")
        page.tab_to("#next")
        page.press("Enter")
        page.wait_for_text("#tiles", "gpu-node-00047")
        page.type_into("#find", "NEEDL")
        wait_for("the search", lambda: page.text("#shown") == "1 to 1 of 1")
        self.assertIn("gpu-node-04321", page.text("#tiles"))
        self.assertEqual(page.errors, [])


class DashboardOnCluster(ClusterTest):
    def test_free_room_of_each_kind_is_told_apart_and_found(self):
        a100 = {"model": "A100-80GB"}
        instances = [{"profile": "3g.40gb", "start": 4}, {"profile": "2g.20gb", "start": 0}]
        excluded = objects.inventory_node("excluded", [{}])
        excluded["metadata"]["annotations"][objects.INVENTORY] = "{"
        self.start(objects.inventory_node("mixed", [{}, {"model": "L4"}]),
                   objects.inventory_node("dynamic", [a100 | {"mig": "dynamic"}]),
                   objects.inventory_node("static", [a100 | {"mig": instances}],
                                          **{"nvidia.com/mig-3g.40gb": 1}),
                   objects.inventory_node("broken", [{"healthy": False}]), excluded,
                   objects.inventory_node("starved", [{}, {}], cpu=4))
        pod = objects.pod("hungry", {objects.GPU: 1, "cpu": 4},
                          nodeSelector={"kubernetes.io/hostname": "starved"})
        self.api.call("PATCH", f"{NODES}/starved",
                      {"metadata": {"labels": {"kubernetes.io/hostname": "starved"}}})
        self.run_pod(pod)
        page = browse(self, self.extender.url)
        page.wait_for_text('[data-key="starved"]', "1 stranded for lack of CPU or memory (it has 0")
        self.assertRegex(page.text('[data-key="mixed"] .cards'), r"^free\s+free$")
        self.assertEqual(page.text('[data-key="dynamic"] .cards'), "free MIG")
        self.assertRegex(page.text('[data-key="static"] .cards'), r"^2g\s+3g$")
        self.assertEqual(page.text('[data-key="broken"] .cards'), "unhealthy")
        self.assertIn("inventory", page.text('[data-key="excluded"] .bad'))

        def shows(field, text, names):
            page.type_into(field, text)
            wait_for(names, lambda: names == page.value(
                "[...document.querySelectorAll('.tile')].map(it => it.dataset.key).join(' ')"))

        shows("#fits", "3G.40gb", "dynamic static")
        shows("#fits", "2 cards", "mixed")
        shows("#fits", "4g", "dynamic")
        shows("#fits", "30 GiB", "dynamic static")
        shows("#fits", "much", "")
        self.assertIn("is no size", page.text("#shown"))
        page.type_into("#fits", " ")
        shows("#find", "l4", "mixed")

    def test_an_open_node_follows_its_pods(self):
        self.start(objects.inventory_node("n", [{}, {}]))
        page = browse(self, f"{self.extender.url}/?node=n")
        page.wait_for_text("#node-details", "None.")
        self.run_pod(whole("guest"))
        page.wait_for_text("#node-details", "default/guest")
        self.api.delete_pod("guest")
        page.wait_for_text("#node-details", "None.")
        self.api.call("DELETE", f"{NODES}/n")
        page.wait_for_text("#node-details", "no such node")

    def test_a_standby_says_whom_to_ask(self):
        replicas = [self.plane.start_extender(*LEASE, ready=False,
                                              kubeconfig=self.plane.scheduler_kubeconfig)
                    for _ in range(2)]
        replicas.remove(wait_for("a leader", lambda: next(filter(is_active, replicas), None)))
        browse(self, replicas[0].url).wait_for_text("#stale", "on standby; ask the one")
