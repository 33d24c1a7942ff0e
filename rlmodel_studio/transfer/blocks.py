"""Source and target in one shape: layers with weights, what feeds each, and how one's values become another's."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Shape
from rlmodel_studio.network.member_names import Image
from rlmodel_studio.policy.actions import ActionHead
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.spaces.model import Space

Kind = Literal["dense", "conv", "LSTM", "norm", "other"]
Side = Literal["", "actor", "critic", "idle"]  # empty where nothing tells; an idle layer feeds nothing

_BIASES = ("bias", "recurrent_bias")


@dataclass(frozen=True, kw_only=True)
class Block:
    """One layer. Its parts are called `kernel`, `bias` and so on, and their shapes are in Keras's layout."""

    name: str
    kind: Kind
    shapes: dict[str, Shape]
    bindings: dict[str, Binding] = field(default_factory=dict)  # empty for a network that has no weights yet
    after: tuple[str, ...] | None = None  # the layers with weights that feed it; None where that cannot be told
    side: Side = ""
    role: str = ""  # in a recognised policy
    is_head: bool = False
    settings: dict[str, str] = field(default_factory=dict)  # what is known of its activation, strides and so on
    images: tuple[Image, ...] = ()
    channels_first: bool = False  # how those images are flattened
    covers_input: bool = False  # a convolution with one output position, which is a dense layer

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def inputs(self) -> int:
        shape = self.shapes.get("kernel") or self.shapes.get("gamma") or (0,)
        return shape[-2] if len(shape) > 1 else shape[0]

    @property
    def outputs(self) -> int:
        shape = self.shapes.get("kernel") or self.shapes.get("gamma") or (0,)
        return shape[-1] // 4 if self.kind == "LSTM" else shape[-1]

    @property
    def about(self) -> str:
        if self.kind == "norm":
            return f"{'batch ' if 'moving_mean' in self.shapes else ''}norm {self.outputs}"
        if self.kind == "other":
            return f"other {', '.join('×'.join(map(str, shape)) or '1' for shape in self.shapes.values())}"
        window = " {}×{}".format(*self.shapes["kernel"]) if self.kind == "conv" else ""
        activation = self.settings.get("activation", "linear")
        sizes = f"{self.kind}{window} {self.inputs} → {self.outputs}"
        return sizes if activation == "linear" else f"{sizes}, {activation}"


class Standardizer(NamedTuple):
    """The statistics with which the one vector that a network reads is standardised."""

    mean: Array
    deviation: Array
    count_seen: int
    clip: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Net:
    """The layers with weights of a source or a target."""

    subject: str
    blocks: dict[str, Block]  # by name, each after those that feed it
    tensors: dict[str, Array]  # as stored
    copies: dict[str, str] = field(default_factory=dict)  # a target network's tensor or a second name, and whose
    recognised: bool = False  # else its structure comes from names and shapes
    action_space: Space | None = None
    filtered: bool = False  # it reads observations through a MeanStdFilter
    standardizer: Standardizer | None = None  # those statistics, where they are known
    filter_awaits: int | None = None  # the size of a target's filter that starts empty, and can be given statistics
    suits_filter: bool = False  # a source that has been fitted to the target's way of reading observations
    head: ActionHead | None = None
    is_foreign: bool = False  # a source of another framework, which `carrying` has yet to rewrite
    notes: tuple[str, ...] = ()
    path: str = ""  # of the weight file or checkpoint that a source was read from

    def feeders(self, block: Block) -> set[str]:
        """What feeds it, looking through normalisation layers."""
        found, waiting = set(), list(block.after or ())
        while waiting:
            before = self.blocks[waiting.pop()]
            if before.kind == "norm":
                waiting += before.after or ()
            else:
                found.add(before.name)
        return found

    @cached_property
    def depths(self) -> dict[str, int | None]:
        """How many layers with weights lie before each, without normalisation layers."""
        depths: dict[str, int | None] = {}
        for name, block in self.blocks.items():
            known = [depth for before in block.after or () if (depth := depths.get(before)) is not None]
            is_known = block.after is not None and len(known) == len(block.after)
            depths[name] = max(known, default=0) + (block.kind != "norm") if is_known else None
        return depths

    @cached_property
    def followers(self) -> dict[str, list[Block]]:
        followers: dict[str, list[Block]] = {name: [] for name in self.blocks}
        for block in self.blocks.values():
            for before in block.after or ():
                followers[before].append(block)
        return followers


def fits(source: Block, target: Block) -> bool:
    if "other" in (source.kind, target.kind):
        return source.kind == target.kind and _paired(source, target) is not None
    if "norm" in (source.kind, target.kind):
        return source.shapes == target.shapes
    if "bias" in source.shapes and "bias" not in target.shapes:
        return False
    ours, theirs = source.shapes["kernel"], target.shapes["kernel"]
    if source.kind == target.kind:
        return ours == theirs
    is_dense = all(block.kind == "dense" or block.covers_input for block in (source, target))
    return is_dense and ours[-1] == theirs[-1] and math.prod(ours) == math.prod(theirs)


def _paired(source: Block, target: Block) -> dict[str, str] | None:
    """The source's part for each of the target's, in a layer of no known kind: by kind, or else by stored name."""
    if source.shapes == target.shapes:
        return {part: part for part in target.shapes}

    def parts(block: Block) -> dict[tuple[str, Shape], str]:
        return {(re.split(r"[./]", b.stored)[-1], block.shapes[part]): part for part, b in block.bindings.items()}

    ours, theirs = parts(source), parts(target)
    return {part: ours[key] for key, part in theirs.items()} if ours and ours.keys() == theirs.keys() else None


def reorders_image(source: Block, target: Block) -> tuple[Image, ...]:
    """The images whose rows have to change order. A convolution's kernel counts as flattened channels-last."""
    if source.channels_first == target.channels_first or source.kind == target.kind == "conv":
        return ()
    for block in (source, target):
        if block.kind == "conv":
            images: tuple[Image, ...] = (Image(0, math.prod(block.shapes["kernel"][:3]), block.inputs),)
            break
    else:
        images = target.images or source.images
    return tuple(image for image in images if image.size > image.channels > 1)


def converted(net: Net, source: Block, target: Block) -> dict[str, Array]:
    """The source's values for each part of the target that it fills, in Keras's layout."""
    values = {part: binding.to_ours(net.tensors[binding.stored]) for part, binding in source.bindings.items()}
    if target.kind == "other":
        return {part: values[own] for part, own in (_paired(source, target) or {}).items()}
    if images := reorders_image(source, target):
        kernel = values["kernel"].reshape(-1, values["kernel"].shape[-1]).copy()
        for start, size, channels in images:
            rows = kernel[start : start + size]
            grid = (channels, size // channels) if source.channels_first else (size // channels, channels)
            rows[...] = rows.reshape(*grid, -1).swapaxes(0, 1).reshape(size, -1)
        values["kernel"] = kernel
    # The gates are i, f, g, o in every framework, but torch has two biases that add up.
    if "recurrent_bias" in values and "recurrent_bias" not in target.shapes:
        values["bias"] = values["bias"] + values.pop("recurrent_bias")
    values = {part: np.zeros(target.shapes[part]) for part in _BIASES if part in target.shapes} | values
    return {part: values[part].reshape(shape) for part, shape in target.shapes.items() if part in values}
