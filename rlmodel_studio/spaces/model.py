"""The kinds of space. `str()` gives text that `parse_space` reads back."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

MAX_VALUES = 2**24  # in one observation or action, after one-hot encoding


@dataclass(frozen=True, eq=False)
class Box:
    """An array of numbers, each between its two bounds."""

    low: NDArray[Any]
    high: NDArray[Any]
    bounds_known: bool = True  # gym 0.17 prints `Box(3,)`, and NumPy abbreviates long arrays

    @classmethod
    def unbounded(cls, shape: tuple[int, ...], dtype: Any = np.float32, bounds_known: bool = True) -> "Box":
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            return cls.between(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, bounds_known)
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
        return cls.between(low, high, shape, dtype, bounds_known)

    @classmethod
    def between(cls, low: Any, high: Any, shape: tuple[int, ...], dtype: Any, bounds_known: bool = True) -> "Box":
        low, high = (np.broadcast_to(np.asarray(bound).astype(dtype), shape) for bound in (low, high))
        return cls(low, high, bounds_known)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.low.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.low.dtype

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Box)
            and self.dtype == other.dtype
            and np.array_equal(self.low, other.low)
            and np.array_equal(self.high, other.high)
        )

    def __str__(self) -> str:
        bounds = (_bound_text(bound) if self.bounds_known else "[...]" for bound in (self.low, self.high))
        return f"Box({', '.join(bounds)}, {self.shape}, {self.dtype})"


@dataclass(frozen=True)
class Discrete:
    """One of `n` integers, from `start` up."""

    n: int
    start: int = 0
    dtype: np.dtype[Any] = np.dtype(np.int64)  # noqa: RUF009 - a dtype is immutable
    shape: ClassVar[tuple[int, ...]] = ()

    def __str__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


@dataclass(frozen=True)
class MultiDiscrete:
    """An array of discrete choices. `sizes` and `starts` are flat, in row-major order."""

    sizes: tuple[int, ...]
    starts: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.int64)  # noqa: RUF009 - a dtype is immutable

    @classmethod
    def of(cls, nvec: Any, start: Any = 0, dtype: Any = np.int64) -> "MultiDiscrete":
        nvec = np.asarray(nvec, np.int64)
        starts = np.broadcast_to(np.asarray(start, np.int64), nvec.shape)
        return cls(tuple(nvec.ravel().tolist()), tuple(starts.ravel().tolist()), nvec.shape, np.dtype(dtype))

    def __str__(self) -> str:
        start = f", start={_array_text(np.reshape(self.starts, self.shape))}" if any(self.starts) else ""
        return f"MultiDiscrete({_array_text(np.reshape(self.sizes, self.shape))}{start})"


@dataclass(frozen=True)
class MultiBinary:
    """An array of zeros and ones."""

    shape: tuple[int, ...]
    dtype: ClassVar[np.dtype[Any]] = np.dtype(np.int8)

    def __str__(self) -> str:
        return f"MultiBinary({self.shape[0] if len(self.shape) == 1 else self.shape})"


@dataclass(frozen=True)
class Tuple:
    """Several spaces by position."""

    parts: tuple["Space", ...]

    def __str__(self) -> str:
        return f"Tuple({', '.join(map(str, self.parts))})"


@dataclass(frozen=True)
class Dict:
    """Several spaces by key."""

    parts: dict[Any, "Space"]  # in the space's own order, which need not be sorted

    def __str__(self) -> str:
        return f"Dict({', '.join(f'{key!r}: {part}' for key, part in self.parts.items())})"


class LengthKey(str):
    """The key of a Repeated space's length. Its type tells it from a Dict's key of the same name."""


ITEMS, LENGTH = "items", LengthKey("length")


@dataclass(frozen=True)
class Repeated(Dict):
    """RLlib's list of up to `max_len` values of one space.

    Its parts are what a network can take: the list's length, and its items, each leaf padded along a new first axis.
    """

    child: "Space"
    max_len: int

    @classmethod
    def of(cls, child: "Space", max_len: int) -> "Repeated":
        """Raises ValueError for a size that no environment has."""
        if not 0 < max_len * max(_value_count(child), 1) <= MAX_VALUES:
            raise ValueError(f"a Repeated space must hold between 1 and {MAX_VALUES:,} values")
        return cls({ITEMS: _padded(child, max_len), LENGTH: Discrete(max_len + 1)}, child, max_len)

    def __str__(self) -> str:
        return f"Repeated({self.child}, {self.max_len})"


OBSERVATION, ACTION_MASK = "obs", "action_mask"


@dataclass(frozen=True)
class Masked(Dict):
    """An observation, and beside it a mask that is 1 for each allowed action. Each input has its part's name."""

    @classmethod
    def of(cls, observation: "Space", choices: int) -> "Masked":
        """Raises ValueError for a size that no environment has."""
        if not 0 < choices <= MAX_VALUES:
            raise ValueError(f"a mask must hold between 1 and {MAX_VALUES:,} values")
        return cls({OBSERVATION: observation, ACTION_MASK: Box.between(0, 1, (choices,), np.float32)})

    def __str__(self) -> str:
        return f"Masked({self.parts[OBSERVATION]}, {_value_count(self.parts[ACTION_MASK])})"


def unmasked(space: "Space") -> "Space":
    """The space of the environment's own observations."""
    return space.parts[OBSERVATION] if isinstance(space, Masked) else space


@dataclass(frozen=True)
class OtherSpace:
    """A kind that can be shown but not computed with, such as Simplex or Text."""

    name: str

    def __str__(self) -> str:
        return f"{self.name}(...)"


Leaf = Box | Discrete | MultiDiscrete | MultiBinary
Space = Leaf | Tuple | Dict | OtherSpace


def encoded_size(leaf: Leaf) -> int:
    """The leaf's width as a flat vector, with discrete parts one-hot encoded."""
    if isinstance(leaf, Discrete):
        return leaf.n
    return sum(leaf.sizes) if isinstance(leaf, MultiDiscrete) else math.prod(leaf.shape)


def checked(leaf: Leaf) -> Leaf:
    """The leaf itself. Raises ValueError for a size that no environment has."""
    if encoded_size(leaf) > MAX_VALUES:
        raise ValueError(f"a space must not hold more than {MAX_VALUES:,} values")
    is_empty = isinstance(leaf, Discrete) and leaf.n < 1
    if is_empty or (isinstance(leaf, MultiDiscrete) and min(leaf.sizes, default=0) < 1):
        raise ValueError("a discrete space must offer at least one value")
    return leaf


def has_repeated(space: Space) -> bool:
    return isinstance(space, Repeated) or any(map(has_repeated, _parts(space)))


def _parts(space: Space) -> list[Space]:
    return list(space.parts.values() if isinstance(space, Dict) else space.parts if isinstance(space, Tuple) else ())


def _value_count(space: Space) -> int:
    return encoded_size(space) if isinstance(space, Leaf) else sum(map(_value_count, _parts(space)))


def _padded(space: Space, count: int) -> Space:
    """The space with a new first axis of this size in each leaf."""
    match space:
        case Dict(parts):
            return Dict({key: _padded(part, count) for key, part in parts.items()})
        case Tuple(parts):
            return Tuple(tuple(_padded(part, count) for part in parts))
        case Box(low, high, bounds_known):
            return Box.between(low, high, (count, *space.shape), space.dtype, bounds_known)
        case Discrete(n, start, dtype):
            return MultiDiscrete((n,) * count, (start,) * count, (count,), dtype)
        case MultiDiscrete(sizes, starts, shape, dtype):
            return MultiDiscrete(sizes * count, starts * count, (count, *shape), dtype)
        case MultiBinary(shape):
            return MultiBinary((count, *shape))
    return space


def _bound_text(bound: NDArray[Any]) -> str:
    return str(bound.flat[0]) if bound.size and (bound == bound.flat[0]).all() else _array_text(bound)


def _array_text(array: NDArray[Any]) -> str:
    return " ".join(np.array2string(array, separator=" ", formatter={"all": str}).split())
