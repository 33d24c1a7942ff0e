"""Rounds one kernel so that its outputs, and not its weights, change least.

The inputs are taken in turn, and what rounding one's weights loses is made up by the weights of those that tend to move
with it. That is the method of GPTQ (Frantar et al. 2023).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array

_LARGEST = {"int8": 127.0, "float16": float(np.finfo(np.float16).max)}
_GROUP = 128  # inputs that make up for each other. The work grows with it, and so does the need for observations
_DAMPING = 0.01  # of the mean square of the inputs; it keeps weights near their own where observations say little


@dataclass(frozen=True)
class SmallKernel:
    """A kernel in float16, or in int8 with a scale for each output."""

    numbers: Array
    scale: Array | None

    def values(self) -> Array:
        """The float32 weights that it stands for."""
        wide = self.numbers.astype(np.float32)
        return wide if self.scale is None else wide * self.scale


def rounded_kernel(kernel: Array, inputs: Array, precision: str) -> SmallKernel:
    """The kernel, whose last axis is its outputs, rounded for `inputs`: rows of what one output is computed from."""
    matrix, largest, scale = kernel.reshape(-1, kernel.shape[-1]), _LARGEST[precision], None
    if precision == "int8":
        scale = (np.abs(matrix).max(0) / largest).astype(np.float32)
        scale[scale < np.finfo(np.float32).tiny] = 1

    def nearest(row: Array) -> Array:
        held = row.clip(-largest, largest)
        return np.asarray(held.astype(np.float16) if scale is None else np.rint(held))

    numbers = np.empty(matrix.shape, precision)
    for start in range(0, len(matrix), _GROUP):
        group = slice(start, start + _GROUP)
        weights = matrix[group].astype(np.float64) / (1 if scale is None else scale)
        numbers[group] = _rounded_in_turn(weights, inputs[:, group].astype(np.float64), nearest)
    return SmallKernel(numbers.reshape(kernel.shape), scale)


def _rounded_in_turn(weights: Array, inputs: Array, nearest: Callable[[Array], Array]) -> Array:
    moments = inputs.T @ inputs
    moments += np.eye(len(moments)) * (_DAMPING * moments.diagonal().mean() or 1)
    order = np.argsort(-moments.diagonal(), kind="stable")  # the largest inputs first, while most others can help
    shares = np.linalg.cholesky(np.linalg.inv(moments[np.ix_(order, order)]))
    result, losses = np.empty_like(weights), np.empty_like(weights)
    for turn, row in enumerate(order):
        wanted = weights[row] - shares[turn, :turn] @ losses[:turn]
        result[row] = nearest(wanted)
        losses[turn] = (wanted - result[row]) / shares[turn, turn]
    return result


def relative_error(kernel: Array, small: SmallKernel, inputs: Array) -> float:
    """How much the rounding changes the outputs, as a share of how much they vary."""
    due, got = (inputs @ weights.reshape(-1, kernel.shape[-1]) for weights in (kernel, small.values()))
    error, spread = np.square(got - due, dtype=np.float64).mean(), due.var(0, dtype=np.float64).mean()
    return float(np.sqrt(error / (spread or np.square(due, dtype=np.float64).mean() or 1)))
