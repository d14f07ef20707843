"""A chart's axes: their description, the mapping from values to view coordinates, and their ticks."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter

from nbgui.bayes.arrays import FloatArray
from nbgui.formatting import format_number
from nbgui.ui.theme import get_colors

RANGE_MARGIN = 0.04  # fraction of the data's range, at each end
MAX_TICK_COUNT = 8
LABEL_GAP = 8  # pixels between neighboring tick labels


@dataclass(frozen=True)
class Axis:
    """The description of one axis.

    Attributes
    ----------
    title
        Plain text.
    is_log
        Whether the scale is logarithmic. A value of 0 is then drawn a decade below the smallest positive value.
    limits
        The default range, or None for that of the data.
    format_value
        Formats a value for a tick or the hover readout.
    categories
        The names of the positions 0, 1, 2 and so on. On a vertical axis the first is at the top.
    ticks
        Explicit tick values, or None for round numbers.
    """

    title: str
    is_log: bool = False
    limits: tuple[float, float] | None = None
    format_value: Callable[[float], str] = format_number
    categories: Sequence[str] | None = None
    ticks: Sequence[float] | None = None

    def describe_value(self, value: float) -> str:
        """Return the category at `value`, or the formatted number."""
        if self.categories:
            return self.categories[min(max(round(value), 0), len(self.categories) - 1)]
        return self.format_value(value)


def format_percent_tick(fraction: float) -> str:
    """Format a fraction as a percentage with up to three significant digits."""
    return f"{100 * fraction + 0.0:.3g}%".replace("-", "−")


def create_percent_axis(title: str, limits: tuple[float, float] | None = (-0.04, 1.04)) -> Axis:
    """Create an axis for fractions, by default from 0% to 100% with room for markers at the ends."""
    return Axis(title, limits=limits, format_value=format_percent_tick)


class AxisScale:
    """An `Axis` fitted to `values`: maps between values and the view's linear coordinates."""

    def __init__(self, axis: Axis, values: FloatArray) -> None:
        self.axis = axis
        limits = (-0.5, len(axis.categories) - 0.5) if axis.categories else axis.limits
        values = np.array(limits, float) if limits else values[np.isfinite(values)]
        self.has_zero = axis.is_log and bool((values <= 0).any())
        self.is_integer = not limits and bool((values == values.round()).all()) and len(np.unique(values)) > 2
        positive_values = values[values > 0]
        self.zero_position = math.floor(math.log10(positive_values.min())) - 1 if len(positive_values) else -1
        positions = self.to_positions(values) if len(values) else np.array([0.0, 1.0])
        low = float(positions.min())
        high = float(positions.max())
        if high - low <= 1e-9 * abs(high):
            margin = max(abs(high), 1) * RANGE_MARGIN
        else:
            margin = 0 if limits else (high - low) * RANGE_MARGIN
        self.range = low - margin, high + margin

    def to_positions(self, values: ArrayLike) -> FloatArray:
        """Map values to view coordinates, and infinite values to NaN."""
        positions = np.asarray(values, float)
        if self.axis.is_log:
            positions = np.log10(np.maximum(positions, 10.0**self.zero_position))
        return np.where(np.isfinite(positions), positions, np.nan)

    def to_value(self, position: float) -> float:
        """Map a view coordinate to a value."""
        if not self.axis.is_log:
            return position
        return 0.0 if self.has_zero and position <= self.zero_position else float(10.0 ** min(position, 300))


class ChartAxisItem(pg.AxisItem):  # type: ignore[misc]
    """A pyqtgraph axis whose labels are plain text, never overlap, and are elided to the available space."""

    def __init__(self, orientation: str, view_box: pg.ViewBox) -> None:
        super().__init__(orientation, linkView=view_box, maxTickLength=3)
        self.axis_scale = AxisScale(Axis(""), np.zeros(0))
        self.tick_labels: list[tuple[float, str]] = []
        self._is_rotated = False
        self._font = QFont()
        self._label_html = ""
        self.setZValue(-1000)  # pyqtgraph would draw the grid over the data
        self.setStyle(autoExpandTextSpace=False, autoReduceTextSpace=False, tickAlpha=255)
        self.enableAutoSIPrefix(False)
        self.label.document().setDocumentMargin(5)

    def apply_theme(self, font: QFont) -> None:
        """Take the current theme's colors and `font`."""
        colors = get_colors()
        self._font = font
        self._label_html = ""
        self.label.setFont(font)
        self.setTickFont(font)
        self.setPen(colors.border)
        self.setTextPen(colors.muted)
        self.setTickPen(colors.inset)

    def update_ticks(self, visible_range: Sequence[float], length: float, max_thickness: float) -> int:
        """Choose the ticks for an axis of `length` pixels, and return the thickness that it needs in pixels."""
        metrics = QFontMetrics(self._font)
        line_height = metrics.height()
        is_vertical = self.orientation == "left"
        ticks = self._list_ticks(visible_range[0], visible_range[1], length)
        text_widths = [metrics.horizontalAdvance(text) for _, text in ticks] or [0]
        slot_length = length / max(len(ticks), 1)
        is_crowded = max(text_widths) + LABEL_GAP > slot_length
        is_category = bool(self.axis_scale.axis.categories)
        title_thickness = line_height + 2 if self.axis_scale.axis.title else 0
        max_text_width = max(max_thickness - title_thickness, 3 * line_height)  # across the axis
        self._is_rotated = is_category and not is_vertical and is_crowded and 1.3 * slot_length < max_text_width
        if is_vertical or self._is_rotated:
            text_width = min(max(text_widths), max_text_width)
            thickness = text_width + 10
            needed_length = 0.9 * line_height
        else:
            text_width = slot_length - LABEL_GAP / 2 if is_category else max(text_widths)
            thickness = line_height + 6
            needed_length = 1 if is_category else text_width + LABEL_GAP
        step = max(math.ceil(needed_length / max(slot_length, 1e-3)), 1)
        labels = [
            (position, metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(text_width) + 1))
            for position, text in ticks[::step]
        ]
        if labels != self.tick_labels:
            self.tick_labels = labels
            self.setTicks([labels])
        return int(thickness + title_thickness)

    def update_title(self, max_length: float) -> None:
        """Show the axis title, elided to `max_length` pixels."""
        metrics = QFontMetrics(self._font)
        title = metrics.elidedText(self.axis_scale.axis.title, Qt.TextElideMode.ElideRight, int(max_length))
        if (label_html := html.escape(title) or " ") != self._label_html:
            self._label_html = label_html
            self.setLabel(label_html, color=get_colors().muted)
        self.resizeEvent()

    @override
    def boundingRect(self) -> QRectF:
        """Return a rectangle with a margin, since pyqtgraph drops any label that protrudes beyond it."""
        return QRectF(super().boundingRect()).adjusted(-40, -20, 40, 20)

    @override
    def drawPicture(self, painter: QPainter, axis_spec: Any, tick_specs: Any, text_specs: Any) -> None:
        if not self._is_rotated:
            super().drawPicture(painter, axis_spec, tick_specs, text_specs)
            return
        super().drawPicture(painter, axis_spec, tick_specs, [])
        low, high = self.range
        line_height = QFontMetrics(self._font).height()
        painter.rotate(-90)
        for position, text in self.tick_labels:
            x = (position - low) / (high - low) * self.width()
            text_rect = QRectF(-1000, x - line_height / 2, 995, line_height)
            painter.drawText(text_rect, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, text)

    def _list_ticks(self, low: float, high: float, length: float) -> list[tuple[float, str]]:
        """Return the view coordinate and the text of each tick between `low` and `high`."""
        scale = self.axis_scale
        axis = scale.axis
        if axis.categories:
            indices = range(max(math.ceil(low), 0), min(math.floor(high) + 1, len(axis.categories)))
            return [(index, " ".join(axis.categories[index].split())) for index in indices]
        powers = range(math.ceil(low), math.floor(high) + 1) if axis.is_log else range(0)
        if axis.ticks is not None:
            values = list(axis.ticks)
        elif len(powers) >= 2:
            values = [scale.to_value(power) for power in powers if not scale.has_zero or power >= scale.zero_position]
        else:
            line_count = length / QFontMetrics(self._font).height()
            max_count = int(min(line_count / (1.8 if self.orientation == "left" else 3.2), MAX_TICK_COUNT))
            values = list_round_values(scale.to_value(low), scale.to_value(high), max_count, scale.is_integer)
        positions = scale.to_positions(values).tolist()
        return [
            (position, axis.format_value(value))
            for position, value in zip(positions, values, strict=True)
            if low <= position <= high
        ]


def list_round_values(low: float, high: float, max_interval_count: int, is_integer: bool = False) -> list[float]:
    """Return the multiples of 1, 2 or 5 times a power of ten between `low` and `high`.

    pyqtgraph's own spacing ignores the font size, and so crowds the labels of a small chart with larger text.
    """
    min_step = max((high - low) / max(max_interval_count, 2), 1 if is_integer else 1e-300)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * (1 - 1e-9))
    values = [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    if len(values) < 2 and max_interval_count < MAX_TICK_COUNT:  # one tick gives no scale
        return list_round_values(low, high, max_interval_count + 1, is_integer)
    return values
