"""Describes a weight file, a checkpoint's policy or a config's network as a `Net`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.weights.model import WeightFile
from rlmodel_studio.network.graph import Layer, Network, Node
from rlmodel_studio.network.member_names import flattened_images
from rlmodel_studio.policy.filters import Normalize
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import subject
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.policy.tensor_names import dreamer_original, side_use
from rlmodel_studio.transfer.blocks import Block, Kind, Net, Side, Standardizer
from rlmodel_studio.transfer.grouping import grouped
from rlmodel_studio.transfer.wiring import wired

MAX_LAYERS = 2000
_LAYOUT_IS_ASSUMED = "Nothing in the source shows whether kernels are [in, out] or [out, in]; [in, out] is assumed."
_KINDS: dict[str, Kind] = {
    "Dense": "dense",
    "NoisyDense": "dense",
    "Conv2D": "conv",
    "LSTM": "LSTM",
    "LayerNorm": "norm",
}
_PARTS = {"kernel_mean": "kernel", "bias_mean": "bias"}
_COPY_NAMES = (
    (r"(?<![^/])_?(target|old)_", ""),
    (r"\b(cnns|one_hot|flatten)\.(\d+)\.", r"\1_\2."),
    ("cnns_", "cnn_"),
    (r"\b(critic[./](mlp|return_layer))_ema\b", r"\1"),
)


class ChoosePolicy(StudioError):
    """There are several policies, or not the one that was asked for."""

    ids: Sequence[str] = ()
    is_of_source = False


def chosen_id(ids: Sequence[str], wanted: str | None, where: str) -> str:
    if wanted in ids or (wanted is None and len(ids) == 1):
        return wanted or ids[0]
    cause = "it has several policies" if wanted is None else f"it has no policy {wanted!r} with weights"
    error = ChoosePolicy(where, cause if ids else "it has no policy with weights", f"Choose one of: {', '.join(ids)}.")
    error.ids = ids
    raise error


def trained_policy_id(checkpoint: Checkpoint, policy_id: str | None) -> str:
    """The id of the policy that is meant, among those that have weights."""
    ids = [name for name, stored in checkpoint.policies.items() if not stored.is_fixed]
    stored = checkpoint.policies[chosen_id(ids, policy_id, checkpoint.path)]
    if stored.missing:
        raise StudioError(subject(checkpoint.path, stored.id), stored.missing, "Give a complete checkpoint.")
    return stored.id


def file_net(file: WeightFile, name: str) -> Net:
    """A weight file's layers. Their structure is what the file records, or else what names, order and shapes show."""
    own = {key: tensor for key, tensor in file.tensors.items() if tensor.dtype.kind == "f" and tensor.size}
    copies = {}
    for key in own:
        original = dreamer_original(key) if dreamer_original(key) in own else key
        for pattern, replacement in _COPY_NAMES:
            original = re.sub(pattern, replacement, original)
        if original != key and original in own and own[original].shape == own[key].shape:
            copies[key] = original
    # A name such as `target_head` is a layer like any other, unless there is one that it copies.
    left_out = copies.keys() | {key for key in own if side_use(key) == "optimizer" or _is_buffer(key)}
    blocks, assumed = grouped({key: tensor for key, tensor in own.items() if key not in left_out})
    blocks = [block for block in blocks if any(block.shapes.values())]  # a lone number is no layer
    if len(blocks) > MAX_LAYERS:
        raise StudioError(name, f"it has more than the limit of {MAX_LAYERS:,} layers", "Save only the layers to load.")
    notes = [_LAYOUT_IS_ASSUMED] if assumed else []
    return Net(
        subject=name,
        blocks=wired(blocks, file.ordered, file.layers),
        tensors=file.tensors,
        copies=copies,
        notes=(*file.notes, *notes),
    )


def _is_buffer(name: str) -> bool:
    if name in ("low_action", "action_range", "log_alpha"):  # DDPG's bounds and SAC's temperature are no layers
        return True
    return side_use(name) == "constant" and not re.search(r"(cnns|one_hot|flatten)\.\d+\.", name)


def policy_net(policy: Policy, tensors: Mapping[str, Array]) -> Net:
    """The layers of a recognised policy; with no tensors, of the network that a config builds."""
    network = policy.network
    bindings = {b.role: b for b in policy.bindings if b.role and b.use in ("live", "unused")}
    gate = policy.blueprint.lstm_gate
    products = {node.layer: node for node in reversed(network.nodes) if node.op in ("matmul", "conv2d")}
    feeders: dict[str, tuple[str, ...]] = {}  # what a reader of each layer is fed by
    blocks: dict[str, Block] = {}
    for layer in network.layers:
        after = tuple(dict.fromkeys(name for before in layer.inputs for name in feeders.get(before, ())))
        is_learnt = layer.weights and layer.type not in ("Variable", "Scale")  # SAC's temperature, the action bounds
        feeders[layer.name] = (layer.name,) if is_learnt else after
        if is_learnt:
            side, kind = _side(layer), _KINDS.get(layer.type, "other")
            parts = {role: _PARTS.get(part := role.rpartition("/")[2], part) for role in layer.weights}
            product = products.get(layer.name)
            read = network.nodes[product.inputs[0]] if product and kind != "conv" else None
            images = list(flattened_images(network, read)) if read else []
            blocks[layer.name] = Block(
                name=layer.name,
                kind=kind,
                shapes={parts[role]: shape for role, shape in layer.weights.items()},
                bindings={parts[role]: bindings[role] for role in layer.weights if bindings},
                # A Q network reads the action, which is traced as the actor's output.
                after=tuple(name for name in after if not (side == "critic" and blocks[name].is_head)),
                side=side,
                role=layer.role,
                is_head=bool(re.search(r"(^|/)(logits|value|head|(?<!fusion/)out|advantage|state)$", layer.role)),
                settings=_settings(network, layer, product, gate),
                images=tuple(image for image, _ in images),
                channels_first=any(is_first for _, is_first in images),
                covers_input=kind == "conv" and (layer.output_shape or ())[:2] == (1, 1) and not _is_padded(product),
            )
    named = file_net(WeightFile("", dict(tensors)), policy.subject)
    idle = {binding.stored for binding in policy.bindings if binding.role is None and binding.use == "unused"}
    has_names = not all(map(str.isdigit, tensors))
    for name, block in named.blocks.items():
        if name not in blocks and idle >= {binding.stored for binding in block.bindings.values()}:
            role = "" if has_names else name  # in a list, its place is all that tells it
            blocks[name] = replace(block, side="critic", after=None, role=role)
    targets = {b.stored: bindings[b.role].stored for b in policy.bindings if b.use == "target" and b.role}
    return Net(
        subject=policy.subject,
        blocks=blocks,
        tensors=dict(tensors),
        copies=named.copies | targets,
        recognised=True,
        action_space=policy.action_space,
        standardizer=_standardizer(policy),
        head=policy.head,
    )


def _standardizer(policy: Policy) -> Standardizer | None:
    """The filter of a policy that reads one vector, if it is the last step."""
    step = next(reversed(policy.blueprint.steps), None)
    if not (isinstance(step, Normalize) and len(step.state.stats) == 1):
        return None
    state, stats = step.state, step.state.stats[0]
    mean, deviation = stats.mean.astype(np.float64).ravel(), (stats.deviation + step.epsilon).astype(np.float64).ravel()
    return Standardizer(
        mean if state.subtract_mean else np.zeros_like(mean),
        deviation if state.divide_by_std else np.ones_like(mean),
        stats.count,
        state.clip,
    )


def _settings(network: Network, layer: Layer, product: Node | None, gate: str) -> dict[str, str]:
    """What a source layer must share with this one, besides its shapes, to compute the same."""
    if layer.type == "LSTM":
        return {"gate function": gate, "cell activation": "tanh", "activation": "linear"}
    settings = {"activation": layer.activation or "linear"}
    constants = (node for node in network.nodes if node.layer == layer.name and node.op == "constant")
    if layer.type == "LayerNorm" and (epsilon := next(constants, None)):  # a layer that feeds nothing has no nodes
        settings["epsilon"] = f"{float(epsilon.settings['value']):g}"
    if product and layer.type == "Conv2D" and (layer.output_shape or ())[:2] != (1, 1):
        strides, window = product.settings["strides"], network.nodes[product.inputs[1]].shape[:2]
        settings["strides"] = "×".join(map(str, strides))
        if _is_padded(product) or any(size > stride for size, stride in zip(window, strides, strict=True)):
            settings["padding"] = "same" if _is_padded(product) else "valid"  # else the two are alike
    return settings


def _is_padded(convolution: Node | None) -> bool:
    return convolution is not None and any(convolution.settings["pads"])


def _side(layer: Layer) -> Side:
    parts = layer.role.split("/")
    is_value = bool({"critic", "value"} & set(parts))
    if parts[0] in ("q", "twin_q"):
        return "idle" if is_value else "critic"
    return "idle" if layer.unused else "critic" if is_value or parts[0] == "state" else "actor"
