"""Feeds an export as its target does, and gives the first difference from RLlib's episode."""

import json

import numpy as np

from tests.conformance import difference


def micro_mismatch(folder, episode):
    """In TFLite Micro, which finds tensors by index. The names are those of the tensors in the file."""
    from ai_edge_litert.interpreter import Interpreter as Reader
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    manifest = json.loads((folder / "manifest.json").read_text())
    micro = Interpreter.from_file(str(folder / "model.tflite"), arena_size=manifest["target"]["arena_bytes"])
    reader = Reader(str(folder / "model.tflite"))
    state = dict(np.load(folder / "initial_state.npz")) if "state_in_0" in manifest["inputs"] else {}
    for time in range(len(next(iter(episode.values())))):
        for index, tensor in enumerate(reader.get_input_details()):
            name = tensor["name"]
            micro.set_input(np.array(state[name] if name in state else [episode[name][time]], tensor["dtype"]), index)
        micro.invoke()
        outputs = {x["name"]: micro.get_output(index).copy() for index, x in enumerate(reader.get_output_details())}
        state = {name: outputs[name.replace("_in_", "_out_")] for name in state}
        for name in (name for name in episode if not name.startswith(("obs", "prev_"))):
            if fault := difference(outputs[name][0], np.asarray(episode[name][time])):
                return f"step {time}, {name}: {fault}"
    return None
