"""The spaces that a script makes, and the NumPy arrays that give their shapes."""

import re
from typing import Any

from rlmodel_studio.rllib.configs.nodes import Code, ConfigTable, ConfigValue, Items, Scalar, is_known, plain
from rlmodel_studio.rllib.configs.outline import outline
from rlmodel_studio.rllib.configs.script.values import Arguments, Array, shape_of

SPACES = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")
_DTYPES = {"float": "float64", "int": "int64", "double": "float64", "bool": "bool"}
_DEEPEST = 8


def numpy_call(name: str, arguments: Arguments) -> ConfigValue | None:
    first, second = arguments.get(0, "shape") or ConfigValue(), arguments.get(1, "reps", "repeats") or ConfigValue()
    shape = None
    if re.fullmatch(r"(as)?array|(float|u?int)\d+", name):
        if not isinstance(first, Items):
            return first if isinstance(first, Scalar) else ConfigValue()
        return Array(first.items, first.open, shape=shape_of(first))
    if name in ("zeros", "ones", "empty", "full"):
        shape = _sizes(first)
    elif name.endswith("_like"):
        shape = shape_of(first)
    elif name in ("tile", "repeat") and isinstance(first, Scalar):
        shape = _sizes(second)
    elif name in ("concatenate", "hstack") and isinstance(first, Items) and not first.open:
        lengths = [part[0] for part in map(shape_of, first.items) if part and len(part) == 1]
        shape = (sum(lengths),) if len(lengths) == len(first.items) else None
    return Array([], True, shape=shape) if shape else None


def _sizes(node: ConfigValue | None) -> tuple[int, ...] | None:
    value = plain(node) if node else None
    sizes: list[Any] = value if isinstance(value, list) else [value]
    return tuple(sizes) if all(type(size) is int and size >= 0 for size in sizes) else None


def is_space(node: ConfigValue) -> bool:
    return (isinstance(node, ConfigTable) and node.maker in SPACES) or (type(node) is Code and bool(outline(node.name)))


def space_attribute(space: ConfigValue, name: str) -> ConfigValue:
    found = outline(space_text(space))
    if found and found.shape is not None and name == "shape":
        return Items([Scalar(size) for size in found.shape])
    if found and found.shape is not None and name in ("low", "high"):
        return Array([], True, shape=found.shape)
    return Scalar(found.size) if found and found.size is not None and name == "n" else ConfigValue()


def dict_parts(space: ConfigValue) -> dict[str, ConfigValue] | None:
    """The parts of a Dict space, or of a plain dict of spaces."""
    if not isinstance(space, ConfigTable) or space.open or space.maker not in ("", "Dict"):
        return None
    if space.maker and (inner := space.get("0") or space.get("spaces")):
        return dict_parts(inner) if len(space.entries) == 1 and getattr(inner, "maker", "") == "" else None
    return {entry.key: entry.node for entry in space.entries} if all(e.certain for e in space.entries) else None


def space_text(node: ConfigValue | None, depth: int = 0) -> str | None:
    """A space that a script makes, or that Tune printed, as `spaces.text` reads it."""
    if isinstance(node, Code):
        return node.name if outline(node.name) else None
    if not isinstance(node, ConfigTable) or node.maker not in SPACES or node.open or depth > _DEEPEST:
        return None
    if node.maker == "Box":
        return _box_text(node)
    if node.maker == "Dict":
        parts = dict_parts(node)
        texts = [(key, space_text(part, depth + 1)) for key, part in (parts or {}).items()]
        is_whole = parts is not None and all(text for _, text in texts)
        return f"Dict({{{', '.join(f'{key!r}: {text}' for key, text in texts)}}})" if is_whole else None
    first = node.entries[0].node if node.entries else ConfigValue()
    if node.maker == "Tuple":
        inner = [space_text(item, depth + 1) for item in first.items] if isinstance(first, Items) else [None]
        return f"Tuple({', '.join(map(str, inner))})" if all(inner) and not getattr(first, "open", True) else None
    sizes, start = plain(first), plain(node.get("start") or Scalar(None))
    if not (is_known(sizes) and is_known(start) and isinstance(sizes, int | list)):
        return None
    return f"{node.maker}({sizes}{f', start={start}' if start else ''})"


def _box_text(box: ConfigTable) -> str | None:
    low, high, shape, dtype = (
        box.get(name) or box.get(str(index)) for index, name in enumerate(("low", "high", "shape", "dtype"))
    )
    if low is None or high is None:
        return None
    if shape is None or plain(shape) is None:
        is_one_number = isinstance(low, Scalar) and isinstance(high, Scalar)
        sizes = (1,) if is_one_number else shape_of(low) or shape_of(high)
    else:
        sizes = _sizes(shape)
    if sizes is None:
        return None
    bounds = [plain(low), plain(high)]
    are_numbers = is_known(bounds) and re.fullmatch(r"[-+\d\s.,\[\]einf]*", str(bounds))
    written = [str(bound) for bound in bounds] if are_numbers else ["[...]"] * 2  # bounds do not shape a network
    name = str(getattr(dtype, "name", None) or getattr(dtype, "value", None)).rpartition(".")[2]
    kind = name if re.fullmatch(r"(u?int|float)(8|16|32|64)", name) else _DTYPES.get(name, "float32")
    return f"Box({', '.join(written)}, {sizes}, {kind})"
