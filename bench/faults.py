#!/usr/bin/env python3
"""Kills slicefit, the scheduler or the API server during bursts of pods, and audits what is left.

With --soak it kills nothing, and shows slicefit's memory under churn. Exits 1 on any fault, or if
memory grows. docs/benchmarks.md gives the method.
"""

import argparse
import itertools
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, Json, objects, work  # noqa: E402
from harness.api import NODES, PODS, node_of  # noqa: E402
from harness.audit import amount, audit  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.process import wait_for  # noqa: E402
from harness.replicas import Replica, is_active  # noqa: E402

NODE_NAMES = work.node_names(6)
BURST = 30
MOST_PODS = 75
MOST_GROWTH = 1.1


def needs(pod: Json) -> tuple[int, int]:
    """How many cards, and how many MiB of each."""
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    return int(limits[objects.GPU]), int(amount(limits.get(objects.GPU_MEMORY, "81920")))


def stranded(pods: list[Json]) -> list[str]:
    """The waiting pods that some node has the cards and the CPU for."""
    mib: Counter[str] = Counter()
    cpus: Counter[str] = Counter()

    def cpu(pod: Json) -> int:
        return int(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"])

    for pod in filter(node_of, pods):
        cpus[node_of(pod)] += cpu(pod)
        for device in objects.devices_of(pod)["main"]:
            mib[device["card"]] += needs(pod)[1]

    def fits(pod: Json, node: str) -> bool:
        count, each = needs(pod)
        return (cpus[node] + cpu(pod) <= 64
                and sum(mib[f"GPU-{node}-{card}"] + each <= 81920 for card in range(8)) >= count)

    return [pod["metadata"]["name"] for pod in pods
            if not node_of(pod) and any(fits(pod, node) for node in NODE_NAMES)]


class Trial:
    def __init__(self, plane: ControlPlane, seed: int) -> None:
        self.plane = plane
        self.draw = random.Random(seed)
        self.numbers = itertools.count()
        for name in NODE_NAMES:
            plane.api.call("POST", NODES, work.node(name))
        settings = plane.folder / "settings.yaml"
        settings.write_text("nominateFromNodes: 0\n")
        self.replicas = [Replica(plane, host, "--audit-every", "1m", "--config", str(settings))
                         for host in ("one", "two")]

    def active(self) -> Replica:
        def look() -> list[Replica]:
            for replica in self.replicas:
                replica.revive()
            return [each for each in self.replicas if is_active(each.extender)]

        return wait_for("an active replica", look, 120, 0.2)[0]

    def make_room(self) -> None:
        names = [pod["metadata"]["name"] for pod in self.plane.api.items(PODS)]
        for name in self.draw.sample(names, max(0, len(names) + BURST - MOST_PODS)):
            self.plane.api.delete_pod(name)

    def create(self, count: int) -> None:
        for _ in range(count):
            self.plane.api.call("POST", PODS, work.pod(f"p{next(self.numbers)}", self.draw))

    def unrest(self) -> list[str]:
        status = self.active().extender.status()
        pods = self.plane.api.items(PODS)
        held = {each["pod"] for node in status["nodes"] for each in node["pods"]}
        bound = {f"default/{pod['metadata']['name']}" for pod in pods if node_of(pod)}
        return ([f"{name} is stranded" for name in stranded(pods)]
                + [f"the ledger is wrong about {name}" for name in held ^ bound])

    def kill_one(self) -> tuple[str, float]:
        """Gives which, and the seconds until all was well again."""
        active = self.active()
        name, process = self.draw.choice([("slicefit", active.extender.process),
                                          ("kube-scheduler", active.scheduler),
                                          ("kube-apiserver", self.plane.api_server)])
        self.make_room()
        before = self.draw.randrange(1, BURST)
        self.create(before)
        # About as long as the last pod takes to be bound.
        time.sleep(self.draw.uniform(0, 0.01))
        process.kill()
        began = time.monotonic()
        process.start()
        self.plane.wait_for_api_server()
        self.create(BURST - before)
        try:
            wait_for("calm", lambda: not self.unrest(), 120, 0.5)
        except TimeoutError:
            sys.exit(f"after killing {name}: {self.unrest()}")
        if faults := audit(self.plane.api).faults:
            sys.exit(f"after killing {name}: {faults}")
        return name, time.monotonic() - began


def kills(trial: Trial, count: int) -> int:
    results = []
    for at in range(count):
        results.append(trial.kill_one())
        print(f"{at + 1}: {results[-1][0]}, {results[-1][1]:.0f} s", file=sys.stderr)
    print("| Killed | Times | Longest recovery, s |\n|---|---|---|")
    for name in sorted({name for name, _ in results}):
        seconds = [took for each, took in results if each == name]
        print(f"| {name} | {len(seconds)} | {max(seconds):.0f} |")
    return 0


def soak(trial: Trial, minutes: int) -> int:
    status = Path(f"/proc/{trial.active().extender.process.child.pid}/status")
    print("| Minute | Pods so far | Resident MiB |\n|---|---|---|")
    began, sizes = time.monotonic(), []
    for sixth in range(1, 7):
        while time.monotonic() < began + 10 * minutes * sixth:
            trial.make_room()
            trial.create(BURST)
            time.sleep(3)
        sizes.append(int(status.read_text().split("VmRSS:")[1].split()[0]) / 1024)
        print(f"| {minutes * sixth / 6:g} | {next(trial.numbers)} | {sizes[-1]:.1f} |", flush=True)
    return 0 if sizes[-1] <= MOST_GROWTH * sizes[2] and not audit(trial.plane.api).faults else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--soak", type=int, metavar="MINUTES")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    subprocess.run([ROOT / "scripts/build"], check=True)
    with ControlPlane() as plane:
        trial = Trial(plane, args.seed)
        return soak(trial, args.soak) if args.soak else kills(trial, args.kills)


if __name__ == "__main__":
    sys.exit(main())
