#!/usr/bin/env python3
"""Replays the packing benchmarks, and prints their tables. Exits 1 if a target is missed.

docs/benchmarks.md gives the methods, and says where Alibaba's trace comes from.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from harness import DATA, ROOT, SLICEFIT, Json, families, replays  # noqa: E402

PUBLISHED_TOLERANCE = 0.3
LINK_COST_POINTS = 0.5
MEMORY_LIMIT_MIB = 200
SCALE_LIMIT = 30
QUEUE_SCALE_LIMIT = 15
TIMED_RUNS = 9
FAMILY_NODES = 64
BASELINES = ("most-allocated", "first-fit", "best-fit", "fgd")

# Each benchmark prints its table, and yields every target with whether it was met.
Verdicts = Iterator[tuple[str, bool]]


def row(*cells: object) -> None:
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    row(*cells)
    print("|---" * len(cells) + "|")


def alibaba(_: Path, seeds: range) -> Verdicts:
    with (DATA / "openb/published_results.csv").open(newline="") as file:
        published = {(line["trace"], line["policy"]): float(line["alloc_at_100"])
                     for line in csv.DictReader(file)}
    header("GPU allocated at 100% load, in percent (published figures in brackets)",
           "List", "most-allocated", "best-fit", "fgd", "slicefit", "Target", "Ceiling")
    for name, target in replays.ALIBABA_TARGETS.items():
        study = replays.alibaba(name, "most-allocated,best-fit,fgd,slicefit", len(seeds), seeds[0])
        mean = {each["policy"]: each["allocated_percent_at_full_load"] for each in study["results"]}
        spread = study["slicefit"]["spread"].get("allocated_percent_at_full_load", {})
        theirs = {"best-fit": published[name, "BestFit"], "fgd": published[name, "FGD"]}
        row(name, mean["most-allocated"],
            *(f"{mean[policy]:.2f} ({figure:.2f})" for policy, figure in theirs.items()),
            f"{mean['slicefit']:.2f} ± {spread.get('deviation', 0):.2f}", target,
            study["ceiling_percent"])
        yield f"{name}: slicefit at {target} or more", mean["slicefit"] >= target
        for policy, figure in theirs.items():
            yield f"{name}: {policy} as published", abs(mean[policy] -
                                                        figure) <= PUBLISHED_TOLERANCE


def against_best(runs: list[Json], key: str, sign: int) -> tuple[str, bool]:
    """slicefit's mean and the best baseline's, and whether it is behind by at most the larger of
    their standard deviations. `sign` is 1 if more is better."""
    values = {each["policy"]: [float(run[each["policy"]][key]) for run in runs]
              for each in runs[0]["results"]}
    ours = values.pop("slicefit")
    best = max(values.values(), key=lambda each: sign * statistics.mean(each))
    spread = max(statistics.stdev(ours), statistics.stdev(best)) if len(runs) > 1 else 0
    mine, theirs, digits = statistics.mean(ours), statistics.mean(best), 2 if sign > 0 else 0
    return (f"{mine:.{digits}f} ({theirs:.{digits}f} ± {spread:.{digits}f})",
            sign * (theirs - mine) <= spread)


def sizes(folder: Path, seeds: range) -> Verdicts:
    writers: dict[str, Callable[[int], Path]] = {
        name: partial(families.write, folder, mix, FAMILY_NODES)
        for name, mix in families.FAMILIES.items()}
    for workload, nodes in (("mixed", 16), ("mixed", 64), ("mig", 64)):
        writers[f"`{workload}`, {nodes} nodes"] = partial(
            replays.generate, folder, "--workload", workload, "--node-count", nodes, "--seed")
    header("Families of sizes: slicefit (the best baseline ± the seeds' spread)", "Family",
           "Ceiling", "fgd", "Allocated, fill", "Cards needed, fill", "Allocated, churn",
           "Cards needed, churn")
    distances: dict[str, list[float]] = {"fgd": [], "slicefit": []}
    full = "allocated_percent_at_full_load"
    for name, write in writers.items():
        for_mig = [] if name in families.FAMILIES else ["mfi"]
        policies = ",".join([*BASELINES, *for_mig, "slicefit"])
        fills, churns = [], []
        for seed in seeds:
            common = [*replays.trace(write(seed)), "--policy", policies]
            fills.append(replays.replay(*common, "--load", 1, "--seed", seed))
            churns.append(replays.replay(*common, "--mode", "churn", "--warm-up", 0.2))
        cells = [against_best(fills, full, 1), against_best(fills, "cards_needed", -1),
                 against_best(churns, "allocated_percent", 1),
                 against_best(churns, "cards_needed", -1)]
        row(name, statistics.mean(float(run["ceiling_percent"]) for run in fills),
            statistics.mean(float(run["fgd"][full]) for run in fills), *(text for text, _ in cells))
        for policy, each in distances.items():
            each += (max(0, run["ceiling_percent"] - run[policy][full]) for run in fills)
        yield f"{name}: not behind", all(is_level for _, is_level in cells)
    fgd, ours = (statistics.mean(each) for each in distances.values())
    print(f"\nMean distance to the ceiling: slicefit {ours:.2f}, fgd {fgd:.2f}")
    yield "half of fgd's distance to the ceiling", ours <= fgd / 2


def freeing(_: Path, seeds: range) -> Verdicts:
    header("Emptying nodes, with half the default list's pods removed", "Asked for", "Nodes freed",
           "Bound on nodes", "Moves", "Bound on moves")
    for wanted in (100, 300, 10_000):
        result = replays.replay(
            "--nodes", replays.ALIBABA_NODES, "--pods", replays.alibaba_pods("default"), "--seed",
            seeds[0], "--seeds", len(seeds), "--remove", 0.5, "--free-nodes", wanted,
            "--no-cards-needed")["slicefit"]
        row(wanted, *(float(result[key]) for key in (
            "nodes_freed", "most_nodes_freed", "moves_to_free_nodes", "least_moves_to_free_nodes")))
        yield (f"{wanted} nodes: within the bound",
               result["nodes_freed"] <= result["most_nodes_freed"])


def mig(folder: Path, seeds: range) -> Verdicts:
    header("MIG under churn: loss, in percent", "Mix", "best-fit", "mfi", "slicefit",
           "Repack floor", "slicefit with hints", "slicefit with moves")
    losses = []
    for mix in replays.MIG_MIXES:
        losses.append(replays.mig_losses(folder, mix, seeds)
                      | {"hints": replays.mig_loss_with_hints(folder, mix, seeds),
                         "moves": replays.mig_loss_with_moves(folder, mix, seeds)})
        row(mix, *losses[-1].values())
    for ours, target in (("slicefit", replays.MIG_AGES_TARGET), ("hints", replays.MIG_HINTS_TARGET),
                         ("moves", replays.MIG_MOVES_TARGET)):
        ratio = replays.above_floor(losses, ours)
        print(f"\nLoss above the floor, against the better baseline ({ours}): {ratio:.3f}")
        yield f"MIG, {ours}: at most {target} above the floor", ratio <= target


def layouts(folder: Path, seeds: range) -> Verdicts:
    header("Static layouts from `layout`: loss on the held-out part, in percent",
           "Mix", "Mean", "Worst seed")
    for mix in replays.MIG_MIXES:
        losses = [replays.report("layout", *replays.trace(replays.mig_trace(folder, mix, seed)))
                  ["after"]["loss_percent"] for seed in seeds]
        row(mix, statistics.mean(losses), max(losses))
        yield f"{mix}: static layouts", statistics.mean(losses) <= replays.LAYOUT_TARGET_PERCENT


def links(folder: Path, seeds: range) -> Verdicts:
    header("Whole cards under churn", "Links", "Policy", "Worst link, GB/s", "All on NVLink, %",
           "Allocated, %")
    for topology in ("dgx1", "bridged"):
        runs = [replays.training(folder, topology, "churn", seed, "best-fit,slicefit")
                for seed in seeds]
        blind, ours = ([statistics.mean(float(run[policy][key]) for run in runs)
                        for key in ("bottleneck_gb_per_s", "nvlink_percent", "allocated_percent")]
                       for policy in ("best-fit", "slicefit"))
        row(topology, "best-fit", *blind)
        row(topology, "slicefit", *ours)
        yield f"{topology}: more bandwidth", ours[0] > blind[0]
        yield f"{topology}: at little cost", blind[2] - ours[2] < LINK_COST_POINTS


def queues(folder: Path, seeds: range) -> Verdicts:
    header("Whole cards in a queue: mean wait, in seconds", "Policy", "8-card pods", "All pods")
    policies = ("spread", "most-allocated", "slicefit")
    runs = [
        replays.training(folder, "nvswitch", "queue", seed, ",".join(policies)) for seed in seeds
    ]
    waits = {policy: statistics.mean(float(run[policy]["by_size"]["8 cards"]["mean_wait_seconds"])
                                     for run in runs) for policy in policies}
    for policy, wait in waits.items():
        row(policy, wait, statistics.mean(float(run[policy]["mean_wait_seconds"]) for run in runs))
    yield "8-card pods wait less", waits["slicefit"] < waits["most-allocated"]


def cost_of(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and peak MiB of one replay."""
    child = subprocess.Popen([SLICEFIT, "replay", *arguments],
                             stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"replay failed with the wait status {status}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed(folder: Path, _: range) -> Verdicts:
    title, *nodes = replays.ALIBABA_NODES.read_text().splitlines()
    tenfold = folder / "tenfold.csv"
    tenfold.write_text("\n".join(
        [title, *(f"{copy}-{node}" for copy in range(10) for node in nodes)]))
    cases = {"fgd": (replays.ALIBABA_NODES, "fgd"), "slicefit": (replays.ALIBABA_NODES, "slicefit"),
             "slicefit, ten times the nodes and pods": (tenfold, "slicefit")}
    # In turns, so that a busy spell on the machine falls on all of them.
    rounds = [[cost_of("--nodes", nodes, "--pods", replays.alibaba_pods("default"), "--load", "1.3",
                       "--policy", policy) for nodes, policy in cases.values()]
              for _ in range(TIMED_RUNS)]
    header(f"Replaying the default list to 130% load: median of {TIMED_RUNS} runs",
           "Policy", "CPU seconds", "Peak MiB")
    fgd, ours, large = ([statistics.median(values) for values in zip(*runs)]
                        for runs in zip(*rounds))
    for name, cost in zip(cases, (fgd, ours, large)):
        row(name, *cost)
    yield "no slower than fgd", ours[0] <= fgd[0]
    yield f"under {MEMORY_LIMIT_MIB} MiB", ours[1] < MEMORY_LIMIT_MIB
    yield f"ten times the size in {SCALE_LIMIT} times the time", large[0] <= SCALE_LIMIT * ours[0]


def overload(folder: Path, seeds: range) -> Verdicts:
    header("An overloaded queue: CPU seconds, the median of 3 runs", "Workload",
           "64 nodes, 5,000 pods", "640 nodes, 50,000 pods", "Ratio")
    for workload in ("training", "mixed", "fractional", "mig"):
        traces = [replays.generate(folder / str(times), "--workload", workload, "--load", 1.3,
                                   "--node-count", 64 * times, "--pod-count", 5000 * times,
                                   "--seed", seeds[0]) for times in (1, 10)]
        rounds = [[cost_of(*map(str, replays.trace(each)), "--mode", "queue", "--policy",
                           "slicefit", "--no-cards-needed")[0] for each in traces]
                  for _ in range(3)]
        small, large = (statistics.median(each[at] for each in rounds) for at in (0, 1))
        row(workload, small, large, large / small)
        yield f"{workload}: {QUEUE_SCALE_LIMIT} times the CPU", large <= QUEUE_SCALE_LIMIT * small


BENCHMARKS: dict[str, Callable[[Path, range], Verdicts]] = {
    each.__name__: each
    for each in (alibaba, sizes, freeing, mig, layouts, links, queues, speed, overload)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"run only these of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--seeds", type=int, default=6, help="how many; the default is 6")
    parser.add_argument("--seed", type=int, default=1, help="the first one")
    options = parser.parse_args()
    names = options.names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark {unknown.pop()}")
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    if {"alibaba", "freeing", "speed"} & set(names) and not replays.ALIBABA_NODES.is_file():
        parser.error(
            f"{replays.ALIBABA_NODES} is missing; set SLICEFIT_DATA, or name other benchmarks")
    subprocess.run([ROOT / "scripts/build"], check=True)
    seeds = range(options.seed, options.seed + options.seeds)
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [verdict for name in names for verdict in BENCHMARKS[name](Path(folder), seeds)]
    missed = [target for target, met in verdicts if not met]
    print(f"\n{len(verdicts) - len(missed)} of {len(verdicts)} targets met.",
          *(f"Missed: {target}" for target in missed), sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
