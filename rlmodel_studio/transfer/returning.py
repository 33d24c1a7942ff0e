"""Knows the weights of our own Keras or torch module export when they come back, perhaps fine-tuned."""

import math
from dataclasses import replace

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Shape
from rlmodel_studio.network.member_names import CHANNELS_FIRST, FIXED, member_name
from rlmodel_studio.policy.bindings import Binding, Layout
from rlmodel_studio.transfer.blocks import Block, Net

_TORCH_PARTS = {
    "kernel": ("weight", "weight_ih"),
    "recurrent_kernel": ("weight_hh",),
    "bias": ("bias", "bias_ih"),
    "recurrent_bias": ("bias_hh",),
    "gamma": ("weight",),
    "beta": ("bias",),
}
_LAYOUTS: dict[int, Layout] = {2: "transposed", 4: "channels_first"}
_NOISE = ("kernel_sigma", "bias_sigma")  # An export holds no layer's noise.


def as_returning(source: Net, target: Net) -> Net:
    """The source with the roles of the target's layers, if it has each of the actor's under the name of its role."""
    if source.recognised or not target.recognised:
        return source
    tensors, blocks, taken = dict(source.tensors), {}, set[str]()
    for block in target.blocks.values():
        if found := _found(block, source):
            name, parts = found
            stored = {part: f"{name}/{part}" for part in parts}
            tensors |= {stored[part]: value for part, (_, value) in parts.items()}
            taken |= {original for original, _ in parts.values()}
            blocks[block.name] = replace(
                block,
                name=name,
                shapes={part: value.shape for part, (_, value) in parts.items()},
                bindings={part: Binding(stored[part], None, "same", "live") for part in parts},
                channels_first=name.endswith(CHANNELS_FIRST),
            )
        elif block.side == "actor":
            return source
    own = {block.name: replace(block, after=_renamed(block, blocks)) for block in blocks.values()}
    others = (block for name, block in source.blocks.items() if name not in own and _is_added(block, taken))
    added = {block.name: replace(block, after=None) for block in others}
    # What the file says of its layers is about the policy's own steps, which the target has too.
    return replace(source, blocks=own | added, tensors=tensors, notes=())


def _renamed(block: Block, by_target_name: dict[str, Block]) -> tuple[str, ...]:
    return tuple(by_target_name[name].name for name in block.after or () if name in by_target_name)


def _is_added(block: Block, taken: set[str]) -> bool:
    """Whether it is a layer of the user's, or one that the target lacks."""
    return not any(each.stored in taken or each.stored.startswith(FIXED) for each in block.bindings.values())


def _found(block: Block, source: Net) -> tuple[str, dict[str, tuple[str, Array]]] | None:
    """The layer's name in the source, and for each part its stored name and its value in our layout."""
    wanted = {part: shape for part, shape in block.shapes.items() if part not in _NOISE}
    if block.kind == "LSTM":
        wanted["recurrent_bias"] = wanted["bias"]  # torch always has it, and Keras never.
    for suffix in ("", CHANNELS_FIRST):
        parts = {part: _part(block.role, suffix, part, shape, source) for part, shape in wanted.items()}
        present = {part: found for part, found in parts.items() if found}
        if present.keys() >= wanted.keys() - {"recurrent_bias"}:
            return member_name(block.role) + suffix, present
    return None


def _part(role: str, suffix: str, part: str, shape: Shape, source: Net) -> tuple[str, Array] | None:
    """A weight that is part of a layer of its framework, or a layer by itself, or a loose one."""
    layer, alone = member_name(role) + suffix, member_name(f"{role}/{part}")
    in_torch = [f"{layer}.{leaf}" for leaf in _TORCH_PARTS.get(part, ())] + [
        f"{alone}{suffix}.weight",
        f"{alone}.weight",
    ]
    as_ours = [f"{layer}/{part}", f"{alone}{suffix}/kernel", f"{alone}/kernel", alone]
    for name in [*in_torch, *as_ours]:
        if (tensor := source.tensors.get(name)) is not None:
            layout = _LAYOUTS.get(tensor.ndim, "same") if name in in_torch else "same"
            value = Binding(name, None, layout, "live").to_ours(tensor)
            if value.shape in (shape, (1, math.prod(shape))):  # Keras holds a loose weight as one row.
                return name, value.reshape(shape)
    return None
