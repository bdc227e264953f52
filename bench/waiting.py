#!/usr/bin/env python3
"""Times a filter call beside a long queue, and with none. Exits 1 if it takes over twice as long.

docs/benchmarks.md gives the method.
"""

import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, Json, objects  # noqa: E402
from harness.api import NODES, PODS  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.extender import Extender  # noqa: E402

NODE_NAMES = [f"n{index}" for index in range(500)]
TEAMS = 100
WAITING = 10_000
HELD_PER_NODE = 7
CALLS = 2_000
MOST_TIMES = 2
SETTINGS = {
    "nominateFromNodes": 1_000_000,  # No scheduler runs, so each call is to pass all nodes.
    "queue": {"reserveAfter": "5s"},
    "teams": [{"name": f"t{index}", "namespaces": ["default"],
               "guaranteed": {"gpus": HELD_PER_NODE * len(NODE_NAMES) // TEAMS}}
              for index in range(TEAMS)]}


def pod(kind: str, index: int, cards: int, **spec: Json) -> Json:
    return objects.pod(f"{kind}{index}", {objects.GPU: cards}, {},
                       {"slicefit.io/team": f"t{index % TEAMS}"}, **spec)


def milliseconds(extender: Extender, probe: Json) -> float:
    body = json.dumps({"Pod": probe, "NodeNames": NODE_NAMES}).encode()
    begun = time.perf_counter()
    _, reply = extender.request("POST", "/filter", body)
    took = time.perf_counter() - begun
    if not json.loads(reply)["NodeNames"]:
        sys.exit(f"the probe fits nowhere: {reply[:200]}")
    return took * 1000


def measure(plane: ControlPlane) -> list[tuple[float, float]]:
    def create(path: str, items: list[Json]) -> list[Json]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(partial(plane.api.call, "POST", path), items))

    create(NODES, [objects.stock_node(name, 8) for name in NODE_NAMES])
    create(PODS, [pod("running", index, HELD_PER_NODE, nodeName=name)
                  for index, name in enumerate(NODE_NAMES)])
    probes = create(PODS, [pod("probe", index, 1) for index in range(20)])
    waiting = create(PODS, [pod("waiting", index, 2 << index % 3) for index in range(WAITING)])
    settings = plane.folder / "settings.yaml"
    settings.write_text(json.dumps(SETTINGS))
    idle, busy = (plane.start_extender("--config", settings) for _ in range(2))
    for each in waiting:
        busy.filter(each, NODE_NAMES)
    if (counts := [each.status()["waiting_pods"] for each in (idle, busy)]) != [0, WAITING]:
        sys.exit(f"the queues hold {counts} pods")
    # In turns, so that a busy spell on the machine falls on both.
    return [(milliseconds(idle, probes[call % len(probes)]),
             milliseconds(busy, probes[call % len(probes)])) for call in range(CALLS)]


def main() -> int:
    subprocess.run([ROOT / "scripts/build"], check=True)
    with ControlPlane() as plane:
        idle, busy = zip(*measure(plane))
    print("| Waiting pods | Median, ms | Mean, ms | p99, ms |\n|---|---|---|---|")
    for count, times in ((0, idle), (WAITING, busy)):
        print(f"| {count} | {statistics.median(times):.2f} | {statistics.mean(times):.2f} "
              f"| {statistics.quantiles(times, n=100)[-1]:.2f} |")
    return 0 if statistics.mean(busy) <= MOST_TIMES * statistics.mean(idle) else 1


if __name__ == "__main__":
    sys.exit(main())
