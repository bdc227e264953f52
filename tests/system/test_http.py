"""`slicefit serve --nodes`, driven over HTTP with good bodies and bad ones."""

import gzip
import json
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from harness import SLICEFIT, programs
from harness.extender import Extender
from harness.objects import GPU, pod
from harness.process import Process, free_port, wait_for

from support import need, need_data, share, whole

NAMES = ["n1", "n2", "n3"]
MIB = 1 << 20


class Http(unittest.TestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.nodes = folder / "nodes.csv"
        self.nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\n"
                              + "".join(f"{name},64000,262144,2,A30\n" for name in NAMES))
        self.settings = folder / "settings.yaml"
        self.settings.write_text("version: 1\n")
        self.read_port = free_port()
        self.extender = Extender(folder, ["--nodes", self.nodes, "--config", self.settings,
                                          "--read-listen", f"127.0.0.1:{self.read_port}"])

    def tearDown(self):
        self.assertEqual(self.extender.process.terminate(), 0, self.extender.process.output())

    def passing_nodes(self):
        return self.extender.filter(whole("probe"), NAMES)["NodeNames"]

    def captured(self, name):
        return json.loads((need_data("extender-calls") / f"{name}.json").read_text())

    def test_captured_filter_and_bind_calls(self):
        call = self.captured("filter-cache-true")
        self.assertEqual(self.extender.call("/filter", call)["NodeNames"], call["NodeNames"])
        self.assertEqual(self.extender.call("/bind", self.captured("bind-cache-true")),
                         {"Error": ""})
        call = self.captured("filter-cache-false")
        reply = self.extender.call("/filter", call)
        self.assertEqual((reply["Nodes"]["items"], reply["NodeNames"]),
                         (call["Nodes"]["items"], None))
        self.assertEqual(self.extender.call("/bind", self.captured("bind-cache-false")),
                         {"Error": ""})
        self.assertEqual(self.extender.status()["allocated"], 2)
        self.assertEqual(self.extender.call("/filter", self.captured("filter-dra"))["NodeNames"],
                         ["n1", "n2"])

    def test_captured_prioritize_calls(self):
        for name in ("prioritize-cache-true", "prioritize-cache-false"):
            self.assertEqual(self.extender.call("/prioritize", self.captured(name)),
                             [{"Host": "n1", "Score": 5000}, {"Host": "n2", "Score": 4999},
                              {"Host": "n3", "Score": 4998}])

    def test_captured_preempt_calls(self):
        by_uid = self.captured("preempt-cache-true")
        self.assertEqual(self.extender.call("/preempt", by_uid),
                         {"NodeNameToMetaVictims": by_uid["NodeNameToMetaVictims"]})
        # n1 is filled by its victim, n2 by a pod of a higher priority, and n3 by one of a lower.
        whole_pods = self.captured("preempt-cache-false")
        victim = whole_pods["NodeNameToVictims"]["n1"]["Pods"][0]
        further = whole("further", 2)
        further["metadata"]["uid"] = "further"
        for each, name in ((victim, "n1"), (whole("stays", 2, priority=10**9), "n2"),
                           (further, "n3")):
            self.extender.filter(each, [name])
            self.assertEqual(self.extender.bind(each, name), "")
        reply = self.extender.call("/preempt", whole_pods)["NodeNameToMetaVictims"]
        self.assertEqual(sorted(reply), ["n1", "n3"])
        self.assertEqual(reply["n1"]["Pods"], [{"UID": victim["metadata"]["uid"]}])
        self.assertEqual(reply["n3"]["Pods"][-1], {"UID": "further"})

    def test_a_hundred_binds_at_once_give_out_each_share_once(self):
        def schedule(index):
            each = share(f"p{index}", 6144)
            self.extender.filter(each, ["n1"])
            return self.extender.bind(each, "n1")

        with ThreadPoolExecutor(100) as pool:
            self.assertEqual(list(pool.map(schedule, range(100))).count(""), 8)

    def test_bad_bodies_name_their_cause(self):
        def with_pod(each):
            return json.dumps({"Pod": each, "NodeNames": NAMES})

        for path, body, cause in (
            ("/filter", "", "not valid JSON"),
            ("/filter", '{"Pod": ', "not valid JSON"),
            ("/filter", "[]", "expected an object"),
            ("/filter", "{}", "Pod: missing"),
            ("/filter", "[" * 100_000, "nested deeper than the limit"),
            ("/filter", "[" + "0," * 5_000_000 + "0]", "more than the limit of 4000000 values"),
            ("/filter", json.dumps({"Pod": whole("a"), "NodeNames": [1]}), "NodeNames[0]"),
            ("/prioritize", json.dumps({"Pod": whole("a")}), "neither NodeNames nor Nodes"),
            ("/filter", with_pod(pod("a", {GPU: "-1"})), "is not a quantity"),
            ("/filter", with_pod(pod("a", {GPU: "1.5"})), "must be a whole number"),
            ("/filter", with_pod(pod("a", {}, containers={})), "containers: expected an array"),
            ("/bind", '{"PodName": "a", "Node": 1e999}', "number too large"),
            ("/bind", '{"PodName": "a"}', "Node: missing"),
            ("/preempt", json.dumps({"Pod": whole("a"), "NodeNameToMetaVictims": []}), "an object"),
        ):
            with self.subTest(cause):
                status, text = self.extender.request("POST", path, body.encode())
                self.assertEqual(status, 400)
                self.assertIn(cause, json.loads(text)["Error"])
        self.assertEqual(self.passing_nodes(), NAMES)

    def test_large_bodies_are_refused_however_they_are_sent(self):
        block = b" " * MIB
        for name, body, headers in (
            ("plain", block * 65, {}), ("chunked", iter([block] * 65), {}),
            ("compressed", gzip.compress(block * 65, 1), {"Content-Encoding": "gzip"}),
        ):
            with self.subTest(name):
                self.assertEqual(self.extender.request("POST", "/filter", body, headers)[0], 413)
        for method in ("POST", "PUT"):
            self.assertEqual(self.extender.request(method, "/filtr", iter([block] * 65))[0], 413)
        self.assertEqual(self.passing_nodes(), NAMES)

    def test_a_body_that_curl_types_as_a_form_is_read(self):
        body = json.dumps({"Pod": whole("a"), "NodeNames": NAMES}).ljust(20_000).encode()
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        self.assertEqual(self.extender.request("POST", "/filter", body, form)[0], 200)

    def test_only_the_scheduler_can_bind(self):
        self.extender.filter(whole("a"), NAMES)
        body = json.dumps({"PodName": "a", "Node": "n1"}).encode()
        page = {"Origin": "http://page.example"}
        self.assertEqual(self.extender.request("POST", "/bind", body, page)[0], 403)
        self.extender.port = self.read_port
        self.assertEqual(self.extender.request("POST", "/bind", body)[0], 404)
        self.assertEqual(self.extender.status()["nodes"][0]["pods"][0]["state"], "tentative")

    def test_a_second_server_cannot_share_the_port(self):
        second = subprocess.run([SLICEFIT, "serve", "--nodes", self.nodes, "--listen",
                                 f"127.0.0.1:{self.extender.port}"], capture_output=True, text=True,
                                timeout=60)
        self.assertEqual(second.returncode, 1)
        self.assertIn("Address already in use", second.stderr)

    def test_good_settings_are_reloaded_and_bad_ones_are_not(self):
        self.settings.write_text("fastPath: true\n")
        wait_for("the reload", lambda: len(self.passing_nodes()) == 1)
        self.settings.write_text("fastPath: false\nwieghts: {}\n")
        error = wait_for("the refusal", lambda: self.extender.status().get("settings_error"))
        self.assertIn("settings.yaml:2: wieghts", error)
        self.assertEqual(self.passing_nodes(), ["n1"])

    def test_prometheus_scrapes_the_metrics(self):
        need("prometheus")
        team = 'odd "name"\\'
        self.settings.write_text(json.dumps({"teams": [{"name": team, "limit": {"gpus": 1}}]}))
        wait_for("the reload", lambda: self.extender.status()["teams"])
        self.extender.filter(share("a", 6144), NAMES)
        self.extender.bind(share("a", 6144), "n1")
        folder, address = self.nodes.parent, f"127.0.0.1:{free_port()}"
        (folder / "scrape.yaml").write_text(json.dumps({"scrape_configs": [{
            "job_name": "slicefit", "scrape_interval": "200ms",
            "static_configs": [{"targets": [f"127.0.0.1:{self.read_port}"]}]}]}))
        prometheus = Process([programs.require("prometheus"), f"--config.file={folder}/scrape.yaml",
                              f"--storage.tsdb.path={folder}", f"--web.listen-address={address}"],
                             folder / "prometheus.log")
        self.addCleanup(prometheus.kill)

        def query(series):
            url = f"http://{address}/api/v1/query?query={quote(series)}"
            with build_opener(ProxyHandler({})).open(url) as response:
                return json.load(response)["data"]["result"]

        for series, value in (('slicefit_allocated_cards{model="A30"}', "0.25"),
                              ('slicefit_binds_total{result="bound"}', "1"),
                              (f"slicefit_team_limit_cards{{team={json.dumps(team)}}}", "1")):
            self.assertEqual(wait_for(series, lambda: query(series))[0]["value"][1], value)
