"""The cards that the fake NVML shows. tests/fake_nvml/state.hpp describes its file."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path

from . import SLICEFIT, Json

# The fake library, the fake MPS control program and the stand-in for NVIDIA's plugin.
FAKES = SLICEFIT.parent / "tests" / "fake_nvml"


class FakeGpus:
    def __init__(self, folder: Path, plain: int, mig: int = 0) -> None:
        """A100s behind an NVSwitch, those in MIG mode last."""
        folder.mkdir(exist_ok=True)
        self.path = folder / "gpus.json"
        self.path.write_text(json.dumps({"cards": [
            {"uuid": f"GPU-{index}", "mig": index >= plain, "switchLinks": 12, "instances": []}
            for index in range(plain + mig)]}))
        self.env = {"FAKE_NVML": str(self.path), "LD_LIBRARY_PATH": str(FAKES),
                    "PATH": os.pathsep.join([str(FAKES), os.defpath])}
        self.env |= {key: value for key, value in os.environ.items() if key.endswith("SAN_OPTIONS")}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with open(f"{self.path}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def state(self) -> Json:
        with self.locked():
            return json.loads(self.path.read_text())

    @contextlib.contextmanager
    def changed(self) -> Iterator[Json]:
        with self.locked():
            state = json.loads(self.path.read_text())
            yield state
            draft = self.path.with_suffix(".new")
            draft.write_text(json.dumps(state))
            draft.replace(self.path)

    def instances(self) -> dict[tuple[str, str, int], str]:
        """Each MIG instance's UUID, by card, profile and start."""
        return {(card["uuid"], each["profile"], each["start"]): each.get("uuid", "")
                for card in self.state()["cards"] for each in card["instances"]}

    def exclusive(self) -> set[str]:
        return {card["uuid"] for card in self.state()["cards"] if card.get("exclusive")}
