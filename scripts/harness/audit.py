"""Checks a cluster from the API server's nodes and pods alone. It shares no code with slicefit.

Sizes come from the pods' requests; of a device record it believes only which card, in which form,
the MIG start, and the size of a share that was cut for a model.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from . import Json
from .api import NODES, PODS, Api, node_of
from .objects import GPU, GPU_MEMORY, GPU_PERCENT, INVENTORY, RECORD, devices_of

MIG = "nvidia.com/mig-"
UNITS: dict[str, int | Fraction] = {
    "": 1, "m": Fraction(1, 1000), "k": 10**3, "M": 10**6, "G": 10**9,
    "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
# Memory slices and legal starts on an 80 GB A100 or H100.
MIG_PROFILES = {"1g.10gb": (1, range(7)), "1g.20gb": (2, (0, 2, 4, 6)), "2g.20gb": (2, (0, 2, 4)),
                "3g.40gb": (4, (0, 4)), "4g.40gb": (4, (0,)), "7g.80gb": (8, (0,))}


@dataclass
class Audit:
    cards: int = 0
    allocated: Fraction = Fraction(0)
    faults: list[str] = field(default_factory=list)


def amount(text: str) -> Fraction:
    digits, unit = re.split(r"(?<=\d)(?!\d)", text, maxsplit=1)
    return int(digits) * Fraction(UNITS[unit])


def requests_of(container: Json) -> dict[str, Fraction]:
    requests = container["resources"].get("requests", {})
    return {resource: amount(text) for resource, text in requests.items()}


def claims(container: Json, devices: list[Json], cards: dict[str, Json],
           faults: list[str]) -> Iterator[tuple[tuple[str, int], Fraction]]:
    """For each eighth of a card that the container touches, how much of it is taken."""
    wanted = requests_of(container)
    asked = {name: count for name, count in wanted.items() if name == GPU or name.startswith(MIG)}
    if Counter(device["resource"] for device in devices) != asked:
        faults.append(f"asks for {asked} but has {devices}")
    for device in devices:
        eighths, part = range(8), Fraction(1)
        if device["card"] not in cards:
            faults.append(f"holds {device['card']}, which its node lacks")
        elif device["resource"].startswith(MIG) or "start" in device:
            named = device["resource"] != GPU
            profile = device["resource"].removeprefix(MIG) if named else device["profile"]
            size, starts = MIG_PROFILES[profile]
            eighths = range(device["start"], device["start"] + size)
            if device["start"] not in starts:
                faults.append(f"has an illegal MIG start: {device}")
        elif device["isolation"] == "whole":
            pass
        elif GPU_MEMORY in wanted:
            part = wanted[GPU_MEMORY] / cards[device["card"]]["memoryMiB"]
        elif GPU_PERCENT in wanted:
            part = wanted[GPU_PERCENT] / 100
        elif "modelMiB" in device:
            part = Fraction(device["memoryMiB"], cards[device["card"]]["memoryMiB"])
        yield from (((device["card"], eighth), part) for eighth in eighths)


def audit_cards(inventory: Json, pods: list[Json], result: Audit) -> None:
    cards = {card["uuid"]: card for card in inventory["cards"]}
    taken: dict[tuple[str, int], Fraction] = defaultdict(Fraction)
    for pod in pods:
        record = devices_of(pod) if RECORD in pod["metadata"].get("annotations", {}) else {}
        faults: list[str] = []
        own: dict[tuple[str, int], Fraction] = defaultdict(Fraction)
        for each in pod["spec"]["containers"]:
            for place, part in claims(each, record.get(each["name"], []), cards, faults):
                own[place] += part
        for each in pod["spec"].get("initContainers", []):
            for place, part in claims(each, record.get(each["name"], []), cards, faults):
                own[place] = max(own[place], part)
        for place, part in own.items():
            taken[place] += part
        result.faults += [f"pod {pod['metadata']['name']} {fault}" for fault in faults]
    result.cards += len(cards)
    result.allocated += sum(taken.values(), Fraction(0)) / 8
    overfull = {card for (card, _), part in taken.items() if part > 1}
    result.faults += [f"card {card} is given out more than once" for card in sorted(overfull)]


def audit_node(node: Json, pods: list[Json], result: Audit) -> None:
    used: dict[str, Fraction] = defaultdict(Fraction)
    for pod in pods:
        for container in pod["spec"]["containers"]:
            for resource, count in requests_of(container).items():
                used[resource] += count
    allocatable = {name: amount(text) for name, text in node["status"]["allocatable"].items()}
    result.faults += [f"node {node['metadata']['name']} is over its {resource}"
                      for resource, limit in allocatable.items() if used[resource] > limit]
    if inventory := node["metadata"].get("annotations", {}).get(INVENTORY):
        audit_cards(json.loads(inventory), pods, result)
    else:
        result.cards += int(allocatable.get(GPU, 0))
        result.allocated += used[GPU]


def audit(api: Api) -> Audit:
    pods_on: dict[str, list[Json]] = defaultdict(list)
    for pod in api.items(PODS):
        if pod["status"]["phase"] not in ("Succeeded", "Failed"):
            pods_on[node_of(pod)].append(pod)
    result = Audit()
    for node in api.items(NODES):
        audit_node(node, pods_on[node["metadata"]["name"]], result)
    return result
