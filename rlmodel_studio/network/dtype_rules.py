"""The dtype that each primitive gives. A rule takes a node and its inputs' dtypes, and raises ShapeError on a misfit.

Nothing is promoted: runtimes disagree on how, so a change of dtype is always a `cast` node.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rlmodel_studio.network.graph import FLOAT, DType, Node, ShapeError

DTypeRule = Callable[[Node, Sequence[DType]], DType]
INDEX = np.dtype(np.int64)


def stated(node: Node, dtypes: Sequence[DType]) -> DType:
    """The node's own dtype, for a node whose inputs do not settle it."""
    if node.dtype.kind not in "biuf":
        raise ShapeError(f"{node.dtype} is not a type of plain numbers")
    return node.dtype


def common(node: Node, dtypes: Sequence[DType]) -> DType:
    """The one dtype that all inputs have."""
    if any(dtype != dtypes[0] for dtype in dtypes):
        raise ShapeError(f"its inputs differ in type: {', '.join(map(str, dtypes))}")
    return dtypes[0]


def numbers(node: Node, dtypes: Sequence[DType]) -> DType:
    """The one dtype that all inputs have, of integers or floats."""
    dtype = common(node, dtypes)
    if dtype.kind not in "iuf":
        raise ShapeError(f"it takes numbers, and not {dtype}")
    return dtype


def floats(node: Node, dtypes: Sequence[DType]) -> DType:
    """The one dtype that all inputs have, of floats."""
    dtype = common(node, dtypes)
    if dtype.kind != "f":
        raise ShapeError(f"it takes floats, and not {dtype}")
    return dtype


def of_first(node: Node, dtypes: Sequence[DType]) -> DType:
    return dtypes[0]


def equal(node: Node, dtypes: Sequence[DType]) -> DType:
    common(node, dtypes)
    return node.dtype if node.dtype.kind == "f" else FLOAT


def where(node: Node, dtypes: Sequence[DType]) -> DType:
    floats(node, dtypes[:1])
    return common(node, dtypes[1:])


def argmax(node: Node, dtypes: Sequence[DType]) -> DType:
    floats(node, dtypes)
    return INDEX


def take(node: Node, dtypes: Sequence[DType]) -> DType:
    if dtypes[1] != INDEX:
        raise ShapeError(f"it takes indices of {INDEX}, and not {dtypes[1]}")
    return dtypes[0]


def random(node: Node, dtypes: Sequence[DType]) -> DType:
    """Always float32, and so must the input be: some runtimes draw in their input's dtype, and others do not."""
    return common(node, [FLOAT, *dtypes])
