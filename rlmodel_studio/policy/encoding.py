"""The step that turns an observation of any structure into one vector."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import join, one_hot
from rlmodel_studio.network.tracing import ShapeError, Tensor
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.spaces.model import Dict, Discrete, Leaf, MultiDiscrete, Tuple, encoded_size
from rlmodel_studio.spaces.structure import Path, leaves

RAM_SHAPE = (128,)


@dataclass(frozen=True)
class Encode:
    """One-hot encodes discrete parts, and joins the parts of a Tuple or Dict into a vector."""

    order: tuple[Path, ...] | None = None  # of the leaves, unless it is that of the sorted keys
    multi_discrete: bool = True  # else it stays as numbers
    from_start: bool = False  # a one-hot counts from the space's `start`, not from 0
    scale_ram: bool = False  # any 128 values are taken for Atari's RAM
    ram_wraps: bool = False  # and 128 is subtracted from bytes as bytes
    lone_box: bool = True  # a Box on its own is flattened too
    without: tuple[str, ...] = ()  # top-level keys that are dropped

    @property
    def sorted_keys(self) -> bool:
        return self.order is None

    def apply(self, seen: Observed, past: Past) -> Observed:
        return _encode(seen, self)


def encode_leaf(x: Tensor, leaf: Leaf, step: Encode) -> Tensor:
    """One leaf of the observation as a float vector."""
    if isinstance(leaf, Discrete) or (isinstance(leaf, MultiDiscrete) and step.multi_discrete):
        groups = [(leaf.start, leaf.n)] if isinstance(leaf, Discrete) else zip(leaf.starts, leaf.sizes, strict=True)
        with x.tracer.layer(Label("one_hot"), "OneHot"):
            return one_hot(x, [_hot_values(start, size, step.from_start) for start, size in groups])
    if step.scale_ram and leaf.shape == RAM_SHAPE:
        with x.tracer.layer(Label("scale_ram"), "Scale"):
            centred = x.cast() - 128.0
            return (wrapped(centred, x.dtype) if step.ram_wraps else centred) / 128.0
    return x.flatten().cast()


def _hot_values(start: int, size: int, from_start: bool) -> list[int]:
    """The value that lights each position. Used as a plain index, a negative value counts from the end."""
    if from_start:
        return list(range(start, start + size))
    return [index - size if index >= size + start else index for index in range(size)]


def _encode(seen: Observed, step: Encode) -> Observed:
    space = seen.space
    is_array = not isinstance(space, Tuple | Dict | Discrete) and not (
        isinstance(space, MultiDiscrete) and step.multi_discrete
    )
    if is_array and not step.lone_box and not (step.scale_ram and seen.values[()].shape[1:] == RAM_SHAPE):
        return seen
    by_path = dict(leaves(space))
    kept = [(path, by_path[path]) for path in step.order or by_path if not (path and path[0] in step.without)]
    kept = [(path, leaf) for path, leaf in kept if encoded_size(leaf)]
    if not kept:
        raise ShapeError("the observation holds no values")
    parts = [encode_leaf(seen.values[path], leaf, step) for path, leaf in kept]
    # A preprocessor's vector is cut up again by the space's own order, whatever order it was written in.
    slots = kept if step.lone_box else [slot for slot in leaves(space, sort=False) if encoded_size(slot[1])]
    joined = tuple((path, leaf, part.width) for (path, leaf), part in zip(slots, parts, strict=True))
    return Observed.of(join(parts, "flatten_obs"), joined)


def wrapped(x: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """Whole numbers as a narrow integer type holds them."""
    if dtype.kind == "f" or dtype.itemsize > 2:
        return x
    lowest, span = (0, 2.0) if dtype.kind == "b" else (np.iinfo(dtype.name).min, 256.0**dtype.itemsize)
    return x - ((x - lowest) / span).apply("floor") * span
