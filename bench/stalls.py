#!/usr/bin/env python3
"""Times filter calls while the queue has its hardest work to do. Exits 1 if a target is missed.

docs/benchmarks.md gives the method.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, Json, objects  # noqa: E402
from harness.api import NODES, PODS  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.extender import Extender  # noqa: E402
from harness.process import wait_for  # noqa: E402

LONGEST_FILTER_MS = 100
LONGEST_PLAN_SECONDS = 1
IDLE_PERCENT = 2
IDLE_SECONDS = 20
LONGEST_BACK_OFF_SECONDS = 10
QUIET_TRIES = 4
PROBE_PAUSE = 0.02
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def pod(name: str, cards: int, labels: dict[str, str] | None = None, **spec: Json) -> Json:
    return objects.pod(name, {objects.GPU: cards}, {}, labels, **spec)


def gang(size: int, labels: dict[str, str] | None = None) -> list[Json]:
    named = {"kueue.x-k8s.io/pod-group-name": "gang",
             "kueue.x-k8s.io/pod-group-total-count": str(size), **(labels or {})}
    return [pod(f"member{index}", 8, named) for index in range(size)]


class Stage:
    """A real control plane with nodes of 8 cards, and what has been measured on it."""

    extender: Extender

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.names: list[str] = []
        self.filter_ms: list[float] = []
        self.outcome = ""

    def create(self, path: str, items: Iterable[Json]) -> list[Json]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(partial(self.plane.api.call, "POST", path), items))

    def add_nodes(self, count: int) -> None:
        self.names = [f"n{index}" for index in range(count)]
        self.create(NODES, (objects.stock_node(name, 8) for name in self.names))

    def start(self, settings: Json, scheduler: bool = True) -> None:
        path = self.plane.folder / "settings.yaml"
        path.write_text(json.dumps(settings))
        self.extender = self.plane.start_extender("--config", path)
        if scheduler:
            self.plane.start_scheduler(self.plane.scheduler_config(self.extender))

    def wait_until(self, what: str, test: Callable[[Json], object]) -> None:
        wait_for(what, lambda: test(self.extender.call("/v1/overview")), 300, 1)

    @contextmanager
    def probing(self) -> Iterator[None]:
        """The probe asks for more cards than a node has, so it takes no room."""
        body = json.dumps({"Pod": pod("probe", 9), "NodeNames": self.names}).encode()
        done = threading.Event()

        def probe() -> None:
            connection = http.client.HTTPConnection("127.0.0.1", self.extender.port, timeout=120)
            while not done.wait(PROBE_PAUSE):
                begun = time.perf_counter()
                connection.request("POST", "/filter", body)
                if not json.loads(connection.getresponse().read())["FailedAndUnresolvableNodes"]:
                    raise RuntimeError("the probe was not judged")
                self.filter_ms.append((time.perf_counter() - begun) * 1000)

        with ThreadPoolExecutor(1) as pool:
            prober = pool.submit(probe)
            try:
                yield
            finally:
                done.set()
            prober.result()

    def activity(self) -> list[str]:
        return re.findall(r"^slicefit_(?:calls|wakes)_total.*",
                          self.extender.request("GET", "/metrics")[1], re.M)

    def idle_percent(self) -> float:
        """From when the scheduler's retries and slicefit's wake-ups have stopped."""
        seen = None
        for _ in range(QUIET_TRIES):
            if seen == (seen := self.activity()):
                break
            time.sleep(LONGEST_BACK_OFF_SECONDS)
        before = self.extender.process.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        return 100 * (self.extender.process.cpu_seconds() - before) / IDLE_SECONDS


def waiting_gang(stage: Stage) -> None:
    """A gang of 256 waits with a reservation, while 40 unrelated pods end"""
    stage.add_nodes(300)
    stage.create(PODS, (pod(f"tenant{node}-{index}", 1, nodeName=f"n{node}")
                        for node in range(255, 300) for index in range(2 if node == 255 else 4)))
    stage.start({"queue": {"reserveAfter": "2s"}})
    with stage.probing():
        stage.create(PODS, gang(256))
        stage.wait_until("the reservation", lambda status: len(status["kept"]) == 256)
        before = stage.extender.process.cpu_seconds()
        for node in range(260, 300):
            stage.plane.api.delete_pod(f"tenant{node}-0")
            time.sleep(0.25)
        spent = stage.extender.process.cpu_seconds() - before
    stage.outcome = f"{spent / 40 * 1000:.0f} ms of CPU for each, with the probes"


def reclaiming_gang(stage: Stage) -> None:
    """A guaranteed gang of 128 reclaims 1,024 pods of one card"""
    stage.add_nodes(128)
    stage.create(PODS, (pod(f"tenant{name}-{index}", 1, nodeName=name)
                        for name in stage.names for index in range(8)))
    stage.start({"teams": [{"name": "a", "namespaces": ["default"]},
                           {"name": "b", "namespaces": ["default"], "guaranteed": {"gpus": 1024}}]})
    with stage.probing():
        begun = time.monotonic()
        stage.create(PODS, gang(128, {"slicefit.io/team": "b"}))
        stage.wait_until("the victims", lambda status: status["teams"][1]["used"] == 1024)
        wait_for("the gang", lambda: not stage.plane.api.call(
            "GET", f"{PODS}?fieldSelector=spec.nodeName%3D&limit=1")["items"], 300, 0.5)
    stage.outcome = f"bound after {time.monotonic() - begun:.0f} s"


def large_gang(stage: Stage) -> None:
    """A gang of 512 is placed on a tree of 5,000 nodes"""
    stage.names = [f"n{index}" for index in range(5000)]
    stage.create(NODES, (
        objects.stock_node(name, 8, {"spine": f"s{at // 800}", "rack": f"r{at // 8}"})
        for at, name in enumerate(stage.names)))
    stage.create(PODS, (pod(f"tenant{name}", 1, nodeName=name) for name in stage.names[::7]))
    *members, last = stage.create(PODS, gang(512))
    stage.start({"gangs": {"levels": ["spine", "rack"]}}, scheduler=False)
    with stage.probing():
        for each in members:
            stage.extender.filter(each, stage.names)
        begun = time.perf_counter()
        passed = stage.extender.filter(last, stage.names)["NodeNames"]
        took = time.perf_counter() - begun
    if len(passed) != 1 or took > LONGEST_PLAN_SECONDS:
        sys.exit(f"after {took:.1f} s, {len(passed)} nodes passed for the gang's last pod")
    stage.outcome = f"its last pod is answered in {took * 1000:.0f} ms"


def long_queue(stage: Stage) -> None:
    """5,000 pods of 500 priorities wait on 500 full nodes"""
    stage.add_nodes(500)
    stage.create(CLASSES, ({"metadata": {"name": f"p{value}"}, "value": value}
                           for value in range(1, 502)))
    stage.create(PODS, [pod("fixed", 8, {"slicefit.io/class": "fixed"}, nodeName="n0"),
                        *(pod(f"tenant{name}", 8, nodeName=name, priorityClassName="p501")
                          for name in stage.names[1:])])
    waiting = stage.create(PODS, (pod(f"waiting{index}", 1 + index // 500 % 8,
                                      priorityClassName=f"p{1 + index % 500}")
                                  for index in range(5000)))
    stage.start({"classes": {"fixed": {"preemptible": False}}, "queue": {"reserveAfter": "2s"}},
                scheduler=False)
    with stage.probing():
        for each in waiting:
            stage.extender.filter(each, stage.names)
        stage.wait_until("the reservations", lambda status: len(status["kept"]) == 32)
        time.sleep(60)
    stage.outcome = f"{stage.extender.call('/v1/overview')['waiting_pods'] - 1:,} wait"


def many_shapes(stage: Stage) -> None:
    """1,600 guaranteed shapes are set for 500 full nodes"""
    stage.add_nodes(500)
    stage.create(PODS, (pod(f"tenant{name}-{index}", 2, nodeName=name)
                        for name in stage.names for index in range(4)))
    stage.start({}, scheduler=False)
    shapes = [{"gpus": cards, "count": 4} for cards in (1, 2, 3, 4)]
    teams = [{"name": f"t{index}", "guaranteed": {"shapes": shapes}} for index in range(100)]
    with stage.probing():
        (stage.plane.folder / "settings.yaml").write_text(json.dumps({"teams": teams}))
        stage.wait_until("their places", lambda status: len(status["kept"]) == 1600)
    stage.outcome = "each has a place"


CASES = {each.__name__: each
         for each in (waiting_gang, reclaiming_gang, large_gang, long_queue, many_shapes)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no case {unknown.pop()}")
    subprocess.run([ROOT / "scripts/build"], check=True)
    print("| Case | Filter calls | Longest, ms | Then idle, % of a core | Outcome |")
    print("|---|---|---|---|---|")
    met = True
    for name in names:
        with ControlPlane() as plane:
            stage = Stage(plane)
            CASES[name](stage)
            longest, idle = max(stage.filter_ms), stage.idle_percent()
        print(f"| {CASES[name].__doc__} | {len(stage.filter_ms):,} | {longest:.0f} | {idle:.2f} "
              f"| {stage.outcome} |", flush=True)
        met = met and longest <= LONGEST_FILTER_MS and idle < IDLE_PERCENT
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
