"""Each primitive as a plain formula for one element, in Python's own floats. Arrays only hold the numbers here."""

import math

import numpy as np


def filled(shape, formula):
    result = np.empty(shape)
    for index in np.ndindex(*shape):
        result[index] = formula(*index)
    return result


def with_item(index, axis, item):
    return (*index[:axis], item, *index[axis + 1 :])


def along(x, index, axis):
    """The values of the line through `index` that runs along `axis`."""
    return [float(x[with_item(index, axis, position)]) for position in range(x.shape[axis])]


def elementwise(formula):
    def element(x, index):
        own = index[len(index) - x.ndim :]
        return float(x[tuple(0 if size == 1 else position for size, position in zip(x.shape, own, strict=True))])

    def apply(*inputs):
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        return filled(shape, lambda *index: formula(*(element(x, index) for x in inputs)))

    return apply


def reduction(formula):
    return lambda x, axis: filled(with_item(x.shape, axis, 1), lambda *index: formula(along(x, index, axis)))


def cast(x, dtype):
    return elementwise(float if np.dtype(dtype).kind == "f" else math.trunc)(x)


def matmul(x, matrix):
    inner, width = matrix.shape
    return filled((*x.shape[:-1], width), lambda *i: sum(x[(*i[:-1], k)] * matrix[k, i[-1]] for k in range(inner)))


def conv2d(x, kernel, strides, pads):
    batch, height, width, _ = x.shape
    top, bottom, left, right = pads

    def one(image, row, column, channel):
        total = 0.0
        for down, across, source in np.ndindex(*kernel.shape[:3]):
            y, z = row * strides[0] + down - top, column * strides[1] + across - left
            if 0 <= y < height and 0 <= z < width:
                total += x[image, y, z, source] * kernel[down, across, source, channel]
        return total

    rows = len(range(0, top + height + bottom - kernel.shape[0] + 1, strides[0]))
    columns = len(range(0, left + width + right - kernel.shape[1] + 1, strides[1]))
    return filled((batch, rows, columns, kernel.shape[3]), one)


def softmax(x):
    return filled(x.shape, lambda *i: math.exp(x[i]) / sum(map(math.exp, along(x, i, x.ndim - 1))))


def argmax(x, keeps_axis):
    def first_largest(*index):
        values = along(x, (*index[: x.ndim - 1], 0), x.ndim - 1)
        return values.index(max(values))

    return filled((*x.shape[:-1], 1) if keeps_axis else x.shape[:-1], first_largest)


def concat(*parts, axis):
    def one(*index):
        return [value for part in parts for value in along(part, index, axis)][index[axis]]

    return filled(with_item(parts[0].shape, axis, sum(part.shape[axis] for part in parts)), one)


def sliced(x, axis, start, stop):
    return filled(with_item(x.shape, axis, stop - start), lambda *i: x[with_item(i, axis, start + i[axis])])


def take(x, indices, axis):
    end = axis + indices.ndim
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return filled(shape, lambda *i: x[(*i[:axis], int(indices[i[axis:end]]), *i[end:])])


def reshape(x, shape):
    values = (x[index] for index in np.ndindex(*x.shape))
    return filled([len(x) if size == -1 else size for size in shape], lambda *_: next(values))


def transpose(x, order):
    return filled([x.shape[axis] for axis in order], lambda *i: x[tuple(i[order.index(a)] for a in range(x.ndim))])


FORMULAS = {
    "add": elementwise(lambda a, b: a + b),
    "sub": elementwise(lambda a, b: a - b),
    "mul": elementwise(lambda a, b: a * b),
    "div": elementwise(lambda a, b: a / b),
    "maximum": elementwise(max),
    "minimum": elementwise(min),
    "equal": lambda a, b, dtype: elementwise(lambda x, y: 1.0 if x == y else 0.0)(a, b),
    "where": elementwise(lambda condition, a, b: a if condition != 0 else b),
    "tanh": elementwise(math.tanh),
    "sigmoid": elementwise(lambda x: 1 / (1 + math.exp(-x))),
    "relu": elementwise(lambda x: max(x, 0.0)),
    "exp": elementwise(math.exp),
    "log": elementwise(math.log),
    "sqrt": elementwise(math.sqrt),
    "floor": elementwise(math.floor),
    "sin": elementwise(math.sin),
    "cast": cast,
    "matmul": matmul,
    "conv2d": conv2d,
    "softmax": softmax,
    "argmax": lambda x, dtype, keeps_axis: argmax(x, keeps_axis),
    "mean": reduction(lambda values: sum(values) / len(values)),
    "sum": reduction(sum),
    "max": reduction(max),
    "concat": concat,
    "slice": sliced,
    "take": take,
    "reshape": reshape,
    "transpose": transpose,
    "tile": lambda vector, rows: filled((len(rows), len(vector)), lambda row, column: vector[column]),
}
