"""Alibaba's GenAI trace as the series that slicefit reads. docs/benchmarks.md gives the methods."""

import csv
import functools
import io
import json
import random
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import DATA, Json
from .prometheus import Series
from .replays import report

STEP = 57
HOUR = 3600
# The trace names no card. Its largest pod has 47.3 GiB.
CARD = "NVIDIA A100-SXM4-80GB"
SLOWDOWN = 1.25
LEAST_REQUESTS = 100
NEIGHBOURS = 3
SETTINGS = {"neighbours": {"latencyQuery": "avg_over_time(latency{%s}[2m])",
                           "loadQuery": "avg_over_time(qps{%s}[2m])"}}


@functools.cache
def read(name: str) -> dict[str, dict[int, float]]:
    """By container and time, earliest first."""
    by_pod: dict[str, dict[int, float]] = defaultdict(dict)
    with tarfile.open(DATA / "genai" / f"{name}.tar.gz") as archive:
        member = archive.extractfile(f"{name}.csv")
        assert member
        for row in csv.DictReader(io.TextIOWrapper(member)):
            if row["container_ip"]:
                by_pod[row["container_ip"]][int(float(row["timestamp_anon"]))] = float(row["value"])
    return {pod: dict(sorted(samples.items())) for pod, samples in sorted(by_pod.items())}


def time_text(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def end() -> int:
    return max(max(samples) for samples in read("pod_gpu_duty_cycle_anon").values())


def usage_series() -> Iterator[Series]:
    """Each container is taken to be a workload of its own, on a whole card."""
    for metric, name, unit in (("DCGM_FI_DEV_GPU_UTIL", "pod_gpu_duty_cycle_anon", 1),
                               ("DCGM_FI_DEV_FB_USED", "pod_gpu_memory_used_bytes_anon", 2**20)):
        for pod, samples in read(name).items():
            labels = {"namespace": "genai", "pod": pod, "UUID": f"GPU-{pod}", "modelName": CARD}
            yield metric, labels, ((at, value / unit) for at, value in samples.items())


def advise(url: str, *flags: object) -> Json:
    return report("advise", "--prometheus", url, "--since", "24h", "--until",
                  time_text(end() + STEP), *flags)


@dataclass
class Incidents:
    """Every service has a card and three neighbours. On half the cards, one of them slows it.

    With `hours`, each neighbour comes at a random time and stays for a time within those bounds.
    Without, they stay throughout, and the guilty one slows the service while it has requests.
    """

    name: str
    seed: int
    hours: tuple[float, float] | None
    guilty: set[tuple[str, str]] = field(default_factory=set)
    innocent: set[tuple[str, str]] = field(default_factory=set)

    def series(self) -> Iterator[Series]:
        draw = random.Random(self.seed)
        latencies = read("pipeline_inference_data_anon")
        services = [pod for pod, samples in latencies.items() if len(samples) >= LEAST_REQUESTS]
        slowed = set(draw.sample(services, len(services) // 2))
        for service in services:
            latency = dict(latencies[service])
            life = range(min(latency), max(latency) + 1, STEP)
            others = draw.sample([pod for pod in services if pod != service], NEIGHBOURS)
            for other in others:
                name, stay = f"{other}-by-{service}", self.stay(draw, life)
                yield self.tenancy(name, service, stay)
                if not self.hours:
                    yield from self.served(name, latencies[other], other, stay)
                is_guilty = service in slowed and other == others[0]
                (self.guilty if is_guilty else self.innocent).add((service, name))
                for at in latency:
                    felt = at in stay and (self.hours or at in read("qps").get(other, {}))
                    latency[at] *= SLOWDOWN if is_guilty and felt else 1
            yield self.tenancy(service, service, life)
            yield from self.served(service, latency, service, life)

    def stay(self, draw: random.Random, life: range) -> range:
        if not self.hours:
            return life
        # At most half its life, since a service that is never alone has nothing to be held against.
        steps = min(int(draw.uniform(*self.hours) * HOUR / STEP), len(life) // 2)
        first = draw.randrange(len(life) - steps + 1)
        return life[first:first + steps]

    def labels(self, pod: str) -> dict[str, str]:
        return {"run": f"{self.name}-{self.seed}", "namespace": "genai", "pod": pod}

    def tenancy(self, pod: str, card: str, stay: range) -> Series:
        labels = self.labels(pod) | {"workload": f"genai/{pod}", "card": card, "node": "node",
                                     "isolation": "mps", "accuracy": "enforced"}
        # A scrape marks a series that has gone as stale. A backfill cannot, so this one lingers for
        # five minutes, and the neighbour seems to stay that much longer than it did.
        return "slicefit_pod_device_cards", labels, ((at, 0.25) for at in stay[::2])

    def served(self, pod: str, latency: dict[int, float], source: str,
               life: range) -> Iterator[Series]:
        qps = read("qps").get(source, {})
        yield "latency", self.labels(pod), list(latency.items())
        # The trace has a row only where there were requests.
        yield "qps", self.labels(pod), ((at, qps.get(at, 0)) for at in life)

    def accused(self, url: str, folder: Path, until: int) -> set[tuple[str, str]]:
        run = f"{self.name}-{self.seed}"
        settings = folder / "settings.yaml"
        settings.write_text(json.dumps(SETTINGS).replace("%s", f"run='{run}'"))
        survey = report("neighbours", "--prometheus", url, "--config", settings, "--label",
                        f"run={run}", "--until", time_text(until))
        return {(each["pod"].removeprefix("genai/"), each["suspect"].removeprefix("genai/"))
                for each in survey["findings"]}
