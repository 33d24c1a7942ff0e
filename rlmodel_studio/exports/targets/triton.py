"""NVIDIA's Triton Inference Server: an ONNX model in a numbered folder, with a config that keeps its state."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface, state_outputs
from rlmodel_studio.exports.targets.base import BrokenContract, Target
from rlmodel_studio.exports.targets.engines import session_of
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.policy import Policy

_LARGEST_BATCH = 256
_LIVE_EPISODES = 1024  # whose state the server keeps at once; more of them wait
_IDLE_MICROSECONDS = 60_000_000  # after which it drops an episode. Its default of one second is short for a game


class Triton(Target):
    """The folder is one model of a repository, under the folder's name. Several policies make a whole repository."""

    title = "Triton"
    format = "onnx"
    model_folder = "1"

    def adapted(self, interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
        for name, port in (interface.network.inputs | interface.network.outputs).items():
            if 0 in port.shape:
                self.refuse(policy, f"{name} is empty, and Triton takes no axis of size 0")
            if name in interface.network.initial_state and len(port.shape) == 1:
                self.refuse(policy, f"{name} has only the batch axis, and Triton cannot reshape a state")
        return interface

    def add_files(self, folder: Path, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> dict[str, Any]:
        lines = ['backend: "onnxruntime"', f"max_batch_size: {_LARGEST_BATCH}"]
        for side in ("input", "output"):
            ports = {name: port for name, port in manifest[f"{side}s"].items() if port["role"] != "state"}
            lines += [f'{side} {{ name: "{name}" {_type_and_shape(port)} }}' for name, port in ports.items()]
        states = []
        for name, output in state_outputs(manifest["outputs"]).items():
            first, layout, source = first_step[name], _type_and_shape(manifest["inputs"][name]), "zero_data: true"
            if first.any():
                (folder / "initial_state").mkdir(exist_ok=True)
                (folder / "initial_state" / name).write_bytes(first.astype(first.dtype.newbyteorder("<")).tobytes())
                source = f'data_file: "{name}"'
            states += [
                "  state {",
                f'    input_name: "{name}" output_name: "{output}" {layout}',
                f'    initial_state {{ name: "initial_{name}" {layout} {source} }}',
                "  }",
            ]
        if states:
            lines += ["sequence_batching {", f"  max_sequence_idle_microseconds: {_IDLE_MICROSECONDS}"]
            lines += [f"  oldest {{ max_candidate_sequences: {_LIVE_EPISODES} }}", *states, "}"]
        else:
            lines.append("dynamic_batching { }")
        (folder / "config.pbtxt").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return {}

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        config, session = (folder / "config.pbtxt").read_text("utf-8"), session_of(folder / self.model_folder)
        for port in (*session.get_inputs(), *session.get_outputs()):
            found = re.search(rf'name: "{re.escape(port.name)}".*? dims: (\[.*?\])', config)
            if not found or found[1] != str(port.shape[1:] or [1]) or isinstance(port.shape[0], int):
                raise BrokenContract(f"config.pbtxt does not describe {port.name} as the model has it")
        return (
            "Triton itself was not run. The model ran in ONNX Runtime, and only the server's contract was checked: "
            "a numbered folder, a free batch axis, and the names and shapes in config.pbtxt."
        )


def _type_and_shape(port: Mapping[str, Any]) -> str:
    """Triton has no tensor of the batch axis alone, so a client sends such a one as [batch, 1]."""
    dtype, sizes = np.dtype(port["dtype"]), port["shape"][1:]
    name = f"FP{dtype.itemsize * 8}" if dtype.kind == "f" else dtype.name.upper()
    return f"data_type: TYPE_{name} dims: " + (str(sizes) if sizes else "[1] reshape { shape: [] }")
