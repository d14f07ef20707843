"""Painted bars for the classes' posteriors, and for the evidence that separates two classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, override

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QToolTip

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.explanation import Explanation, round_preserving_sum
from nbgui.bayes.posterior import find_tied_classes
from nbgui.formatting import format_fixed, format_percent, format_power_of_ten, round_up_limit
from nbgui.ui.export import CellGrid
from nbgui.ui.plots.colormaps import get_evidence_color
from nbgui.ui.plots.painting import CENTER, LEFT, RIGHT, PaintedPlot, PlotPainter, get_arrow_key_target
from nbgui.ui.theme import get_class_color, get_colors, with_opacity
from nbgui.ui.widgets import escape_tooltip

POSTERIOR_TOOLTIP = (
    "The bar is the class's probability. The dot is its logarithm, which tells the unlikely classes apart: "
    "0 is certain. Click a class to compare the predicted class with it."
)
EVIDENCE_TOOLTIP = "Each bar is what that term adds to the log-odds of the predicted class against the contrast class."
LOG_HEADER = "log P(y | x)"
PADDING = 6
DOT_RADIUS = 4.5
MIN_ROW_LINES = 0.74
MAX_ROW_LINES = 3.6
PREFERRED_AXIS_LINES = 3.5
MIN_AXIS_LINES = 2.6  # with less room a log-posterior is shown only as a number
MIN_BAR_WIDTH = 0.1
STACKED_BAR_HEIGHT = 7
SORTED_ROW_LINES = 1.3
MAX_EVIDENCE_BAR_COUNT = 20  # more would bury the few that decide


class Posterior(Protocol):
    """Any result that has a log-posterior for each class."""

    @property
    def log_posterior(self) -> FloatArray:
        """The log-posteriors, of shape (class_count,)."""


class ReferencePosterior(NamedTuple):
    """Another model's log-posteriors for the same classes."""

    title: str
    log_posterior: FloatArray


@dataclass(frozen=True)
class PosteriorRow:
    """One displayed row of `PosteriorBars`."""

    class_index: int | None  # None for the sum of the classes that did not fit
    name: str
    probability: float = 0.0
    probability_text: str = ""
    log_posterior: float = -math.inf
    log_text: str = ""
    reference_text: str = ""


@dataclass(frozen=True)
class _RowLayout:
    """The rectangles of a row's parts, for a row at the top of the widget."""

    row: QRectF
    name: QRectF
    bar: QRectF
    probability: QRectF
    axis: QRectF
    log: QRectF
    reference: QRectF


class PosteriorBars(PaintedPlot):
    """Each class's probability as a bar, and its log-posterior as a dot on an axis of its own."""

    class_selected = Signal(int)

    def __init__(self, decimals: int) -> None:
        super().__init__("Posteriors", POSTERIOR_TOOLTIP)
        self._decimals = decimals
        self.classes: Sequence[str] = ()
        self.log_posteriors: FloatArray | None = None
        self.top_classes: list[int] = []
        self.contrast_class: int | None = None
        self.is_unusual = False
        self.reference: ReferencePosterior | None = None
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    @property
    def top_class(self) -> int | None:
        """The most probable class, if any is possible."""
        return self.top_classes[0] if self.top_classes else None

    def set_data(
        self,
        classes: Sequence[str],
        explanation: Posterior | None,
        contrast_class: int | None = None,
        is_unusual: bool = False,
        reference: tuple[str, FloatArray] | None = None,
    ) -> None:
        """Show the posterior of `explanation`, with the title and log-posteriors of `reference` in another column.

        A sample that `is_unusual` resembles no class, so its probabilities mean little and get no bars.
        """
        self.classes = classes
        self.log_posteriors = None if explanation is None else explanation.log_posterior
        self.top_classes = []
        if self.log_posteriors is not None:
            self.top_classes = np.flatnonzero(find_tied_classes(self.log_posteriors)).tolist()
        self.contrast_class = contrast_class
        self.is_unusual = is_unusual
        self.reference = ReferencePosterior(*reference) if reference else None
        self.update()

    def get_preferred_height(self, row_count: int) -> int:
        """Return the height at which `row_count` rows are comfortable to read."""
        return int(self.line_height * (2 + row_count * (1.5 if row_count <= 5 else 1.15)))

    def get_rows(self) -> list[PosteriorRow]:
        """Return a row per class or, if they do not fit, the likeliest classes, the contrast class and the rest."""
        class_count = len(self.classes)
        line_count = self.height() / self.line_height - 2
        if class_count <= max(line_count / MIN_ROW_LINES, 3):
            return [self._create_row([index]) for index in range(class_count)]
        ranking = np.arange(class_count)
        if self.log_posteriors is not None:
            ranking = np.argsort(-self.log_posteriors, kind="stable")
        indices = ranking[: max(int(line_count / 1.1), 3) - 1].tolist()
        if self.contrast_class is not None and self.contrast_class not in indices:
            indices[-1] = self.contrast_class
        other_indices = np.delete(np.arange(class_count), indices).tolist()
        return [*(self._create_row([index]) for index in indices), self._create_row(other_indices)]

    def get_row_rect(self, row_index: int, row_count: int) -> QRectF:
        """Return the rectangle of one of `row_count` rows."""
        height = min((self.height() - 2 * self.line_height) / row_count, MAX_ROW_LINES * self.line_height)
        return QRectF(0, self.line_height + row_index * height, self.width(), height)

    def get_cell_grid(self) -> CellGrid:
        """Return every class's numbers, for the clipboard."""
        header = ["class y", "P(y | x)", "log P(y | x)"]
        logs = [] if self.log_posteriors is None else self.log_posteriors.tolist()
        rows = [[self.classes[index], math.exp(log), format_fixed(log, 6)] for index, log in enumerate(logs)]
        if self.reference and rows:
            header.append(self.reference.title)
            for row, log in zip(rows, self.reference.log_posterior.tolist(), strict=True):
                row.append(format_fixed(log, 6))
        return CellGrid.from_rows(header, rows)

    def _create_row(self, indices: list[int]) -> PosteriorRow:
        class_index = indices[0] if len(indices) == 1 else None
        name = f"{len(indices):,} others" if class_index is None else self.classes[class_index]
        if self.log_posteriors is None:
            return PosteriorRow(class_index, name)
        log = float(np.logaddexp.reduce(self.log_posteriors[indices]))
        probability = math.exp(log)
        probability_text = format_percent(probability) if math.isfinite(log) else "0"
        if self.is_unusual:
            probability = 0
            probability_text = "–"
        reference_text = ""
        if self.reference:
            reference_log = float(np.logaddexp.reduce(self.reference.log_posterior[indices]))
            reference_text = format_fixed(reference_log, self._decimals)
        log_text = format_fixed(log, self._decimals)
        return PosteriorRow(class_index, name, probability, probability_text, log, log_text, reference_text)

    def _lay_out_row(self, rows: Sequence[PosteriorRow]) -> _RowLayout:
        height = self.get_row_rect(0, len(rows)).height()
        probability_width = self.measure_text(">99.9%")
        log_width = self.measure_text(max([format_fixed(-100, self._decimals), *(r.log_text for r in rows)], key=len))
        reference_width = 0.0
        if self.reference:
            texts = [self.reference.title, *(row.reference_text for row in rows)]
            reference_width = self.measure_text(max(texts, key=len)) + PADDING
        right = self.width() - reference_width - PADDING / 2
        free_width = right - probability_width - log_width - 3.5 * PADDING
        name_width = min(max(self.measure_text(row.name) for row in rows), free_width - self.line_height)
        axis_width = (free_width - name_width) / 2
        min_axis_width = MIN_AXIS_LINES * self.line_height
        is_narrow = axis_width < PREFERRED_AXIS_LINES * self.line_height
        if is_narrow and height >= self.line_height + STACKED_BAR_HEIGHT:
            # The bar goes beneath the name and the probability, and leaves its width to the axis.
            name_width = max(name_width, (free_width - probability_width) / 2)
            axis_width = free_width - name_width
            text_height = height - STACKED_BAR_HEIGHT - 2
            bar_top = (text_height + self.line_height) / 2 - 1
            bar = QRectF(PADDING / 2, bar_top, name_width + probability_width + PADDING / 2, STACKED_BAR_HEIGHT)
            probability_left = name_width + PADDING
        else:
            axis_width = axis_width if axis_width >= min_axis_width else 0
            text_height = height
            bar_height = min(height * 0.66, 1.3 * self.line_height)
            bar_width = max(free_width - name_width - axis_width, 0)
            bar = QRectF(name_width + PADDING, (height - bar_height) / 2, bar_width, bar_height)
            probability_left = bar.right()
        axis_left = probability_left + probability_width + 2 * PADDING
        return _RowLayout(
            row=QRectF(0, 0, self.width(), height),
            name=QRectF(PADDING / 2, 0, name_width, text_height),
            bar=bar,
            probability=QRectF(probability_left, 0, probability_width, text_height),
            axis=QRectF(axis_left, 0, axis_width if axis_width >= min_axis_width else 0, text_height),
            log=QRectF(right - log_width, 0, log_width, text_height),
            reference=QRectF(right, 0, reference_width, text_height),
        )

    @override
    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        if not (rows := self.get_rows()):
            return
        layout = self._lay_out_row(rows)
        colors = get_colors()
        decade_count = _count_decades([row.log_posterior for row in rows])
        log_header_left = layout.log.right() - self.measure_text(LOG_HEADER) - PADDING
        headers = [(min(layout.probability.right(), log_header_left), "P(y | x)"), (layout.log.right(), LOG_HEADER)]
        if self.reference:
            headers.append((layout.reference.right(), self.reference.title))
        for right, text in headers:
            painter.draw_text(QRectF(0, 0, right, self.line_height), text, RIGHT, colors.muted)
        first_rect = self.get_row_rect(0, len(rows))
        for row_index, row in enumerate(rows):
            rect = first_rect.translated(0, row_index * first_rect.height())
            if self._is_contrast_row(row):
                color = colors.accent if self.hasFocus() else with_opacity(colors.muted, 0.45)
                painter.draw_frame(rect.adjusted(0.5, 1, -0.5, -1), color)
            painter.save()
            painter.translate(0, rect.top())
            self._paint_row(painter, row, layout, decade_count)
            painter.restore()
        if layout.axis.width() and self.log_posteriors is not None:
            self._paint_ticks(painter, layout.axis, self.get_row_rect(len(rows), len(rows)).top(), decade_count)

    def _is_contrast_row(self, row: PosteriorRow) -> bool:
        is_contrast_class = row.class_index is not None and row.class_index == self.contrast_class
        is_marked = bool(self.top_classes) and row.class_index not in self.top_classes
        return is_contrast_class and is_marked and not self.is_exporting

    def _paint_row(self, painter: PlotPainter, row: PosteriorRow, layout: _RowLayout, decade_count: int) -> None:
        colors = get_colors()
        is_top = row.class_index in self.top_classes and not self.is_unusual
        text_color = colors.text if is_top else colors.muted
        has_color = row.class_index is not None and not self.is_unusual
        color = get_class_color(row.class_index or 0) if has_color else QColor(colors.muted)
        if is_top:
            painter.draw_block(layout.row, with_opacity(color, 0.17))
        painter.draw_block(layout.bar, colors.card if is_top else colors.inset, 2)
        bar = QRectF(layout.bar)
        bar.setWidth(bar.width() * row.probability)
        if bar.width() > MIN_BAR_WIDTH:
            painter.draw_block(bar, color if is_top else with_opacity(color, 0.45), 2)
        painter.draw_text(layout.name, row.name, LEFT, text_color, is_top)
        painter.draw_text(layout.probability, row.probability_text, RIGHT, text_color, is_top)
        painter.draw_text(layout.log, row.log_text, RIGHT, text_color, is_top)
        if self.reference:
            is_reference_top = row.class_index == self.reference.log_posterior.argmax()
            reference_color = colors.text if is_reference_top else colors.muted
            painter.draw_text(layout.reference, row.reference_text, RIGHT, reference_color, bool(is_reference_top))
        if layout.axis.width():
            y = round(layout.axis.center().y())
            painter.fillRect(QRectF(layout.axis.left(), y - 0.5, layout.axis.width(), 1), colors.border)
            if math.isfinite(row.log_posterior):
                center = QPointF(_map_to_axis(layout.axis, row.log_posterior, decade_count), y)
                dot_color = color if is_top else with_opacity(colors.muted, 0.55)
                painter.draw_dot(center, DOT_RADIUS if is_top else DOT_RADIUS - 1, dot_color)

    def _paint_ticks(self, painter: PlotPainter, axis: QRectF, top: float, decade_count: int) -> None:
        """Label 0 and the far end, then the powers of ten between them that have room."""
        color = get_colors().muted
        label_rects: list[QRectF] = []
        powers = (decade_count, *range(decade_count))
        for value, text in [(0.0, "0"), *((-(10.0**power), f"−{format_power_of_ten(power)}") for power in powers)]:
            x = _map_to_axis(axis, value, decade_count)
            width = self.fontMetrics().horizontalAdvance(text) + PADDING
            rect = QRectF(x - width / 2, top + 2, width, self.line_height - 2)
            if len(label_rects) == 1:  # the far end always has a label, further out if necessary
                rect.moveRight(min(rect.right(), label_rects[0].left()))
            if not any(map(rect.intersects, label_rects)):
                label_rects.append(rect)
                painter.fillRect(QRectF(x - 0.5, top - 1, 1, 4), color)
                painter.draw_text(rect, text, CENTER, color)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        rows = self.get_rows()
        for row_index, row in enumerate(rows):
            is_clicked = self.get_row_rect(row_index, len(rows)).contains(event.position())
            if is_clicked and row.class_index is not None and event.button() == Qt.MouseButton.LeftButton:
                self.class_selected.emit(row.class_index)
                return

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        candidates = [row.class_index for row in self.get_rows() if row.class_index not in (None, self.top_class)]
        index = candidates.index(self.contrast_class) if self.contrast_class in candidates else 0
        if candidates and (target := get_arrow_key_target(event, index, 1, len(candidates))) is not None:
            self.class_selected.emit(candidates[target])
        else:
            super().keyPressEvent(event)


def _count_decades(logs: Sequence[float]) -> int:
    """Return the power of ten whose negative is the far end of the log-posterior axis."""
    minimum = min((log for log in logs if math.isfinite(log)), default=0)
    return min(math.ceil(math.log10(max(-minimum, 10))), 308)


def _map_to_axis(axis: QRectF, log: float, decade_count: int) -> float:
    """Return the x of `log` on a scale that is nearly linear from 0 to −1, and logarithmic beyond."""
    fraction = min(math.log1p(max(-log, 0)) / math.log1p(10.0**decade_count), 1)
    return axis.right() - DOT_RADIUS - fraction * (axis.width() - 2 * DOT_RADIUS)


class EvidenceBars(PaintedPlot):
    """Signed bars that add up to the difference between two displayed log-posteriors."""

    bar_activated = Signal(int)  # an index into the names

    def __init__(self, decimals: int, tooltip: str = EVIDENCE_TOOLTIP) -> None:
        super().__init__("Evidence", tooltip)
        self._decimals = decimals
        self._names: Sequence[str] = ()
        self._values: FloatArray = np.zeros(0)
        self._weights: Sequence[float | None] | None = None
        self._top_name = ""
        self._contrast_name = ""
        self._total = 0.0

    def set_data(
        self,
        explanation: Explanation,
        contrast_class: int,
        names: Sequence[str],
        values: FloatArray,
        weights: Sequence[float | None] | None = None,
        class_labels: Sequence[str] | None = None,
    ) -> None:
        """Show each named value's part in the log-odds of the top class against `contrast_class`.

        The first value belongs to the prior. Each of `weights` is a factor that its value already includes.
        """
        class_labels = class_labels or explanation.classes
        self._names = names
        self._values = values
        self._weights = weights
        self._top_name = class_labels[explanation.top_class]
        self._contrast_name = class_labels[contrast_class]
        self._total = explanation.compute_displayed_log_odds(contrast_class, self._decimals)
        self.show_placeholder("")

    def get_rows(self) -> list[tuple[str, float]]:
        """Return the displayed bars and then their sum. If not all fit, the smallest share one bar."""
        indices = self._select_bars()
        names = [self._names[index] for index in indices]
        values = self._values[indices]
        if other_count := len(self._values) - len(indices):
            names.append(f"{other_count:,} others")
            values = np.append(values, np.delete(self._values, indices).sum())
        rounded_values = round_preserving_sum(values, self._total, self._decimals)
        return [*zip(names, rounded_values.tolist(), strict=True), ("log-odds", self._total)]

    def get_row_rect(self, row_index: int) -> QRectF:
        """Return the rectangle of a displayed row."""
        bar_count = len(self._select_bars())
        row_count = bar_count + 1 + (bar_count < len(self._values))
        height = min((self.height() - self.line_height) / row_count, 3 * self.line_height)
        return QRectF(0, self.line_height + row_index * height, self.width(), height)

    def format_weights(self) -> list[str]:
        """Return the weight beside each individual bar, or no texts if there are no weights."""
        weights = [self._weights[index] for index in self._select_bars()] if self._weights is not None else []
        return ["" if weight is None else f"× {format_fixed(weight, 2)}" for weight in weights]

    def get_cell_grid(self) -> CellGrid:
        """Return every term, for the clipboard."""
        rows = [(name, format_fixed(value, 6)) for name, value in zip(self._names, self._values.tolist(), strict=True)]
        return CellGrid.from_rows(["term", f"for {self._top_name} against {self._contrast_name}"], rows)

    def _select_bars(self) -> list[int]:
        """Return the indices of the values that get individual bars."""
        line_count = self.height() // self.line_height - 2
        if len(self._values) <= min(max(line_count, 5), MAX_EVIDENCE_BAR_COUNT):
            return list(range(len(self._values)))
        capacity = min(max(int(line_count / SORTED_ROW_LINES), 4), MAX_EVIDENCE_BAR_COUNT)
        return [0, *(1 + np.argsort(-np.abs(self._values[1:]), kind="stable")[: capacity - 2]).tolist()]

    def _find_bar(self, position: QPointF) -> int | None:
        first_rect = self.get_row_rect(0)
        row_index = int((position.y() - first_rect.top()) // max(first_rect.height(), 1))
        indices = self._select_bars()
        return indices[row_index] if 0 <= row_index < len(indices) and not self.placeholder else None

    @override
    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        colors = get_colors()
        rows = self.get_rows()
        weights = self.format_weights()
        texts = [format_fixed(value, self._decimals, "+") for _, value in rows]
        line_height = self.line_height
        row_height = self.get_row_rect(0).height()
        weight_width = max(map(self.measure_text, ["weight", *weights])) if any(weights) else 0
        name_width = min(max(self.measure_text(name) for name, _ in rows), (self.width() - weight_width) * 0.5)
        value_width = max(map(self.measure_text, [format_fixed(-100, self._decimals), *texts]))
        left = name_width + weight_width + PADDING
        half_width = (self.width() - left - value_width) / 2
        center = left + half_width
        # The individual bars set the scale, which the sum of thousands of others would dwarf.
        bar_count = len(self._select_bars())
        limit = round_up_limit(max([1, *(abs(value) for _, value in rows[:bar_count] if math.isfinite(value))]))

        if weight_width:
            painter.draw_text(QRectF(name_width, 0, weight_width, line_height), "weight", RIGHT, colors.muted)
        for row_index, weight in enumerate(weights):
            top = line_height + row_index * row_height
            painter.draw_text(QRectF(name_width, top, weight_width, row_height), weight, RIGHT, colors.muted)
        header_left = left if weight_width else 0
        left_header = QRectF(header_left, 0, center - header_left - 8, line_height)
        right_header = QRectF(center + 8, 0, self.width() - center - 8, line_height)
        painter.draw_text(left_header, f"← for {self._contrast_name}", RIGHT, colors.muted)
        painter.draw_text(right_header, f"for {self._top_name} →", LEFT, colors.muted)
        total_top = line_height + row_height * (len(rows) - 1)
        painter.fillRect(QRectF(center - 0.5, 2, 1, total_top - 2), colors.border)
        painter.fillRect(QRectF(0, total_top, self.width(), 1), colors.border)

        bar_height = min(row_height * 0.62, 1.2 * line_height)
        for row_index, (name, value) in enumerate(rows):
            top = line_height + row_index * row_height
            is_total = row_index == len(rows) - 1
            if not is_total:
                length = half_width * max(min(value / limit, 1), -1)
                bar = QRectF(center, top + (row_height - bar_height) / 2, length, bar_height).normalized()
                opacity = 1 if row_index < bar_count else 0.45
                painter.draw_block(bar, with_opacity(get_evidence_color(value > 0), opacity), 2)
                if abs(value) > limit:
                    rect = QRectF(bar.left() + 3, top, half_width - 6, row_height)
                    painter.draw_text(rect, "»" if value > 0 else "«", RIGHT if value > 0 else LEFT, bold=True)
            painter.draw_text(QRectF(0, top, name_width, row_height), name, LEFT, bold=is_total)
            value_rect = QRectF(center + half_width, top, value_width, row_height)
            painter.draw_text(value_rect, texts[row_index], RIGHT, bold=is_total)

    @override
    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (index := self._find_bar(QPointF(event.pos()))) is not None:
            value = format_fixed(float(self._values[index]), self._decimals + 2, "+")
            text = f"{self._names[index]}: {value}. {self.accessibleDescription()}"
            QToolTip.showText(event.globalPos(), escape_tooltip(text), self)
            return True
        return super().event(event)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (index := self._find_bar(event.position())) is not None:
            self.bar_activated.emit(index)
