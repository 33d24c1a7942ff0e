"""Times `rlmodel-studio check` beside RLlib's own validation of the same config, each in a new process.

Usage: python tests/benchmarks/check_speed.py
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "rllib" / "configs" / "samples"
FILES = ("pendulum_ppo.py", "warehouse_night_shift.py", "arcade_pair.yaml", "PPO_CartPole-v1_00000/params.json")
REPEATS = 7
PROJECT = {
    "train.py": """
import argparse, yaml
from ray.rllib.algorithms.ppo import PPOConfig
from envs import Maze
parser = argparse.ArgumentParser()
parser.add_argument("--side", type=int, default=42)
config = PPOConfig().environment(Maze, env_config={"side": parser.parse_args().side})
config.training(**yaml.safe_load(open("training.yaml"))).build_algo().train()
""",
    "envs.py": """
import gymnasium as gym
class Maze(gym.Env):
    def __init__(self, config):
        self.observation_space = gym.spaces.Box(0.0, 1.0, (config["side"], config["side"], 3))
        self.action_space = gym.spaces.Discrete(4)
""",
    "training.yaml": "gamma: 0.9\nlr: 0.001\n",
}
CHECK = "import sys; from rlmodel_studio.cli.main import main; main(sys.argv[1:]); assert 'ray' not in sys.modules"
VALIDATE = "import runpy, sys; runpy.run_path(sys.argv[1])['config'].validate()"


def measure(label, repeats, *arguments):
    walls, cpus = [], []
    for _ in range(repeats):
        start, before = time.perf_counter(), os.times()
        subprocess.run([sys.executable, "-c", *arguments], capture_output=True, check=True)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
    print(f"{label:<48} {statistics.median(walls):6.2f} s {statistics.median(cpus):6.2f} CPU s")


if __name__ == "__main__":
    for name in FILES:
        measure(f"check {name}", REPEATS, CHECK, "check", SAMPLES / name)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROJECT.items():
            Path(folder, name).write_text(text)
        measure("check a project, and build its CNN", REPEATS, CHECK, "check", Path(folder, "train.py"))
        for count in (2_000, 20_000):
            path = Path(folder, "keys.json")
            path.write_text(json.dumps({"run": "PPO", "config": {f"key_{number}": 1 for number in range(count)}}))
            measure(f"check {count:,} unknown keys", 3, CHECK, "check", path)
    measure(f"RLlib: import and validate {FILES[0]}", 3, VALIDATE, SAMPLES / FILES[0])
