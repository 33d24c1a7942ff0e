"""Times `rlmodel-studio check` beside RLlib's own validation of the same config, each in a new process.

Usage: python tests/benchmarks/check_speed.py
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "rllib" / "configs" / "samples"
FILES = ("pendulum_ppo.py", "warehouse_night_shift.py", "arcade_pair.yaml", "PPO_CartPole-v1_00000/params.json")
REPEATS = 7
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
    measure(f"RLlib: import and validate {FILES[0]}", 3, VALIDATE, SAMPLES / FILES[0])
