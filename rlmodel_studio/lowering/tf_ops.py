"""TensorFlow operators by name. Each takes its attributes and then its inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from functools import reduce as fold
from typing import Any

import numpy as np

from rlmodel_studio.lowering import arrays, functions
from rlmodel_studio.lowering.arrays import X, known, shape_of
from rlmodel_studio.lowering.values import NotLowered

Attributes = Mapping[str, Any]
_BINARY: dict[str, Callable[[X, X], X]] = {
    **dict.fromkeys(("Add", "AddV2"), functions.add),
    **dict.fromkeys(("RealDiv", "Div"), functions.div),
    "Sub": functions.sub,
    "Mul": functions.mul,
    "Maximum": functions.maximum,
    "Minimum": functions.minimum,
    "Pow": functions.power,
    "FloorDiv": functions.floor_divide,
    "FloorMod": functions.remainder,
    **{
        name: functions.COMPARISONS[op]
        for name, op in (("Equal", "eq"), ("NotEqual", "ne"), ("LogicalAnd", "logical_and"))
    },
    **{
        name: functions.COMPARISONS[op]
        for name, op in (("Less", "lt"), ("LessEqual", "le"), ("LogicalOr", "logical_or"))
    },
    **{name: functions.COMPARISONS[op] for name, op in (("Greater", "gt"), ("GreaterEqual", "ge"))},
    "SquaredDifference": lambda x, y: functions.power(functions.sub(x, y), 2),
    "DivNoNan": lambda x, y: functions.where(y, functions.div(x, y), 0.0),
}
_UNARY = (
    *("Tanh", "Sigmoid", "Relu", "Relu6", "Selu", "Softsign"),
    *("Exp", "Expm1", "Log", "Log1p", "Sqrt", "Rsqrt", "Square"),
    *("Floor", "Ceil", "Round", "Sin", "Cos", "Atanh", "Abs", "Neg", "Sign", "Erf", "Erfc", "Reciprocal"),
    *("Tan", "Sinh", "Cosh", "IsNan", "IsInf", "IsFinite"),
)


def _plain(function: Callable[..., X]) -> Callable[..., X]:
    """An operator that has no use for its attributes."""
    return lambda _, *inputs: function(*inputs)


def _ints(x: X) -> list[int]:
    return [int(value) for value in known(x).ravel()]


def _matmul(flags: tuple[str, str], options: Attributes, *pair: X) -> X:
    return arrays.matmul(*(arrays.swap_axes(x) if options[flag] else x for x, flag in zip(pair, flags, strict=True)))


def _strided_slice(options: Attributes, x: X, begin: X, end: X, strides: X) -> X:
    spans = list(zip(_ints(begin), _ints(end), _ints(strides), strict=True))
    axis = 0

    def marked(mask: str, i: int) -> bool:
        return bool(options[f"{mask}_mask"] & (1 << i))

    for i, (start, stop, step) in enumerate(spans):
        if marked("ellipsis", i):
            axis = len(shape_of(x)) - sum(not marked("new_axis", later) for later in range(i + 1, len(spans)))
        elif marked("new_axis", i):
            x, axis = arrays.expand_dims(x, axis), axis + 1
        elif marked("shrink_axis", i):
            x = arrays.take(x, start, axis)
        else:
            x = arrays.part(x, axis, None if marked("begin", i) else start, None if marked("end", i) else stop, step)
            axis += 1
    return x


def _slice(_: Attributes, x: X, begin: X, sizes: X) -> X:
    for axis, (start, size) in enumerate(zip(_ints(begin), _ints(sizes), strict=True)):
        x = arrays.part(x, axis, start, None if size < 0 else start + size)
    return x


def _split_by_sizes(_: Attributes, x: X, sizes: X, axis: X) -> list[X]:
    rest = shape_of(x)[int(axis)] - sum(size for size in _ints(sizes) if size >= 0)
    return arrays.split(x, [rest if size < 0 else size for size in _ints(sizes)], int(axis))


def _pad(options: Attributes, x: X, widths: X, value: X = 0) -> X:
    for axis, (before, after) in enumerate(known(widths).tolist()):
        x = arrays.pad(x, axis, before, after, options.get("mode", "constant").lower(), value)
    return x


def _reverse(_: Attributes, x: X, axes: X) -> X:
    for axis in _ints(axes):
        x = arrays.part(x, axis, step=-1)
    return x


def _select(_: Attributes, condition: X, x: X, y: X) -> X:
    """The first version of Select, whose condition lines up with the first axes."""
    extra = len(shape_of(x)) - len(shape_of(condition))
    return functions.where(arrays.reshape(condition, (*shape_of(condition), *[1] * extra)), x, y)


def _gather(options: Attributes, x: X, indices: X, axis: X = 0) -> X:
    shared, axis = options.get("batch_dims", 0), int(axis) % len(shape_of(x))
    if math.prod(shape_of(x)[:shared]) != 1:
        raise NotLowered
    return arrays.take(x, arrays.reshape(indices, shape_of(indices)[shared:]), axis)


def _one_hot(options: Attributes, indices: X, size: X, on: X, off: X) -> X:
    return arrays.move_axis(functions.where(arrays.one_hot(indices, int(size)), on, off), -1, options["axis"])


def _require_channels_last(options: Attributes) -> None:
    if not options.get("data_format", "NHWC").endswith("C"):
        raise NotLowered


def _bias_add(options: Attributes, x: X, bias: X) -> X:
    _require_channels_last(options)
    return functions.add(x, bias)


def _pads(options: Attributes, x: X, spans: Sequence[int]) -> list[tuple[int, int]]:
    _require_channels_last(options)
    if options["padding"] == "EXPLICIT":
        return [(before, after) for before, after in np.reshape(options["explicit_paddings"], (-1, 2)).tolist()[1:-1]]
    triples = zip(shape_of(x)[1:-1], spans, options["strides"][1:-1], strict=True)
    return [functions.same_pads(*triple) if options["padding"] == "SAME" else (0, 0) for triple in triples]


def _convolution(options: Attributes, x: X, kernel: X) -> X:
    dilations = options["dilations"][1:-1]
    *window, inner, _ = shape_of(kernel)
    pads = _pads(options, x, [(size - 1) * gap + 1 for size, gap in zip(window, dilations, strict=True)])
    return functions.convolve(x, kernel, options["strides"][1:-1], pads, dilations, shape_of(x)[-1] // inner)


def _pool(op: str, options: Attributes, x: X) -> X:
    sizes = options["ksize"][1:-1]
    window = (range(1, len(sizes) + 1), sizes, options["strides"][1:-1], _pads(options, x, sizes))
    total = functions.pool(op, x, *window)
    return total if op == "max" else functions.div(total, functions.pool(op, np.ones((*shape_of(x)[:-1], 1)), *window))


def _batch_norm(options: Attributes, x: X, scale: X, shift: X, mean: X, variance: X) -> X:
    """FusedBatchNorm. Keras also makes its layer normalisation of it, with each row as a channel."""
    shape = (-1,) if options["data_format"].endswith("C") else (-1, *[1] * (len(shape_of(x)) - 2))
    if not options["is_training"]:
        y = functions.div(
            functions.sub(x, arrays.reshape(mean, shape)),
            arrays.reshape(functions.sqrt(functions.add(variance, options["epsilon"])), shape),
        )
    elif arrays.is_known(scale) and len(shape) > 1:
        y = functions.standardised(x, [0, *range(2, len(shape_of(x)))], options["epsilon"])
    else:
        raise NotLowered
    return functions.affine(y, arrays.reshape(scale, shape), arrays.reshape(shift, shape))


def _reduction(op: str, options: Attributes, x: X, axes: X) -> X:
    return arrays.reduce(op, x, _ints(axes), options["keep_dims"])


def _set_item(_: Attributes, items: tuple[X, ...], index: X, item: X) -> tuple[X, ...]:
    return (*items[: int(index)], item, *items[int(index) + 1 :])


def _unpacked(x: X, axis: int) -> list[X]:
    return [arrays.take(x, i, axis) for i in range(shape_of(x)[axis])]


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(function) for name, function in _BINARY.items()},
    **{name: _plain(functions.UNARY[name.lower()]) for name in _UNARY},
    **{name: _plain(partial(functions.activation, name.lower())) for name in ("Elu", "Softplus")},
    **dict.fromkeys(("Identity", "StopGradient", "ReadVariableOp", "PlaceholderWithDefault"), lambda _, x: x),
    **dict.fromkeys(("CheckNumerics", "EnsureShape", "Snapshot", "PreventGradient"), lambda _, x: x),
    "IdentityN": lambda _, *inputs: list(inputs),
    "Const": lambda options: options["value"],
    "Shape": lambda _, x: np.array(shape_of(x), np.int32),
    "Size": lambda _, x: np.array(math.prod(shape_of(x)), np.int32),
    "Rank": lambda _, x: np.array(len(shape_of(x)), np.int32),
    "Range": lambda _, *bounds: np.arange(*(known(x).item() for x in bounds)).astype(arrays.dtype_of(bounds[0])),
    "Fill": lambda _, shape, value: arrays.broadcast(value, _ints(shape)),
    "ZerosLike": lambda _, x: np.zeros(shape_of(x), arrays.dtype_of(x)),
    "OnesLike": lambda _, x: np.ones(shape_of(x), arrays.dtype_of(x)),
    "Cast": lambda options, x: arrays.convert(x, options["DstT"]),
    "AddN": lambda _, *inputs: fold(functions.add, inputs),
    "LogicalNot": _plain(functions.logical_not),
    "ClipByValue": _plain(functions.clip),
    "LeakyRelu": lambda options, x: functions.leaky_relu(x, options["alpha"]),
    "Softmax": lambda _, x: arrays.softmax(x, -1),
    "LogSoftmax": lambda _, x: functions.log_softmax(x, -1),
    "Select": _select,
    "SelectV2": _plain(functions.where),
    **{op.title(): partial(_reduction, op) for op in ("sum", "mean", "max", "min", "prod")},
    "Any": partial(_reduction, "max"),
    "All": partial(_reduction, "min"),
    "ArgMax": lambda _, x, axis: arrays.argmax(x, int(axis)),
    "ArgMin": lambda _, x, axis: arrays.argmax(functions.negative(x), int(axis)),
    "TopKV2": lambda _, x, count: functions.ranked(x, int(count), -1, descending=True),
    "Cumsum": lambda options, x, axis: functions.cumulative_sum(x, int(axis), options["exclusive"], options["reverse"]),
    "Reshape": lambda _, x, shape: arrays.reshape(x, _ints(shape)),
    "ExpandDims": lambda _, x, axis: arrays.expand_dims(x, _ints(axis)[0]),
    "Squeeze": lambda options, x: arrays.squeeze(x, options["squeeze_dims"] or None),
    "Transpose": lambda _, x, order: arrays.transpose(x, _ints(order)),
    "ConcatV2": lambda _, *inputs: arrays.concat(inputs[:-1], int(inputs[-1])),
    "Pack": lambda options, *inputs: arrays.stack(inputs, options["axis"]),
    "Unpack": lambda options, x: _unpacked(x, options["axis"]),
    "Split": lambda o, axis, x: arrays.split(x, [shape_of(x)[int(axis)] // o["num_split"]] * o["num_split"], int(axis)),
    "SplitV": _split_by_sizes,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Tile": lambda _, x, counts: arrays.tile(x, _ints(counts)),
    "BroadcastTo": lambda _, x, shape: arrays.broadcast(x, _ints(shape)),
    "ReverseV2": _reverse,
    **dict.fromkeys(("Pad", "PadV2", "MirrorPad"), _pad),
    **dict.fromkeys(("Gather", "GatherV2", "ResourceGather"), _gather),
    "OneHot": _one_hot,
    "MatMul": partial(_matmul, ("transpose_a", "transpose_b")),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), partial(_matmul, ("adj_x", "adj_y"))),
    "Einsum": lambda options, *inputs: functions.einsum(options["equation"], inputs),
    "BiasAdd": _bias_add,
    **dict.fromkeys(("Conv2D", "Conv3D"), _convolution),
    "DepthwiseConv2dNative": lambda o, x, kernel: _convolution(
        o, x, arrays.reshape(kernel, (*shape_of(kernel)[:2], 1, -1))
    ),
    **dict.fromkeys(("MaxPool", "MaxPool3D"), partial(_pool, "max")),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), partial(_pool, "sum")),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _batch_norm),
    # A loop's lists are tuples here.
    "TensorListFromTensor": lambda _, x, shape: tuple(_unpacked(x, 0)),
    "TensorListReserve": lambda _, shape, count: (None,) * int(count),
    "TensorListGetItem": lambda _, items, index, shape: items[int(index)],
    "TensorListSetItem": _set_item,
    "TensorListStack": lambda _, items, shape: arrays.stack(items, 0),
}
