"""Time and peak memory of refusing input past each stated limit, beside opening the sample checkpoint.

Usage: python tests/benchmarks/refusal_speed.py
"""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[2] / "resources" / "samples" / "cartpole"


def write_inputs(folder):
    """Each file's name says which limit it is past."""
    import h5py
    import numpy as np

    def single_file(name, content):
        (folder / name).mkdir()
        (folder / name / "checkpoint-1").write_bytes(content)
        return folder / name / "checkpoint-1"

    def policy_with(name, **config):
        state = pickle.dumps({"state": {"default_policy": {"_logits._model.0.bias": np.zeros(2, np.float32)}}})
        params = single_file(name, pickle.dumps({"worker": state})).with_name("params.pkl")
        params.write_bytes(pickle.dumps({"env": "CartPole-v1", **config}))

    os.truncate(single_file("a file of 17 GiB", b"\x80\x04"), 17 * 2**30)
    single_file("30 million pickle instructions", b"\x80\x04" + b"N0" * 15_000_000 + b"N.")
    single_file("30 million nested lists", b"\x80\x04" + b"]" * 15_000_000 + b"a" * 15_000_000 + b".")
    single_file("2 million records", pickle.dumps([{"a": n + 0.5, "b": str(n)} for n in range(2_000_000)]))
    single_file("a key that doubles 80 times", b"\x80\x02})" + b"2\x86" * 80 + b"Ns.")
    doubling = []
    for _ in range(60):
        doubling = [doubling, doubling]
    policy_with("a config that doubles 60 times", env_config=doubling)
    policy_with("100,000 layers", model={"fcnet_hiddens": [4] * 10**5})

    with zipfile.ZipFile(folder / "a zip of 1 GiB of zeros", "w", zipfile.ZIP_DEFLATED, compresslevel=6) as archive:
        archive.writestr("algorithm_state.pkl", bytes(2**30))
    with zipfile.ZipFile(folder / "a zip of 200,000 files", "w") as archive:
        for number in range(200_000):
            archive.writestr(str(number), b"")
    with tarfile.open(folder / "a tar of 1 GiB of zeros", "w:gz") as archive:
        member = tarfile.TarInfo("algorithm_state.pkl")
        member.size = 2**30
        archive.addfile(member, io.BytesIO(bytes(2**30)))
    with tarfile.open(folder / "a tar of 200,000 files", "w:gz") as archive:
        for number in range(200_000):
            archive.addfile(tarfile.TarInfo(str(number)))

    aliases = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '0'] * 9)}]" for n in range(30)]
    (folder / "aliases that expand 9^30 times.yaml").write_text("\n".join(["env: CartPole-v1", *aliases]))
    (folder / "100,000 levels.yaml").write_text("env_config: " + "[" * 100_000 + "]" * 100_000)
    (folder / "100,000 levels.json").write_text('{"env_config": ' + "[" * 100_000 + "]" * 100_000 + "}")
    (folder / "100,000 levels.py").write_text("config = " + "[" * 100_000 + "]" * 100_000)
    for suffix, start in ((".yaml", "seeds: "), (".json", '{"seeds": '), (".py", "seeds = ")):
        (folder / f"300,000 values{suffix}").write_text(f"{start}{[0] * 300_000}{'}' * (suffix == '.json')}")
    (folder / "200 MB.yaml").write_text("lr: 0.1\n" * 25_000_000)
    with h5py.File(folder / "a dataset of 4 TiB.h5", "w") as file:
        file.create_dataset("x", (2**20, 2**20), "f4", chunks=True)
    with h5py.File(folder / "a loop of groups.h5", "w") as file:
        group = file.create_group("a")
        group["loop"] = group
    with h5py.File(folder / "storage in another file.h5", "w") as file:
        file.create_dataset("x", (4,), "f4", external=[(str(folder / "200 MB.yaml"), 0, 16)])


def measure(*arguments):
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("rlmodel-studio"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), said


def main():
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, __file__, scratch], check=True)
        print("| input | seconds | peak MiB | exit | message |\n| --- | --- | --- | --- | --- |")
        for path in [SAMPLE, *sorted(Path(scratch).iterdir())]:
            command = ("import-weights", path, "--into", SAMPLE) if path.suffix == ".h5" else ("summary", path)
            command = ("export", path, "--out", Path(scratch, "out")) if "layers" in path.name else command
            seconds, peak, status, said = measure(*command)
            message = said.partition(path.name)[2].partition(": ")[2].partition(". ")[0].strip()
            print(f"| {path.name} | {seconds:.2f} | {peak:.0f} | {status} | {message} |", flush=True)


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1])) if sys.argv[1:] else main()
