"""Plays the exported policy through the test episode. It needs only: pip install onnxruntime"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent

import onnxruntime

session = onnxruntime.InferenceSession(str(HERE / "model.onnx"))
output_names = [output.name for output in session.get_outputs()]


def step(inputs):
    return dict(zip(output_names, session.run(output_names, inputs)))


episode = np.load(HERE / "episode.npz")
state = dict(np.load(HERE / "initial_state.npz"))  # start every episode from this
for time in range(len(episode["action_dist_inputs"])):
    # Put your environment's values here. The first axis is the batch, so each has one row.
    inputs = {
        "obs": np.asarray([episode["obs"][time]], "float32"),  # shape (1, 5)
        "prev_reward": np.asarray([episode["prev_reward"][time]], "float32"),  # shape (1,)
    }
    outputs = step({**inputs, **state})
    state = {name: outputs[name.replace("state_in", "state_out")] for name in state}
    print(f"step {time}:", "action", outputs["action"][0])
