"""The old stack's GTrXL, one step at a time."""

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.layers import dense, gru_gate, layer_norm, relative_attention, window
from rlmodel_studio.network.tracing import FLOAT, Tensor
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import Attention


def gtrxl(scope: Scope, x: Tensor, spec: Attention) -> Tensor:
    scope = scope.inside("attention", "gtrxl")
    x = dense(x, scope.label("input", "dense", "linear_layer", "attention_dim"), spec.width)
    for unit in range(spec.units):
        x = _attend(scope.inside(f"{unit}/attend", f"attention_layers.{2 * unit}"), x, spec, unit)
        x = _transform(scope.inside(f"{unit}/mlp", f"attention_layers.{2 * unit + 1}"), x, spec)
    return x


def _attend(scope: Scope, x: Tensor, spec: Attention, unit: int) -> Tensor:
    # The labels are made in the order in which Keras numbers and lists these layers.
    mix = scope.label("mix", "relative_multi_head_attention", "_layer", "attention_num_heads")
    project = scope.label("qkv", "dense", "_layer._qkv_layer", "attention_head_dim")
    merge = scope.label("merge", "time_distributed", "_layer._linear_layer", "attention_dim")
    place = scope.label("positions", "dense", "_layer._pos_proj", "attention_head_dim")
    norm = scope.label("norm", "layer_normalization", "_layer._input_layernorm")

    meaning = f"the last {spec.memory} inputs of attention unit {unit}, oldest first"
    steps = window(x.reshape(1, spec.width), spec.memory + 1, meaning, axis=1)
    inner = spec.heads * spec.head_size
    projected = dense(layer_norm(steps, norm, scope.norm_epsilon()), project, 3 * inner, bias=False)
    positions = dense(x.tracer.constant(_sinusoids(spec.memory + 1, spec.width)), place, inner, bias=False)
    attended = dense(relative_attention(projected, positions, mix, spec.heads), merge, spec.width, "relu", bias=False)
    return gru_gate(x, attended, scope.label("gate", "gru_gate", "_fan_in_layer"))


def _transform(scope: Scope, x: Tensor, spec: Attention) -> Tensor:
    y = layer_norm(x, scope.label("norm", "layer_normalization", "_layer.0"), scope.norm_epsilon())
    for i, size in enumerate((spec.mlp_width, spec.width)):
        label = scope.label(str(i), "dense", f"_layer.{i + 1}", "attention_position_wise_mlp_dim")
        y = dense(y, label, size, "relu", bias=not scope.torch)
    return gru_gate(x, y, scope.label("gate", "gru_gate", "_fan_in_layer"))


def _sinusoids(steps: int, width: int) -> Array:
    """A row for each distance from the newest step, the farthest first: all sines, then all cosines."""
    angles = np.outer(np.arange(steps - 1, -1, -1), 10000.0 ** (-np.arange(0, width, 2) / width))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(FLOAT)
