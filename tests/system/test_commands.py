"""The command line, as a user meets it."""

import json
import subprocess
import sys
from collections import Counter

from harness import ROOT, programs
from harness.extender import slicefit
from harness.process import free_port

from support import FolderTest, need, need_data, rows

CONFIG = ROOT / "config"
TRACE = ["--nodes", CONFIG / "nodes.csv", "--pods", CONFIG / "pods.csv"]


class Commands(FolderTest):
    def test_every_command_has_help_with_an_example(self):
        for command in ("serve", "scheduler-config", "check-config", "status", "explain", "demo",
                        "topology", "replay", "generate", "export", "tune", "layout", "doctor",
                        "dashboard", "completion"):
            self.assertRegex(slicefit(command, "--help"), rf"Example:\n.*slicefit {command}")

    def test_failures_give_a_cause_and_the_right_status(self):
        bad = self.folder / "bad"
        bad.write_text("version: 1\nweights: {topology: high}\n")
        for status, arguments, cause in (
            (2, [], "Usage"),
            (2, ["pack"], "pack"),
            (2, ["check-config", bad], 'bad:2: weights.topology: "high" is not a number'),
            (2, ["check-config", self.folder / "absent"], "No such file"),
            (2, ["topology", bad], "no header line"),
            (2, ["topology", CONFIG / "topo-bridged.txt", "--pick", "5"], "4 GPUs"),
            (2, ["replay", *TRACE, "--policy", "best"], 'no policy "best"'),
            (2, ["replay", *TRACE, "--load", "0"], "--load"),
            (2, ["replay", *TRACE, "--placements", CONFIG / "pods.csv"], "would overwrite"),
            (2, ["replay", "--nodes", bad, "--pods", bad], "lacks the column sn"),
            (2, ["replay", *TRACE, "--mode", "churn"], "lacks the column creation_time"),
            (2, ["replay", *TRACE, "--warm-up", "1"], "--warm-up"),
            (2, ["generate", "--out", self.folder, "--pod-count", "0"], "must be from 1"),
            (2, ["serve", "--nodes", CONFIG / "nodes.csv", "--trace", self.folder], "a cluster"),
            (2, ["serve", "--kubeconfig", bad], "no current-context"),
            (2, ["serve", "--nodes", CONFIG / "nodes.csv", "--listen", "8888"], "not an address"),
            (2, ["serve", "--nodes", CONFIG / "nodes.csv", "--listen", "0.0.0.0:0"], "loopback"),
            (2, ["serve", "--mode", "shadow", "--lease", "a/b"], "only --mode schedule"),
            (2, ["serve", "--pool", "gpu"], "one node label"),
            (2, ["serve", "--webhook", "slicefit"], "go together"),
            (2, ["scheduler-config", "--url", "localhost"], "must start with http"),
            (1, ["status", "--server", f"http://127.0.0.1:{free_port()}"], "no slicefit answers"),
        ):
            with self.subTest(arguments):
                self.assert_refused(arguments, cause, status)

    def test_the_example_files_work(self):
        self.assertIn("is valid", slicefit("check-config", CONFIG / "slicefit.yaml"))
        slicefit("replay", *TRACE, "--placements", self.folder / "out.csv")
        placed = {row["pod"]: row for row in rows(self.folder / "out.csv")}
        self.assertEqual({row["event"] for row in placed.values()}, {"placed"})
        self.assertEqual(placed["train"]["gpus"], "0|1|2|3|4|5|6|7")
        self.assertIn(placed["finetune"]["gpus"], ("0|1", "2|3"))

    def test_the_demo_repeats_and_beats_spreading(self):
        def timeless(fields):
            return {key: fields[key] for key in fields.keys() - {"past_use", "waited_seconds"}}

        report, again = (json.loads(slicefit("demo", "--format", "json"), object_hook=timeless)
                         for _ in range(2))
        self.assertEqual(again, report)
        self.assertGreater(report["slicefit"]["allocated_cards"],
                           report["spread"]["allocated_cards"])
        self.assertEqual([team["name"] for team in report["status"]["teams"] if team["used"] > 0],
                         ["research", "product", "data"])
        self.assertEqual(report["slicefit"]["refused_gangs"], [])
        text = slicefit("demo")
        self.assertIn("h100-a", text)
        self.assertEqual(text.splitlines()[-1], report["conclusion"])
        self.assertIn(f"{report['spread']['allocated_cards']:.1f}", report["conclusion"])

    def test_the_demo_behind_a_real_scheduler(self):
        need(*programs.NEEDED)
        output = subprocess.check_output([sys.executable, "-m", "harness.demo"], text=True)
        self.assertIn("0 faults", output)

    def test_real_matrices(self):
        folder = need_data("nvidia-smi")
        matrices = [row for row in rows(folder / "SOURCES.tsv", delimiter="\t")
                    if row["file"].startswith("topo")]
        self.assertEqual(len(matrices), len(list(folder.glob("topo*"))))
        for row in matrices:
            with self.subTest(row["file"]):
                report = json.loads(slicefit("topology", folder / row["file"], "--format", "json"))
                codes = Counter(link["code"] for link in report["links"])
                self.assertEqual((report["gpus"], report["nics"]),
                                 (int(row["gpus"]), int(row["nics"])))
                self.assertEqual(" ".join(f"{code}={codes[code]}" for code in sorted(codes)) or "-",
                                 row["gpu_pair_codes"])
                self.assertEqual(report["numa_groups"], [json.loads(group.split(":")[1])
                                                         for group in row["numa_groups"].split()])

    def test_a_pasted_matrix_whose_header_has_lost_a_tab_is_read(self):
        pasted = need_data("reports") / "topo-fused-header.txt"
        report = json.loads(slicefit("topology", pasted, "--format", "json"))
        self.assertEqual((report["gpus"], report["nics"], report["numa_groups"]),
                         (2, 2, [[0], [1]]))

    def test_the_alibaba_trace_is_packed_legally_and_tightly(self):
        folder = need_data("openb")
        nodes = folder / "openb_node_list_gpu_node.csv"
        pods = folder / "arrivals_default_seed42.csv"
        report = json.loads(slicefit("replay", "--nodes", nodes, "--pods", pods, "--format", "json",
                                     "--placements", self.folder / "out.csv"))
        self.assertGreaterEqual(report["results"][0]["allocated_percent_at_full_load"], 96.0)
        left = {row["sn"]: [int(row["cpu_milli"]), int(row["memory_mib"]),
                            *[1000] * int(row["gpu"])] for row in rows(nodes)}
        for pod, decision in zip(rows(pods), rows(self.folder / "out.csv"), strict=True):
            cpu, memory, count, milli = (int(pod[key]) for key in
                                         ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))
            if decision["event"] == "refused":
                self.assertFalse(any(free[0] >= cpu and free[1] >= memory
                                     and sum(gap >= milli for gap in free[2:]) >= count
                                     for free in left.values()), pod)
                continue
            free = left[decision["node"]]
            cards = {int(card) for card in decision["gpus"].split("|") if card}
            self.assertEqual(len(cards), count)
            for at, taken in [(0, cpu), (1, memory), *((2 + card, milli) for card in cards)]:
                free[at] -= taken
            self.assertGreaterEqual(min(free), 0, pod)
        allocated = sum(1000 - gap for free in left.values() for gap in free[2:]) / 1000
        self.assertAlmostEqual(report["results"][0]["allocated_cards"], allocated)
