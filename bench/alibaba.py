#!/usr/bin/env python3
"""Packs Alibaba's GPU trace through a real kube-scheduler and slicefit, and audits the result.

The trace is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023). docs/benchmarks.md
gives the method. Exits 1 if the audit finds a fault or a target is missed.
"""

import argparse
import csv
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import DATA, ROOT, Json, objects, programs  # noqa: E402
from harness.api import NODES  # noqa: E402
from harness.audit import audit  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.feeder import Feeder  # noqa: E402

TARGET_PERCENT = 96.2
MEMORY_LIMIT_MIB = 200
# Pods in flight: enough to keep the scheduler busy, too few to show slicefit what is to come.
WINDOW = 32

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def node_from(row: Row) -> Json:
    return objects.inventory_node(row["sn"], [{"model": row["model"]}] * int(row["gpu"]),
                                  cpu=f"{row['cpu_milli']}m", memory=f"{row['memory_mib']}Mi")


def pod_from(row: Row) -> Json:
    limits: dict[str, object] = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
    cards, milli = int(row["num_gpu"]), int(row["gpu_milli"])
    if milli % 10:
        sys.exit(f"pod {row['name']}: a manifest cannot ask for {milli} thousandths of a card")
    if cards:
        limits[objects.GPU] = cards
    if cards and milli < 1000:
        limits[objects.GPU_PERCENT] = milli // 10
    models = row.get("gpu_spec", "").replace("|", ",")
    return objects.pod(row["name"], limits, {"slicefit.io/card-models": models} if models else {})


def pods_to_full_load(nodes: list[Row], pods: list[Row]) -> int:
    capacity = 1000 * sum(int(row["gpu"]) for row in nodes)
    arrived = itertools.accumulate(int(row["num_gpu"]) * int(row["gpu_milli"]) for row in pods)
    return next((at + 1 for at, milli in enumerate(arrived) if milli >= capacity), len(pods))


def create_nodes(plane: ControlPlane, nodes: list[Row]) -> None:
    for row in nodes:
        plane.api.call("POST", NODES, node_from(row))


def pods_per_second(feeder: Feeder, pods: list[Row]) -> float:
    started = time.monotonic()
    for done in range(0, len(pods), 1000):
        print(f"  {done} of {len(pods)} pods", file=sys.stderr)
        feeder.send(map(pod_from, pods[done:done + 1000]))
    return len(pods) / (time.monotonic() - started)


def with_slicefit(nodes: list[Row], pods: list[Row], options: argparse.Namespace) -> Json:
    full = pods_to_full_load(nodes, pods)
    with ControlPlane() as plane:
        create_nodes(plane, nodes)
        extender = plane.start_extender(*(["--config", options.config] if options.config else []))
        flags = [] if options.gpu_pods_only else ["--all-pods"]
        plane.start_scheduler(plane.scheduler_config(extender, *flags))
        feeder = Feeder(plane.api, WINDOW, drop=True)
        speed = pods_per_second(feeder, pods[:full])
        at_full_load = audit(plane.api)
        pods_per_second(feeder, pods[full:])
        at_end = audit(plane.api)
        return {"percent_at_full_load": float(100 * at_full_load.allocated / at_full_load.cards),
                "percent_at_end": float(100 * at_end.allocated / at_end.cards),
                "cards": at_end.cards, "pods_per_second": speed,
                "faults": at_full_load.faults + at_end.faults,
                "peak_memory_mib": extender.process.peak_memory_mib()}


def without_extender(nodes: list[Row], pods: list[Row], percent_scored: int) -> float:
    """The stock scheduler cannot count shares, so this says nothing of packing."""
    with ControlPlane() as plane:
        create_nodes(plane, nodes)
        plane.start_scheduler(json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.scheduler_kubeconfig),
                                 "qps": 200, "burst": 400},
            "leaderElection": {"leaderElect": False}, "percentageOfNodesToScore": percent_scored,
            "profiles": [{"schedulerName": "slicefit", "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"ignoredResources": [objects.GPU_PERCENT]}}
            ]}]}))
        return pods_per_second(Feeder(plane.api, WINDOW, drop=True),
                               pods[:pods_to_full_load(nodes, pods)])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=Path, default=DATA / "openb/openb_node_list_gpu_node.csv")
    parser.add_argument("--pods", type=Path, default=DATA / "openb/arrivals_default_seed42.csv")
    parser.add_argument("--config", type=Path, help="a settings file for slicefit")
    parser.add_argument("--gpu-pods-only", action="store_true",
                        help="leave pods without GPUs to the scheduler's own scoring")
    parser.add_argument("--no-baseline", action="store_true",
                        help="do not time the scheduler with no extender")
    options = parser.parse_args()
    for path in (options.nodes, options.pods):
        if not path.is_file():
            parser.error(f"{path} is missing; docs/benchmarks.md says where the trace comes from")
    return options


def main() -> int:
    options = parse_options()
    subprocess.run([ROOT / "scripts/build"], check=True)
    programs.ensure()
    nodes, pods = read_rows(options.nodes), read_rows(options.pods)
    print("With slicefit", file=sys.stderr)
    result = with_slicefit(nodes, pods, options)
    print(f"{len(nodes)} nodes, {result['cards']} cards, {len(pods)} pods",
          f"Allocated at 100% load:   {result['percent_at_full_load']:.2f}% "
          f"(target: {TARGET_PERCENT}% or more)",
          f"Allocated after all pods: {result['percent_at_end']:.2f}%",
          f"Faults found by the audit: {len(result['faults'])}", *result["faults"][:20],
          f"slicefit's peak memory:   {result['peak_memory_mib']:.0f} MiB "
          f"(target: under {MEMORY_LIMIT_MIB})",
          f"Pods/s with slicefit:     {result['pods_per_second']:.1f}", sep="\n", flush=True)
    baselines = {} if options.no_baseline else {100: "all nodes scored", 0: "default sample"}
    for percent, label in baselines.items():
        print(f"With no extender, {label}", file=sys.stderr)
        print(f"Pods/s with no extender:  {without_extender(nodes, pods, percent):.1f} ({label})",
              flush=True)
    met = (result["percent_at_full_load"] >= TARGET_PERCENT and not result["faults"]
           and result["peak_memory_mib"] < MEMORY_LIMIT_MIB)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
