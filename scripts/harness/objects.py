"""Builders for the Nodes and Pods that tests and benchmarks create."""

import json

from . import Json

GPU = "nvidia.com/gpu"
GPU_MEMORY = "nvidia.com/gpumem"
GPU_PERCENT = "nvidia.com/gpumem-percentage"
INVENTORY = "slicefit.io/inventory"
RECORD = "slicefit.io/devices"
# What a node that shares its cards advertises as nvidia.com/gpu for each.
TENANTS_PER_CARD = 48


def node(name: str, resources: dict[str, object], labels: dict[str, str] | None = None) -> Json:
    amounts = {"cpu": "64", "memory": "512Gi", "pods": "110"}
    amounts.update({resource: str(amount) for resource, amount in resources.items()})
    return {"apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})},
                         "annotations": {}},
            "spec": {}, "status": {"capacity": amounts, "allocatable": amounts}}


def stock_node(name: str, cards: int, labels: dict[str, str] | None = None) -> Json:
    return node(name, {GPU: cards}, {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
                                     "nvidia.com/gpu.count": str(cards), **(labels or {})})


def inventory_node(name: str, cards: list[Json], **resources: object) -> Json:
    """Each card is an inventory entry; the UUID is filled in, and the model defaults to A30."""
    result = node(name, {GPU: TENANTS_PER_CARD * len(cards), **resources})
    entries = [{"uuid": f"GPU-{name}-{index}", "model": "A30", **card}
               for index, card in enumerate(cards)]
    result["metadata"]["annotations"][INVENTORY] = json.dumps({"version": 1, "cards": entries})
    return result


def container(name: str, limits: dict[str, object]) -> Json:
    amounts = {resource: str(amount) for resource, amount in limits.items()}
    return {"name": name, "image": "pause", "resources": {"limits": amounts}}


def pod(name: str, limits: dict[str, object], annotations: dict[str, str] | None = None,
        labels: dict[str, str] | None = None, **spec: Json) -> Json:
    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "annotations": annotations or {}, "labels": labels or {}},
            "spec": {"schedulerName": "slicefit", "terminationGracePeriodSeconds": 0,
                     "containers": [container("main", limits)], **spec}}


def devices_of(bound: Json) -> dict[str, list[Json]]:
    """The pod's device record, by container."""
    record = json.loads(bound["metadata"]["annotations"][RECORD])
    return dict(record["containers"])
