"""NumPy's operations on values. Each gives an array if it gets only arrays, and records primitives otherwise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce as fold
from typing import Any, cast

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.lowering.values import NotLowered, Recorder, Value
from rlmodel_studio.network import tracing
from rlmodel_studio.network.graph import BATCH, Shape
from rlmodel_studio.network.tracing import FLOAT, Tensor

X = Any  # a Value, an array or a number
BOOL, INT = np.dtype(bool), np.dtype(np.int64)
_MOST_ONE_HOT = 2**24
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{op: getattr(np, op) for op in ("add", "maximum", "minimum", "tanh", "exp", "log", "sqrt", "floor", "sin")},
    **{op: getattr(np, op) for op in ("equal", "where", "mean", "sum", "max", "argmax")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 0.5 * np.tanh(0.5 * x) + 0.5,
}
_KEEP_INTEGERS = ("add", "sub", "mul", "maximum", "minimum", "where", "relu", "floor")


def is_known(*values: X) -> bool:
    """Whether all of these are plain arrays or numbers, which depend on neither inputs nor weights."""
    return not any(isinstance(x, Value) for x in values)


def known(x: X) -> Array:
    """The plain array. Raises NotLowered for a value that only the running network has."""
    if isinstance(x, Value):
        raise NotLowered
    return np.asarray(x)


def shape_of(x: X) -> Shape:
    return x.shape if isinstance(x, Value) else np.shape(x)


def dtype_of(x: X) -> np.dtype[Any]:
    return x.dtype if isinstance(x, Value) else np.asarray(x).dtype


def recorder_of(*values: X) -> Recorder:
    return cast(Recorder, next(x for x in values if isinstance(x, Value)).source.tracer)


def apply(op: str, *values: X) -> X:
    """An element-wise primitive, with broadcasting."""
    if is_known(*values):
        with np.errstate(all="ignore"):
            return np.asarray(_IN_NUMPY[op](*values))
    shape, recorder = np.broadcast_shapes(*map(shape_of, values)), recorder_of(*values)
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    tensors = []
    for x in values:
        padded = (1,) * (len(shape) - len(shape_of(x))) + shape_of(x)
        sizes = [padded[axis] for axis in axes]
        if isinstance(x, Value):
            tensors.append(x.tensor(*sizes))
        else:
            with np.errstate(over="ignore"):
                tensors.append(recorder.constant(np.asarray(x, FLOAT).reshape(sizes if np.size(x) > 1 else ())))
    batch = (BATCH,) if any(isinstance(x, Value) and x.is_batched for x in values) else ()
    sizes = [shape[axis] for axis in axes] or [1]
    result = Value(recorder.add(op, tensors, (*batch, *sizes), FLOAT, {}), shape, _result_dtype(op, values))
    if op == "add" and result.dtype == BOOL:  # True + True is True
        return apply("minimum", result, True)
    return result


def _result_dtype(op: str, values: Sequence[X]) -> np.dtype[Any]:
    """The dtype that an element-wise primitive's result has in the user's model."""
    if op == "equal":
        return BOOL
    operands = values[1:] if op == "where" else values
    kinds = {dtype_of(x).kind for x in operands}
    if op not in _KEEP_INTEGERS or "f" in kinds:
        return FLOAT
    return BOOL if kinds == {"b"} else INT


def convert(x: X, dtype: Any) -> X:
    """The value in another dtype. A float that becomes an integer loses its fraction."""
    dtype = np.dtype(dtype)
    if is_known(x):
        return np.asarray(x).astype(dtype)
    if dtype.kind == "c":
        raise NotLowered
    if dtype == BOOL and x.dtype != BOOL:
        return apply("equal", apply("equal", x, 0), 0)
    if dtype.kind in "iu" and x.dtype.kind == "f":
        above_zero = apply("floor", apply("relu", x))
        below_zero = apply("floor", apply("relu", apply("mul", x, -1.0)))
        x = apply("sub", above_zero, below_zero)
    return replace(x, dtype=FLOAT if dtype.kind == "f" else dtype)


def reshape(x: X, shape: Sequence[int]) -> X:
    shape = [int(size) for size in shape]
    if is_known(x):
        return np.reshape(x, shape)
    stand_in = np.broadcast_to(0, x.size)  # which takes no memory, and lets NumPy work out a size of -1
    return replace(x, shape=stand_in.reshape(shape).shape)


def expand_dims(x: X, axis: int) -> X:
    return reshape(x, np.expand_dims(np.broadcast_to(0, shape_of(x)), int(axis)).shape)


def squeeze(x: X, axes: Sequence[int] | None) -> X:
    shape = shape_of(x)
    dropped = range(len(shape)) if axes is None else [axis % max(len(shape), 1) for axis in axes]
    return reshape(x, [size for axis, size in enumerate(shape) if size != 1 or axis not in dropped])


def transpose(x: X, order: Sequence[int]) -> X:
    if is_known(x):
        return np.transpose(x, order)
    order = [int(axis) % x.ndim for axis in order]
    shape = tuple(x.shape[axis] for axis in order)
    kept = [axis for axis in range(x.ndim) if x.shape[axis] != 1]
    moved = [kept.index(axis) for axis in order if axis in kept]
    if moved == sorted(moved):
        return replace(x, shape=shape)
    moved = [0, *(axis + 1 for axis in moved)] if x.is_batched else moved
    return Value(x.tensor(*(x.shape[axis] for axis in kept)).transpose(*moved), shape, x.dtype)


def move_axis(x: X, source: int, target: int) -> X:
    order = list(range(len(shape_of(x))))
    order.insert(target % len(order), order.pop(source))
    return transpose(x, order)


def swap_axes(x: X, first: int = -1, second: int = -2) -> X:
    order = list(range(len(shape_of(x))))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


def _around(x: Value, axis: int) -> tuple[Tensor, int]:
    """The tensor with at most one axis before this one and one after, and this axis's place in it."""
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    leading = [before] if before > 1 else []
    trailing = [after] if after > 1 else []
    place = len(leading) + 1 if x.is_batched else len(leading)
    return x.tensor(*leading, x.shape[axis], *trailing), place


def take(x: X, indices: X, axis: int) -> X:
    if is_known(x, indices):
        return np.take(x, np.asarray(indices, INT), axis)
    recorder = recorder_of(x, indices)
    x = recorder.as_value(x)
    axis %= x.ndim
    size = x.shape[axis]
    shape = (*x.shape[:axis], *shape_of(indices), *x.shape[axis + 1 :])
    if is_known(indices):
        flat = np.arange(size)[np.ravel(indices).astype(INT)]
        if not flat.size:
            return np.zeros(shape, x.dtype)
        tensor, at = _around(x, axis)
        if (np.diff(flat) == 1).all():
            return Value(tensor.slice(int(flat[0]), int(flat[-1]) + 1, at), shape, x.dtype)
        return Value(tensor.apply("take", recorder.constant(flat), axis=at), shape, x.dtype)
    is_negative = apply("minimum", indices, 0)
    indices = apply("where", is_negative, apply("add", indices, size), indices)
    if x.is_batched or math.prod(x.shape[:axis]) > 1:
        ends = (*[1] * axis, *indices.shape, *[1] * (x.ndim - axis - 1))
        spread = reshape(move_axis(x, axis, -1), (*x.shape[:axis], *[1] * indices.ndim, *x.shape[axis + 1 :], size))
        return pick(spread, reshape(indices, ends))
    table, rows = x.tensor(size, x.size // size), indices.tensor(indices.size).cast(INT)
    return Value(table.apply("take", rows, axis=0), shape, x.dtype)


def one_hot(indices: X, size: int) -> X:
    if math.prod(shape_of(indices)) * size > _MOST_ONE_HOT:
        raise NotLowered
    return apply("equal", expand_dims(indices, -1), np.arange(size))


def pick(x: X, indices: X) -> X:
    """The value at each index of the last axis. The other axes broadcast."""
    chosen = reduce("sum", apply("where", one_hot(indices, shape_of(x)[-1]), x, 0), [-1])
    return convert(chosen, dtype_of(x))


def part(x: X, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> X:
    """The slice `start:stop:step` along an axis."""
    bounds = (None if bound is None else int(bound) for bound in (start, stop, step))
    return take(x, np.arange(shape_of(x)[axis])[slice(*bounds)], axis)


def split(x: X, sizes: Sequence[int], axis: int) -> list[X]:
    return [part(x, axis, stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]


def concat(parts: Sequence[X], axis: int) -> X:
    parts = [x for x in parts if math.prod(shape_of(x))] or parts[:1]
    if is_known(*parts):
        return np.concatenate(parts, axis)
    recorder, axis = recorder_of(*parts), axis % len(shape_of(parts[0]))
    is_batched = any(isinstance(x, Value) and x.is_batched for x in parts)
    values = [recorder.batched(x) if is_batched else recorder.as_value(x) for x in parts]
    tensors = [_around(x, axis) for x in values]
    shape = list(values[0].shape)
    shape[axis] = sum(x.shape[axis] for x in values)
    dtype = FLOAT if any(x.dtype.kind == "f" for x in values) else values[0].dtype
    return Value(tracing.concat([tensor for tensor, _ in tensors], tensors[0][1]), tuple(shape), dtype)


def stack(parts: Sequence[X], axis: int) -> X:
    return concat([expand_dims(x, axis) for x in parts], axis)


def tile(x: X, counts: Sequence[int]) -> X:
    x = reshape(x, (1,) * (len(counts) - len(shape_of(x))) + shape_of(x))
    for axis, count in enumerate(counts, len(shape_of(x)) - len(counts)):
        x = take(x, np.tile(np.arange(shape_of(x)[axis]), int(count)), axis) if count != 1 else x
    return x


def broadcast(x: X, shape: Sequence[int]) -> X:
    padded = (1,) * (len(shape) - len(shape_of(x))) + shape_of(x)
    return tile(x, [size if have == 1 and size >= 0 else 1 for size, have in zip(shape, padded, strict=True)])


def pad(x: X, axis: int, before: int, after: int, mode: Any = "constant", value: Any = 0.0) -> X:
    """The value padded along an axis, in one of NumPy's modes. A negative width crops."""
    size = shape_of(x)[axis]
    x = part(x, axis, max(-before, 0), size - max(-after, 0)) if min(before, after) < 0 else x
    widths = (max(int(before), 0), max(int(after), 0))
    shape = list(shape_of(x))
    if not any(widths):
        return x
    if mode != "constant":
        return take(x, np.pad(np.arange(shape[axis]), widths, mode), axis)
    sides = [np.full((*shape[:axis], width, *shape[axis:][1:]), known(value), dtype_of(x)) for width in widths]
    return concat([sides[0], x, sides[1]], axis)


def reduce(op: str, x: X, axes: Sequence[int] | None, keep: bool = False) -> X:
    """The sum, mean, max, min or prod over these axes, or over all of them for None."""
    rank = len(shape_of(x))
    if axes is None or rank == 0:
        axes = range(rank)
    axes = sorted({int(axis) % rank for axis in axes})
    if is_known(x):
        return np.asarray(getattr(np, op)(x, axis=tuple(axes), keepdims=bool(keep)))
    if op == "min":
        return convert(apply("mul", reduce("max", apply("mul", x, -1), axes, keep), -1), x.dtype)
    dtype = x.dtype if op == "max" or x.dtype.kind == "f" else INT
    for axis in (axis for axis in axes if x.shape[axis] > 1):
        if op == "prod":
            x = fold(lambda a, b: apply("mul", a, b), split(x, [1] * x.shape[axis], axis))
        else:
            tensor, at = _around(x, axis)
            x = Value(tensor.reduce(op, at), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return replace(x if keep else squeeze(x, axes), dtype=dtype)


def argmax(x: X, axis: int) -> X:
    if is_known(x):
        return np.argmax(x, axis)
    x = move_axis(x, axis, -1)
    return Value(_around(x, x.ndim - 1)[0].reduce("argmax").cast(), x.shape[:-1], INT)


def softmax(x: X, axis: int) -> X:
    if is_known(x):
        powers = np.exp(x - np.max(x, axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)
    x = move_axis(x, axis, -1)
    return move_axis(Value(_around(x, x.ndim - 1)[0].apply("softmax"), x.shape), -1, axis)


def matmul(a: X, b: X) -> X:
    if is_known(a, b):
        return np.matmul(a, b)
    if len(shape_of(b)) == 1:
        return squeeze(matmul(a, expand_dims(b, -1)), [-1])
    if len(shape_of(a)) == 1:
        return squeeze(matmul(expand_dims(a, 0), b), [-2])
    recorder = recorder_of(a, b)
    a, b = recorder.as_value(a), recorder.as_value(b)
    inner, width = b.shape[-2:]
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if not b.is_batched and b.size == inner * width:
        rows = a.size // inner
        left = a.tensor(inner) if rows == 1 and a.is_batched else a.tensor(rows, inner)
        return Value(left @ b.tensor(inner, width), (*lead, a.shape[-2], width))
    if not a.is_batched and math.prod(a.shape[:-2]) == 1:
        return swap_axes(matmul(swap_axes(b), swap_axes(a)))
    return reduce("sum", apply("mul", expand_dims(a, -1), expand_dims(b, -3)), [-2])
