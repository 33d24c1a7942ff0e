"""The inputs of a policy, by the names that a user gives them: each number of an observation, or a whole picture."""

import math
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.spaces.model import LengthKey, Space, unmasked
from rlmodel_studio.spaces.structure import NamedLeaf, named_leaves

_LONGEST_VECTOR, _LARGEST_TABLE = 512, 64  # A larger leaf is one input.
_MOST_LISTED = 12


@dataclass(frozen=True)
class Input:
    """One number of a leaf, such as `obs[2]`, or all of a large leaf."""

    name: str
    leaf: NamedLeaf
    index: tuple[int, ...]  # in the leaf; empty for all of it

    @property
    def is_number(self) -> bool:
        return len(self.index) == len(self.leaf.space.shape)


def inputs_of(space: Space) -> list[Input]:
    """The inputs of an observation space. A Repeated part has none, since its items come and go. Nor has a mask."""
    leaves = named_leaves("obs", unmasked(space))
    lists = [leaf.path[:-1] for leaf in leaves if leaf.path and isinstance(leaf.path[-1], LengthKey)]
    inputs = []
    for leaf in leaves:
        shape = leaf.space.shape
        if any(leaf.path[: len(path)] == path for path in lists):
            continue
        if not shape or math.prod(shape) > (_LONGEST_VECTOR if len(shape) == 1 else _LARGEST_TABLE):
            inputs.append(Input(leaf.name, leaf, ()))
        else:
            inputs += [Input(f"{leaf.name}[{','.join(map(str, index))}]", leaf, index) for index in np.ndindex(shape)]
    return inputs


def inputs_named(name: str, inputs: list[Input]) -> list[Input]:
    """The input with this name, or all those of the leaf that has it."""
    if found := [each for each in inputs if name.replace(" ", "") in (each.name, each.leaf.name)]:
        return found
    names = [each.name for each in inputs]
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 2], "...", names[-1]]
    next_step = f"Its inputs are: {', '.join(names)}." if names else "It has none that can be chosen."
    raise StudioError(name, "the policy has no input of this name", next_step)
