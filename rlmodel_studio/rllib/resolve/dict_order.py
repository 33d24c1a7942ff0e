"""The order in which the old stack's preprocessor wrote the values of a Dict observation.

It writes a plain dict's values in sorted order and an OrderedDict's in its own, into slots that follow the space. So
where parts are alike enough to change places, the order depends on what the environment returned.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import Unsupported
from rlmodel_studio.rllib.resolve.facts import Facts
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiDiscrete, OtherSpace, Space, Tuple, encoded_size
from rlmodel_studio.spaces.structure import Path, key_order, leaves, with_leaves

KeyOrder = Callable[[Path, Dict], Sequence[Any]]


def written_order(facts: Facts) -> tuple[Path, ...] | None:
    """The paths of the leaves as they were written, or None if every Dict's keys were in sorted order."""
    space = _as_preprocessed(facts)
    orders: dict[str, KeyOrder] = {"sorted": _sorted_keys, "space": _own_keys}
    fitting = {name: paths for name, keys in orders.items() if (paths := _paths(space, keys)) is not None}
    answer = next(iter(fitting))
    if _has_parts_alike(space) or "sorted" not in fitting:
        meanings = {"sorted": "it returned a plain dict", "space": "it returned an OrderedDict in the space's order"}
        cause = "the order of a Dict observation's parts in the network's input depends on the environment"
        choice = Choice("dict-order", cause, {name: meanings[name] for name in fitting}, free_form="KEY,KEY,...")
        answer = facts.ask(choice, required=False, meaning=lambda text: _meaning(space, text))
    paths = fitting.get(answer) or _paths(space, _listed_keys(answer)) or ()
    return None if list(paths) == [path for path, _ in leaves(space)] else paths


def _as_preprocessed(facts: Facts) -> Space:
    """The observation space. Before Ray 1.2 a MultiDiscrete was copied as a Box is, and could take a Box's slot."""
    if not facts.before(1, 2):
        return facts.observations
    found = leaves(facts.observations)
    boxes = {path: Box.unbounded(leaf.shape) for path, leaf in found if isinstance(leaf, MultiDiscrete)}
    return with_leaves(facts.observations, boxes)


def _meaning(space: Space, text: str) -> str | None:
    if text in ("sorted", "space"):
        raise Unsupported(f"in {text} order the observation's values went into the slots of parts of another kind")
    names = {name.strip() for name in text.split(",")}
    known = {name for path, _ in leaves(space) for end in range(len(path)) for name in _names(path[:end], path[end])}
    is_sound = names <= known and _paths(space, _listed_keys(text)) is not None
    return "it returned an OrderedDict with its keys in this order" if is_sound else None


def _sorted_keys(path: Path, space: Dict) -> Sequence[Any]:
    return sorted(space.parts, key=key_order)


def _own_keys(path: Path, space: Dict) -> Sequence[Any]:
    return list(space.parts)


def _listed_keys(text: str) -> KeyOrder:
    """The order that the user's list of keys gives.

    A key inside another Dict may be given with its path, as `outer.inner`. A Dict with none listed is sorted.
    """
    listed = [name.strip() for name in text.split(",")]

    def keys(path: Path, space: Dict) -> Sequence[Any]:
        places = {}
        for key in space.parts:
            if name := next((name for name in _names(path, key) if name in listed), None):
                places[key] = listed.index(name)
        return sorted(places, key=places.__getitem__) if places else _sorted_keys(path, space)

    return keys


def _names(path: Path, key: Any) -> tuple[str, str]:
    return ".".join(map(str, (*path, key))), str(key)


def _paths(space: Space, keys: KeyOrder) -> tuple[Path, ...] | None:
    """The paths of the leaves in this order. None if the values, in this order, would not have fitted the slots."""
    written = list(_walk(space, keys, ()))
    slots = leaves(space, sort=False)
    fits = [_slot(leaf) for _, leaf in written] == [_slot(leaf) for _, leaf in slots]
    return tuple(path for path, _ in written) if fits else None


def _walk(space: Space, keys: KeyOrder, path: Path) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, Tuple):
        for index, part in enumerate(space.parts):
            yield from _walk(part, keys, (*path, index))
    elif isinstance(space, Dict):
        for key in keys(path, space):
            yield from _walk(space.parts[key], keys, (*path, key))
    elif not isinstance(space, OtherSpace):
        yield path, space


def _slot(space: Space) -> object:
    """What is the same for two parts that can take each other's place."""
    if isinstance(space, Tuple | Dict):
        return [_slot(leaf) for _, leaf in leaves(space, sort=False)]
    if isinstance(space, OtherSpace):
        return space
    return isinstance(space, Discrete | MultiDiscrete) and type(space), encoded_size(space)


def _has_parts_alike(space: Space) -> bool:
    if not isinstance(space, Tuple | Dict):
        return False
    parts = list(space.parts.values() if isinstance(space, Dict) else space.parts)
    slots = [repr(_slot(part)) for part in parts] if isinstance(space, Dict) else []
    return len(set(slots)) < len(slots) or any(map(_has_parts_alike, parts))
