"""Reads a space from what `print(env.observation_space)` gives, in any gym release, or `Box(low, high, shape)`."""

import ast
import math
import re
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.spaces import model
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Repeated, Space, Tuple

_MAX_DEPTH = 32
_MODULE = r"(?:[a-z]\w*\.)*"
_NUMBER = re.compile(rf"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|{_MODULE}inf\b)", re.IGNORECASE)
_CALL = re.compile(rf"{_MODULE}([A-Za-z]+)\(")
_DTYPE = re.compile(rf"['\"]?{_MODULE}(u?int(?:8|16|32|64)|float(?:16|32|64)|bool)['\"]?")
_KEYWORD = re.compile(r"(\w+)\s*=")
_QUOTED_KEY = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*:""")
_BARE_KEY = re.compile(r"([^:=,(){}]+?)\s*[:=]")
_SEPARATOR = re.compile(r"[\s,]*")
_TRUTH = re.compile(r"True|False")
_HINT = 'Give what `print(env.observation_space)` shows, such as "Discrete(3)" or "Box(-1.0, 1.0, (4,), float32)".'


def parse_space(text: str) -> Space:
    parser = _Parser(text.replace("\u2212", "-"))
    try:
        space = parser.value(0)
        if not isinstance(space, Space) or parser.rest():
            raise ValueError("it is not one space")
        return space
    except (ValueError, TypeError, SyntaxError, OverflowError) as error:
        cause = str(error) if type(error) is ValueError else "its arguments are not those of a space"
        raise StudioError(repr(text[:80]), f"this is not a space that can be read: {cause}", _HINT) from error


class _Parser:
    """A recursive-descent parser of a space's text."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0

    def rest(self) -> str:
        """The start of what is still to be read, after any separators."""
        self.take(_SEPARATOR)
        return self.text[self.position : self.position + 20]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def skip(self, mark: str) -> bool:
        """Whether this mark comes next. If so, it is read."""
        found = self.rest().startswith(mark)
        if found:
            self.position += len(mark)
        return found

    def value(self, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if self.skip("..."):
            return ...
        if self.skip("["):
            return self.sequence(list, "]", depth)
        if self.skip("("):
            return self.sequence(tuple, ")", depth)
        if call := self.take(_CALL):
            return self.entries(depth) if call[1] == "Dict" else self.call(call[1], depth)
        if number := self.take(_NUMBER):
            digits = re.sub(rf"{_MODULE}inf", "inf", number[0])
            return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
        if dtype := self.take(_DTYPE):
            return np.dtype(dtype[1])
        if truth := self.take(_TRUTH):
            return int(truth[0] == "True")
        raise ValueError(f"{self.rest()!r} is unexpected" if self.rest() else "it ends early")

    def sequence(self, kind: type[list[Any]] | type[tuple[Any, ...]], closing: str, depth: int) -> Any:
        """The items up to the closing bracket; or `...`, if NumPy has left some of them out."""
        items = []
        while not self.skip(closing):
            items.append(self.value(depth + 1))
        return ... if any(item is ... for item in items) else kind(items)

    def call(self, name: str, depth: int) -> Any:
        args, keywords = [], {}
        while not self.skip(")"):
            if keyword := self.take(_KEYWORD):
                keywords[keyword[1]] = self.value(depth + 1)
            else:
                args.append(self.value(depth + 1))
        if name == "Tuple":
            parts = tuple(args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args)
            return Tuple(tuple(map(_space, parts)))
        if name == "Repeated":
            return _repeated(*args, **keywords)
        if name == "Masked" and len(args) == 2:
            return model.Masked.of(_space(args[0]), _whole(args[1]))
        if name == "array" and args:
            return args[0]
        if name not in _LEAVES:
            raise ValueError(f"{name} is not a supported kind of space")
        return model.checked(_LEAVES[name](*args, **keywords))

    def entries(self, depth: int) -> Dict:
        parts = {}
        closing = "}" if self.skip("{") else ")"
        while not self.skip(closing):
            quoted = self.take(_QUOTED_KEY)
            if not (key := quoted or self.take(_BARE_KEY)):
                raise ValueError(f"a key is missing before {self.rest()!r}")
            parts[ast.literal_eval(key[1]) if quoted else key[1]] = _space(self.value(depth + 1))
        if closing == "}" and not self.skip(")"):
            raise ValueError("a bracket is not closed")
        return Dict(parts)


def _space(value: Any) -> Space:
    if not isinstance(value, Space):
        raise ValueError("the parts of a Tuple, Dict or Repeated must be spaces")
    return value


def _whole(value: Any) -> int:
    if not isinstance(value, int):
        raise ValueError("a size must be a whole number")
    return value


def _repeated(child_space: Any, max_len: Any) -> Repeated:
    return Repeated.of(_space(child_space), _whole(max_len))


def _shape(value: Any) -> tuple[int, ...]:
    shape = tuple(map(_whole, value if isinstance(value, tuple | list) else [value]))
    if min(shape, default=0) < 0 or math.prod(size or 1 for size in shape) > model.MAX_VALUES:
        raise ValueError(f"a space must hold between 0 and {model.MAX_VALUES:,} values")
    return shape


def _box(*args: Any, **keywords: Any) -> Box:
    if args and not keywords and all(isinstance(arg, int) and arg > 0 for arg in args):
        return Box.unbounded(_shape(args), bounds_known=False)  # gym 0.17 prints the shape alone
    return _bounded_box(*args, **keywords)


def _bounded_box(low: Any, high: Any, shape: Any = None, dtype: Any = np.float32) -> Box:
    shape = _shape((np.shape(low) or np.shape(high) or 1) if shape is None else shape)
    if low is ... or high is ...:
        return Box.unbounded(shape, dtype, bounds_known=False)
    if any(np.shape(bound) not in ((), shape) for bound in (low, high)):
        raise ValueError(f"its bounds do not have the shape {shape}")
    if np.any(np.greater(low, high)):
        raise ValueError("its low bound is above its high bound")
    with np.errstate(all="ignore"):
        return Box.between(low, high, shape, dtype)


_LEAVES: dict[str, Any] = {
    "Box": _box,
    "Discrete": lambda n, start=0, dtype=np.int64: Discrete(_whole(n), _whole(start), np.dtype(dtype)),
    "MultiDiscrete": MultiDiscrete.of,
    "MultiBinary": lambda n: MultiBinary(_shape(n)),
}
