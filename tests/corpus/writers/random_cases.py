"""Writes random cases with the installed Ray, for the differential test in tests/differential.

Usage: random_cases.py OUTPUT_FOLDER old|new FIRST_SEED COUNT [FRAMEWORK...]

Each seed gets a folder with its recipe in case.json. If Ray trains it, the folder also holds the checkpoint, and what
each agent's `env.step` received; if not, case.json has Ray's error as `rejected`. No Ray cluster is started.
"""

import importlib
import json
import os
import signal
import sys
import traceback
import warnings

import numpy as np
import ray
from old_stack import allow_numpy_sizes, give_up, single_process
from old_stack_envs import RAY
from random_recipes import draw_recipe
from ray.rllib.utils.filter import RunningStat

SECONDS_PER_CASE = 120


def hold_filters():
    RunningStat.push = lambda *_: None


def write_case(writer, recipe, folder):
    facts = {"ray": ray.__version__, "recipe": recipe}
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS_PER_CASE)
    try:
        episodes = writer.write(recipe, os.path.join(folder, "checkpoint"), hold_filters)
        os.makedirs(os.path.join(folder, "expected"))
        for agent, arrays in episodes.items():
            np.savez(os.path.join(folder, "expected", agent + ".npz"), **arrays)
    except Exception:
        facts["rejected"] = traceback.format_exc()
    with open(os.path.join(folder, "case.json"), "w") as file:
        json.dump(facts, file)


def main(output, stack, first_seed, count, *frameworks):
    warnings.filterwarnings("ignore")
    writer = importlib.import_module(f"random_{stack}_stack")
    importlib.import_module("ray.rllib.algorithms.ppo" if RAY >= (2, 0) else "ray.rllib.agents.ppo")
    if sys.modules.get("torch") and hasattr(sys.modules["torch"], "compile"):
        importlib.import_module("torch._dynamo")  # every optimizer imports it, which takes seconds
    single_process()
    allow_numpy_sizes()
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        folder = os.path.join(os.path.abspath(output), f"ray{RAY[0]}.{RAY[1]}-{stack}-{seed}")
        os.makedirs(folder)
        # A process for each case, since eager mode, registries and held filters outlast a trainer.
        child = os.fork()
        if not child:
            write_case(writer, draw_recipe(RAY, stack, seed, frameworks or ["torch"]), folder)
            os._exit(0)
        os.waitpid(child, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
