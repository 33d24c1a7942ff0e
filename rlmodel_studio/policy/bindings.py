"""The place of each stored tensor in a policy."""

from dataclasses import dataclass
from typing import Literal

from rlmodel_studio.files.arrays import Array

Layout = Literal["same", "transposed", "channels_first"]  # of a stored tensor, beside ours
Use = Literal["live", "unused", "target", "optimizer", "constant"]
OWN_USES: tuple[Use, ...] = ("live", "unused")  # those that count as parameters

_TO_OURS = {"transposed": (1, 0), "channels_first": (2, 3, 1, 0)}
_TO_STORED = {"transposed": (1, 0), "channels_first": (3, 2, 0, 1)}


@dataclass(frozen=True)
class Binding:
    """One stored tensor: its name, its role in the network, its layout and its use."""

    stored: str
    role: str | None  # such as `actor/0/kernel`; for a target, that of the tensor that it follows, where known
    layout: Layout
    use: Use

    def to_ours(self, tensor: Array) -> Array:
        return tensor.transpose(_TO_OURS[self.layout]) if self.layout != "same" else tensor

    def to_stored(self, weight: Array) -> Array:
        return weight.transpose(_TO_STORED[self.layout]) if self.layout != "same" else weight

    def stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which a weight of this shape is stored."""
        return tuple(shape[axis] for axis in _TO_STORED[self.layout]) if self.layout != "same" else shape
