#!/usr/bin/env python3
"""Measures slicefit-agent on a real kubelet with fake GPUs: memory, idle CPU, and pods' starts.

docs/benchmarks.md gives the method. It needs root, and what scripts/test builds and installs.
Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import agent, programs, sandbox  # noqa: E402
from harness.api import PODS  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.gpus import FakeGpus  # noqa: E402
from harness.kubelet import Kubelet, busybox_pod  # noqa: E402
from harness.objects import GPU, GPU_MEMORY  # noqa: E402
from harness.process import Process, wait_for  # noqa: E402

MEMORY_LIMIT_MIB = 50
IDLE_LIMIT_PERCENT = 1
DELAY_LIMIT_SECONDS = 1
NODE = "gpu-1"
KINDS: dict[str, dict[str, object]] = {
    "no GPU": {}, "whole": {GPU: 1}, "MIG": {"nvidia.com/mig-1g.10gb": 1},
    "MPS": {GPU: 1, GPU_MEMORY: 50000}}


def start_seconds(plane: ControlPlane, kubelet: Kubelet, name: str,
                  limits: dict[str, object]) -> float:
    """From the pod's creation to its first line of output."""
    began = time.monotonic()
    pod = plane.api.call("POST", PODS, busybox_pod(name, "echo up", limits))
    wait_for(f"{name} to print", lambda: kubelet.logs(pod), pause=0.005)
    return time.monotonic() - began


def measure_starts(plane: ControlPlane, kubelet: Kubelet, rounds: int) -> bool:
    times: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for turn in range(rounds):
        for index, (kind, limits) in enumerate(KINDS.items()):
            name = f"start-{turn}-{index}"
            times[kind].append(start_seconds(plane, kubelet, name, limits))
            plane.api.delete_pod(name, grace_seconds=1)
            wait_for(f"{name} to go", lambda: not plane.api.items(PODS))
    plain = statistics.median(times["no GPU"])
    print("| Pod | Median start, s | Slowest, s | Added, s |\n|---|---|---|---|")
    for kind, each in times.items():
        median = statistics.median(each)
        print(f"| {kind} | {median:.2f} | {max(each):.2f} | {median - plain:.2f} |")
    return all(statistics.median(each) - plain < DELAY_LIMIT_SECONDS for each in times.values())


def measure_idle(processes: dict[str, Process], seconds: float) -> bool:
    before = {mode: process.cpu_seconds() for mode, process in processes.items()}
    time.sleep(seconds)
    met = True
    for mode, process in processes.items():
        percent = 100 * (process.cpu_seconds() - before[mode]) / seconds
        print(f"| {mode} | {process.peak_memory_mib():.1f} | {percent:.2f} |")
        met = met and percent < IDLE_LIMIT_PERCENT and process.peak_memory_mib() < MEMORY_LIMIT_MIB
    return met


def run(plane: ControlPlane, rounds: int, idle_seconds: float) -> bool:
    agent.install_role_and_policies(plane)
    kubelet = Kubelet(plane, NODE)
    gpus = FakeGpus(plane.folder / "gpus", plain=4, mig=4)
    extender = plane.start_extender()
    plane.start_scheduler(plane.scheduler_config(extender))
    enforcing = {mode: agent.start_agent(plane, NODE, gpus, mode) for mode in ("mps", "enforce")}
    wait_for("the agent", lambda: any(node.get("plugin") and "problem" not in node
                                      for node in extender.status()["nodes"]))
    met = measure_starts(plane, kubelet, rounds)
    for index in range(30):
        limits = KINDS["MIG"] if index % 2 else {GPU: 1, GPU_MEMORY: 15000}
        start_seconds(plane, kubelet, f"tenant-{index}", limits)
    print("\n| Mode | Peak resident MiB | Idle, % of a core |\n|---|---|---|")
    met = measure_idle(enforcing, idle_seconds) and met

    for process in enforcing.values():
        process.kill()
    kubelet = Kubelet(plane, "gpu-2")
    gpus = FakeGpus(plane.folder / "stock", plain=8)
    agent.start_stock_plugin(plane, gpus, GPU, *(f"GPU-{index}" for index in range(8)))
    reporter = agent.start_agent(plane, "gpu-2", gpus, "report")
    for index in range(8):
        pod = busybox_pod(f"stock-{index}", "echo up", {GPU: 1},
                          nodeSelector={"kubernetes.io/hostname": "gpu-2"})
        plane.api.call("POST", PODS, pod)
    wait_for("the report", lambda: len(
        (agent.annotation(plane, "gpu-2", agent.REPORT) or {}).get("pods", [])) == 8)
    return measure_idle({"report": reporter}, idle_seconds) and met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="pods of each kind to start")
    parser.add_argument("--idle-seconds", type=float, default=60)
    arguments = parser.parse_args()
    programs.ensure()
    if reason := sandbox.obstacle() or (not agent.AGENT.exists() and "run scripts/test first"):
        sys.exit(reason)
    sandbox.enter()
    with ControlPlane() as plane:
        return 0 if run(plane, arguments.rounds, arguments.idle_seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
