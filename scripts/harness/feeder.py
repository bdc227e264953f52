"""Sends pods to a scheduler in order, as the fill protocol has them arrive."""

import threading
from collections.abc import Iterable

from . import Json
from .api import PODS, Api, is_unschedulable, node_of

STALL_SECONDS = 120


class Feeder:
    """Keeps at most `window` pods undecided, so that no scheduler sees far into the future.

    With `drop`, a refused pod is deleted and so never retried.
    """

    def __init__(self, api: Api, window: int, drop: bool) -> None:
        self.api = api
        self.window = window
        self.drop = drop
        self.undecided: set[str] = set()
        self.refused: list[str] = []
        self.changed = threading.Condition()
        threading.Thread(target=self.follow, args=[api.watch(PODS)], daemon=True).start()

    def follow(self, pods: Iterable[Json]) -> None:
        try:
            for pod in pods:
                self.note(pod)
        except OSError:
            pass  # The API server has gone, which `send` reports if it still waits.

    def note(self, pod: Json) -> None:
        name = pod["metadata"]["name"]
        if name not in self.undecided or not (node_of(pod) or is_unschedulable(pod)):
            return
        if not node_of(pod):
            self.refused.append(name)
            if self.drop:
                self.api.delete_pod(name)
        with self.changed:
            self.undecided.remove(name)
            self.changed.notify_all()

    def wait_until_at_most(self, count: int) -> None:
        with self.changed:
            if not self.changed.wait_for(lambda: len(self.undecided) <= count, STALL_SECONDS):
                raise TimeoutError(f"no decision on {sorted(self.undecided)}")

    def send(self, pods: Iterable[Json]) -> None:
        """Returns when every pod is bound or refused."""
        for pod in pods:
            self.wait_until_at_most(self.window - 1)
            with self.changed:
                self.undecided.add(pod["metadata"]["name"])
            self.api.call("POST", PODS, pod)
        self.wait_until_at_most(0)
