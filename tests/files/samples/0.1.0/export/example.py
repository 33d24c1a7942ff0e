"""Plays the exported policy through the test episode. It needs only: pip install numpy"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent

import policy


def step(inputs):
    return policy.step(**inputs)


episode = np.load(HERE / "episode.npz")
for time in range(len(episode["action_dist_inputs"])):
    # Put your environment's values here. The first axis is the batch, so each has one row.
    inputs = {
        "obs": np.asarray([episode["obs"][time]], "float32"),  # shape (1, 4)
    }
    outputs = step(inputs)
    print(f"step {time}:", "action", outputs["action"][0])
