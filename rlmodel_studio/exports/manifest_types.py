"""The types of those keys of a manifest that the studio reads back. A file that does not keep to them is damaged."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from rlmodel_studio.exports.ports import state_outputs, with_role

_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]


class _Part(msgspec.Struct):
    stands_for: str
    shape: list[_Size]
    start: _Size
    stop: _Size
    logits: list[_Size] = []
    scale: list[float] = []
    offset: list[float] = []


class _Port(msgspec.Struct):
    shape: Annotated[list[_Size | None], msgspec.Meta(min_length=1)]
    dtype: str
    role: str
    stands_for: str = ""
    feeds: str = ""
    distribution: Literal["uniform", "normal"] | None = None
    fill: float = 0
    divided_by: Annotated[float, msgspec.Meta(gt=0)] = 1
    index: _Size = 0
    parts: list[_Part] = []

    def __post_init__(self) -> None:
        if None in self.shape[1:] or np.dtype(self.dtype).kind not in "biuf":
            raise ValueError("it is no array of numbers")
        if self.role == "noise" and self.distribution is None:
            raise ValueError("its noise has no distribution")


class _Target(msgspec.Struct):
    name: str
    arena_bytes: _Size = 0


class _Footprint(msgspec.Struct):
    flash: _Size
    ram: _Size


class _Manifest(msgspec.Struct):
    format: str
    inputs: Annotated[dict[str, _Port], msgspec.Meta(min_length=1)]
    outputs: Annotated[dict[str, _Port], msgspec.Meta(min_length=1)]
    observation_space: str = ""
    target: _Target | None = None
    options: dict[str, Any] = {}
    files: list[Any] = []
    notes: list[str] = []
    assumptions: list[str] = []
    footprint: _Footprint | None = None


def has_sound_types(manifest: dict[str, Any]) -> bool:
    try:
        msgspec.convert(manifest, _Manifest)
    except msgspec.ValidationError:
        return False
    return set(state_outputs(manifest["outputs"])) == set(with_role(manifest["inputs"], "state"))
