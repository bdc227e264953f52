#!/usr/bin/env python3
"""The agent in report mode on this machine's real cards, held against nvidia-smi.

It only reads from the driver. A checkpoint file stands in for the kubelet and NVIDIA's plugin, and
offers every card that is not in MIG mode.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import Json, agent, objects, programs  # noqa: E402
from harness.api import NODES, PODS  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.process import Process, wait_for  # noqa: E402

NODE = "gpu-1"
IDLE_SECONDS = 60
FIELDS = ("uuid", "name", "memory.total", "mig.mode.current", "driver_version")


def cards_by_nvidia_smi() -> list[dict[str, str]]:
    rows = subprocess.check_output(
        ["nvidia-smi", f"--query-gpu={','.join(FIELDS)}", "--format=csv,noheader,nounits"],
        text=True)
    return [dict(zip(FIELDS, row.split(", "))) for row in rows.splitlines()]


def write_checkpoint(folder: Path, offered: list[str], entries: list[Json]) -> None:
    draft = folder / "checkpoint"
    draft.write_text(json.dumps(
        {"Data": {"PodDeviceEntries": entries, "RegisteredDevices": {objects.GPU: offered}}}))
    draft.rename(folder / "kubelet_internal_checkpoint")


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what}: found {found!r}, but expected {wanted!r}")


def check_cards(seen: Json, cards: list[dict[str, str]]) -> None:
    expect("the cards", [each["uuid"] for each in seen["cards"]], [each["uuid"] for each in cards])
    for card, known in zip(seen["cards"], cards):
        expect(f"the memory of {card['uuid']}", card["memory_mib"], int(known["memory.total"]))
        print(f"{known['name']} on driver {known['driver_version']} is read as {card['model']}, "
              f"with {card['memory_mib']:,} MiB")


def main() -> None:
    cards = cards_by_nvidia_smi()
    offered = [each["uuid"] for each in cards if each["mig.mode.current"] != "Enabled"]
    if not offered:
        sys.exit("This needs a card that is not in MIG mode.")
    programs.install(("etcd", "kube-apiserver"))
    with ControlPlane("--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
                      with_manifests=False) as plane:
        plane.api.call("POST", NODES, objects.node(NODE, {objects.GPU: len(offered)}))
        write_checkpoint(plane.folder, offered, [])
        began = time.monotonic()
        reporter = Process([agent.AGENT, f"--node={NODE}", f"--plugins-dir={plane.folder}",
                            f"--kubeconfig={plane.admin_kubeconfig}"], plane.folder / "agent.log")
        plane.processes.append(reporter)
        reporter.wait_until("the report", lambda: agent.annotation(plane, NODE, agent.REPORT))
        start = time.monotonic() - began
        extender = plane.start_extender(kubeconfig=plane.admin_kubeconfig)
        check_cards(extender.status()["nodes"][0], cards)

        pod = plane.api.call("POST", PODS, objects.pod("tenant", {objects.GPU: 1}))
        expect("the nodes that pass", extender.filter(pod, [NODE])["NodeNames"], [NODE])
        expect("the bind's error", extender.bind(pod, NODE), "")
        write_checkpoint(plane.folder, offered, [
            {"PodUID": pod["metadata"]["uid"], "ContainerName": "main", "AllocResp": None,
             "ResourceName": objects.GPU, "DeviceIDs": {"0": offered[-1:]}}])
        wait_for("the pod's card to be observed",
                 lambda: '"observed"' in json.dumps(extender.status()["nodes"]))

        cpu = reporter.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        idle = (reporter.cpu_seconds() - cpu) / IDLE_SECONDS
        print(f"First report after {start:.1f} s; peak {reporter.peak_memory_mib():.1f} MiB; "
              f"idle {idle:.2%} of a core")
        print(json.dumps(agent.annotation(plane, NODE, agent.REPORT)))
        expect("the agent's exit status", reporter.terminate(), 0)


if __name__ == "__main__":
    main()
