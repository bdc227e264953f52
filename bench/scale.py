#!/usr/bin/env python3
"""On a real control plane: pods a second behind kube-scheduler, and slicefit's start and memory.

Exits 1 if a target is missed. docs/benchmarks.md gives the method.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, Json, objects, work  # noqa: E402
from harness.api import NODES, PODS, node_of  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.process import wait_for  # noqa: E402

START_ROUNDS = 3
BURST_ROUNDS = 7
BURST = 1_000
LEAST_RATIO = 0.8
# On ten nodes in turn: four fifths of their cards.
CARDS_TAKEN = (8, 8, 7, 8, 3, 8, 8, 0, 8, 6)
PODS_PER_NODE = 30
GPU_PODS_PER_NODE = 6


def in_parallel(job: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(6) as pool:
        for first in range(0, count, 1000):
            list(pool.map(job, range(first, min(count, first + 1000))))


def stock_config(plane: ControlPlane) -> str:
    """kube-scheduler as it comes, but that its rate limit is lifted and it ignores GPU memory."""
    fit = {"name": "NodeResourcesFit", "args": {"ignoredResources": [objects.GPU_MEMORY]}}
    return json.dumps({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.scheduler_kubeconfig), "qps": 5_000,
                             "burst": 5_000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": "slicefit", "pluginConfig": [fit]}]})


def pods_per_second(plane: ControlPlane, with_slicefit: bool) -> float:
    """From the first creation to the last bind, with both programs running and warm."""
    draw = random.Random(1)
    pods = [work.pod(f"p{index}", draw, labels={"burst": "yes"}) for index in range(BURST + 1)]
    extender = plane.start_extender() if with_slicefit else None
    scheduler = plane.launch_scheduler(plane.scheduler_config(extender) if extender
                                       else stock_config(plane))
    plane.api.call("POST", PODS, pods[BURST])
    wait_for("the first pod", lambda: node_of(plane.api.call("GET", f"{PODS}/p{BURST}")), 120)
    events: Iterable[Json] = plane.api.watch(PODS, "fieldSelector=spec.nodeName!=")
    bound: set[str] = set()
    began = time.monotonic()
    with ThreadPoolExecutor(1) as creator:
        made = creator.submit(in_parallel, lambda at: plane.api.call("POST", PODS, pods[at]), BURST)
        for pod in events:
            bound.add(pod["metadata"]["name"])
            if len(bound) == BURST:
                break
        seconds = time.monotonic() - began
        made.result()
    scheduler.kill()
    if extender:
        extender.process.kill()
    plane.api.call("DELETE", f"{PODS}?gracePeriodSeconds=0&labelSelector=burst")
    return BURST / seconds


def fill(plane: ControlPlane, names: list[str]) -> None:
    """Pods of up to four cards, each with its part of the node's CPUs."""
    pods = []
    for at, name in enumerate(names):
        taken = CARDS_TAKEN[at % len(CARDS_TAKEN)]
        for first in range(0, taken, 4):
            cards = min(4, taken - first)
            pods.append(objects.pod(f"{name}-{first}", {objects.GPU: cards, "cpu": 8 * cards},
                                    nodeName=name))
    in_parallel(lambda at: plane.api.call("POST", PODS, pods[at]), len(pods))


def throughput(plane: ControlPlane, names: list[str], is_last: bool) -> list[bool]:
    ratios = []
    for state in ("empty", "80% full"):
        if state != "empty":
            fill(plane, names)
        rounds = []
        for _ in range(BURST_ROUNDS):
            rounds.append([pods_per_second(plane, each) for each in (False, True)])
            print(len(names), state, *(f"{rate:.1f}" for rate in rounds[-1]), file=sys.stderr)
        stock, ours = (statistics.median(each) for each in zip(*rounds))
        ratios.append(ours / stock)
        by_round = [second / first for first, second in rounds]
        print(f"| {len(names)} | {state} | {stock:.0f} | {ours:.0f} | {ratios[-1]:.2f} | "
              f"{min(by_round):.2f} to {max(by_round):.2f} |", flush=True)
    if not is_last:
        plane.api.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
    return [ratio >= LEAST_RATIO for ratio in ratios]


def add_running_pod(plane: ControlPlane, node: str, slot: int) -> None:
    """A Deployment's pod as they come: probes, volumes, variables and labels."""
    on_gpu = slot < GPU_PODS_PER_NODE
    limits: dict[str, object] = {objects.GPU: 1, objects.GPU_MEMORY: 40_000} if on_gpu else {}
    app = f"service-{slot}-6b8f9c7d54"
    labels = {f"app.kubernetes.io/{key}": app for key in ("name", "instance", "part-of")}
    pod = objects.pod(f"{app}-{node}", limits | {"cpu": 1, "memory": "4Gi"},
                      {"checksum/config": "0" * 64}, labels | {"pod-template-hash": "6b8f9c7d54"},
                      volumes=[{"name": "config", "configMap": {"name": app}}])
    pod["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "ReplicaSet",
                                           "name": app, "uid": "1" * 36, "controller": True}]
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    pod["spec"]["containers"][0].update(
        env=[{"name": f"SETTING_{at}", "value": "some value"} for at in range(10)],
        volumeMounts=[{"name": "config", "mountPath": "/etc/config"}],
        livenessProbe=probe, readinessProbe=probe)
    pod["spec"]["nodeName"] = "" if on_gpu else node
    names = plane.api.call("POST", PODS, pod)["metadata"]
    if on_gpu:
        device = {"resource": objects.GPU, "card": f"GPU-{node}-{slot}", "index": slot,
                  "isolation": "mps", "microcards": 488281, "memoryMiB": 40_000}
        record = {"version": 1, "pod": names["uid"], "node": node, "containers": {"main": [device]}}
        plane.api.call("POST", f"{PODS}/{names['name']}/binding", {
            "metadata": {"name": names["name"],
                         "annotations": {objects.RECORD: json.dumps(record)}},
            "target": {"name": node}})


def download(plane: ControlPlane, limit: int) -> tuple[float, int]:
    """The seconds and bytes of both lists, unparsed. A `limit` of 0 asks for no pages."""
    began, size, connection = time.monotonic(), 0, plane.api.connect()
    for path in (NODES, "/api/v1/pods"):
        token: bytes | None = b""
        while token is not None:
            connection.request("GET", f"{path}?limit={limit}&continue={quote(token)}",
                               headers=plane.api.headers)
            response = connection.getresponse()
            head = response.read(1000)
            if response.status != 200:
                raise RuntimeError(f"cannot list {path}: {head!r}")
            size += len(head) + sum(map(len, iter(lambda: response.read(2**20), b"")))
            found = re.search(rb'"continue":"([^"]+)"', head)
            token = found[1] if found else None
    return time.monotonic() - began, size


class StartUp(NamedTuple):
    download_seconds: float
    seconds: float
    cpu_seconds: float
    peak_mib: float


def start_up(plane: ControlPlane) -> StartUp:
    """The download is the quicker of two: in slicefit's pages, and whole."""
    floor, size = min(download(plane, limit) for limit in (10_000, 0))
    began = time.monotonic()
    extender = plane.start_extender("--audit-every", "5s")
    seconds, cpu = time.monotonic() - began, extender.process.cpu_seconds()
    wait_for("a relist", lambda: re.search(r"audited \d+ pods", extender.process.output()), 600, 1)
    extender.request("GET", "/metrics")
    result = StartUp(floor, seconds, cpu, extender.process.peak_memory_mib())
    extender.process.kill()
    print(f"{size / 2**20:.0f} MiB:", *(f"{each:.1f}" for each in result), file=sys.stderr)
    return result


def memory(plane: ControlPlane, nodes: int) -> StartUp:
    """Prints a row of the median times and the highest peak."""
    rounds = [start_up(plane) for _ in range(START_ROUNDS)]
    *times, peaks = zip(*rounds)
    row = StartUp._make([*map(statistics.median, times), max(peaks)])
    print(f"| {nodes} | {PODS_PER_NODE * nodes} | " + " | ".join(f"{each:.1f}" for each in row)
          + " |", flush=True)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("throughput", "memory"))
    parser.add_argument("--nodes", type=int, nargs="+", metavar="N", help="sizes, smallest first")
    args = parser.parse_args()
    what = args.what
    sizes = args.nodes or (1_000 if what == "throughput" else 500, 5_000)
    subprocess.run([ROOT / "scripts/build"], check=True)
    names, made, results = work.node_names(sizes[-1]), 0, []
    rows: list[StartUp] = []
    if what == "throughput":
        print("| Nodes | Cluster | kube-scheduler alone | With slicefit | Ratio | Single rounds |")
    else:
        print("| Nodes | Pods | Download, s | Start, s | slicefit's CPU, s | Peak MiB |")
    with ControlPlane() as plane:
        for nodes in sizes:
            new = names[made:nodes]
            made = nodes
            in_parallel(lambda at: plane.api.call("POST", NODES, work.node(new[at])), len(new))
            if what == "throughput":
                results += throughput(plane, names[:nodes], nodes == sizes[-1])
                continue
            in_parallel(lambda at: add_running_pod(plane, new[at % len(new)], at // len(new)),
                        PODS_PER_NODE * len(new))
            rows.append(memory(plane, nodes))
            first, last, growth = rows[0], rows[-1], nodes / sizes[0]
            results += [last.seconds <= 2 * last.download_seconds, last.peak_mib < 500,
                        last.seconds <= growth * first.seconds,
                        last.peak_mib <= growth * first.peak_mib]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
