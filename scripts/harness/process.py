"""Child processes that are logged to a file and never outlive their parent."""

import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
LIBC = ctypes.CDLL(None)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(what: str, probe: Callable[[], T], seconds: float = 60, pause: float = 0.05) -> T:
    """Gives the first true result of `probe`. A refused connection counts as a false one."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if result := probe():
                return result
        except OSError:
            pass
        time.sleep(pause)
    raise TimeoutError(f"waited {seconds} s for {what}")


class Process:
    def __init__(self, command: Sequence[str | Path], log: Path,
                 env: dict[str, str] | None = None) -> None:
        self.command = command
        self.log = log
        self.env = env
        self.child: subprocess.Popen[bytes]
        self.start()

    def start(self) -> None:
        """Starts it again after it has ended. The log is kept."""
        with self.log.open("ab") as output:
            self.child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.env,
                start_new_session=True,
                preexec_fn=lambda: LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL))

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, what: str, probe: Callable[[], object]) -> None:
        def probe_while_alive() -> object:
            if self.child.poll() is not None:
                raise RuntimeError(f"gave up waiting for {what}:\n{self.output()[-3000:]}")
            return probe()

        wait_for(what, probe_while_alive, 120)

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        """With that of the programs that it has run."""
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def terminate(self) -> int:
        self.child.terminate()
        return self.child.wait(30)
