"""A real Kubernetes control plane on loopback, for the cluster tests, benchmarks and demo."""

import os
from pathlib import Path
from typing import Any

Json = Any

ROOT = Path(__file__).resolve().parents[2]
SLICEFIT = Path(os.environ.get("SLICEFIT_BINARY", ROOT / "build" / "slicefit"))
# Other people's traces and captures, which the repository does not hold.
DATA = Path(os.environ.get("SLICEFIT_DATA", ROOT.parent / "shared" / "data"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "slicefit"
