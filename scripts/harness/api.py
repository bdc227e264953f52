"""A small client for kube-apiserver."""

import contextlib
import http.client
import json
import select
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from . import Json

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"


class ApiError(OSError):
    pass


class Api:
    def __init__(self, port: int, ca: Path, token: str, address: str = "127.0.0.1") -> None:
        self.address = address
        self.port = port
        self.ca = ca
        self.headers = {"Authorization": f"Bearer {token}"}
        self.kept: dict[int, http.client.HTTPSConnection] = {}

    def connect(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.ca)
        return http.client.HTTPSConnection(self.address, self.port, context=context)

    def call(self, method: str, path: str, body: Json = None) -> Json:
        thread = threading.get_ident()
        connection = self.kept.pop(thread, None) or self.connect()
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # The server has ended it for being idle.
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, None if body is None else json.dumps(body).encode(),
                           {**self.headers, "Content-Type": kind})
        response = connection.getresponse()
        text = response.read().decode()
        self.kept[thread] = connection
        if response.status >= 300:
            raise ApiError(f"{method} {path}: {response.status} {text}")
        return json.loads(text) if text.startswith("{") else text

    def items(self, path: str) -> list[Json]:
        found: list[Json] = []
        token = ""
        while True:
            page = self.call("GET", f"{path}?limit=500&continue={quote(token)}")
            found += page["items"]
            if not (token := page["metadata"].get("continue", "")):
                return found

    def watch(self, path: str, query: str = "") -> Iterator[Json]:
        """The objects that change from now on. The server may end a watch that falls behind."""
        def follow(version: str) -> Iterator[Json]:
            while True:
                with contextlib.closing(self.connect()) as connection:
                    url = f"{path}?watch=true&resourceVersion={version}&{query}"
                    connection.request("GET", url, headers=self.headers)
                    for line in connection.getresponse():
                        changed = json.loads(line)["object"]
                        version = changed["metadata"]["resourceVersion"]
                        yield changed

        return follow(self.call("GET", f"{path}?limit=1")["metadata"]["resourceVersion"])

    def delete_pod(self, name: str, grace_seconds: int = 0) -> None:
        self.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds={grace_seconds}")

    def close(self) -> None:
        for connection in self.kept.values():
            connection.close()
        self.kept.clear()


def node_of(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def refusal_of(pod: Json) -> str:
    """What `kubectl describe` shows of a pod that the scheduler has given up on for now."""
    for condition in pod["status"].get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return str(condition["message"])
    return ""


def is_unschedulable(pod: Json) -> bool:
    return any(condition.get("reason") == "Unschedulable"
               for condition in pod["status"].get("conditions", []))
