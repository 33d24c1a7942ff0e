"""Moves between the nested values of Tuple and Dict spaces and flat, named leaves."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.spaces.model import ACTION_MASK, OBSERVATION, Box, Dict, Leaf, Masked, OtherSpace, Space, Tuple

Path = tuple[Any, ...]
_RESERVED = ("action_dist_inputs",)


@dataclass(frozen=True)
class NamedLeaf:
    """A leaf of a space, with its path in that space and its name in an export."""

    name: str
    path: Path
    space: Leaf


def key_order(key: Any) -> tuple[bool, int | str]:
    """A sort key that orders a Dict's keys as RLlib's tree functions visit them."""
    return not isinstance(key, int), key if isinstance(key, int) else str(key)


def walk_space(space: Space, path: Path = (), sort: bool = True) -> Iterator[tuple[Path, Leaf | OtherSpace]]:
    if isinstance(space, Tuple):
        for index, part in enumerate(space.parts):
            yield from walk_space(part, (*path, index), sort)
    elif isinstance(space, Dict):
        for key in sorted(space.parts, key=key_order) if sort else space.parts:
            yield from walk_space(space.parts[key], (*path, key), sort)
    else:
        yield path, space


def leaves(space: Space, sort: bool = True) -> list[tuple[Path, Leaf]]:
    """Every part that holds numbers, Dict keys sorted unless `sort` is off."""
    return [(path, leaf) for path, leaf in walk_space(space, sort=sort) if not isinstance(leaf, OtherSpace)]


def with_leaves(space: Space, replacements: Mapping[Path, Leaf], path: Path = ()) -> Space:
    """The space with other leaves at these paths."""
    if isinstance(space, Tuple):
        return Tuple(tuple(with_leaves(part, replacements, (*path, i)) for i, part in enumerate(space.parts)))
    if isinstance(space, Dict):
        parts = {key: with_leaves(part, replacements, (*path, key)) for key, part in space.parts.items()}
        return replace(space, parts=parts)
    return replacements.get(path, space)


def structure(space: Space) -> str:
    """A space without its bounds and dtypes. Two spaces fit each other if this text is the same."""
    return ", ".join(
        "".join(f"[{key}] " for key in path) + (f"shape {leaf.shape}" if isinstance(leaf, Box) else str(leaf))
        for path, leaf in walk_space(space)
    )


def named_leaves(prefix: str, space: Space) -> list[NamedLeaf]:
    """The export contract's names: `prefix_<path>`, cleaned to `A-Za-z0-9_`, with a suffix on a clash."""
    if isinstance(space, Masked):
        inner = named_leaves(prefix, space.parts[OBSERVATION])
        [(_, mask)] = leaves(space.parts[ACTION_MASK])
        return [*(replace(x, path=(OBSERVATION, *x.path)) for x in inner), NamedLeaf(ACTION_MASK, (ACTION_MASK,), mask)]
    found = leaves(space)
    wanted = [re.sub(r"[^A-Za-z0-9_]", "_", "_".join([prefix, *map(str, path)])) for path, _ in found]
    # TensorFlow's node names ignore case, so names that differ only in case clash too.
    taken = set(_RESERVED)
    all_wanted = {name.lower() for name in wanted}
    result = []
    for base, (path, leaf) in zip(wanted, found, strict=True):
        name, number = base, 1
        while name.lower() in taken or (name != base and name.lower() in all_wanted):
            number += 1
            name = f"{base}_{number}"
        taken.add(name.lower())
        result.append(NamedLeaf(name, path, leaf))
    return result


def nest(space: Space, values: Mapping[Path, Any], path: Path = ()) -> Any:
    """The environment's own structure, from a value per leaf."""
    if isinstance(space, Tuple):
        return tuple(nest(part, values, (*path, index)) for index, part in enumerate(space.parts))
    if isinstance(space, Dict):
        return {key: nest(part, values, (*path, key)) for key, part in space.parts.items()}
    return values[path]


def pick(value: Any, path: Path) -> Any:
    """The part of a nested value at this path; raises LookupError if it has none."""
    for key in path:
        if not (isinstance(value, Mapping) or (isinstance(key, int) and isinstance(value, Sequence))):
            raise LookupError(key)
        value = value[key]
    return value
