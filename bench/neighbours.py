#!/usr/bin/env python3
"""Injects slowdowns into Alibaba's latency series, and counts what `neighbours` finds in them.

Exits 1 if the first row misses 90% found or 5% accused. docs/benchmarks.md gives the method.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import ROOT, genai  # noqa: E402
from harness.prometheus import Prometheus, backfill  # noqa: E402

KINDS = {"stays 2 to 8 hours": (2.0, 8.0), "stays 2 hours": (2.0, 2.0), "stays 1 hour": (1.0, 1.0),
         "always there, slows while busy": None}


def measure(kind: str, seeds: range, hourly: bool) -> tuple[float, float]:
    """Prints a row, and gives the percentages found and accused."""
    runs = [genai.Incidents("run", seed, KINDS[kind]) for seed in seeds]
    ends = range(genai.end(), genai.end() - (20 * genai.HOUR if hourly else 1), -genai.HOUR)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        backfill(folder, itertools.chain.from_iterable(run.series() for run in runs))
        with Prometheus(folder) as server:
            seen = [[run.accused(server.url, folder, end) for end in ends] for run in runs]
    guilty, innocent = (sum(len(run.guilty) for run in runs),
                        sum(len(run.innocent) for run in runs))
    rates = []
    for label, looks in ((kind, 1), (f"{kind}; in any of 20 hourly looks", len(ends)))[:1 + hourly]:
        named = [set().union(*each[:looks]) for each in seen]
        found = sum(len(run.guilty & each) for run, each in zip(runs, named))
        wronged = sum(len(run.innocent & each) for run, each in zip(runs, named))
        rates.append((100 * found / guilty, 100 * wronged / innocent))
        print(f"| {label} | {rates[-1][0]:.1f}% of {guilty} | {rates[-1][1]:.1f}% of {innocent} |",
              flush=True)
    return rates[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    subprocess.run([ROOT / "scripts/build"], check=True)
    print("| The neighbour | Guilty pairs found | Innocent pairs accused |\n|---|---|---|")
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    (found, accused), *_ = [measure(kind, seeds, at == 0) for at, kind in enumerate(KINDS)]
    return 0 if found >= 90 and accused < 5 else 1


if __name__ == "__main__":
    sys.exit(main())
