"""Functions that both frameworks have, written in the operations of `arrays`."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from functools import reduce as fold

import numpy as np

from rlmodel_studio.lowering import arrays
from rlmodel_studio.lowering.arrays import X, apply, shape_of
from rlmodel_studio.lowering.values import NotLowered, Value
from rlmodel_studio.network.activations import ACTIVATIONS, ERF_SCALE, ERF_SERIES

add, sub, mul, div, where = (partial(apply, op) for op in ("add", "sub", "mul", "div", "where"))
maximum, minimum, equal = (partial(apply, op) for op in ("maximum", "minimum", "equal"))
exp, log, sqrt, floor = (partial(apply, op) for op in ("exp", "log", "sqrt", "floor"))
sigmoid, tanh = partial(apply, "sigmoid"), partial(apply, "tanh")
Pads = Sequence[tuple[int, int]]


def activation(name: str, x: X) -> X:
    """An activation that built-in models have too, by its name there."""
    if arrays.is_known(x):
        raise NotLowered
    return Value(ACTIVATIONS[name](x.tensor(*[size for size in x.shape if size != 1])), x.shape)


def negative(x: X) -> X:
    return mul(x, -1)


def absolute(x: X) -> X:
    return maximum(x, negative(x))


def logical_not(x: X) -> X:
    return equal(x, 0)


def at_least(x: X, y: X) -> X:
    return equal(maximum(x, y), x)


def less(x: X, y: X) -> X:
    return logical_not(at_least(x, y))


def sign(x: X) -> X:
    return where(less(x, 0), -1.0, where(x, 1.0, 0.0))


def clip(x: X, low: X = None, high: X = None) -> X:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def floor_divide(x: X, y: X) -> X:
    if arrays.is_known(x, y):
        return np.floor_divide(x, y)
    is_whole = "f" not in (arrays.dtype_of(x).kind, arrays.dtype_of(y).kind)
    return arrays.convert(floor(div(x, y)), arrays.INT) if is_whole else floor(div(x, y))


def remainder(x: X, y: X) -> X:
    return sub(x, mul(floor_divide(x, y), y))


def nearest(x: X) -> X:
    """The nearest whole number. Halves go to the even one."""
    up = floor(add(x, 0.5))
    return where(equal(sub(up, x), 0.5), sub(up, remainder(up, 2.0)), up)


def power(x: X, y: X) -> X:
    if arrays.is_known(x, y):
        return np.power(x, y)
    if arrays.is_known(y) and np.size(y) == 1:
        halves = np.ravel(y)[0] * 2
        if halves == int(halves) and 0 < abs(halves) <= 16:  # a few products are more exact than exp and log
            whole, has_half = divmod(abs(int(halves)), 2)
            product = fold(mul, [x] * whole + ([sqrt(x)] if has_half else []))
            return product if halves > 0 else div(1.0, product)
    size = where(y, exp(mul(log(absolute(x)), y)), 1.0)
    return where(mul(less(x, 0), remainder(y, 2.0)), negative(size), size)


def erf(x: X) -> X:
    t = div(1.0, add(mul(absolute(x), ERF_SCALE), 1.0))
    series = 0.0
    for coefficient in ERF_SERIES:
        series = mul(add(series, coefficient), t)
    return mul(sign(x), sub(1.0, mul(series, exp(negative(mul(x, x))))))


def leaky_relu(x: X, slope: X) -> X:
    return add(apply("relu", x), mul(minimum(x, 0.0), slope))


def log_sum_exp(x: X, axes: Sequence[int], keep: bool) -> X:
    largest = arrays.reduce("max", x, axes, keep=True)
    total = add(log(arrays.reduce("sum", exp(sub(x, largest)), axes, keep=True)), largest)
    return total if keep else arrays.squeeze(total, axes)


def log_softmax(x: X, axis: int) -> X:
    return sub(x, log_sum_exp(x, [axis], keep=True))


def variance(x: X, axes: Sequence[int] | None, correction: float = 0, keep: bool = True) -> X:
    centred = sub(x, arrays.reduce("mean", x, axes, keep=True))
    total = arrays.reduce("sum", mul(centred, centred), axes, keep)
    return div(total, math.prod(shape_of(x)) / math.prod(shape_of(total)) - correction)


def standardised(x: X, axes: Sequence[int], epsilon: float) -> X:
    return div(sub(x, arrays.reduce("mean", x, axes, keep=True)), sqrt(add(variance(x, axes), epsilon)))


def affine(x: X, scale: X, shift: X) -> X:
    """`x * scale + shift`, where either may be None."""
    x = x if scale is None else mul(x, scale)
    return x if shift is None else add(x, shift)


def cumulative_sum(x: X, axis: int, exclusive: bool = False, reverse: bool = False) -> X:
    ones = np.triu(np.ones((shape_of(x)[axis],) * 2, np.float32), int(exclusive))
    total = arrays.move_axis(arrays.matmul(arrays.move_axis(x, axis, -1), ones.T if reverse else ones), -1, axis)
    return total if arrays.dtype_of(x).kind == "f" else arrays.convert(total, arrays.INT)


def ranked(x: X, count: int, axis: int, descending: bool) -> list[X]:
    """The first `count` values in sorted order, and their places. Equal values keep their order.

    There is no primitive that sorts, so each value is compared with every other.
    """
    x = arrays.move_axis(x, axis, -1)
    size = shape_of(x)[-1]
    own, others = arrays.expand_dims(x, -1), arrays.expand_dims(x, -2)
    ahead = less(own, others) if descending else less(others, own)
    equal_and_earlier = minimum(equal(own, others), np.tri(size, k=-1, dtype=bool))
    ranks = arrays.reduce("sum", maximum(ahead, equal_and_earlier), [-1])
    places = arrays.argmax(equal(arrays.expand_dims(ranks, -2), np.arange(count)[:, np.newaxis]), -1)
    return [arrays.move_axis(result, -1, axis) for result in (arrays.pick(others, places), places)]


def einsum(equation: str, operands: Sequence[X]) -> X:
    """NumPy's einsum, as one product and one sum. It takes no diagonal."""
    sources, arrow, target = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    # Each axis that `...` stands for is named by a digit.
    spans = [
        len(shape_of(x)) - len(term) + len("...") if "..." in term else 0
        for term, x in zip(terms, operands, strict=True)
    ]
    digits = "0123456789"[: max(spans)]
    terms = [term.replace("...", digits[len(digits) - span :]) for term, span in zip(terms, spans, strict=True)]
    once = "".join(sorted(letter for letter in re.sub(r"[.,]", "", sources) if sources.count(letter) == 1))
    target = target.replace("...", digits) if arrow else digits + once
    if any(len(set(term)) < len(term) for term in terms):
        raise NotLowered
    letters = [*target, *sorted(set("".join(terms)) - set(target))]
    aligned = []
    for term, x in zip(terms, operands, strict=True):
        sizes = dict(zip(term, shape_of(x), strict=True))
        ordered = arrays.transpose(x, [term.index(letter) for letter in letters if letter in term])
        aligned.append(arrays.reshape(ordered, [sizes.get(letter, 1) for letter in letters]))
    return arrays.reduce("sum", fold(mul, aligned), range(len(target), len(letters)))


def same_pads(size: int, span: int, stride: int) -> tuple[int, int]:
    """The padding before and after that TensorFlow calls SAME."""
    total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def windows(x: X, axis: int, size: int, stride: int, dilation: int) -> X:
    """The sliding windows along an axis, which becomes two: the windows, and the places in one."""
    starts = np.arange(0, shape_of(x)[axis] - (size - 1) * dilation, stride)
    return arrays.take(x, starts[:, np.newaxis] + np.arange(size) * dilation, axis)


def pool(op: str, x: X, axes: Sequence[int], sizes: Sequence[int], strides: Sequence[int], pads: Pads) -> X:
    """The `max` or `sum` of each window. Padding counts for nothing."""
    for axis, size, stride, (before, after) in zip(axes, sizes, strides, pads, strict=True):
        x = arrays.pad(x, axis, before, after, "edge" if op == "max" else "constant")
        x = arrays.reduce(op, windows(x, axis, size, stride, 1), [axis + 1])
    return x


def convolve(x: X, kernel: X, strides: Sequence[int], pads: Pads, dilations: Sequence[int], groups: int = 1) -> X:
    """A convolution with the channels last, in any number of dimensions. The kernel is `[*window, in, out]`."""
    *window, inner, channels = shape_of(kernel)
    if groups > 1:
        parts = zip(
            arrays.split(x, [inner] * groups, -1), arrays.split(kernel, [channels // groups] * groups, -1), strict=True
        )
        return arrays.concat([convolve(some, own, strides, pads, dilations) for some, own in parts], -1)
    spans = zip(shape_of(x)[1:-1], window, strides, pads, dilations, strict=True)
    sizes = [(size + sum(pad) - (k - 1) * dilation - 1) // stride + 1 for size, k, stride, pad, dilation in spans]
    is_plain = len(window) in (1, 2) and set(dilations) == {1} and shape_of(x)[0] == 1
    if is_plain and isinstance(x, Value) and x.is_batched and isinstance(kernel, Value) and not kernel.is_batched:
        height = [1] if len(window) == 1 else []  # a line is an image of one row
        y = x.tensor(*height, *x.shape[1:]).apply(
            "conv2d",
            kernel.tensor(*height, *kernel.shape),
            strides=(*height, *map(int, strides)),
            pads=(0, 0) * len(height) + tuple(map(int, np.ravel(pads))),
        )
        return Value(y, (1, *sizes, channels))
    for axis in reversed(range(len(window))):
        x = windows(arrays.pad(x, axis + 1, *pads[axis]), axis + 1, window[axis], strides[axis], dilations[axis])
    last = 2 * len(window) + 1
    patches = arrays.transpose(x, [0, *range(1, last, 2), *range(2, last, 2), last])
    return arrays.matmul(arrays.reshape(patches, (shape_of(x)[0], *sizes, -1)), arrays.reshape(kernel, (-1, channels)))


# By torch's name; TensorFlow's are looked up in lower case.
UNARY: dict[str, Callable[[X], X]] = {
    **{op: partial(apply, op) for op in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor", "sin")},
    **{op: partial(activation, op) for op in ("selu", "relu6", "mish", "softsign", "hardsigmoid", "hardswish")},
    "silu": partial(activation, "swish"),
    "log_sigmoid": partial(activation, "logsigmoid"),
    "abs": absolute,
    "neg": negative,
    "sign": sign,
    "erf": erf,
    "erfc": lambda x: sub(1.0, erf(x)),
    "round": nearest,
    "ceil": lambda x: negative(floor(negative(x))),
    "trunc": lambda x: arrays.convert(arrays.convert(x, arrays.INT), np.float32),
    "cos": lambda x: apply("sin", add(x, math.pi / 2)),
    "tan": lambda x: div(apply("sin", x), apply("sin", add(x, math.pi / 2))),
    "sinh": lambda x: mul(sub(exp(x), exp(negative(x))), 0.5),
    "cosh": lambda x: mul(add(exp(x), exp(negative(x))), 0.5),
    "square": lambda x: mul(x, x),
    "rsqrt": lambda x: div(1.0, sqrt(x)),
    "reciprocal": lambda x: div(1.0, x),
    "log1p": lambda x: log(add(x, 1.0)),
    "expm1": lambda x: sub(exp(x), 1.0),
    "log2": lambda x: div(log(x), math.log(2)),
    "log10": lambda x: div(log(x), math.log(10)),
    "atanh": lambda x: mul(log(div(add(1.0, x), sub(1.0, x))), 0.5),
    "isnan": lambda x: logical_not(equal(x, x)),
    "isinf": lambda x: equal(absolute(x), np.inf),
    "isfinite": lambda x: equal(sub(x, x), 0),
}
COMPARISONS: dict[str, Callable[[X, X], X]] = {
    "eq": equal,
    "ne": lambda x, y: logical_not(equal(x, y)),
    "ge": at_least,
    "le": lambda x, y: at_least(y, x),
    "lt": less,
    "gt": lambda x, y: less(y, x),
    "logical_and": lambda x, y: minimum(arrays.convert(x, bool), arrays.convert(y, bool)),
    "logical_or": lambda x, y: maximum(arrays.convert(x, bool), arrays.convert(y, bool)),
}
