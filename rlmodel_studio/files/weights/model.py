"""What a weight file holds, in one shape for every format."""

from dataclasses import dataclass, field

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import DamagedData

MAX_ENTRIES = 100_000
MAX_DEPTH = 40
MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**28


@dataclass(frozen=True)
class LayerFacts:
    """What a whole-model file says of a layer with weights."""

    after: tuple[str, ...] | None = None  # the layers with weights that feed it; None where that is not known
    settings: dict[str, str] = field(default_factory=dict)  # such as its activation
    channels_first: bool | None = None  # how an image is flattened before it


@dataclass(frozen=True)
class WeightFile:
    """The tensors of a weight file, and what it says about them."""

    format: str
    tensors: dict[str, Array]  # without an optimizer's; named `layer/kernel`, `layer.weight`, or by position
    ordered: bool = True  # else the format sorts the names, and only their numbers tell the order
    layers: dict[str, LayerFacts] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def not_carried(kind: str, name: str) -> str:
    return f"The source has a {kind} layer ({name}), which is not carried over."


class Refused(DamagedData):
    """The file is sound, but asks for something that is never done."""


class Budget:
    """Counts what a compressed or self-describing file would unfold to, before it is unfolded."""

    def __init__(self, file_size: int) -> None:
        self._room = max(file_size * MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES)
        self._entries = 0

    def spend(self, size: int = 0, depth: int = 0) -> None:
        self._room -= size
        self._entries += 1
        if self._room < 0:
            raise Refused(f"it would expand to more than the limit of {MAX_EXPANSION} times its size")
        if self._entries > MAX_ENTRIES or depth > MAX_DEPTH:
            raise Refused(f"it has more than the limit of {MAX_ENTRIES:,} entries, or {MAX_DEPTH} levels")


def keras_kinds(tensors: list[Array]) -> list[str] | None:
    """What Keras would call the variables of one layer, going by their shapes; None if it is no common layer."""
    ranks = [min(tensor.ndim, 2) for tensor in tensors]
    if ranks in ([2, 2], [2, 2, 1], [2, 2, 2]):
        cells, gates = tensors[1].shape[0], tensors[1].shape[-1]
        is_recurrent = gates in (3 * cells, 4 * cells) and all(tensor.shape[-1] == gates for tensor in tensors)
        return ["kernel", "recurrent_kernel", "bias"][: len(ranks)] if is_recurrent else None
    if ranks in ([2], [2, 1]):
        return ["kernel", "bias"][: len(ranks)]
    if ranks in ([1, 1], [1, 1, 1, 1]) and len({tensor.shape for tensor in tensors}) == 1:
        return ["gamma", "beta", "moving_mean", "moving_variance"][: len(ranks)]
    return None
