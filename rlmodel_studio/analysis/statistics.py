"""Statistics and histograms of a tensor.

Tensors are walked in pieces: a large one then needs no copy, and the window's thread gets its turn in between.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlmodel_studio.files.arrays import Array

_PIECE = 2**17


@dataclass(frozen=True)
class Statistics:
    """A summary of a tensor's finite values; `not_finite` counts the others. `std` divides by the count."""

    count: int
    mean: float
    std: float
    minimum: float
    maximum: float
    norm: float
    zeros: int
    not_finite: int


@dataclass(frozen=True)
class Histogram:
    """The counts of a tensor's values, by bin."""

    counts: NDArray[np.int64]
    edges: NDArray[np.float64]


@dataclass(frozen=True)
class Change:
    """How far a tensor has moved. `relative` is `distance` over the old tensor's norm."""

    largest: float
    distance: float
    relative: float


def _pieces(tensor: Array) -> Iterator[Array]:
    flat = tensor.ravel(order="K")
    for start in range(0, flat.size, _PIECE):
        yield flat[start : start + _PIECE]


def _finite(piece: Array) -> Array:
    is_finite = np.isfinite(piece)
    return piece if is_finite.all() else piece[is_finite]


def statistics(tensor: Array) -> Statistics:
    count, zeros, mean, deviations = 0, 0, 0.0, 0.0
    for piece in _pieces(tensor):
        values = _finite(piece).astype(np.float64)
        if values.size:
            zeros += int(np.count_nonzero(values == 0))
            # Chan, Golub and LeVeque's update, which keeps a small spread around a large mean exact.
            step = (piece_mean := float(values.mean())) - mean
            values -= piece_mean
            share = values.size / (count + values.size)
            deviations += float(np.einsum("i,i", values, values)) + step * step * count * share
            mean += step * share
            count += values.size
    if not count:
        return Statistics(tensor.size, math.nan, math.nan, math.nan, math.nan, math.nan, 0, tensor.size)
    std, norm = math.sqrt(deviations / count), math.sqrt(deviations + count * mean * mean)
    return Statistics(tensor.size, mean, std, *value_range(tensor), norm, zeros, tensor.size - count)


def value_range(tensor: Array) -> tuple[float, float]:
    """The least and greatest finite value, or two zeros where there is none."""
    ends = [(float(part.min()), float(part.max())) for part in map(_finite, _pieces(tensor)) if part.size]
    return min((low for low, _ in ends), default=0.0), max((high for _, high in ends), default=0.0)


def histogram(tensor: Array, bins: int, limits: tuple[float, float] | None = None) -> Histogram:
    """`numpy.histogram` of the finite values, taken as float64."""
    low, high = limits or value_range(tensor)
    if high - low <= bins * np.spacing(max(abs(low), abs(high))):  # Too narrow to divide.
        margin = max(0.5, abs(low) * 1e-6)
        low, high = low - margin, high + margin
    edges = np.linspace(low, high, bins + 1)
    bounds = np.append(edges[:-1], np.nextafter(high, np.inf))  # The last bin holds its right edge too.
    below = np.zeros(bins + 1, np.int64)
    for piece in _pieces(tensor):
        # Sorting is vectorised, and twice as fast as numpy.histogram with these edges. NaN sorts past every edge.
        below += np.searchsorted(np.sort(piece).astype(np.float64), bounds)
    return Histogram(np.diff(below), edges)


def change(old: Array, new: Array) -> Change:
    """How far a tensor moved to another of its shape. The same NaN or infinity in both has not moved."""
    largest, squares, old_squares = 0.0, 0.0, 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        for before, after in zip(_pieces(old.ravel()), _pieces(new.ravel()), strict=True):
            step = after.astype(np.float64) - before
            step[(before == after) | (np.isnan(before) & np.isnan(after))] = 0
            largest = float(np.maximum(largest, np.abs(step).max()))
            squares += float(np.square(step).sum())
            old_squares += float(np.square(_finite(before), dtype=np.float64).sum())
    relative = math.sqrt(squares / old_squares) if old_squares else (math.inf if squares else 0.0)
    return Change(largest, math.sqrt(squares), relative)
