"""Time and peak memory of opening and exporting checkpoints of 100 MB to 1 GB, beside Python's own unpickler.

Usage: python tests/benchmarks/large_checkpoint.py [--all]

It takes the 1 GB checkpoint and the formats ONNX and SavedModel; --all adds the smaller ones, NumPy and torch.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES_MB = (100, 300, 1000)
WIDTH = 2048


def write_checkpoint(folder, megabytes):
    """A dense torch policy as Ray 0.8 saves it, one pickle inside another."""
    import numpy as np

    random, sizes = np.random.default_rng(0), [4, *[WIDTH] * (1 + round(megabytes * 1e6 / (4 * WIDTH**2)))]
    layers = {f"_hidden_layers.{i}": (sizes[i + 1], sizes[i]) for i in range(len(sizes) - 1)}
    weights = {}
    for name, shape in (layers | {"_logits": (2, WIDTH), "_value_branch": (1, WIDTH)}).items():
        weights[f"{name}._model.0.weight"] = random.standard_normal(shape, np.float32) / np.float32(shape[1] ** 0.5)
        weights[f"{name}._model.0.bias"] = np.zeros(shape[0], np.float32)
    worker = pickle.dumps({"filters": {}, "state": {"default_policy": weights}}, 4)
    (folder / "checkpoint-1").write_bytes(pickle.dumps({"worker": worker}, 4))
    (folder / "params.pkl").write_bytes(pickle.dumps({"env": "CartPole-v1", "model": {"fcnet_hiddens": sizes[1:]}}))


def measure(*command):
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main(is_all):
    studio = Path(sys.executable).with_name("rlmodel-studio")
    print("| size | what | seconds | peak memory / size |\n| --- | --- | --- | --- |")
    for megabytes in SIZES_MB if is_all else SIZES_MB[-1:]:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "checkpoint-1")
            subprocess.run([sys.executable, __file__, scratch, str(megabytes)], check=True)
            commands = {
                "pickle.load": [
                    sys.executable,
                    "-c",
                    f"import pickle; pickle.loads(pickle.load(open({str(file)!r}, 'rb'))['worker'])",
                ],
                "summary": [studio, "summary", file],
                **{
                    f"export {form}": [studio, "export", file, "--format", form, "--out", Path(scratch, form)]
                    for form in ("onnx", "savedmodel", *(("numpy", "torch") if is_all else ()))
                },
            }
            for name, command in commands.items():
                seconds, peak = measure(*command)
                size = file.stat().st_size
                print(f"| {size / 1e6:.0f} MB | {name} | {seconds:.2f} | {peak / size:.2f} |", flush=True)


if __name__ == "__main__":
    write_checkpoint(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[2:] else main("--all" in sys.argv)
