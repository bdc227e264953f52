"""A running `slicefit serve`, and its HTTP interface."""

import http.client
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import SLICEFIT, Json
from .process import Process, free_port


def slicefit(*arguments: str | Path) -> str:
    return subprocess.check_output([SLICEFIT, *arguments], text=True)


class Extender:
    def __init__(self, folder: Path, arguments: Sequence[str | Path], port: int = 0,
                 launcher: Sequence[str] = ()) -> None:
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command: list[str | Path] = [
            *launcher, SLICEFIT, "serve", "--listen", f"127.0.0.1:{self.port}", *arguments]
        self.log = folder / f"slicefit-{self.port}.log"
        self.start()

    def start(self) -> None:
        self.process = Process(self.command, self.log)
        self.process.wait_until("slicefit to listen", lambda: self.request("GET", "/healthz"))

    def wait_until_ready(self) -> None:
        self.process.wait_until("slicefit to read the cluster",
                                lambda: self.request("GET", "/readyz")[0] == 200)

    def request(self, method: str, path: str, body: Json = None,
                headers: dict[str, str] | None = None) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def call(self, path: str, body: Json = None) -> Json:
        status, text = (self.request("GET", path) if body is None
                        else self.request("POST", path, json.dumps(body).encode()))
        if status != 200:
            raise OSError(f"{path}: {status} {text}")
        return json.loads(text)

    def filter(self, pod: Json, nodes: list[str]) -> Json:
        return self.call("/filter", {"Pod": pod, "NodeNames": nodes})

    def bind(self, pod: Json, node: str) -> str:
        """Gives the error, which is empty on success."""
        names = pod["metadata"]
        return str(self.call("/bind", {"PodName": names["name"], "PodNamespace": "default",
                                       "PodUID": names.get("uid", ""), "Node": node})["Error"])

    def status(self) -> Json:
        return self.call("/v1/status")
