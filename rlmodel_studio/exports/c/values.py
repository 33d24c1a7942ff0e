"""The values of a step in C: places in memory, views of them, and formulas that are not computed yet.

Slices, transposes and broadcasts only change a view's strides, and a chain of element-wise primitives is one formula.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FLOAT, DType, Shape


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat array in C."""

    name: str  # an expression that can be indexed, or for a `scalar` the number itself
    dtype: DType
    size: int
    kind: Literal["scratch", "constant", "array", "scalar"]  # the last two are fields of a struct
    data: Array | None = None  # of a constant


@dataclass(frozen=True)
class View:
    """Elements of a buffer, as NumPy would stride over them."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0
    is_address: bool = False  # it stands for a pointer to each element

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def is_contiguous(self) -> bool:
        due = contiguous_strides(self.shape)
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, due, strict=True))

    def text(self, counters: Sequence[str]) -> str:
        """The element at these loop counters, one for each axis."""
        steps = zip(counters, self.strides, strict=True)
        terms = [counter if stride == 1 else f"{counter} * {stride}" for counter, stride in steps if stride]
        index, name = " + ".join(terms + ([str(self.offset)] if self.offset else [])), self.buffer.name
        if self.buffer.kind == "scalar":
            return f"(&{name})" if self.is_address else name
        if self.is_address:
            return f"({name} + {index})" if index else name
        return f"{name}[{index or 0}]"


@dataclass(frozen=True)
class Formula:
    """A C expression for each element. Its operands all have its shape."""

    template: str  # with `{}` for each operand
    operands: tuple["View | Formula", ...]
    shape: Shape
    dtype: DType
    layer: str = ""

    def text(self, counters: Sequence[str]) -> str:
        parts = [operand.text(counters) for operand in self.operands]
        is_call = self.template[:1].isalpha()
        return self.template.format(*(map(unbracketed, parts) if is_call else parts))


Expression = View | Formula


def c_type(dtype: DType) -> str:
    """The C type that holds this dtype. C has no float16, so that is held as its bits."""
    named = {"float16": "uint16_t", "float32": "float", "float64": "double", "bool": "bool"}
    return named.get(dtype.name, f"{dtype.name}_t")


def computed_as(dtype: DType) -> DType:
    return FLOAT if dtype == np.float16 else dtype


def of_one_row(shape: Shape) -> Shape:
    """The shape for a batch of one."""
    return tuple(map(abs, shape))


def literals(array: Array) -> list[str]:
    """Each finite number as C reads it back exactly."""
    flat = array.ravel()
    if flat.dtype == np.float16:
        flat = flat.view(np.uint16)
    if flat.dtype == FLOAT:
        with np.printoptions(legacy=False):
            return [f"{text}f" for text in flat.astype(str).tolist()]
    if flat.dtype.kind == "f":
        return [repr(number) for number in flat.tolist()]
    if flat.dtype.kind == "u" and flat.itemsize >= 4:
        return [f"{number}u" for number in flat.tolist()]
    return ["INT64_MIN" if number == -(2**63) else str(int(number)) for number in flat.tolist()]


def unbracketed(text: str) -> str:
    """The expression without the brackets around the whole of it."""
    depth = 0
    for position, character in enumerate(text):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth == 0:
            return text[1:-1] if 0 < position == len(text) - 1 else text
    return text


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def whole(buffer: Buffer, shape: Shape) -> View:
    return View(buffer, shape, contiguous_strides(shape))


def views_in(value: Expression) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    else:
        for operand in value.operands:
            yield from views_in(operand)


def operations_in(value: Expression) -> int:
    if isinstance(value, View) or not value.operands:
        return 0
    return 1 + sum(map(operations_in, value.operands))


def restrided(value: Expression, shape: Shape, change: Callable[[View], View]) -> Expression:
    """The value in another shape, with `change` giving the strides and offset of each of its views."""
    if isinstance(value, View):
        return replace(change(value), shape=shape)
    return replace(value, shape=shape, operands=tuple(restrided(part, shape, change) for part in value.operands))


def with_axes(value: Expression, shape: Shape, axes: Sequence[int | None]) -> Expression:
    """The value with each new axis running along one of its own, or repeating it where that is None."""

    def change(view: View) -> View:
        return replace(view, strides=tuple(0 if axis is None else view.strides[axis] for axis in axes))

    return restrided(value, shape, change)


def broadcast(value: Expression, shape: Shape) -> Expression:
    own = [None if size == 1 else axis for axis, size in enumerate(value.shape)]
    return with_axes(value, shape, [None] * (len(shape) - len(own)) + own)


def sliced(value: Expression, axis: int, start: int, stop: int) -> Expression:
    shape = (*value.shape[:axis], stop - start, *value.shape[axis + 1 :])
    return restrided(value, shape, lambda view: replace(view, offset=view.offset + start * view.strides[axis]))


def reshaped(value: Expression, shape: Shape) -> Expression | None:
    """The same elements in another shape, or None if no strides can give that."""
    long_axes = [axis for axis, size in enumerate(value.shape) if size != 1]
    if [value.shape[axis] for axis in long_axes] == [size for size in shape if size != 1]:
        remaining = iter(long_axes)
        return with_axes(value, shape, [None if size == 1 else next(remaining) for size in shape])
    if not all(view.is_contiguous for view in views_in(value)):
        return None
    return restrided(value, shape, lambda view: replace(view, strides=contiguous_strides(shape)))


def with_fewest_axes(value: Expression) -> Expression:
    """The value without axes of size 1, and with neighbours joined where every view runs on from one to the next."""
    views = list(views_in(value))
    sizes: list[int] = []
    axes: list[int] = []
    for axis, size in enumerate(value.shape):
        if size == 1:
            continue
        if axes and all(view.strides[axes[-1]] == view.strides[axis] * size for view in views):
            sizes[-1], axes[-1] = sizes[-1] * size, axis
        else:
            sizes.append(size)
            axes.append(axis)
    return with_axes(value, tuple(sizes), axes)
