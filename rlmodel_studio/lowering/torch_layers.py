"""torch's layers, each with the arguments that its ATen operator has in a trace."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlmodel_studio.lowering import arrays, functions
from rlmodel_studio.lowering.arrays import X, shape_of
from rlmodel_studio.lowering.functions import add, mul, sigmoid, sub, tanh
from rlmodel_studio.lowering.values import NotLowered

Cell = Callable[..., list[X]]


def linear(x: X, weight: X, bias: X = None) -> X:
    return functions.affine(arrays.matmul(x, arrays.swap_axes(weight)), None, bias)


def _each(values: Sequence[int], count: int) -> list[int]:
    """A setting for each of `count` axes, where torch takes one for all."""
    return [int(value) for value in values] * (count // len(values))


def convolution(x: X, weight: X, bias: X, stride: X, padding: X, dilation: X, groups: int) -> X:
    window = shape_of(weight)[2:]
    if len(shape_of(x)) == len(window) + 1:
        return arrays.squeeze(
            convolution(arrays.expand_dims(x, 0), weight, bias, stride, padding, dilation, groups), [0]
        )
    stride, dilation = _each(stride, len(window)), _each(dilation, len(window))
    if isinstance(padding, str):
        totals = [(size - 1) * gap if padding == "same" else 0 for size, gap in zip(window, dilation, strict=True)]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        pads = [(pad, pad) for pad in _each(padding, len(window))]
    kernel = arrays.transpose(weight, [*range(2, len(window) + 2), 1, 0])
    y = functions.convolve(arrays.move_axis(x, 1, -1), kernel, stride, pads, dilation, groups)
    return arrays.move_axis(functions.affine(y, None, bias), -1, 1)


def any_convolution(x: X, weight: X, bias: X, stride: X, padding: X, dilation: X, transposed: bool, *rest: X) -> X:
    extra, groups = rest[:2]
    if not transposed:
        return convolution(x, weight, bias, stride, padding, dilation, groups)
    # The same as a plain one with the kernel turned round, on the input with zeros between its values.
    inner, outer, *window = shape_of(weight)
    for axis, (size, step, pad, gap, more) in enumerate(zip(window, stride, padding, dilation, extra, strict=True), 2):
        places = np.arange((shape_of(x)[axis] - 1) * step + 1)
        x = arrays.take(arrays.pad(x, axis, 0, 1), np.where(places % step, -1, places // step), axis)
        x = arrays.pad(x, axis, (size - 1) * gap - pad, (size - 1) * gap - pad + more)
        weight = arrays.part(weight, axis, step=-1)
    turned = arrays.swap_axes(arrays.reshape(weight, (groups, inner // groups, outer, *window)), 1, 2)
    return convolution(x, arrays.reshape(turned, (groups * outer, -1, *window)), bias, [1], [0], dilation, groups)


def _pooling(rank: int, x: X, window: X, stride: X, padding: X, ceil: bool) -> tuple[Any, ...]:
    """The axes, window sizes, strides and pads that `pool` takes."""
    axes = range(len(shape_of(x)) - rank, len(shape_of(x)))
    sizes, strides = _each(window, rank), _each(stride or window, rank)
    pads = []
    for axis, size, step, pad in zip(axes, sizes, strides, _each(padding, rank), strict=True):
        length = shape_of(x)[axis]
        extra = (size - length - 2 * pad) % step if ceil else 0  # which completes the last window
        last_start = length + 2 * pad + extra - size
        if last_start >= length + pad:  # a window that would start in the padding is left out
            extra = 0
        pads.append((pad, pad + extra))
    return axes, sizes, strides, pads


def max_pool(rank: int, x: X, window: X, stride: X, padding: X, dilation: X, ceil: bool) -> X:
    if set(dilation) != {1}:
        raise NotLowered
    return functions.pool("max", x, *_pooling(rank, x, window, stride, padding, ceil))


def average_pool(rank: int, x: X, window: X, stride: X, padding: X, ceil: bool, with_pads: bool, by: X = None) -> X:
    axes, sizes, strides, pads = _pooling(rank, x, window, stride, padding, ceil)
    counted = [before if with_pads else 0 for before, _ in pads]
    ones = np.ones([shape_of(x)[axis] + 2 * pad for axis, pad in zip(axes, counted, strict=True)])
    rest = [(before - pad, after - pad) for (before, after), pad in zip(pads, counted, strict=True)]
    total = functions.pool("sum", x, axes, sizes, strides, pads)
    return functions.div(total, by or functions.pool("sum", ones, range(rank), sizes, strides, rest))


def adaptive_pool(op: str, x: X, counts: Sequence[int]) -> X:
    for axis, count in enumerate(counts, len(shape_of(x)) - len(counts)):
        size = shape_of(x)[axis]
        parts = (arrays.part(x, axis, i * size // count, math.ceil((i + 1) * size / count)) for i in range(count))
        x = arrays.concat([arrays.reduce(op, part, [axis], keep=True) for part in parts], axis) if count != size else x
    return x


def by_channel(vector: X, x: X) -> X:
    """A vector of one value for each channel, shaped to broadcast with `x`."""
    return None if vector is None else arrays.reshape(vector, (-1, *[1] * (len(shape_of(x)) - 2)))


def batch_norm(x: X, scale: X, shift: X, mean: X, variance: X, by_batch: bool, _: X, epsilon: float, *rest: X) -> X:
    if by_batch:  # a row would depend on the others
        raise NotLowered
    y = functions.div(sub(x, by_channel(mean, x)), by_channel(functions.sqrt(add(variance, epsilon)), x))
    return functions.affine(y, by_channel(scale, x), by_channel(shift, x))


def group_norm(x: X, groups: int, scale: X, shift: X, epsilon: float, *rest: X) -> X:
    y = arrays.reshape(
        functions.standardised(arrays.reshape(x, (shape_of(x)[0], groups, -1)), [-1], epsilon), shape_of(x)
    )
    return functions.affine(y, by_channel(scale, x), by_channel(shift, x))


def instance_norm(x: X, scale: X, shift: X, mean: X, variance: X, by_input: bool, _: X, epsilon: float, *rest: X) -> X:
    if by_input:
        return group_norm(x, shape_of(x)[1], scale, shift, epsilon)
    return batch_norm(x, scale, shift, mean, variance, False, None, epsilon)


def layer_norm(x: X, shape: Sequence[int], scale: X, shift: X, epsilon: float, *rest: X) -> X:
    return functions.affine(functions.standardised(x, range(-len(shape), 0), epsilon), scale, shift)


def rms_norm(x: X, shape: Sequence[int], scale: X, epsilon: float | None) -> X:
    squares = arrays.reduce("mean", mul(x, x), range(-len(shape), 0), keep=True)
    return functions.affine(
        functions.div(x, functions.sqrt(add(squares, epsilon or np.finfo(np.float32).eps))), scale, None
    )


def attention(
    query: X, key: X, value: X, mask: X, dropout: float, causal: bool, scale: X = None, grouped: X = False
) -> X:
    if dropout or grouped:
        raise NotLowered
    scores = mul(arrays.matmul(query, arrays.swap_axes(key)), scale or shape_of(query)[-1] ** -0.5)
    mask = np.tri(*shape_of(scores)[-2:], dtype=bool) if causal else mask
    if mask is None:
        return arrays.matmul(arrays.softmax(scores, -1), value)
    scores = functions.where(mask, scores, -np.inf) if arrays.dtype_of(mask) == arrays.BOOL else add(scores, mask)
    sees_nothing = functions.equal(arrays.reduce("max", scores, [-1], keep=True), -np.inf)
    return arrays.matmul(
        functions.where(sees_nothing, 0.0, arrays.softmax(functions.where(sees_nothing, 0.0, scores), -1)), value
    )


def lstm_cell(x: X, state: list[X], w_x: X, w_h: X, b_x: X = None, b_h: X = None) -> list[X]:
    total = add(linear(x, w_x, b_x), linear(state[0], w_h, b_h))
    write, keep, candidate, show = arrays.split(total, [shape_of(total)[-1] // 4] * 4, -1)
    cell = add(mul(sigmoid(keep), state[1]), mul(sigmoid(write), tanh(candidate)))
    return [mul(sigmoid(show), tanh(cell)), cell]


def gru_cell(x: X, state: list[X], w_x: X, w_h: X, b_x: X = None, b_h: X = None) -> list[X]:
    sizes = [shape_of(state[0])[-1]] * 3
    new, old = arrays.split(linear(x, w_x, b_x), sizes, -1), arrays.split(linear(state[0], w_h, b_h), sizes, -1)
    candidate = tanh(add(new[2], mul(sigmoid(add(new[0], old[0])), old[2])))
    return [add(candidate, mul(sigmoid(add(new[1], old[1])), sub(state[0], candidate)))]


def plain_cell(activation: str, x: X, state: list[X], w_x: X, w_h: X, b_x: X = None, b_h: X = None) -> list[X]:
    return [arrays.apply(activation, add(linear(x, w_x, b_x), linear(state[0], w_h, b_h)))]


def packed(x: X, lengths: X, batch_first: bool) -> list[X]:
    """The packed form of a batch of one sequence, which is that sequence itself."""
    length = arrays.known(lengths).item()
    sequence = arrays.take(x, 0, 0 if batch_first else 1)
    return [arrays.part(sequence, 0, 0, length), np.ones(length)]


def unpacked(x: X, sizes: X, batch_first: bool, padding: float, total: int) -> list[X]:
    whole = arrays.pad(x, 0, 0, max(total - len(sizes), 0), value=padding)
    return [arrays.expand_dims(whole, 0 if batch_first else 1), np.array([len(sizes)])]


def recurrent(cell: Cell, x: X, *arguments: X) -> list[X]:
    """A stack of recurrent layers, unrolled."""
    if not isinstance(arguments[2], bool):  # a packed sequence, with its batch sizes first
        if arrays.known(arguments[0]).max() > 1:
            raise NotLowered
        output, *ends = recurrent(cell, arrays.expand_dims(x, 1), *arguments[1:], False)
        return [arrays.squeeze(output, [1]), *ends]
    state, weights, biased, depth, *_, both_ways, batch_first = arguments
    states = state if isinstance(state, list) else [state]
    ways = 2 if both_ways else 1
    count = 4 if biased else 2  # the weights of one layer in one direction
    time_axis = 1 if batch_first else 0
    if len(weights) != depth * ways * count:  # a projection
        raise NotLowered
    steps = [arrays.take(x, time, time_axis) for time in range(shape_of(x)[time_axis])]
    ends = []
    for layer in range(depth):
        outputs: list[list[X]] = [[] for _ in steps]
        for index in range(layer * ways, (layer + 1) * ways):
            now = [arrays.take(part, index, 0) for part in states]
            is_backwards = index % ways == 1
            for time in reversed(range(len(steps))) if is_backwards else range(len(steps)):
                now = cell(steps[time], now, *weights[index * count : (index + 1) * count])
                outputs[time].append(now[0])
            ends.append(now)
        steps = [arrays.concat(parts, -1) for parts in outputs]
    return [arrays.stack(steps, time_axis), *(arrays.stack(parts, 0) for parts in zip(*ends, strict=True))]
