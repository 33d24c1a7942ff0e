"""An observation on its way through a policy's steps."""

from dataclasses import dataclass

from rlmodel_studio.network.tracing import ShapeError, Tensor, Tracer
from rlmodel_studio.spaces.model import (
    ACTION_MASK,
    LENGTH,
    OBSERVATION,
    Box,
    Dict,
    Leaf,
    Masked,
    Repeated,
    Space,
    Tuple,
)
from rlmodel_studio.spaces.structure import Path, named_leaves


@dataclass(frozen=True)
class Observed:
    """An observation as some steps have left it: its space now, and a tensor for each leaf."""

    space: Space
    values: dict[Path, Tensor]
    joined: tuple[tuple[Path, Leaf, int], ...] = ()  # the parts of an encoded vector, each with its width

    @classmethod
    def of(cls, x: Tensor, joined: tuple[tuple[Path, Leaf, int], ...] = ()) -> "Observed":
        return cls(Box.unbounded(x.shape[1:], x.dtype), {(): x}, joined)

    def array(self, reader: str) -> Tensor:
        if isinstance(self.space, Tuple | Dict):
            raise ShapeError(f"{reader} takes one array, but the observation is a {type(self.space).__name__}")
        return self.values[()]


def observation_inputs(tracer: Tracer, space: Space, meaning: str) -> Observed:
    values = {}
    for leaf in named_leaves("obs", space):
        about = _meaning(space, leaf.path, meaning)
        values[leaf.path] = tracer.input(leaf.name, leaf.space.shape, leaf.space.dtype, about)
    return Observed(space, values)


def _meaning(space: Space, path: Path, how_given: str) -> str:
    if isinstance(space, Masked):
        is_mask = path == (ACTION_MASK,)
        return (
            "1 for each allowed action, else 0" if is_mask else _meaning(space.parts[OBSERVATION], path[1:], how_given)
        )
    where, what = "observation", "{}"
    for key in path:
        assert isinstance(space, Tuple | Dict)
        if not isinstance(space, Repeated):
            where, space = f"{where}[{key!r}]", space.parts[key]
            continue
        if key == LENGTH:
            what = "the length of {}"
        else:
            where, space = f"{where}[i]", space.child
            how_given = "for each i of the list; what lies beyond its length is ignored"
    return f"{what.format(where)}, {how_given}"
