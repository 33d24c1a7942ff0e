"""Plays the exported policy through the test episode. It needs only: pip install onnxruntime"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent

import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # the fastest for one observation at a time; remove it for large batches
session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), options)
output_names = [output.name for output in session.get_outputs()]


def step(inputs):
    return dict(zip(output_names, session.run(output_names, inputs)))


episode = np.load(HERE / "episode.npz")
for time in range(len(episode["action_dist_inputs"])):
    # Put your environment's values here. The first axis is the batch, so each has one row.
    inputs = {
        "obs": np.asarray([episode["obs"][time]], "float32"),  # shape (1, 5)
    }
    outputs = step(inputs)
    print(f"step {time}:", "action", outputs["action"][0])
