#!/usr/bin/env python3
"""Sends input past each stated limit to a slicefit under a memory cap, and times the refusal.

Exits 1 if one is not refused as the docs say, or takes over 2 s. docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import gzip
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, SLICEFIT, objects  # noqa: E402
from harness.extender import Extender  # noqa: E402

MIB = 1 << 20
MOST_SECONDS = 2
NODES = ROOT / "config/nodes.csv"
POD = objects.pod("a", {objects.GPU: 1})
POST = b"POST /filter HTTP/1.1\r\n"

# What is sent, and how: the function gives true if it was refused in the right way.
Case = tuple[str, Callable[[], bool]]


def server_cases(extender: Extender) -> list[Case]:
    def connect() -> socket.socket:
        return socket.create_connection(("127.0.0.1", extender.port), 20)

    def post(status: int, body: object, **headers: str) -> bool:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = extender.request("POST", "/filter", body, named)
        return answer[0] == status and "limit" in answer[1]

    def long_head() -> bool:
        with connect() as client:
            client.sendall(POST + b"A: b\r\n" * 4_000)
            return b" 431 " in client.recv(100)

    def crowd(count: int, sent: bytes, rest: bytes, answer: bytes) -> bool:
        """One of them gets `answer`, and meanwhile the scheduler is served."""
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(connect()) for _ in range(count)]
            for client in clients:
                client.sendall(sent)
            served = extender.filter(POD, ["h100"])["NodeNames"] == ["h100"]
            last = clients[-1 if rest else 0]
            last.sendall(rest)
            status = last.recv(12)[-3:]
        return bool(served and status == answer)

    block = b" " * MIB
    large = POST + b"Content-Length: %d\r\n\r\n%s" % (60 * MIB + 1, block * 60)
    names = json.dumps({"Pod": POD, "NodeNames": ["n"] * 100_001}).encode()
    return [("A body of 100 MiB", partial(post, 413, block * 100)),
            ("The same, chunked", partial(post, 413, iter([block] * 100))),
            ("200 MiB, gzipped", partial(post, 413, gzip.compress(block * 200),
                                         Content_Encoding="gzip")),
            ("JSON nested 60 million deep", partial(post, 400, b"[" * 60 * MIB)),
            ("JSON of 30 million values", partial(post, 400, b"[" + b"0," * 30 * MIB + b"0]")),
            ("100,001 nodes", partial(post, 400, names)),
            ("4,000 headers", long_head),
            ("8 bodies of 60 MiB at once", partial(crowd, 8, large, b" ", b"503")),
            ("900 idle connections", partial(crowd, 900, b"", b"", b""))]


def file_cases(folder: Path, cap: list[str]) -> list[Case]:
    def run(path: Path, *arguments: str | Path) -> bool:
        result = subprocess.run([*cap, SLICEFIT, *arguments, path], capture_output=True, text=True,
                                check=False)
        return result.returncode == 2 and path.name in result.stderr

    def written(name: str, text: str, size: int = 0) -> Path:
        with (folder / name).open("w") as file:
            file.write(text)
            file.truncate(size or len(text))
        return folder / name

    huge = written("huge", "", 4096 * MIB)
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"
    replay: list[str | Path] = ["replay", "--nodes", NODES, "--pods"]
    size = ["size", "--context", "1", "--concurrency", "1", "--model"]
    return [("A trace of 4 GiB", partial(run, huge, *replay)),
            ("A cell of 100 MiB",
             partial(run, written("cell", f"{header}\n{'a' * 100 * MIB}"), *replay)),
            ("50 million columns",
             partial(run, written("wide", header + ",a" * 50 * MIB), *replay)),
            ("A link matrix of 4 GiB", partial(run, huge, "topology")),
            ("Settings of 4 GiB", partial(run, huge, "check-config")),
            ("Settings nested a million deep",
             partial(run, written("deep", "teams: " + "[" * 1_000_000), "check-config")),
            ("A model's config of 4 GiB", partial(run, huge, *size)),
            ("The same, a million deep", partial(run, written("model", "[" * 1_000_000), *size))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap-mib", type=int, default=1024, help="of address space")
    cap = ["prlimit", f"--as={parser.parse_args().cap_mib * MIB}"]
    subprocess.run([ROOT / "scripts/build"], check=True)
    met = True
    with tempfile.TemporaryDirectory() as name:
        extender = Extender(Path(name), ["--nodes", NODES], launcher=cap)
        print("| Input | Refused in, s |\n|---|---|")
        for label, attempt in server_cases(extender) + file_cases(Path(name), cap):
            began = time.monotonic()
            try:
                refused = attempt()
            except OSError:
                refused = False
            seconds = time.monotonic() - began
            print(f"| {label} | {f'{seconds:.2f}' if refused else 'NOT AS STATED'} |", flush=True)
            met &= refused and seconds <= MOST_SECONDS
        print(f"\nThe server's peak was {extender.process.peak_memory_mib():.0f} MiB.")
        extender.process.kill()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
