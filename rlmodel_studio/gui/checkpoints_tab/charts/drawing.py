"""Lays out and paints the curves of one chart. It touches no widget, so a background thread does it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPolygonF

from rlmodel_studio.gui.checkpoints_tab.charts.painting import faded, paint_line, polygon_of
from rlmodel_studio.gui.checkpoints_tab.charts.scales import Scale
from rlmodel_studio.workflows.curves import Curve, curve_of

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.trials import Trial

FEW_LINES = 20  # Up to so many are drawn wider, and with what they were before smoothing.


@dataclass(frozen=True)
class Series:
    """A trial or a group of trials, with its name and its colour."""

    key: str  # A trial's address, or a group's name.
    name: str
    color: str
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class View:
    """What all the charts show alike."""

    series: tuple[Series, ...]
    against: str
    smoothing: float
    x_range: tuple[float, float]
    is_count: bool  # Whether the horizontal axis has only whole numbers.


@dataclass(frozen=True)
class Line:
    """A series in one chart, as numbers and as pixels."""

    series: Series
    curve: Curve
    points: QPolygonF
    unsmoothed: QPolygonF | None
    band: QPolygonF | None


@dataclass(frozen=True)
class Drawing:
    """The lines of one chart, between its two axes."""

    x: Scale
    y: Scale
    lines: dict[str, Line]  # By the key of their series. Those with no point are left out.
    leaves_out_values: bool  # Those that a log scale cannot show.
    why_empty: str  # What to say in place of the lines, if there are none.


def lay_out(view: View, metric: str, is_log: bool, area: QRectF, pause: Callable[[], object]) -> Drawing:
    x = Scale(*view.x_range, area.left(), area.right(), is_count=view.is_count)
    shown, low, high, leaves_out = [], math.inf, -math.inf, False
    for series in view.series:
        pause()
        curve = curve_of(series.trials, metric, view.against, view.smoothing)
        # One point beyond each end keeps the line going to the frame.
        first, last = int(curve.xs.searchsorted(x.low)), int(curve.xs.searchsorted(x.high, "right"))
        places = np.arange(max(first - 1, 0), min(last + 1, len(curve.xs)))
        if is_log and not (is_positive := curve.ys[places] > 0).all():
            places, leaves_out = places[is_positive], True
        if len(places):
            places = _outline(curve.ys, places, int(area.width()))
            shown.append((series, curve, places))
            inside = places[(first <= places) & (places < last)]
            for values in (curve.ys, *(curve.band or ())):
                values = values[inside if len(inside) else places]
                values = values[values > 0] if is_log else values
                low, high = min(low, values.min(initial=math.inf)), max(high, values.max(initial=-math.inf))
    y = Scale.around(float(low), float(high), area.bottom(), area.top(), is_log)
    lines = {}
    for series, curve, places in shown:
        xs, unsmoothed, band = x.pixels(curve.xs[places]), None, None
        if curve.unsmoothed is not None and len(shown) <= FEW_LINES:
            own = _outline(curve.unsmoothed, np.arange(places[0], places[-1] + 1), int(area.width()))
            unsmoothed = polygon_of(x.pixels(curve.xs[own]), y.pixels(curve.unsmoothed[own]))
        if curve.band:
            lowest, highest = (y.pixels(edge[places]) for edge in curve.band)
            band = polygon_of(np.r_[xs, xs[::-1]], np.r_[lowest, highest[::-1]])
        lines[series.key] = Line(series, curve, polygon_of(xs, y.pixels(curve.ys[places])), unsmoothed, band)
    return Drawing(x, y, lines, leaves_out, "" if lines else _why_empty(view, metric, leaves_out))


def _why_empty(view: View, metric: str, leaves_out_values: bool) -> str:
    if leaves_out_values:
        return "No value above 0"
    if any(trial.summary.has_yet_to_read(metric) for series in view.series for trial in series.trials):
        return "Reading the logs…"
    return "Not logged" if view.series else ""


def paint_lines(painter: QPainter, drawing: Drawing, pause: Callable[[], object]) -> None:
    # A jagged band is slow to smooth, and too faint to need it.
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    for line in drawing.lines.values():
        pause()
        if line.band is not None:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(faded(line.series.color, 0.18))
            painter.drawPolygon(line.band)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for line in drawing.lines.values():
        pause()
        if line.unsmoothed is not None:
            paint_line(painter, line.unsmoothed, faded(line.series.color, 0.22), 0.5)
        paint_line(painter, line.points, QColor(line.series.color), 1.5 if len(drawing.lines) <= FEW_LINES else 0.5)


def image_of(drawing: Drawing, area: QRectF, ratio: float, pause: Callable[[], object]) -> QImage:
    """The lines on a clear ground, with `ratio` pixels for each of the window's."""
    image = QImage((area.size() * ratio).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(ratio)
    image.fill(0)
    with QPainter(image) as painter:
        painter.translate(-area.topLeft())
        paint_lines(painter, drawing, pause)
    return image


def _outline(values: Any, places: Any, pixels: int) -> Any:
    """Few enough of these places: both ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(places) <= 2 * pixels:
        return places
    length = math.ceil(len(places) / max(pixels, 1))
    whole = len(places) - len(places) % length
    stretches, starts = values[places[:whole]].reshape(-1, length), np.arange(0, whole, length)
    rest = values[places[whole - 1 :]]
    ends = [0, whole - 1 + rest.argmin(), whole - 1 + rest.argmax(), len(places) - 1]
    return places[np.sort(np.concatenate([starts + stretches.argmin(1), starts + stretches.argmax(1), ends]))]
