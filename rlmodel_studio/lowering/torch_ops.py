"""ATen operators by name, each with the arguments that it has in a trace. Later releases add arguments at the end."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlmodel_studio.lowering import arrays as a
from rlmodel_studio.lowering import functions as f
from rlmodel_studio.lowering import torch_layers as layers
from rlmodel_studio.lowering.arrays import X, known, shape_of
from rlmodel_studio.lowering.functions import add, div, mul, sub, where
from rlmodel_studio.lowering.values import NotLowered

OperatorTable = dict[str, Callable[..., Any]]


def _same(x: X, *_: X) -> X:
    return x


def _flatten(x: X, first: int, last: int) -> X:
    shape = shape_of(x) or (1,)
    return a.reshape(x, (*shape[:first], -1, *shape[last:][1:]))


def _split(x: X, size: X, axis: int) -> list[X]:
    whole, rest = (0, 0) if isinstance(size, list) else divmod(shape_of(x)[axis], size)
    return a.split(x, size if isinstance(size, list) else [size] * whole + [rest][:rest], axis)


def _axes(axes: X) -> X:
    return None if axes is None or axes == [] else axes if isinstance(axes, list) else [axes]


def _reduction(op: str, x: X, *rest: X) -> X:
    """With only a dtype after it, the whole tensor."""
    return a.reduce(op, x, _axes(rest[0]), rest[1]) if len(rest) > 1 else a.reduce(op, x, None)


def _extreme(op: str, x: X, *rest: X) -> X:
    if len(rest) == 1:
        return a.apply(op + "imum", x, rest[0])
    return [_reduction(op, x, *rest), _place_of(op, x, *rest)] if rest else _reduction(op, x)


def _place_of(op: str, x: X, axis: int | None, keep: bool) -> X:
    x = x if op == "max" else f.negative(x)
    if axis is None:
        return a.argmax(a.reshape(x, [-1]), 0)
    return a.expand_dims(a.argmax(x, axis), axis) if keep else a.argmax(x, axis)


def _variance(x: X, *rest: X) -> X:
    axes, correction, keep = rest if len(rest) == 3 else (None, rest[0], False)
    return f.variance(x, _axes(axes), 1 if correction is None else correction, keep)


def _norm(x: X, order: X = 2, axes: X = None, keep: bool = False, *_: X) -> X:
    if order == math.inf:
        return a.reduce("max", f.absolute(x), _axes(axes), keep)
    order = 2 if order is None else order
    return f.power(a.reduce("sum", f.power(f.absolute(x), order), _axes(axes), keep), 1 / order)


def _unit(x: X, axes: list[int], least: float = 0.0) -> X:
    return div(x, f.maximum(_norm(x, 2, axes, True), least))


def _weight_norm(direction: X, size: X, axis: int) -> X:
    return mul(_unit(direction, [other for other in range(len(shape_of(direction))) if other != axis]), size)


def _nearest(x: X, sizes: list[int] | None, *scales: X) -> X:
    factors = scales[0] if isinstance(scales[0], list) else scales
    for axis, size in enumerate(shape_of(x)[2:]):
        count = sizes[axis] if sizes else int(size * factors[axis])
        factor = count / size if sizes else factors[axis]
        x = a.take(x, np.minimum(np.floor(np.arange(count) / factor), size - 1), axis + 2)
    return x


def _divide(x: X, y: X, rounding: str | None = None) -> X:
    return f.floor_divide(x, y) if rounding == "floor" else f.UNARY["trunc"](div(x, y)) if rounding else div(x, y)


def _scaled(x: X, by: X) -> X:
    return x if by == 1 else mul(x, by)


def _add_product(bias: X, x: X, y: X, beta: X, alpha: X) -> X:
    return add(_scaled(a.matmul(x, y), alpha), _scaled(bias, beta))


def _elu(x: X, alpha: X = 1, scale: X = 1, inner: X = 1) -> X:
    return _scaled(add(a.apply("relu", x), mul(sub(f.exp(_scaled(f.minimum(x, 0.0), inner)), 1.0), alpha)), scale)


def _gelu(x: X, approximate: str = "none") -> X:
    if approximate == "none":
        return f.activation("gelu", x)
    return mul(mul(x, 0.5), add(f.tanh(mul(add(x, mul(f.power(x, 3), 0.044715)), math.sqrt(2 / math.pi))), 1.0))


def _nan_to_num(x: X, nan: X, high: X, low: X) -> X:
    largest = np.finfo(np.float32).max
    finite = where(f.equal(x, np.inf), largest if high is None else high, x)
    return where(f.equal(x, x), where(f.equal(x, -np.inf), -largest if low is None else low, finite), nan or 0.0)


def _dropout(x: X, share: float, is_training: bool) -> X:
    if is_training and share:
        raise NotLowered
    return x


def _pad(x: X, widths: list[int], mode: str = "constant", value: X = None) -> X:
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    for i in range(len(widths) // 2):
        x = a.pad(x, len(shape_of(x)) - 1 - i, widths[2 * i], widths[2 * i + 1], mode, value or 0.0)
    return x


def _numpy_index(indices: list[X]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else known(index) for index in indices)


def _index(x: X, indices: list[X]) -> X:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if a.is_known(*indices):
        places = np.arange(math.prod(shape_of(x))).reshape(shape_of(x))[_numpy_index(indices)]
        return a.take(a.reshape(x, [-1]), places, 0)
    first, shape, flat = given[0][0], shape_of(x), 0
    if given[-1][0] - first >= len(given) or any(a.dtype_of(index) == a.BOOL for _, index in given):
        raise NotLowered
    for axis, index in given:
        flat = add(mul(flat, shape[axis]), f.remainder(index, shape[axis]))
    return a.take(a.reshape(x, (*shape[:first], -1, *shape[first + len(given) :])), flat, first)


def written(x: X, places: X, values: X) -> X:
    """A copy of `x` with these values at these places of its flat form."""
    size, order = math.prod(shape_of(x)), np.arange(math.prod(shape_of(x)))
    order[np.ravel(places)] = size + np.arange(np.size(places))
    both = a.concat([a.reshape(x, [-1]), a.reshape(a.broadcast(values, np.shape(places)), [-1])], 0)
    return a.convert(a.reshape(a.take(both, order, 0), shape_of(x)), a.dtype_of(x))


def _index_put(x: X, indices: list[X], values: X, accumulate: bool) -> X:
    if accumulate:
        raise NotLowered
    if a.is_known(*indices):
        return written(x, np.arange(math.prod(shape_of(x))).reshape(shape_of(x))[_numpy_index(indices)], values)
    mask = indices[-1]
    if any(index is not None for index in indices[:-1]) or mask.dtype != a.BOOL or math.prod(shape_of(values)) > 1:
        raise NotLowered
    rest = len(shape_of(x)) - len(indices) + 1 - mask.ndim
    return where(a.reshape(mask, (*mask.shape, *[1] * rest)), values, x)


def _gather(x: X, axis: int, indices: X, *_: X) -> X:
    for other, size in enumerate(shape_of(indices)):
        x = x if other == axis % len(shape_of(x)) else a.part(x, other, 0, size)
    return _take_along(x, indices, axis)


def _take_along(x: X, indices: X, axis: int) -> X:
    return a.pick(a.expand_dims(a.move_axis(x, axis, -1), axis % len(shape_of(x))), indices)


def _scatter(x: X, axis: int, indices: X, values: X) -> X:
    places = a.move_axis(np.arange(shape_of(x)[axis]).reshape(-1, *[1] * (len(shape_of(x)) - 1)), 0, axis)
    for i in range(shape_of(indices)[axis]):
        value = a.part(values, axis, i, i + 1) if shape_of(values) else values
        x = where(f.equal(a.part(indices, axis, i, i + 1), places), value, x)
    return x


def _tensordot(x: X, y: X, own: list[int], others: list[int]) -> X:
    free = [
        [i for i in range(len(shape_of(z))) if i not in np.mod(axes, len(shape_of(z)))]
        for z, axes in ((x, own), (y, others))
    ]
    inner = math.prod(shape_of(x)[axis] for axis in own)
    left, right = a.transpose(x, [*free[0], *own]), a.transpose(y, [*others, *free[1]])
    product = a.matmul(a.reshape(left, (-1, inner)), a.reshape(right, (inner, -1)))
    return a.reshape(product, (*shape_of(left)[: len(free[0])], *shape_of(right)[len(others) :]))


def _flip(x: X, axes: list[int]) -> X:
    return _flip(a.part(x, axes[0], step=-1), axes[1:]) if axes else x


def _roll(x: X, shifts: list[int], axes: list[int]) -> X:
    for shift, axis in zip(shifts, axes, strict=True):
        x = a.take(x, np.roll(np.arange(shape_of(x)[axis]), shift), axis)
    return x


def _arange(*arguments: X) -> X:
    """Four arguments about the result's type come last."""
    return np.arange(*(known(bound).item() for bound in arguments[:-4]))


def _one_hot(x: X, size: int) -> X:
    if size < 0:
        raise NotLowered
    return a.one_hot(x, size)


# Their result shares memory with their first argument, so that writing to it changes both.
VIEWS: OperatorTable = {
    **dict.fromkeys(("detach", "alias", "lift_fresh", "resolve_conj", "resolve_neg"), _same),
    **dict.fromkeys(("view", "reshape", "_unsafe_view"), a.reshape),
    **dict.fromkeys(("view_as", "reshape_as"), lambda x, like: a.reshape(x, shape_of(like))),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"), _split),
    **dict.fromkeys(("chunk", "unsafe_chunk"), lambda x, n, axis: _split(x, -(-shape_of(x)[axis] // n), axis)),
    **dict.fromkeys(("transpose", "swapaxes"), a.swap_axes),
    **dict.fromkeys(("t", "numpy_T"), lambda x: a.transpose(x, range(len(shape_of(x)))[::-1])),
    "mT": a.swap_axes,
    "permute": a.transpose,
    "movedim": a.move_axis,
    "flatten": _flatten,
    "unflatten": lambda x, axis, sizes, *_: a.reshape(x, (*shape_of(x)[:axis], *sizes, *shape_of(x)[axis:][1:])),
    "unsqueeze": a.expand_dims,
    "squeeze": lambda x, axes=None: a.squeeze(x, _axes(axes)),
    "select": lambda x, axis, index: a.take(x, index, axis),
    "slice": a.part,
    "narrow": lambda x, axis, start, size: a.take(x, np.arange(int(start), int(start) + size), axis),
    "unbind": lambda x, axis: [a.take(x, i, axis) for i in range(shape_of(x)[axis])],
    **dict.fromkeys(("expand", "broadcast_to"), lambda x, shape, *_: a.broadcast(x, shape)),
    "expand_as": lambda x, like: a.broadcast(x, shape_of(like)),
}
# The trace's own record of the result's dtype does the casting.
OPERATORS: OperatorTable = {
    **VIEWS,
    **f.UNARY,
    **f.COMPARISONS,
    **dict.fromkeys(("to", "type_as", "contiguous", "clone", "_to_copy", "NumToTensor", "scalar_tensor"), _same),
    **dict.fromkeys(("dropout", "feature_dropout", "alpha_dropout"), _dropout),
    **dict.fromkeys(("Int", "Float", "Bool", "ScalarImplicit", "IntImplicit", "item"), lambda x: known(x).item()),
    "size": lambda x, axis: shape_of(x)[axis],
    "numel": lambda x: math.prod(shape_of(x)),
    # Making tensors
    **dict.fromkeys(("zeros", "empty"), lambda shape, *_: np.zeros(shape)),
    **dict.fromkeys(("zeros_like", "empty_like", "zero"), lambda x, *_: np.zeros(shape_of(x))),
    **dict.fromkeys(("new_zeros", "new_empty"), lambda x, shape, *_: np.zeros(shape)),
    **dict.fromkeys(("full_like", "fill", "copy"), lambda x, value, *_: a.broadcast(value, shape_of(x))),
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
    "floor_divide": f.floor_divide,
    "remainder": f.remainder,
    "pow": f.power,
    "lerp": lambda x, y, share: add(x, mul(sub(y, x), share)),
    "addcmul": lambda x, y, z, by: add(x, _scaled(mul(y, z), by)),
    "maximum": f.maximum,
    "minimum": f.minimum,
    **dict.fromkeys(("clamp", "clip", "hardtanh", "clamp_min"), f.clip),
    "clamp_max": f.minimum,
    "nan_to_num": _nan_to_num,
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "logical_not": f.logical_not,
    "tril": lambda x, k: where(np.tril(np.ones(shape_of(x)[-2:]), k), x, 0),
    "triu": lambda x, k: where(np.triu(np.ones(shape_of(x)[-2:]), k), x, 0),
    # Activations
    "elu": _elu,
    "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "leaky_relu": f.leaky_relu,
    "prelu": lambda x, slope: f.leaky_relu(x, layers.by_channel(slope, x)),
    "softplus": lambda x, beta, _: div(f.activation("softplus", _scaled(x, beta)), beta),
    "threshold": lambda x, limit, value: where(f.less(limit, x), x, value),
    "glu": lambda x, axis: (lambda y, gate: mul(y, f.sigmoid(gate)))(*_split(x, shape_of(x)[axis] // 2, axis)),
    "softmax": lambda x, axis, _: a.softmax(x, axis),
    "log_softmax": lambda x, axis, _: f.log_softmax(x, axis),
    # Reductions
    **{op: partial(_reduction, op) for op in ("sum", "mean", "prod")},
    **{op: partial(_extreme, op) for op in ("max", "min")},
    **{"a" + op: partial(_reduction, op) for op in ("max", "min")},
    **{"arg" + op: partial(_place_of, op) for op in ("max", "min")},
    "any": lambda x, *rest: _reduction("max", a.convert(x, bool), *rest),
    "all": lambda x, *rest: _reduction("min", a.convert(x, bool), *rest),
    "var": _variance,
    "std": lambda *arguments: f.sqrt(_variance(*arguments)),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _norm),
    "frobenius_norm": lambda x, *rest: _norm(x, 2, *rest),
    "var_mean": lambda x, *rest: [_variance(x, *rest), _reduction("mean", x, *rest[::2])],
    "cosine_similarity": lambda x, y, axis, least: a.reduce(
        "sum", mul(_unit(x, [axis], least), _unit(y, [axis], least)), [axis]
    ),
    "sort": lambda x, *rest: f.ranked(x, shape_of(x)[rest[-2]], rest[-2], rest[-1]),
    "argsort": lambda x, *rest: f.ranked(x, shape_of(x)[rest[-2]], rest[-2], rest[-1])[1],
    "topk": lambda x, count, axis, largest, _: f.ranked(x, count, axis, largest),
    "logsumexp": f.log_sum_exp,
    "cumsum": lambda x, axis, _: f.cumulative_sum(x, axis),
    # Joining and indexing
    **dict.fromkeys(("cat", "concat", "concatenate"), a.concat),
    "hstack": lambda parts: a.concat(parts, min(len(shape_of(parts[0])) - 1, 1)),
    "stack": a.stack,
    **dict.fromkeys(("repeat", "tile"), a.tile),
    "repeat_interleave": lambda x, n, axis, *_: a.take(x, np.repeat(np.arange(shape_of(x)[axis]), known(n)), axis),
    "broadcast_tensors": lambda parts: [a.broadcast(x, np.broadcast_shapes(*map(shape_of, parts))) for x in parts],
    "flip": _flip,
    "roll": _roll,
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda x, axis, indices: a.take(x, indices, axis),
    "gather": _gather,
    "take_along_dim": _take_along,
    "unfold": lambda x, axis, size, step: a.move_axis(
        f.windows(x, axis, size, step, 1), axis % len(shape_of(x)) + 1, -1
    ),
    "scatter": _scatter,
    "one_hot": _one_hot,
    "embedding": lambda table, indices, *_: a.take(table, indices, 0),
    "pad": _pad,
    "constant_pad_nd": lambda x, widths, value: _pad(x, widths, value=value),
    **{f"reflection_pad{n}d": partial(_pad, mode="reflect") for n in (1, 2, 3)},
    **{f"replication_pad{n}d": partial(_pad, mode="replicate") for n in (1, 2, 3)},
    # Layers
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), a.matmul),
    **dict.fromkeys(("addmm", "baddbmm"), _add_product),
    "einsum": lambda equation, operands, *_: f.einsum(equation, operands),
    "tensordot": _tensordot,
    "outer": lambda x, y: mul(a.expand_dims(x, -1), y),
    "bilinear": lambda x, y, weight, bias: f.affine(f.einsum("...i,oij,...j->...o", [x, weight, y]), None, bias),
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
    **dict.fromkeys(("__and__", "__iand__", "bitwise_and"), f.minimum),
    **dict.fromkeys(("__or__", "__ior__", "bitwise_or"), f.maximum),
    **dict.fromkeys(("__xor__", "bitwise_xor", "logical_xor"), f.COMPARISONS["ne"]),
}
ON_BOOLEANS["bitwise_not"] = f.logical_not
