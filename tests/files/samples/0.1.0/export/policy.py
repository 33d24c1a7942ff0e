"""One step of a trained policy. The first axis of every input and output is the batch; see manifest.json."""

from pathlib import Path

import numpy as np

with np.load(Path(__file__).with_name("weights.npz")) as file:
    W = dict(file)


def sigmoid(x):
    return 0.5 * np.tanh(0.5 * x) + 0.5


def step(obs):
    obs = np.asarray(obs, "float32")
    t4 = (obs @ W["actor/0/kernel"]) + W["actor/0/bias"]
    encoder_encoder_net_mlp_0 = t4 * sigmoid(t4)  # Dense
    t10 = (encoder_encoder_net_mlp_0 @ W["actor/1/kernel"]) + W["actor/1/bias"]
    encoder_encoder_net_mlp_2 = t10 * sigmoid(t10)  # Dense
    pi_net_mlp_0 = (encoder_encoder_net_mlp_2 @ W["logits/kernel"]) + W["logits/bias"]  # Dense
    vf_net_mlp_0 = (encoder_encoder_net_mlp_2 @ W["value/kernel"]) + W["value/bias"]  # Dense
    action = pi_net_mlp_0.argmax(-1)[..., None].astype("int64").reshape(-1)  # Argmax
    return {
        "action": action,
        "action_dist_inputs": pi_net_mlp_0,
        "value": vf_net_mlp_0.reshape(-1),
    }
