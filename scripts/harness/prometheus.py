"""A real Prometheus on loopback, with its past filled in by promtool."""

import json
import ssl
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from . import Json
from .process import Process, free_port
from .programs import require

# A metric's name, its labels, and its samples as times and values, earliest first.
Series = tuple[str, dict[str, str], Iterable[tuple[int, float]]]


def backfill(folder: Path, series: Iterable[Series]) -> None:
    """May be called again with later samples."""
    path = folder / "series.txt"
    with path.open("w") as file:
        for name, labels, samples in series:
            pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items())
            file.writelines(f"{name}{{{pairs}}} {value} {time}\n" for time, value in samples)
        file.write("# EOF\n")
    subprocess.run([require("promtool"), "tsdb", "create-blocks-from", "openmetrics",
                    "--max-block-duration=54h", path, folder / "data"],
                   check=True, capture_output=True)
    path.unlink()


class Prometheus:
    """With `tls`, the files of a certificate and its key, it serves HTTPS."""

    def __init__(self, folder: Path, config: Json = None, flags: Sequence[str] = (),
                 tls: tuple[Path, Path] | None = None) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"{'https' if tls else 'http'}://{address}"
        (folder / "prometheus.yaml").write_text(json.dumps(config or {}))
        web = {"tls_server_config": {"cert_file": str(tls[0]), "key_file": str(tls[1])}
               } if tls else {}
        (folder / "web.yaml").write_text(json.dumps(web))
        self.process = Process([
            require("prometheus"), f"--config.file={folder}/prometheus.yaml",
            f"--web.config.file={folder}/web.yaml", f"--storage.tsdb.path={folder}/data",
            "--storage.tsdb.retention.time=20y", f"--web.listen-address={address}", *flags
        ], folder / "prometheus.log")
        context = ssl.create_default_context(cafile=tls[0] if tls else None)
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
        self.process.wait_until("Prometheus", lambda: self.get("/-/ready"))

    def get(self, path: str) -> bytes:
        with self.opener.open(self.url + path) as response:
            return bytes(response.read())

    def __enter__(self) -> "Prometheus":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
