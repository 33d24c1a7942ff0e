"""What the weights say about the spaces, where a checkpoint stores none: two widths, which several spaces fit."""

import re

from rlmodel_studio.policy.tensor_names import short_torch_name
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy

_FIRST_KERNEL = r"/(fc_?1|actor_hidden_0|action_1|policy/dense)/kernel$|(^_hidden_layers\.0|\.action_0)\.weight$"
_HEADS = (r"/logits/bias$|_logits_branch\.bias$", r"(?<!value)_out/bias$|_logits\.bias$")


def observation_readings(stored: RllibPolicy) -> list[str]:
    """Every kind of observation space that fits the first layer, in words."""
    if stored.model_space:
        return [f"any space that becomes {stored.model_space}"]
    if channels := _width(stored, r"/conv1/kernel$|^_convs\.0\.weight$", torch_axis=1, keras_axis=2):
        return [f"Box(low, high, (height, width, {channels}))"]
    width = _width(stored, _FIRST_KERNEL, torch_axis=1) or _width(stored, r"/fc_out/kernel$", torch_axis=1)
    if not width:
        return []
    return [
        f"Box(low, high, ({width},)), or another shape with {width} values",
        f"Discrete({width})",
        f"a MultiDiscrete, Tuple or Dict that flattens to {width} values",
    ]


def action_readings(stored: RllibPolicy) -> list[str]:
    """Every kind of action space that fits the last layer, in words."""
    if size := _width(stored, r"log_std$|actor_out/bias$|policy_model\.action_out\.bias$"):
        return [f"Box(low, high, ({size},))"]
    if early_actor := sorted(name for name in stored.tensors if re.search(r"/policy/dense(_\d)?/bias$", name)):
        return [f"Box(low, high, ({stored.tensors[early_actor[-1]].size},))"]
    if width := _width(stored, r"/(action_value/)?dense/bias$|\.A\.bias$"):
        atoms = stored.config.get("num_atoms")
        if isinstance(atoms, int) and atoms > 0:
            return [f"Discrete({width // atoms})"]
        return [f"Discrete({width}), or fewer actions if num_atoms was above 1"]
    width = next((found for head in _HEADS if (found := _width(stored, head))), 0)
    if not width:
        return []
    readings = [f"Box(low, high, ({width // 2},))"] if width % 2 == 0 else []
    readings.append(f"Discrete({width})")
    if width >= 4:
        readings.append(f"a MultiDiscrete whose sizes add up to {width}")
        readings.append(f"a Tuple or Dict whose discrete sizes, plus twice its Box values, add up to {width}")
    return readings


def _width(stored: RllibPolicy, pattern: str, torch_axis: int = 0, keras_axis: int = 0) -> int:
    """A size of the first tensor whose name has the pattern, or 0."""
    axis = torch_axis if stored.framework == "torch" else keras_axis
    for name, tensor in stored.tensors.items():
        if re.search(pattern, short_torch_name(name)) and tensor.ndim > axis:
            return int(tensor.shape[axis])
    return 0
