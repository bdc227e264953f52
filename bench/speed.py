#!/usr/bin/env python3
"""Times filter plus prioritize on part-filled nodes, beside an echo server on the same library.

Exits 1 past 2 times the echo's median or 10 times its p99. docs/benchmarks.md gives the method.
"""

import argparse
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, Json, work  # noqa: E402
from harness.extender import Extender  # noqa: E402
from harness.process import Process, free_port, wait_for  # noqa: E402

FILL_PER_NODE = 5
WARM_UP = 200


class Wire:
    """As little of a client as will do, since its time counts for both servers."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.buffer = bytearray(4 << 20)
        self.seconds = 0.0

    def post(self, path: str, body: bytes) -> bytes:
        request = (b"POST %s HTTP/1.1\r\nContent-Type: application/json\r\n"
                   b"Content-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body))
        view = memoryview(self.buffer)
        began = time.perf_counter()
        self.socket.sendall(request)
        got = self.socket.recv_into(view)
        start = self.buffer.index(b"\r\n\r\n", 0, got) + 4
        end = start + int(self.buffer[:start].split(b"Content-Length: ")[1].split()[0])
        while got < end:
            got += self.socket.recv_into(view[got:])
        self.seconds += time.perf_counter() - began
        return bytes(view[start:end])

    def bind(self, pod: Json, node: str) -> None:
        self.post("/bind", json.dumps({"PodName": pod["metadata"]["name"], "Node": node}).encode())


def call(pod: Json, names: list[str]) -> bytes:
    return json.dumps({"Pod": pod, "NodeNames": names}, separators=(",", ":")).encode()


def measure(ours: Wire, echo: Wire, names: list[str], pods: int) -> list[tuple[float, float]]:
    draw = random.Random(1)
    for index in range(FILL_PER_NODE * len(names)):
        pod, node = work.pod(f"fill-{index}", draw), draw.choice(names)
        if json.loads(ours.post("/filter", call(pod, [node])))["NodeNames"]:
            ours.bind(pod, node)
    times: list[tuple[float, float]] = []
    for index in range(WARM_UP + pods):
        pod = work.pod(f"pod-{index}", draw)
        # The scheduler's own filters run in parallel, and pass nodes on in no fixed order.
        draw.shuffle(names)
        ours.seconds = echo.seconds = 0.0
        bodies = [call(pod, names)]
        bodies.append(call(pod, json.loads(ours.post("/filter", bodies[0]))["NodeNames"]))
        ranked = ours.post("/prioritize", bodies[1])
        for body in bodies:
            echo.post("/", body)
        times.append((1000 * ours.seconds, 1000 * echo.seconds))
        if best := ranked[:100].split(b'"')[3:4]:
            ours.bind(pod, best[0].decode())
    return times[WARM_UP:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5_000)
    parser.add_argument("--pods", type=int, default=5_000)
    args = parser.parse_args()
    subprocess.run([ROOT / "scripts/build", "bench-echo"], check=True)
    names, port = work.node_names(args.nodes), free_port()
    with tempfile.TemporaryDirectory() as name:
        nodes = Path(name, "nodes.csv")
        nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\n"
                         + "".join(f"{each},64000,524288,8,A100-80GB\n" for each in names))
        echo = Process([ROOT / "build/bench-echo", str(port)], Path(name, "echo.log"))
        extender = Extender(Path(name), ["--nodes", nodes])
        ours, theirs = zip(*measure(Wire(extender.port), wait_for("echo", lambda: Wire(port)),
                                    names, args.pods))
        for process in (echo, extender.process):
            process.kill()

    print("| | slicefit, ms | Echo, ms | Ratio |\n|---|---|---|---|")
    met = True
    for label, percentile, most in (("Median", 50, 2), ("p99", 99, 10)):
        one, other = (statistics.quantiles(each, n=100)[percentile - 1] for each in (ours, theirs))
        print(f"| {label} | {one:.2f} | {other:.2f} | {one / other:.1f} |")
        met &= one <= most * other
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
