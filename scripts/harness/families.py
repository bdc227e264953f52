"""Made-up workloads with many different mixes of sizes, on nodes of eight cards."""

import math
import random
from collections.abc import Iterable
from pathlib import Path

# By size, in thousandths of a card: how often it is asked for.
Mix = dict[int, float]

PODS = 6_000
MEAN_LIFE_SECONDS = 3_600
LOAD = 0.9


def evenly(sizes: Iterable[int]) -> Mix:
    return dict.fromkeys(sizes, 1.0)


def bell(mean: int, deviation: int) -> Mix:
    return {size: math.exp(-((size - mean) / deviation) ** 2 / 2) for size in range(20, 1000, 20)}


def with_cards(shares: Mix, cards: Mix) -> Mix:
    """`cards` gives the part of all pods that ask for each count of whole cards."""
    scale = (1 - sum(cards.values())) / sum(shares.values())
    return ({size: weight * scale for size, weight in shares.items()}
            | {1000 * count: part for count, part in cards.items()})


def drawn(count: int, seed: int) -> Mix:
    dice = random.Random(seed)
    return {size: dice.uniform(0.2, 1) for size in dice.sample(range(50, 900, 10), count)}


FAMILIES: dict[str, Mix] = {
    "any size": evenly(range(10, 1000, 10)),
    "up to a half": evenly(range(50, 501, 10)),
    "a quarter to a half": evenly(range(250, 501, 10)),
    "0.2 to 0.7": evenly(range(200, 701, 10)),
    "0.3 to 0.9": evenly(range(300, 901, 50)),
    "around a third": bell(330, 80),
    "around a half": bell(500, 150),
    "small and large": evenly([*range(100, 251, 50), *range(600, 901, 100)]),
    "mostly small": {size: 1 / size for size in range(50, 951, 50)},
    "halves, quarters, eighths": evenly([125, 250, 500]),
    "0.3 and 0.4": {300: 2, 400: 1},
    "0.2, 0.3 and 0.4": evenly([200, 300, 400]),
    "just over a fraction": evenly([150, 210, 260, 340, 510]),
    "LLMs on 80 GB": {100: 3, 200: 5, 230: 4, 350: 3, 430: 2, 550: 2, 850: 1},
    **{f"{count} drawn sizes, {letter}": drawn(count, 100 * count + seed)
       for count in (3, 5, 8) for seed, letter in enumerate("ab")},
    "shares and whole cards": with_cards(evenly(range(100, 801, 100)), {1: 0.4}),
    "shares and pairs": with_cards(evenly(range(250, 501, 50)), {1: 0.2, 2: 0.1}),
    "shares and whole nodes": with_cards(bell(400, 200), {1: 0.2, 2: 0.05, 4: 0.03, 8: 0.02}),
    "whole cards only": {1000: 5, 2000: 2.5, 3000: 0.5, 4000: 1.5, 8000: 1},
}


def write(folder: Path, mix: Mix, nodes: int, seed: int) -> Path:
    """Pods ask for 3, 6 or 9 of a card's 12 CPUs. They come at random, and keep LOAD asked for."""
    dice = random.Random(seed)
    mean_cards = sum(size * weight for size, weight in mix.items()) / sum(mix.values()) / 1000
    rate = LOAD * 8 * nodes / mean_cards / MEAN_LIFE_SECONDS
    rows = ["name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time"]
    now = 0.0
    for index, size in enumerate(dice.choices(list(mix), list(mix.values()), k=PODS)):
        now += dice.expovariate(rate)
        cpu_milli = size * dice.choice((3, 6, 9))
        life = MEAN_LIFE_SECONDS * dice.lognormvariate(-0.72, 1.2)
        rows.append(f"pod-{index},{cpu_milli},{4 * cpu_milli // 1000 * 1024},"
                    f"{max(1, size // 1000)},{min(size, 1000)},{now:.3f},{now + life:.3f}")
    folder.mkdir(exist_ok=True)
    (folder / "pods.csv").write_text("\n".join(rows) + "\n")
    (folder / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu,model\n" + "".join(
        f"node-{index},96000,786432,8,A100-80GB\n" for index in range(nodes)))
    return folder
