"""Runs exports in their targets' own runtimes, and counts those that give RLlib's recorded answers.

Usage: python -m tests.benchmarks.consumers TARGET [--python EXE] [--corpus FOLDER] [--most N]

    tflite-micro   needs the package tflite-micro here
    mlflow         EXE has mlflow-skinny, pandas and onnxruntime
    godot          EXE has onnxruntime==1.15.1, which Godot's plugin pins
    triton         EXE has tritonclient[grpc]. Only config.pbtxt is parsed, with the server's own schema
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rlmodel_studio import StudioError
from tests.cases import CORPUS, cases_in
from tests.exports.consumers import micro_mismatch
from tests.exports.helpers import export

_EACH = """
import json, pathlib, sys
import numpy as np
for folder, file in json.load(sys.stdin):
    folder, episode = pathlib.Path(folder), dict(np.load(file))
    manifest = json.loads((folder / "manifest.json").read_text())
    try:
        check(folder, manifest, episode)
        print("ok")
    except Exception as error:
        print(" ".join(repr(error).split())[:200])
"""
_CHECKS = {
    "mlflow": """
import mlflow.pyfunc

def check(folder, manifest, episode):
    model = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    state = dict(np.load(folder / "initial_state.npz")) if "state_in_0" in manifest["inputs"] else {}
    given = {name: port["dtype"] for name, port in manifest["inputs"].items() if name not in state}
    for time in range(len(next(iter(episode.values())))):
        outputs = model.predict({name: np.array([episode[name][time]], dtype) for name, dtype in given.items()} | state)
        state = {name: outputs[name.replace("_in_", "_out_")] for name in state}
        for name in outputs.keys() & episode.keys():
            np.testing.assert_allclose(outputs[name][0], episode[name][time], 1e-4, 1e-4)
""",
    "godot": """
import onnxruntime
assert onnxruntime.__version__ == "1.15.1", onnxruntime.__version__

def check(folder, manifest, episode):
    session = onnxruntime.InferenceSession((folder / "model.onnx").read_bytes(), providers=["CPUExecutionProvider"])
    keys = {name: port["stands_for"] for name, port in manifest["inputs"].items() if name != "state_ins"}
    for time in range(len(next(iter(episode.values())))):
        inputs = {name: np.float32(episode[key][time]).reshape(1, -1) for name, key in keys.items()}
        [output], _ = session.run(["output", "state_outs"], inputs | {"state_ins": np.ones(1, np.float32)})
        for part in manifest["outputs"]["output"]["parts"]:
            values = output[part["start"] : part["stop"]]
            if "logits" in part:
                action = [group.argmax() for group in np.split(values, np.cumsum(part["logits"])[:-1])]
            else:
                action = values.clip(-1, 1) * part.get("scale", 1) + part.get("offset", 0)
            np.testing.assert_allclose(action, episode[part["stands_for"]][time].ravel(), 1e-4, 1e-4)
""",
    "triton": """
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

def check(folder, manifest, episode):
    config = text_format.Parse((folder / "config.pbtxt").read_text(), ModelConfig())
    names = [port.name for port in config.input] + [state.input_name for state in config.sequence_batching.state]
    assert sorted(names) == sorted(manifest["inputs"])
""",
}


def faults_in(python, target, exports):
    """What went wrong with each export, or None."""
    if target == "tflite-micro":
        return [micro_mismatch(folder, found.episode) for found, folder in exports]
    pairs = json.dumps([(str(folder), str(found.episode_file)) for found, folder in exports])
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "ORT_DISABLE_TELEMETRY": "1"}
    command = [python, "-c", _CHECKS[target] + _EACH]
    printed = subprocess.check_output(command, input=pairs, text=True, env=os.environ | quiet)
    return [None if line == "ok" else line for line in printed.splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=["tflite-micro", *_CHECKS])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--most", type=int, default=60, help="policies, spread over the corpus")
    args = parser.parse_args()
    cases = [found for found in cases_in(args.corpus) if not found.facts["needs_code"]]
    count = min(args.most, len(cases))
    cases = [cases[at * len(cases) // count] for at in range(count)]
    with tempfile.TemporaryDirectory() as scratch:
        exports = []
        for number, found in enumerate(cases):
            try:
                folder = export(found.policy(), Path(scratch, str(number)), "savedmodel", target=args.target)
                exports.append((found, folder))
            except StudioError as error:
                print(f"{found}: refused, {error.cause}")
        faults = faults_in(args.python, args.target, exports)
        with_state = sum((folder / "initial_state.npz").exists() for _, folder in exports)
    for (found, _), fault in zip(exports, faults, strict=True):
        if fault:
            print(f"{found}: {fault}")
    print(f"{args.target}: {faults.count(None)} of {len(exports)} exports pass, of {len(cases)} policies.", end=" ")
    print(f"{with_state} of the exports have memory.")
    return any(faults)


if __name__ == "__main__":
    sys.exit(main())
