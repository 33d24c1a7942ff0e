"""Opens and exports RL Zoo's published agents, and plays the classic-control ones against their published returns.

Usage: published_agents.py AGENTS TABLE. AGENTS is a checkout of DLR-RM/rl-trained-agents, and TABLE the benchmark.md of
DLR-RM/rl-baselines3-zoo. A return agrees if the 99% interval of the difference of the two means holds 0.
"""

import math
import sys
import tempfile
from collections import Counter
from pathlib import Path

import rlmodel_studio as studio

CLASSIC = ("Acrobot", "CartPole", "MountainCar", "Pendulum")
EPISODES, Z_99 = 100, 2.576


def published_returns(table):
    """The mean, its deviation and the number of episodes, by algorithm and environment."""
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.read_text().splitlines())
    return {tuple(row[:2]): (float(row[2]), float(row[3]), int(row[6])) for row in rows if row[-1].isdigit()}


def agrees(evaluation, mean, deviation, episodes):
    error = math.sqrt(evaluation.std**2 / len(evaluation.returns) + deviation**2 / episodes)
    return abs(evaluation.mean - mean) <= Z_99 * error + 5e-4  # the table has three decimals


def main(agents, table):
    published, counts = published_returns(Path(table)), Counter()
    for file in sorted(Path(agents).glob("*/*/*.zip")):
        name = file.parts[-3], file.stem
        counts["agents"] += 1
        try:
            checkpoint = studio.open(file)
            counts["opened"] += 1
            counts[f"written by {'.'.join(str(checkpoint.release).split('.')[:2])}"] += 1
            with tempfile.TemporaryDirectory() as scratch:
                studio.export(checkpoint.policy(), Path(scratch, "out"), "onnx")
            counts["exported"] += 1
        except studio.StudioError as error:
            print(*name, "is refused:", error.cause, flush=True)
            continue
        if file.stem.startswith(CLASSIC):
            evaluation = studio.evaluate(checkpoint, episodes=EPISODES)
            verdict = "agrees" if agrees(evaluation, *published[name]) else "differs"
            counts[f"return {verdict}"] += 1
            print(*name, f"{evaluation.mean:.2f} ± {evaluation.std:.2f}", published[name], verdict, flush=True)
    print(*(f"{key}: {count}" for key, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
