"""The shape that each primitive gives. A rule takes a node and its inputs' shapes, and raises ShapeError on a misfit.

No rule lets a primitive move, cut or sum the batch axis, so a row of a batch never depends on another row.
"""

import math
from collections.abc import Callable, Sequence

from rlmodel_studio.network.graph import BATCH, Node, Shape, ShapeError, is_batched

ShapeRule = Callable[[Node, Sequence[Shape]], Shape]


def stated(node: Node, shapes: Sequence[Shape]) -> Shape:
    """The node's own shape, for a node whose inputs do not settle it."""
    return node.shape


def unchanged(node: Node, shapes: Sequence[Shape]) -> Shape:
    return shapes[0]


def broadcast(node: Node, shapes: Sequence[Shape]) -> Shape:
    """The inputs' shapes broadcast together, as NumPy does it."""
    rank = max(len(shape) for shape in shapes)
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} cannot be combined")
    return tuple(result)


def matmul(node: Node, shapes: Sequence[Shape]) -> Shape:
    x, matrix = shapes
    if not x or len(matrix) != 2 or is_batched(matrix):
        raise ShapeError(f"shape {x} cannot be multiplied by {matrix}, where one matrix for all rows is expected")
    if x[-1] != matrix[0]:
        raise ShapeError(f"{x[-1]} values cannot feed a layer that takes {matrix[0]}")
    return (*x[:-1], matrix[1])


def conv2d(node: Node, shapes: Sequence[Shape]) -> Shape:
    image, kernel = shapes
    if len(image) != 4 or len(kernel) != 4 or is_batched(kernel) or image[3] != kernel[2]:
        raise ShapeError(f"a kernel of shape {kernel} cannot be applied to images of shape {image}")
    top, bottom, left, right = node.settings["pads"]
    down, across = node.settings["strides"]
    spare_rows = image[1] + top + bottom - kernel[0]
    spare_columns = image[2] + left + right - kernel[1]
    if spare_rows < 0 or spare_columns < 0:
        raise ShapeError(f"a {kernel[0]}×{kernel[1]} kernel does not fit a {image[1]}×{image[2]} image")
    return (image[0], spare_rows // down + 1, spare_columns // across + 1, kernel[3])


def softmax(node: Node, shapes: Sequence[Shape]) -> Shape:
    _require_axis(shapes[0], len(shapes[0]) - 1)
    return shapes[0]


def argmax(node: Node, shapes: Sequence[Shape]) -> Shape:
    shape = shapes[0]
    _require_axis(shape, len(shape) - 1)
    return (*shape[:-1], 1) if node.settings["keeps_axis"] else shape[:-1]


def reduced(node: Node, shapes: Sequence[Shape]) -> Shape:
    return _resized(shapes[0], node.settings["axis"], 1)


def concat(node: Node, shapes: Sequence[Shape]) -> Shape:
    axis = node.settings["axis"]
    if len({len(shape) for shape in shapes}) > 1 or len({_resized(shape, axis, 0) for shape in shapes}) > 1:
        raise ShapeError(f"shapes {[shape[1:] for shape in shapes]} cannot be joined")
    return _resized(shapes[0], axis, sum(shape[axis] for shape in shapes))


def sliced(node: Node, shapes: Sequence[Shape]) -> Shape:
    shape = shapes[0]
    axis, start, stop = node.settings["axis"], node.settings["start"], node.settings["stop"]
    _require_axis(shape, axis)
    if not 0 <= start < stop <= shape[axis]:
        raise ShapeError(f"values {start} to {stop} cannot be taken from {shape[axis]}")
    return _resized(shape, axis, stop - start)


def take(node: Node, shapes: Sequence[Shape]) -> Shape:
    shape, indices = shapes
    axis = node.settings["axis"]
    _require_axis(shape, axis)
    if is_batched(shape) and (len(indices) != 1 or is_batched(indices)):
        raise ShapeError(f"a batch takes one vector of indices for all rows, and not shape {indices}")
    return (*shape[:axis], *indices, *shape[axis + 1 :])


def reshape(node: Node, shapes: Sequence[Shape]) -> Shape:
    # BATCH is negative, so the two products also differ if only one of the shapes has that axis.
    if math.prod(node.shape) != math.prod(shapes[0]):
        raise ShapeError(f"shape {_of_a_row(shapes[0])} cannot become {_of_a_row(node.shape)}")
    return node.shape


def transpose(node: Node, shapes: Sequence[Shape]) -> Shape:
    shape, order = shapes[0], node.settings["order"]
    if sorted(order) != list(range(len(shape))):
        raise ShapeError(f"{order} is not an order of the axes of shape {shape}")
    return tuple(shape[axis] for axis in order)


def tile(node: Node, shapes: Sequence[Shape]) -> Shape:
    vector, rows = shapes
    if len(vector) != 1 or is_batched(vector) or not is_batched(rows):
        raise ShapeError(f"shape {vector} is not a vector to repeat for each row of a batch of shape {rows}")
    return (BATCH, vector[0])


def _require_axis(shape: Shape, axis: int) -> None:
    if not 0 <= axis < len(shape):
        raise ShapeError(f"shape {shape} has no axis {axis}")
    if shape[axis] == BATCH:
        raise ShapeError("it would work across the rows of a batch")


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    _require_axis(shape, axis)
    return (*shape[:axis], size, *shape[axis + 1 :])


def _of_a_row(shape: Shape) -> Shape:
    return shape[1:] if is_batched(shape) else shape
