"""What the weights say about the spaces, where a checkpoint stores none."""

import re

from rlmodel_studio.checkpoint.model import StoredPolicy
from rlmodel_studio.policy.naming import short_torch_name


def implied_spaces(stored: StoredPolicy) -> tuple[str, str]:
    """A first guess for the user to correct. The weights give two widths, and neither bounds nor structure."""
    tensors = {short_torch_name(name): tensor for name, tensor in stored.tensors.items()}

    def width(pattern: str, axis: int) -> int:
        found = [tensor for name, tensor in tensors.items() if re.search(pattern, name) and tensor.ndim]
        return int(found[0].shape[axis if stored.framework != "torch" else -1 - axis]) if found else 0

    inputs = width(r"/(fc_1|actor_hidden_0|action_1)/kernel$|(^_hidden_layers\.0|\.action_0)\.weight$", 0)
    inputs = inputs or width(r"/fc_out/kernel$", 0)
    images = [tensor for name, tensor in tensors.items() if re.search(r"/conv1/kernel$|^_convs\.0\.weight$", name)]
    observations = str(stored.model_space or (f"Box(-inf, inf, ({inputs},), float32)" if inputs else ""))
    if images and images[0].ndim == 4 and not stored.model_space:
        observations = f"Box(0, 255, (84, 84, {images[0].shape[1 if stored.framework == 'torch' else 2]}), uint8)"
    if size := width(r"log_std$|actor_out/bias$|policy_model\.action_out\.bias$", 0):
        return observations, f"Box(-1.0, 1.0, ({size},), float32)"
    if size := width(r"/action_out/bias$|action_model\.action_out\.bias$", 0) // 2:
        return observations, f"Box(-1.0, 1.0, ({size},), float32)"
    heads = (
        r"/(action_value/)?dense/bias$|\.A\.bias$",
        r"/logits/bias$|_logits_branch\.bias$",
        r"(_out/|_logits\.)bias$",
    )
    size = next((found for head in heads if (found := width(f"^(?!.*value_out)(?:.*)(?:{head})", 0))), 0)
    return observations, f"Discrete({size})" if size else ""
