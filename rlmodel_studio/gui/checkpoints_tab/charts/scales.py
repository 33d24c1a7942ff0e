"""Turns values into pixels, and chooses the ticks of an axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_MARGIN = 0.05
_FARTHEST_PIXEL = 1e6  # Qt draws wrong lines to points that are much farther out.


@dataclass(frozen=True)
class Scale:
    """An axis from `low` at the pixel `start` to `high` at the pixel `stop`."""

    low: float
    high: float
    start: float
    stop: float
    is_log: bool = False
    is_count: bool = False  # Whether only whole numbers from 0 make sense on it.
    categories: Sequence[str] = ()  # The names of 0, 1, 2 and so on.

    @classmethod
    def around(
        cls, low: float, high: float, start: float, stop: float, is_log: bool = False, categories: Sequence[str] = ()
    ) -> "Scale":
        """An axis that holds these values with a little room to spare."""
        if categories:
            return cls(-0.5, len(categories) - 0.5, start, stop, categories=categories)
        if not low <= high:
            low, high = (1, 10) if is_log else (0, 1)
        if is_log:
            factor = 10 ** ((math.log10(high) - math.log10(low)) * _MARGIN) if high > low * (1 + 1e-9) else 2
            return cls(max(low / factor, 5e-324), high * factor, start, stop, is_log=True)
        room = (high - low) * _MARGIN if high - low > max(1e-9 * abs(high), 1e-300) else max(abs(high) * _MARGIN, 1e-3)
        return cls(low - room, high + room, start, stop)

    def pixels(self, values: Any) -> Any:
        low, high = self.low, self.high
        if self.is_log:
            values, low, high = np.log10(np.maximum(values, 5e-324)), math.log10(low), math.log10(high)
        pixels = self.start + (values - low) / (high - low) * (self.stop - self.start)
        return np.minimum(np.maximum(pixels, -_FARTHEST_PIXEL), _FARTHEST_PIXEL)

    def value(self, pixel: float) -> float:
        share = (pixel - self.start) / ((self.stop - self.start) or 1)
        if self.is_log:
            return math.exp(math.log(self.low) + min(max(share, 0), 1) * (math.log(self.high) - math.log(self.low)))
        return self.low + share * (self.high - self.low)

    def ticks(self, pixels_apart: float) -> list[tuple[float, str]]:
        """The pixel and the text of each tick."""
        most = max(abs(self.stop - self.start) / pixels_apart, 2.5)
        if self.categories:
            every = math.ceil(len(self.categories) / most)
            return [(float(self.pixels(place)), name) for place, name in enumerate(self.categories)][::every]
        values = self._log_values(most) if self.is_log and self.high > 5 * self.low else self._round_values(most)
        return list(zip(map(float, map(self.pixels, values)), _distinct_texts(values), strict=True))

    def _round_values(self, most: float) -> list[float]:
        least_step = max((self.high - self.low) / most, 1 if self.is_count else 1e-300)
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least_step)
        first = math.ceil(max(self.low, 0) / step if self.is_count else self.low / step)
        return [count * step for count in range(first, math.floor(self.high / step) + 1)]

    def _log_values(self, most: float) -> list[float]:
        first, last = math.floor(math.log10(self.low)), math.floor(math.log10(self.high))
        decades = math.log10(self.high) - math.log10(self.low)
        factors = (1, 2, 5) if 3 * decades <= most or decades < 1 else (1, 3) if decades < 2 else (1,)
        powers = range(first, last + 1, math.ceil(decades / most))
        return [
            value for power in powers for factor in factors if self.low <= (value := factor * 10.0**power) <= self.high
        ]


def _distinct_texts(values: list[float]) -> list[str]:
    """The shortest texts that are true to these round values."""
    gap = min(np.diff(values), default=0)
    digits = next((n for n in range(3, 15) if all(abs(float(f"{x:.{n}g}") - x) <= gap / 100 for x in values)), 3)
    return [short_number(value, digits) for value in values]


def short_number(value: float, digits: int = 3) -> str:
    for size, suffix in _SUFFIXES:
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.{digits}g}{suffix}"
    text = f"{value + 0:.{digits}g}" if abs(value) >= 1e-3 or not value else f"{value:.{digits - 1}e}"
    mantissa, _, power = text.partition("e")
    return f"{mantissa.rstrip('0').rstrip('.') if '.' in mantissa else mantissa}e{int(power)}" if power else text
