"""Rewrites another framework's layers, so that the target acts with them as the source did.

The source's normaliser goes into its first layers, its Gaussian takes the target's layout, and its actions the target's
scale. Each of these is a linear map, which a dense layer can absorb.
"""

from dataclasses import replace

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.actions import is_bounded
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.transfer.blocks import Block, Net, Standardizer

LOG_STD = "log_std"  # how the role of a Gaussian's deviation ends


def carried(source: Net, target: Net) -> Net:
    """The source as this target needs it, if it is another framework's. Its notes say what was done."""
    if not (source.is_foreign and target.recognised):
        return source
    source = _with_observations(_less_strange_critics(source, target), target)
    return replace(_with_actions(source, target), is_foreign=False)


def values_of(net: Net, block: Block) -> dict[str, Array]:
    return {part: each.to_ours(net.tensors[each.stored]).astype(np.float64) for part, each in block.bindings.items()}


def with_values(net: Net, block: Block, values: dict[str, Array]) -> Net:
    """The net with these parts for a layer, in Keras's layout."""
    names = {part: f"{block.name}/{part}" for part in values}
    block = replace(
        block,
        shapes={part: value.shape for part, value in values.items()},
        bindings={part: Binding(name, None, "same", "live") for part, name in names.items()},
    )
    tensors = net.tensors | {names[part]: value for part, value in values.items()}
    return replace(net, blocks=net.blocks | {block.name: block}, tensors=tensors)


def with_note(net: Net, note: str) -> Net:
    return replace(net, notes=(*net.notes, note))


def _less_strange_critics(source: Net, target: Net) -> Net:
    """The source without its Q networks, unless the target's read their input in the same way."""
    own = {name: block for name, block in source.blocks.items() if block.role.startswith(("q/", "twin_q/"))}
    if not own or next(iter(own.values())).role in {block.role for block in target.blocks.values()}:
        return source
    source = replace(source, blocks={name: block for name, block in source.blocks.items() if name not in own})
    return with_note(source, "The source's Q networks are left out, since the target has none that are built alike.")


def _with_observations(source: Net, target: Net) -> Net:
    own, theirs = source.standardizer, target.standardizer
    if own is None or not (source.filtered or theirs):
        return source
    if target.filter_awaits == len(own.mean):
        note = "The target's MeanStdFilter starts from the statistics of the source's normaliser."
        return with_note(replace(source, suits_filter=True), note)
    if target.filtered and (theirs is None or len(theirs.mean) != len(own.mean)):
        return source
    for block in source.blocks.values():
        if block.after == ():
            source = with_values(source, block, _reading(values_of(source, block), own, theirs))
    note = "The source's normaliser is folded into its first layers"
    if theirs:
        note = (
            "The first layers are fitted to the target's MeanStdFilter as it is now, which training goes on to change"
        )
    elif not target.tensors:  # a config that was only read
        note += ", or starts the MeanStdFilter if the config has one"
    if own.clip and not theirs:
        note += f". Observations are no longer clipped at {own.clip:g} deviations"
    return with_note(replace(source, standardizer=None, suits_filter=True), f"{note}.")


def _reading(values: dict[str, Array], own: Standardizer, theirs: Standardizer | None) -> dict[str, Array]:
    """A first layer that reads what `theirs` gives, or else raw observations. A Q network's last inputs are actions."""
    mean, deviation = (theirs.mean, theirs.deviation) if theirs else (0.0, 1.0)
    kernel, count = values["kernel"].copy(), len(own.mean)
    bias = values.get("bias", 0.0) + ((mean - own.mean) / own.deviation) @ kernel[:count]
    kernel[:count] *= (deviation / own.deviation)[:, None]
    return values | {"kernel": kernel, "bias": bias}


def _with_actions(source: Net, target: Net) -> Net:
    box, head, due = target.action_space, _actors_head(source), _actors_head(target)
    if not (isinstance(box, Box) and source.head and target.head and head and due and head.outputs == box.low.size):
        return source
    mean, spread = values_of(source, head), next((b for b in source.blocks.values() if b.role.endswith(LOG_STD)), None)
    mean.setdefault("bias", np.zeros(head.outputs))
    log_std = values_of(source, spread) if spread else {}
    own, theirs = source.head, target.head
    if own.squash_sample and theirs.squash_sample and not theirs.squash_mean:
        source = with_note(source, "The target samples as the source does, but has no tanh when it does not explore.")
    elif own.squash_sample != theirs.squash_sample and own.kind == theirs.kind:
        which = "source" if own.squash_sample else "target"
        source = with_note(source, f"Only the {which} squashes its actions with tanh, so the two will act differently.")
    if "unsquash" in theirs.finish and "unsquash" not in own.finish and is_bounded(box):
        low, high = (bound.astype(np.float64).ravel() for bound in (box.low, box.high))
        middle, half = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
        mean = {"kernel": mean["kernel"] / half, "bias": (mean["bias"] - middle) / half}
        log_std = {part: value if part == "kernel" else value - np.log(half) for part, value in log_std.items()}
    if spread is None:
        return with_values(source, head, mean)
    if due.outputs != 2 * head.outputs:
        return with_values(with_values(source, head, mean), spread, log_std)
    kernel = np.hstack([mean["kernel"], log_std.get("kernel", np.zeros_like(mean["kernel"]))])
    bias = np.concatenate([mean["bias"], log_std["vector" if "vector" in log_std else "bias"]])
    source = replace(source, blocks={name: block for name, block in source.blocks.items() if block is not spread})
    return with_values(source, head, {"kernel": kernel, "bias": bias})


def _actors_head(net: Net) -> Block | None:
    return next((b for b in net.blocks.values() if b.is_head and b.side == "actor" and b.kind == "dense"), None)
