#!/usr/bin/env python3
"""Checks advice on Alibaba's GenAI series against their second half, and measures `advise` on a
week of 5,000 pods. Exits 1 if that takes 500 MiB. docs/benchmarks.md gives the method.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, SLICEFIT, genai  # noqa: E402
from harness.prometheus import Prometheus, Series, backfill  # noqa: E402

PODS = 5_000
DAY = 86_400
WEEK = range(20_000 * DAY, 20_007 * DAY, 300)
MOST_MIB = 500


def hold_out(folder: Path) -> None:
    backfill(folder, genai.usage_series())
    print("| Headroom | Workloads | Advised | Ran on | Overran memory | Overran compute "
          "| Cards before | Cards after |\n|---|---|---|---|---|---|---|---|")
    with Prometheus(folder) as server:
        for headroom in (0, 20, 50):
            review = genai.advise(server.url, "--holdout", "--headroom", headroom)
            later = [each["later"] for each in review["workloads"] if each["advised"]]
            cells = [f"{headroom}%", len(review["workloads"]), len(later),
                     sum(each["peak_memory_mib"] is not None for each in later),
                     sum(each["overran_memory"] for each in later),
                     sum(each["overran_compute"] for each in later),
                     int(review["cards_before"]), int(review["cards_after"])]
            print("|", " | ".join(map(str, cells)), "|")


def made_up(times: range) -> Iterator[Series]:
    draw = random.Random(1)
    noise = [draw.randrange(100) for _ in range(2 * PODS)]
    for pod in range(PODS):
        labels = {"namespace": f"n{pod % 50}", "pod": f"p{pod}", "UUID": str(pod),
                  "modelName": "A100-80GB"}
        own = list(zip(times, noise[pod:]))
        yield "DCGM_FI_DEV_GPU_UTIL", labels, ((at, each * (pod % 10) // 10) for at, each in own)
        yield "DCGM_FI_DEV_FB_USED", labels, ((at, 14 * pod + each) for at, each in own)


def measure(source: str, *arguments: str | Path) -> float:
    began = time.monotonic()
    with subprocess.Popen([SLICEFIT, "advise", "--format", "json", *arguments],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        review = json.load(child.stdout)
        mib: float = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
    hours = sum(team["held_card_hours"] for team in review["teams"])
    print(f"| {source} | {hours:.0f} | {mib:.0f} | {time.monotonic() - began:.0f} |", flush=True)
    return mib


def week(folder: Path) -> float:
    print("\n| Source | Card-hours | Peak MiB | Seconds |\n|---|---|---|---|")
    for day in range(7):
        backfill(folder, made_up(WEEK[day * len(WEEK) // 7:(day + 1) * len(WEEK) // 7]))
    with Prometheus(folder) as server:
        most = measure("Prometheus", "--prometheus", server.url, "--until",
                       genai.time_text(WEEK[-1]), "--report", folder / "report.html")
    series = made_up(WEEK)
    with (folder / "usage.csv").open("w") as file:
        file.write("time,pod,memory_used_mib,gpu_util\n")
        for (_, labels, busy), (_, _, memory) in zip(series, series):
            file.writelines(f"{at},{labels['pod']},{mib},{percent}\n"
                            for (at, percent), (_, mib) in zip(busy, memory))
    return max(most, measure("CSV", "--csv", folder / "usage.csv", "--model", "A100-80GB"))


def main() -> int:
    subprocess.run([ROOT / "scripts/build"], check=True)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        hold_out(Path(one))
        return 0 if week(Path(other)) < MOST_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
