"""ATen operators by name, each with the arguments that it has in a trace. Later releases add arguments at the end."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlmodel_studio.lowering import arrays, functions
from rlmodel_studio.lowering import torch_layers as layers
from rlmodel_studio.lowering.arrays import X, known, shape_of
from rlmodel_studio.lowering.functions import add, div, mul, sub, where
from rlmodel_studio.lowering.values import NotLowered

OperatorTable = dict[str, Callable[..., Any]]


def _same(x: X, *_: X) -> X:
    return x


def _flatten(x: X, first: int, last: int) -> X:
    shape = shape_of(x) or (1,)
    return arrays.reshape(x, (*shape[:first], -1, *shape[last:][1:]))


def _split(x: X, size: X, axis: int) -> list[X]:
    if isinstance(size, list):
        return arrays.split(x, size, axis)
    whole, rest = divmod(shape_of(x)[axis], size)
    return arrays.split(x, [size] * whole + ([rest] if rest else []), axis)


def _chunk(x: X, count: int, axis: int) -> list[X]:
    return _split(x, math.ceil(shape_of(x)[axis] / count), axis)


def _axes(axes: X) -> X:
    """The axes as a list; None for all of them."""
    if axes is None or axes == []:
        return None
    return axes if isinstance(axes, list) else [axes]


def _reduction(op: str, x: X, *rest: X) -> X:
    """A reduction over the given axes; or over the whole tensor, where only a dtype follows it."""
    return arrays.reduce(op, x, _axes(rest[0]), rest[1]) if len(rest) > 1 else arrays.reduce(op, x, None)


def _extreme(op: str, x: X, *rest: X) -> X:
    """torch's `max` or `min`: of two tensors, along an axis with the places, or of a whole tensor."""
    if len(rest) == 1:
        return functions.maximum(x, rest[0]) if op == "max" else functions.minimum(x, rest[0])
    return [_reduction(op, x, *rest), _place_of(op, x, *rest)] if rest else _reduction(op, x)


def _place_of(op: str, x: X, axis: int | None, keep: bool) -> X:
    """The argmax or argmin."""
    x = x if op == "max" else functions.negative(x)
    if axis is None:
        return arrays.argmax(arrays.reshape(x, [-1]), 0)
    return arrays.expand_dims(arrays.argmax(x, axis), axis) if keep else arrays.argmax(x, axis)


def _variance(x: X, *rest: X) -> X:
    axes, correction, keep = rest if len(rest) == 3 else (None, rest[0], False)
    return functions.variance(x, _axes(axes), 1 if correction is None else correction, keep)


def _norm(x: X, order: X = 2, axes: X = None, keep: bool = False, *_: X) -> X:
    if order == math.inf:
        return arrays.reduce("max", functions.absolute(x), _axes(axes), keep)
    order = 2 if order is None else order
    return functions.power(
        arrays.reduce("sum", functions.power(functions.absolute(x), order), _axes(axes), keep), 1 / order
    )


def _unit(x: X, axes: list[int], least: float = 0.0) -> X:
    """The value scaled to length 1 over these axes."""
    return div(x, functions.maximum(_norm(x, 2, axes, True), least))


def _weight_norm(direction: X, size: X, axis: int) -> X:
    return mul(_unit(direction, [other for other in range(len(shape_of(direction))) if other != axis]), size)


def _nearest(x: X, sizes: list[int] | None, *scales: X) -> X:
    """Upsampling by the nearest neighbour."""
    factors = scales[0] if isinstance(scales[0], list) else scales
    for axis, size in enumerate(shape_of(x)[2:]):
        count = sizes[axis] if sizes else int(size * factors[axis])
        factor = count / size if sizes else factors[axis]
        x = arrays.take(x, np.minimum(np.floor(np.arange(count) / factor), size - 1), axis + 2)
    return x


def _divide(x: X, y: X, rounding: str | None = None) -> X:
    if rounding == "floor":
        return functions.floor_divide(x, y)
    return functions.UNARY["trunc"](div(x, y)) if rounding else div(x, y)


def _scaled(x: X, by: X) -> X:
    return x if by == 1 else mul(x, by)


def _add_product(bias: X, x: X, y: X, beta: X, alpha: X) -> X:
    return add(_scaled(arrays.matmul(x, y), alpha), _scaled(bias, beta))


def _elu(x: X, alpha: X = 1, scale: X = 1, inner: X = 1) -> X:
    above_zero = arrays.apply("relu", x)
    below_zero = sub(functions.exp(_scaled(functions.minimum(x, 0.0), inner)), 1.0)
    return _scaled(add(above_zero, mul(below_zero, alpha)), scale)


def _gelu(x: X, approximate: str = "none") -> X:
    if approximate == "none":
        return functions.activation("gelu", x)
    half = mul(x, 0.5)
    cubic = add(x, mul(functions.power(x, 3), 0.044715))
    return mul(half, add(functions.tanh(mul(cubic, math.sqrt(2 / math.pi))), 1.0))


def _glu(x: X, axis: int) -> X:
    y, gate = _split(x, shape_of(x)[axis] // 2, axis)
    return mul(y, functions.sigmoid(gate))


def _nan_to_num(x: X, nan: X, high: X, low: X) -> X:
    largest = np.finfo(np.float32).max
    finite = where(functions.equal(x, np.inf), largest if high is None else high, x)
    return where(
        functions.equal(x, x), where(functions.equal(x, -np.inf), -largest if low is None else low, finite), nan or 0.0
    )


def _dropout(x: X, share: float, is_training: bool) -> X:
    if is_training and share:
        raise NotLowered
    return x


def _pad(x: X, widths: list[int], mode: str = "constant", value: X = None) -> X:
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    for i in range(len(widths) // 2):
        x = arrays.pad(x, len(shape_of(x)) - 1 - i, widths[2 * i], widths[2 * i + 1], mode, value or 0.0)
    return x


def _numpy_index(indices: list[X]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else known(index) for index in indices)


def _index(x: X, indices: list[X]) -> X:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if arrays.is_known(*indices):
        places = np.arange(math.prod(shape_of(x))).reshape(shape_of(x))[_numpy_index(indices)]
        return arrays.take(arrays.reshape(x, [-1]), places, 0)
    first, shape = given[0][0], shape_of(x)
    flat = 0  # one index into the indexed axes, taken as one
    if given[-1][0] - first >= len(given) or any(arrays.dtype_of(index) == arrays.BOOL for _, index in given):
        raise NotLowered
    for axis, index in given:
        flat = add(mul(flat, shape[axis]), functions.remainder(index, shape[axis]))
    return arrays.take(arrays.reshape(x, (*shape[:first], -1, *shape[first + len(given) :])), flat, first)


def written(x: X, places: X, values: X) -> X:
    """A copy of `x` with these values at these places of its flat form."""
    size = math.prod(shape_of(x))
    order = np.arange(size)
    order[np.ravel(places)] = size + np.arange(np.size(places))
    both = arrays.concat([arrays.reshape(x, [-1]), arrays.reshape(arrays.broadcast(values, np.shape(places)), [-1])], 0)
    return arrays.convert(arrays.reshape(arrays.take(both, order, 0), shape_of(x)), arrays.dtype_of(x))


def _index_put(x: X, indices: list[X], values: X, accumulate: bool) -> X:
    if accumulate:
        raise NotLowered
    if arrays.is_known(*indices):
        return written(x, np.arange(math.prod(shape_of(x))).reshape(shape_of(x))[_numpy_index(indices)], values)
    mask = indices[-1]
    if any(index is not None for index in indices[:-1]) or mask.dtype != arrays.BOOL or math.prod(shape_of(values)) > 1:
        raise NotLowered
    rest = len(shape_of(x)) - len(indices) + 1 - mask.ndim
    return where(arrays.reshape(mask, (*mask.shape, *[1] * rest)), values, x)


def _gather(x: X, axis: int, indices: X, *_: X) -> X:
    for other, size in enumerate(shape_of(indices)):
        x = x if other == axis % len(shape_of(x)) else arrays.part(x, other, 0, size)
    return _take_along(x, indices, axis)


def _take_along(x: X, indices: X, axis: int) -> X:
    return arrays.pick(arrays.expand_dims(arrays.move_axis(x, axis, -1), axis % len(shape_of(x))), indices)


def _scatter(x: X, axis: int, indices: X, values: X) -> X:
    places = arrays.move_axis(np.arange(shape_of(x)[axis]).reshape(-1, *[1] * (len(shape_of(x)) - 1)), 0, axis)
    for i in range(shape_of(indices)[axis]):
        value = arrays.part(values, axis, i, i + 1) if shape_of(values) else values
        x = where(functions.equal(arrays.part(indices, axis, i, i + 1), places), value, x)
    return x


def _tensordot(x: X, y: X, own: list[int], others: list[int]) -> X:
    free = [
        [i for i in range(len(shape_of(z))) if i not in np.mod(axes, len(shape_of(z)))]
        for z, axes in ((x, own), (y, others))
    ]
    inner = math.prod(shape_of(x)[axis] for axis in own)
    left, right = arrays.transpose(x, [*free[0], *own]), arrays.transpose(y, [*others, *free[1]])
    product = arrays.matmul(arrays.reshape(left, (-1, inner)), arrays.reshape(right, (inner, -1)))
    return arrays.reshape(product, (*shape_of(left)[: len(free[0])], *shape_of(right)[len(others) :]))


def _flip(x: X, axes: list[int]) -> X:
    for axis in axes:
        x = arrays.part(x, axis, step=-1)
    return x


def _roll(x: X, shifts: list[int], axes: list[int]) -> X:
    for shift, axis in zip(shifts, axes, strict=True):
        x = arrays.take(x, np.roll(np.arange(shape_of(x)[axis]), shift), axis)
    return x


def _arange(*arguments: X) -> X:
    """torch's `arange`, whose last four arguments are about the result's type."""
    return np.arange(*(known(bound).item() for bound in arguments[:-4]))


def _one_hot(x: X, size: int) -> X:
    if size < 0:
        raise NotLowered
    return arrays.one_hot(x, size)


# Their result shares memory with their first argument, so that writing to it changes both.
VIEWS: OperatorTable = {
    **dict.fromkeys(("detach", "alias", "lift_fresh", "resolve_conj", "resolve_neg"), _same),
    **dict.fromkeys(("view", "reshape", "_unsafe_view"), arrays.reshape),
    **dict.fromkeys(("view_as", "reshape_as"), lambda x, like: arrays.reshape(x, shape_of(like))),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"), _split),
    **dict.fromkeys(("chunk", "unsafe_chunk"), _chunk),
    **dict.fromkeys(("transpose", "swapaxes"), arrays.swap_axes),
    **dict.fromkeys(("t", "numpy_T"), lambda x: arrays.transpose(x, range(len(shape_of(x)))[::-1])),
    "mT": arrays.swap_axes,
    "permute": arrays.transpose,
    "movedim": arrays.move_axis,
    "flatten": _flatten,
    "unflatten": lambda x, axis, sizes, *_: arrays.reshape(x, (*shape_of(x)[:axis], *sizes, *shape_of(x)[axis:][1:])),
    "unsqueeze": arrays.expand_dims,
    "squeeze": lambda x, axes=None: arrays.squeeze(x, _axes(axes)),
    "select": lambda x, axis, index: arrays.take(x, index, axis),
    "slice": arrays.part,
    "narrow": lambda x, axis, start, size: arrays.take(x, np.arange(int(start), int(start) + size), axis),
    "unbind": lambda x, axis: [arrays.take(x, i, axis) for i in range(shape_of(x)[axis])],
    **dict.fromkeys(("expand", "broadcast_to"), lambda x, shape, *_: arrays.broadcast(x, shape)),
    "expand_as": lambda x, like: arrays.broadcast(x, shape_of(like)),
}
# The trace's own record of the result's dtype does the casting.
OPERATORS: OperatorTable = {
    **VIEWS,
    **functions.UNARY,
    **functions.COMPARISONS,
    **dict.fromkeys(("to", "type_as", "contiguous", "clone", "_to_copy", "NumToTensor", "scalar_tensor"), _same),
    **dict.fromkeys(("dropout", "feature_dropout", "alpha_dropout"), _dropout),
    **dict.fromkeys(("Int", "Float", "Bool", "ScalarImplicit", "IntImplicit", "item"), lambda x: known(x).item()),
    "size": lambda x, axis: shape_of(x)[axis],
    "numel": lambda x: math.prod(shape_of(x)),
    # Making tensors
    **dict.fromkeys(("zeros", "empty"), lambda shape, *_: np.zeros(shape)),
    **dict.fromkeys(("zeros_like", "empty_like", "zero"), lambda x, *_: np.zeros(shape_of(x))),
    **dict.fromkeys(("new_zeros", "new_empty"), lambda x, shape, *_: np.zeros(shape)),
    **dict.fromkeys(("full_like", "fill", "copy"), lambda x, value, *_: arrays.broadcast(value, shape_of(x))),
    "ones": lambda shape, *_: np.ones(shape),
    "ones_like": lambda x, *_: np.ones(shape_of(x)),
    "new_ones": lambda x, shape, *_: np.ones(shape),
    "full": lambda shape, value, *_: np.full(shape, value),
    "new_full": lambda x, shape, value, *_: np.full(shape, value),
    "eye": lambda *arguments: np.eye(*arguments[:-4]),
    "arange": _arange,
    "linspace": lambda first, last, count, *_: np.linspace(first, last, count),
    # Arithmetic and logic
    "add": lambda x, y, alpha=1: add(x, _scaled(y, alpha)),
    "sub": lambda x, y, alpha=1: sub(x, _scaled(y, alpha)),
    "rsub": lambda x, y, alpha=1: sub(y, _scaled(x, alpha)),
    "mul": mul,
    **dict.fromkeys(("div", "true_divide"), _divide),
    "floor_divide": functions.floor_divide,
    "remainder": functions.remainder,
    "pow": functions.power,
    "lerp": lambda x, y, share: add(x, mul(sub(y, x), share)),
    "addcmul": lambda x, y, z, by: add(x, _scaled(mul(y, z), by)),
    "maximum": functions.maximum,
    "minimum": functions.minimum,
    **dict.fromkeys(("clamp", "clip", "hardtanh", "clamp_min"), functions.clip),
    "clamp_max": functions.minimum,
    "nan_to_num": _nan_to_num,
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "logical_not": functions.logical_not,
    "tril": lambda x, k: where(np.tril(np.ones(shape_of(x)[-2:]), k), x, 0),
    "triu": lambda x, k: where(np.triu(np.ones(shape_of(x)[-2:]), k), x, 0),
    # Activations
    "elu": _elu,
    "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "leaky_relu": functions.leaky_relu,
    "prelu": lambda x, slope: functions.leaky_relu(x, layers.by_channel(slope, x)),
    "softplus": lambda x, beta, _: div(functions.activation("softplus", _scaled(x, beta)), beta),
    "threshold": lambda x, limit, value: where(functions.less(limit, x), x, value),
    "glu": _glu,
    "softmax": lambda x, axis, _: arrays.softmax(x, axis),
    "log_softmax": lambda x, axis, _: functions.log_softmax(x, axis),
    # Reductions
    **{op: partial(_reduction, op) for op in ("sum", "mean", "prod")},
    **{op: partial(_extreme, op) for op in ("max", "min")},
    **{"a" + op: partial(_reduction, op) for op in ("max", "min")},
    **{"arg" + op: partial(_place_of, op) for op in ("max", "min")},
    "any": lambda x, *rest: _reduction("max", arrays.convert(x, bool), *rest),
    "all": lambda x, *rest: _reduction("min", arrays.convert(x, bool), *rest),
    "var": _variance,
    "std": lambda *arguments: functions.sqrt(_variance(*arguments)),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _norm),
    "frobenius_norm": lambda x, *rest: _norm(x, 2, *rest),
    "var_mean": lambda x, *rest: [_variance(x, *rest), _reduction("mean", x, *rest[::2])],
    "cosine_similarity": lambda x, y, axis, least: arrays.reduce(
        "sum", mul(_unit(x, [axis], least), _unit(y, [axis], least)), [axis]
    ),
    "sort": lambda x, *rest: functions.ranked(x, shape_of(x)[rest[-2]], rest[-2], rest[-1]),
    "argsort": lambda x, *rest: functions.ranked(x, shape_of(x)[rest[-2]], rest[-2], rest[-1])[1],
    "topk": lambda x, count, axis, largest, _: functions.ranked(x, count, axis, largest),
    "logsumexp": functions.log_sum_exp,
    "cumsum": lambda x, axis, _: functions.cumulative_sum(x, axis),
    # Joining and indexing
    **dict.fromkeys(("cat", "concat", "concatenate"), arrays.concat),
    "hstack": lambda parts: arrays.concat(parts, min(len(shape_of(parts[0])) - 1, 1)),
    "stack": arrays.stack,
    **dict.fromkeys(("repeat", "tile"), arrays.tile),
    "repeat_interleave": lambda x, n, axis, *_: arrays.take(x, np.repeat(np.arange(shape_of(x)[axis]), known(n)), axis),
    "broadcast_tensors": lambda parts: [arrays.broadcast(x, np.broadcast_shapes(*map(shape_of, parts))) for x in parts],
    "flip": _flip,
    "roll": _roll,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda x, axis, indices: arrays.take(x, indices, axis),
    "gather": _gather,
    "take_along_dim": _take_along,
    "unfold": lambda x, axis, size, step: arrays.move_axis(
        functions.windows(x, axis, size, step, 1), axis % len(shape_of(x)) + 1, -1
    ),
    "scatter": _scatter,
    "one_hot": _one_hot,
    "embedding": lambda table, indices, *_: arrays.take(table, indices, 0),
    "pad": _pad,
    "constant_pad_nd": lambda x, widths, value: _pad(x, widths, value=value),
    **{f"reflection_pad{n}d": partial(_pad, mode="reflect") for n in (1, 2, 3)},
    **{f"replication_pad{n}d": partial(_pad, mode="replicate") for n in (1, 2, 3)},
    # Layers
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), arrays.matmul),
    **dict.fromkeys(("addmm", "baddbmm"), _add_product),
    "einsum": lambda equation, operands, *_: functions.einsum(equation, operands),
    "tensordot": _tensordot,
    "outer": lambda x, y: mul(arrays.expand_dims(x, -1), y),
    "bilinear": lambda x, y, weight, bias: functions.affine(
        functions.einsum("...i,oij,...j->...o", [x, weight, y]), None, bias
    ),
    "_weight_norm": _weight_norm,
    **{f"upsample_nearest{n}d": _nearest for n in (1, 2, 3)},
    "_pack_padded_sequence": layers.packed,
    "_pad_packed_sequence": layers.unpacked,
    "linear": layers.linear,
    **dict.fromkeys(("_convolution", "convolution"), layers.any_convolution),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "_convolution_mode"), layers.convolution),
    **{f"max_pool{n}d": partial(layers.max_pool, n) for n in (1, 2, 3)},
    **{f"avg_pool{n}d": partial(layers.average_pool, n) for n in (1, 2, 3)},
    **{f"adaptive_avg_pool{n}d": partial(layers.adaptive_pool, "mean") for n in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": lambda x, sizes: [layers.adaptive_pool("max", x, sizes)] for n in (1, 2, 3)},
    **{op: getattr(layers, op) for op in ("batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm")},
    "scaled_dot_product_attention": layers.attention,
    "lstm": partial(layers.recurrent, layers.lstm_cell),
    "gru": partial(layers.recurrent, layers.gru_cell),
    **{f"rnn_{op}": partial(layers.recurrent, partial(layers.plain_cell, op)) for op in ("tanh", "relu")},
    "lstm_cell": layers.lstm_cell,
    "gru_cell": lambda x, state, *weights: layers.gru_cell(x, [state], *weights),
}
# On integers these work bit by bit, which floats cannot.
ON_BOOLEANS: OperatorTable = {
    **dict.fromkeys(("__and__", "__iand__", "bitwise_and"), functions.minimum),
    **dict.fromkeys(("__or__", "__ior__", "bitwise_or"), functions.maximum),
    **dict.fromkeys(("__xor__", "bitwise_xor", "logical_xor"), functions.COMPARISONS["ne"]),
}
ON_BOOLEANS["bitwise_not"] = functions.logical_not
