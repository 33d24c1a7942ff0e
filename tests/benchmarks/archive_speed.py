"""`inspect` on an experiment packed as .tar.gz, at three sizes, beside decompressing it once.

Run from the repository's root: python tests/benchmarks/archive_speed.py
"""

import gzip
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

TRIAL = min((Path(__file__).resolve().parents[1] / "experiments" / "ray2.61-ppo-grid").glob("PPO*"))


def main():
    print("| trials | archive | inspect | gzip alone |\n| --- | --- | --- | --- |")
    for trials in (10, 40, 160):
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "run.tar.gz")
            with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
                for number in reversed(range(trials)):  # tar packs in the file system's order, not by name
                    tar.add(TRIAL, f"run/PPO_CartPole-v1_5eca9_{number:05}_{number}")
            started = time.perf_counter()
            command = [sys.executable, "-m", "rlmodel_studio", "inspect", archive]
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            inspected = time.perf_counter()
            with gzip.open(archive) as stream, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
            times = f"{inspected - started:.1f} s | {time.perf_counter() - inspected:.1f} s"
            print(f"| {trials} | {archive.stat().st_size / 1e6:.0f} MB | {times} |", flush=True)


if __name__ == "__main__":
    main()
