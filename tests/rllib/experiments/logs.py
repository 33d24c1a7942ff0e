"""Tune's logs for tests: the real ones, a reader that is not ours, and writers of small ones."""

import csv
import json
import random
import tarfile
from pathlib import Path

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
OLD, NEW = EXPERIMENTS / "ray1.13-ppo-grid", EXPERIMENTS / "ray2.61-ppo-grid"


def logged(trial, metric):
    with (trial / "progress.csv").open() as file:
        return {int(row["training_iteration"]): float(row[metric]) for row in csv.DictReader(file)}


def write_trial(folder, rows, **params):
    """A trial with these rows, numbered from 1."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = (
        json.dumps({"training_iteration": number, "timestamp": 1e9 + number} | row)
        for number, row in enumerate(rows, 1)
    )
    (folder / "result.json").write_text("".join(f"{line}\n" for line in lines))
    (folder / "params.json").write_text(json.dumps(params))
    return folder


def write_sweep(folder):
    """Three rates by three seeds. Returns the last returns, by rate."""
    luck, finals = random.Random(0), {}
    for lr, gain in ((1e-05, 2), (0.001, 10), (0.01, 6)):
        for seed in range(3):
            number, slope = sum(map(len, finals.values())), gain + luck.random()
            name = f"PPO_CartPole-v1_abcde_{number:05}_{number}_lr={lr:.4f},seed={seed}_2026-01-01_10-00-00"
            rows = [{"episode_reward_mean": slope * step} for step in range(1, 13)]
            write_trial(folder / name, rows, lr=lr, seed=seed, evaluation_config={"lr": lr})
            finals.setdefault(lr, []).append(slope * 12)
    return finals


def unpack_diagnosed(folder):
    """The real trials that tests/corpus/writers/diagnosed_trials.py trained, by `release/case`."""
    for release in ("ray1.13", "ray2.61"):
        with tarfile.open(Path(__file__).parent / "samples" / f"{release}.tar.xz") as archive:
            archive.extractall(folder / release, filter="data")
    return {log.parents[1].relative_to(folder).as_posix(): log.parent for log in folder.glob("*/*/*/result.json")}
