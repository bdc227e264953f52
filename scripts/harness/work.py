"""Made-up GPU nodes and pods of many sizes, for the benchmarks of speed and of faults."""

import random

from . import Json, objects

CARD = {"model": "A100-80GB", "memoryMiB": 81920}


def node_names(count: int) -> list[str]:
    return [f"gpu-node-{index:05}" for index in range(count)]


def node(name: str) -> Json:
    return objects.inventory_node(name, [CARD] * 8)


def pod(name: str, draw: random.Random, **spec: Json) -> Json:
    """One of 39 requests: 9 shares or 4 counts of cards, each with 3 amounts of CPU and memory."""
    limits: dict[str, object] = {objects.GPU: 1}
    if draw.random() < 0.7:
        limits[objects.GPU_MEMORY] = 1024 * draw.choice((4, 8, 10, 12, 16, 20, 24, 40, 60))
    else:
        limits[objects.GPU] = draw.choice((1, 1, 1, 1, 1, 2, 2, 2, 4, 8))
    cpus = draw.choice((1, 2, 4))
    return objects.pod(name, limits | {"cpu": cpus, "memory": f"{8 * cpus}Gi"}, **spec)
