"""Axis charts: curves, points, bars and images, with a title, a legend, hover values and a draggable marker."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import override

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import QGraphicsItem, QGraphicsTextItem

from nbgui.bayes.arrays import FloatArray
from nbgui.ui.export import CellGrid
from nbgui.ui.plots.axes import Axis, AxisScale, ChartAxisItem, create_percent_axis
from nbgui.ui.plots.figure import ARROW_DIRECTIONS, FigureView
from nbgui.ui.theme import get_class_color, get_colors, with_opacity
from nbgui.ui.widgets import truncate_text

__all__ = [
    "Axis",
    "Bars",
    "Chart",
    "Color",
    "Curve",
    "Image",
    "Points",
    "Series",
    "create_percent_axis",
    "create_ranked_bars",
]

MAX_LEGEND_ENTRIES = 10
MAX_LEGEND_NAME_LENGTH = 28
HIT_RADIUS = 7  # pixels around a point
MARKER_RADIUS = 8
MAX_AXIS_FRACTION = 0.4  # of the chart's width or height that an axis's labels may take

type Color = int | str | QColor  # a class index, an attribute of `ThemeColors` such as "accent", or a fixed color


def resolve_color(color: Color) -> QColor:
    """Return the `QColor` that `color` stands for under the current theme."""
    if isinstance(color, int):
        return get_class_color(color)
    return QColor(getattr(get_colors(), color, color) if isinstance(color, str) else color)


@dataclass(frozen=True, eq=False)
class _Series:
    name: str  # a series without a name has no legend entry
    _: KW_ONLY
    opacity: float = 1
    describe_point: Callable[[int], str] | None = None  # the hover text of a point, by index
    is_decoration: bool = False  # whether hovering, clicking and copying ignore it, as for a reference line


@dataclass(frozen=True, eq=False)
class Curve(_Series):
    """A line through points. A value that is not finite interrupts it."""

    x: ArrayLike
    y: ArrayLike
    color: Color | None = None  # None gives the class color of the series' index
    is_dashed: bool = False
    has_markers: bool = False
    marker_sizes: ArrayLike = 6  # diameters in pixels
    width: float = 2


@dataclass(frozen=True, eq=False)
class Points(_Series):
    """A scatter plot."""

    x: ArrayLike
    y: ArrayLike
    color: Color | None = None
    size: float = 7


@dataclass(frozen=True, eq=False)
class Bars(_Series):
    """Bars that span `start` to `stop` along one axis, and `base` to `heights` along the other."""

    start: ArrayLike
    stop: ArrayLike
    heights: ArrayLike
    color: Color | None = None
    is_horizontal: bool = False
    base: float = 0

    @property
    def x(self) -> FloatArray:
        """The x of the middle of each bar's end."""
        return np.asarray(self.heights, float) if self.is_horizontal else np.add(self.start, self.stop) / 2

    @property
    def y(self) -> FloatArray:
        """The y of the middle of each bar's end."""
        return np.add(self.start, self.stop) / 2 if self.is_horizontal else np.asarray(self.heights, float)


@dataclass(frozen=True, eq=False)
class Image:
    """A background that covers the axes' default range."""

    get_pixels: Callable[[], NDArray[np.uint8]]  # (y, x, RGB) under the current theme, from the lowest y
    describe_position: Callable[[float, float], str] | None = None  # the hover text at an x and a y


type Series = Curve | Points | Bars


class Chart(FigureView):
    """Series over two labeled axes.

    The left and right arrow keys step through the points and show their values, and Enter clicks one.
    """

    point_clicked = Signal(int, int)  # the series' index and the point's
    marker_dragged = Signal(float, float)  # only if `is_marker_draggable`
    drag_state_changed = Signal(bool)  # whether the marker is being dragged
    region_selected = Signal(object)  # a QRectF of values; only if `is_selectable`

    def __init__(self, name: str, description: str = "", title: str | None = None) -> None:
        super().__init__(name, description)
        self.title = name if title is None else title
        self.series: Sequence[Series] = ()
        self.image: Image | None = None
        self.marker: tuple[float | None, float | None] = None, None
        self.selection: QRectF | None = None  # in values
        self.is_marker_draggable = False
        self.is_selectable = False
        self.has_grid = True
        self._highlighted_point: tuple[int, int] | None = None
        self._is_dragging_marker: bool | None = None
        self._series_items: list[pg.GraphicsObject] = []
        self.x_axis_item = ChartAxisItem("bottom", self.view_box)
        self.y_axis_item = ChartAxisItem("left", self.view_box)
        self._header_html = ""
        self._header_item = QGraphicsTextItem()
        self._header_item.document().setDocumentMargin(1)
        self._image_item = pg.ImageItem(axisOrder="row-major")
        self._image_item.setZValue(-1)
        self.view_box.addItem(self._image_item)
        for item in (self.x_axis_item, self.y_axis_item, self._header_item):
            self.addItem(item)
        self._is_initialized = True
        self.apply_theme()

    @property
    def x_scale(self) -> AxisScale:
        """The horizontal axis, fitted to the data."""
        return self.x_axis_item.axis_scale

    @property
    def y_scale(self) -> AxisScale:
        """The vertical axis, fitted to the data."""
        return self.y_axis_item.axis_scale

    def set_data(self, series: Sequence[Series], x_axis: Axis, y_axis: Axis) -> None:
        """Replace the series and the axes, and remove any placeholder."""
        self.series = series
        self._highlighted_point = None
        self.readout = ""
        self.x_axis_item.axis_scale = AxisScale(x_axis, _collect_values(series, is_x=True))
        self.y_axis_item.axis_scale = AxisScale(y_axis, _collect_values(series, is_x=False))
        self.view_box.invertY(bool(y_axis.categories))
        self.y_axis_item.setGrid(self.has_grid and not y_axis.categories and 255)
        self.x_axis_item.setGrid(self.has_grid and bool(y_axis.categories) and not x_axis.categories and 255)
        self._update_series_items()
        self._update_header()
        self.set_default_range(self._get_data_rect())
        self.show_placeholder("")

    def set_image(self, image: Image | None) -> None:
        """Replace the background image."""
        self.image = image
        self._image_item.setVisible(image is not None)
        if image:
            self._image_item.setImage(image.get_pixels(), autoLevels=False)
            self._image_item.setRect(self._get_data_rect())

    def set_title(self, title: str) -> None:
        """Replace the title, which is plain text."""
        if title != self.title:
            self.title = title
            header_height = self._header_item.boundingRect().height()
            self._update_header()
            if not title or self._header_item.boundingRect().height() != header_height:
                self.update_layout()

    def set_marker(self, x: float | None = None, y: float | None = None) -> None:
        """Mark a point with a ring, or one coordinate with a line. This does not redraw the series."""
        if (x, y) != self.marker:
            self.marker = x, y
            self.viewport().update()

    def set_selection(self, selection: QRectF | None) -> None:
        """Outline a rectangle of values."""
        self.selection = selection
        self.viewport().update()

    def get_cell_grid(self) -> CellGrid:
        """Return the plotted values, for the clipboard."""
        x_axis = self.x_scale.axis
        y_axis = self.y_scale.axis
        rows = [
            (
                series.name,
                x_axis.describe_value(x) if x_axis.categories else x,
                y_axis.describe_value(y) if y_axis.categories else y,
            )
            for series in self.series
            if not series.is_decoration
            for x, y in zip(np.asarray(series.x, float).tolist(), np.asarray(series.y, float).tolist(), strict=True)
        ]
        return CellGrid.from_rows(["series", x_axis.title, y_axis.title], rows)

    def map_to_widget(self, x: float, y: float) -> QPointF:
        """Map values to a position in the widget."""
        return QPointF(*self._map_to_pixels([x], [y])[0])

    def map_to_values(self, position: QPointF) -> tuple[float, float]:
        """Map a position in the widget to values."""
        point = self.view_box.mapSceneToView(position)
        return self.x_scale.to_value(point.x()), self.y_scale.to_value(point.y())

    def find_point(self, position: QPointF) -> tuple[int, int] | None:
        """Return the series and point indices of the scatter point or bar under `position`.

        Otherwise return those of the nearest point of any curve.
        """
        best_point = None
        best_distance = np.inf
        for series_index, series in enumerate(self.series):
            if series.is_decoration:
                continue
            distances = self._measure_distances(series, position)
            if len(distances) and distances.min() < best_distance:
                best_point = series_index, int(distances.argmin())
                best_distance = float(distances.min())
        return best_point

    def describe_point(self, series_index: int, point_index: int) -> str:
        """Return the hover text of a point."""
        series = self.series[series_index]
        if series.describe_point:
            return series.describe_point(point_index)
        axes = self.x_scale.axis, self.y_scale.axis
        values = zip(axes, self._get_point(series_index, point_index), strict=True)
        text = ", ".join(f"{axis.title} {axis.describe_value(value)}".strip() for axis, value in values)
        return f"{series.name}: {text}" if series.name else text

    @override
    def apply_theme(self) -> None:
        self._header_item.setFont(self.font())
        self.x_axis_item.apply_theme(self.font())
        self.y_axis_item.apply_theme(self.font())
        self._update_series_items()
        self._update_header()
        self.set_image(self.image)
        super().apply_theme()

    @override
    def update_layout(self) -> None:
        width = self.width()
        height = self.height()
        self._header_item.setTextWidth(width)
        top = self._header_item.boundingRect().height() if self._header_item.isVisible() else 0
        top += self.line_height // 3
        right = width - (2 if self.x_scale.axis.categories else self.line_height)
        x_range, y_range = self.view_box.viewRange()
        # Each axis's length depends on the other's thickness, so the vertical one is laid out twice.
        left = self.y_axis_item.update_ticks(y_range, height - top - 2 * self.line_height, MAX_AXIS_FRACTION * width)
        x_thickness = self.x_axis_item.update_ticks(x_range, right - left, 0.7 * MAX_AXIS_FRACTION * height)
        plot_height = max(height - top - x_thickness, 1)
        left = self.y_axis_item.update_ticks(y_range, plot_height, MAX_AXIS_FRACTION * width)
        if self.is_zoomed:  # so that the data do not shift under the pointer as the tick labels change
            left = max(left, int(self.plot_rect.left()))
        plot_rect = QRectF(left, top, max(right - left, 1), plot_height)
        self.view_box.setGeometry(plot_rect)
        self.x_axis_item.update_title(plot_rect.width())
        self.y_axis_item.update_title(plot_height + self.line_height)
        self.x_axis_item.setHeight(x_thickness)
        self.y_axis_item.setWidth(left)
        self.x_axis_item.setGeometry(QRectF(left, plot_rect.bottom(), plot_rect.width(), x_thickness))
        self.y_axis_item.setGeometry(QRectF(0, top, left, plot_height))

    @override
    def paint_overlay(self, painter: QPainter) -> None:
        colors = get_colors()
        plot_rect = self.plot_rect
        painter.setClipRect(plot_rect.adjusted(-MARKER_RADIUS, -MARKER_RADIUS, MARKER_RADIUS, MARKER_RADIUS))
        if self.selection is not None:
            selection = self.selection
            corners = self._map_to_pixels([selection.left(), selection.right()], [selection.top(), selection.bottom()])
            painter.setPen(QPen(QColor(colors.text), 1, Qt.PenStyle.DashLine))
            painter.setBrush(with_opacity(colors.accent, 0.12))
            painter.drawRect(QRectF(QPointF(*corners[0]), QPointF(*corners[1])).normalized() & plot_rect)
        self._paint_marker(painter)
        if self._highlighted_point and not self.is_exporting:
            painter.setPen(QPen(QColor(colors.card), 1.5))
            painter.setBrush(QColor(colors.text))
            painter.drawEllipse(self.map_to_widget(*self._get_point(*self._highlighted_point)), 4, 4)

    @override
    def handle_hover(self, position: QPointF | None) -> None:
        point = None if position is None else self.find_point(position)
        self._highlight_point(point)
        if position is not None and point is None and self.image and self.image.describe_position:
            self.show_readout(self.image.describe_position(*self.map_to_values(position)), position)

    @override
    def handle_click(self, position: QPointF) -> None:
        point = self.find_point(position)
        if self.is_marker_draggable and not (point and isinstance(self.series[point[0]], Points)):
            self.marker_dragged.emit(*self.map_to_values(position))
        elif point:
            self.point_clicked.emit(*point)

    @override
    def handle_drag(self, start: QPointF, position: QPointF, is_finished: bool) -> bool:
        if self._is_dragging_marker is None:
            self._is_dragging_marker = self.is_marker_draggable and (not self.is_selectable or self._is_on_ring(start))
            self.drag_state_changed.emit(self._is_dragging_marker)
        is_handled = self._is_dragging_marker or self.is_selectable
        if self._is_dragging_marker:
            self.marker_dragged.emit(*self.map_to_values(position))
        elif self.is_selectable:
            corners = QPointF(*self.map_to_values(start)), QPointF(*self.map_to_values(position))
            self.set_selection(QRectF(*corners).normalized())
            if is_finished:
                self.region_selected.emit(self.selection)
        if is_finished or not is_handled:
            self._is_dragging_marker = None
            self.drag_state_changed.emit(False)
        return is_handled

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in ARROW_DIRECTIONS and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.step_highlight(*ARROW_DIRECTIONS[key])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.activate_highlight()
        else:
            super().keyPressEvent(event)

    def activate_highlight(self) -> None:
        """Click the highlighted point."""
        if self._highlighted_point:
            self.handle_click(self.map_to_widget(*self._get_point(*self._highlighted_point)))

    def step_highlight(self, x_direction: int, y_direction: int) -> None:
        """Highlight the next or previous point for a horizontal step, or another series for a vertical one."""
        sizes = {index: np.size(series.x) for index, series in enumerate(self.series) if not series.is_decoration}
        series_indices = [index for index, size in sizes.items() if size]
        if self.placeholder or not series_indices:
            return
        if self._highlighted_point is None:
            self._highlight_point((series_indices[0], 0))
            return
        series_index, point_index = self._highlighted_point
        series_index = series_indices[(series_indices.index(series_index) - y_direction) % len(series_indices)]
        self._highlight_point((series_index, min(max(point_index + x_direction, 0), sizes[series_index] - 1)))

    def _get_data_rect(self) -> QRectF:
        x_range = self.x_scale.range
        y_range = self.y_scale.range
        return QRectF(QPointF(x_range[0], y_range[0]), QPointF(x_range[1], y_range[1]))

    def _get_point(self, series_index: int, point_index: int) -> tuple[float, float]:
        series = self.series[series_index]
        return float(np.asarray(series.x)[point_index]), float(np.asarray(series.y)[point_index])

    def _get_series_color(self, series_index: int) -> QColor:
        color = self.series[series_index].color
        return resolve_color(series_index if color is None else color)

    def _map_to_pixels(self, x: ArrayLike, y: ArrayLike) -> FloatArray:
        """Map values to widget coordinates of shape (point_count, 2)."""
        plot_rect = self.plot_rect
        (x_low, x_high), (y_low, y_high) = self.view_box.viewRange()
        x_fractions = (self.x_scale.to_positions(x) - x_low) / (x_high - x_low)
        y_fractions = (self.y_scale.to_positions(y) - y_low) / (y_high - y_low)
        if not self.view_box.yInverted():
            y_fractions = 1 - y_fractions
        return np.column_stack(
            [plot_rect.left() + x_fractions * plot_rect.width(), plot_rect.top() + y_fractions * plot_rect.height()]
        )

    def _measure_distances(self, series: Series, position: QPointF) -> FloatArray:
        """Return each point's distance from `position` in pixels, or infinity where it cannot be hit."""
        if isinstance(series, Bars):
            x, y = self.map_to_values(position)
            coordinate = y if series.is_horizontal else x
            is_inside = (np.asarray(series.start) <= coordinate) & (coordinate <= np.asarray(series.stop))
            return np.asarray(np.where(is_inside, HIT_RADIUS, np.inf))
        offsets = self._map_to_pixels(series.x, series.y) - (position.x(), position.y())
        distances = np.nan_to_num(np.hypot(offsets[:, 0], offsets[:, 1]), nan=np.inf, posinf=np.inf)
        max_distance = HIT_RADIUS if isinstance(series, Points) else np.inf
        return np.asarray(np.where(distances <= max_distance, distances, np.inf))

    def _highlight_point(self, point: tuple[int, int] | None) -> None:
        self._highlighted_point = point
        if point:
            self.show_readout(self.describe_point(*point), self.map_to_widget(*self._get_point(*point)))
        else:
            self.show_readout("", QPointF())

    def _is_on_ring(self, position: QPointF) -> bool:
        x, y = self.marker
        if x is None or y is None:
            return False
        return QLineF(position, self.map_to_widget(x, y)).length() <= 1.7 * MARKER_RADIUS

    def _paint_marker(self, painter: QPainter) -> None:
        x, y = (None if value is None or math.isnan(value) else value for value in self.marker)
        colors = get_colors()
        plot_rect = self.plot_rect
        center = self.map_to_widget(x or 0, y or 0)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if x is not None and y is not None:
            for color, width in ((colors.card, 5), (colors.text, 2.5)):
                painter.setPen(QPen(QColor(color), width))
                painter.drawEllipse(center, MARKER_RADIUS - 1, MARKER_RADIUS - 1)
            return
        is_solid = self.is_marker_draggable
        painter.setPen(QPen(QColor(colors.text), 1.5, Qt.PenStyle.SolidLine if is_solid else Qt.PenStyle.DotLine))
        if x is not None:
            painter.drawLine(QLineF(center.x(), plot_rect.top(), center.x(), plot_rect.bottom()))
        elif y is not None and self.y_scale.axis.categories:
            band_height = abs(self.map_to_widget(0, y + 1).y() - center.y())
            painter.setPen(QPen(QColor(colors.text), 1))
            band_top = center.y() - band_height / 2
            painter.drawRoundedRect(QRectF(plot_rect.left(), band_top, plot_rect.width(), band_height), 3, 3)
        elif y is not None:
            painter.drawLine(QLineF(plot_rect.left(), center.y(), plot_rect.right(), center.y()))

    def _update_header(self) -> None:
        """Write the title and the legend as one paragraph, which wraps where pyqtgraph's legend would cover data."""
        colors = get_colors()
        entries: dict[str, str] = {}
        for index, series in enumerate(self.series):
            if series.name:
                symbol = "╌" if isinstance(series, Curve) and series.is_dashed else "●"
                name = html.escape(truncate_text(series.name, MAX_LEGEND_NAME_LENGTH)).replace(" ", "&nbsp;")
                swatch = f'<span style="color:{self._get_series_color(index).name()}">{symbol}</span>'
                entries.setdefault(series.name, f"<nobr>{swatch}&nbsp;{name}</nobr>")
        parts = list(entries.values())[:MAX_LEGEND_ENTRIES] if len(self.series) > 1 else []
        if len(entries) > MAX_LEGEND_ENTRIES:
            parts.append(f"and&nbsp;{len(entries) - MAX_LEGEND_ENTRIES:,}&nbsp;more")
        if self.title:
            parts.insert(0, f'<span style="color:{colors.text}; font-weight:600">{html.escape(self.title)}</span>')
        self._header_item.setDefaultTextColor(QColor(colors.muted))
        if (header_html := "&nbsp;&nbsp; ".join(parts)) != self._header_html:
            self._header_html = header_html
            self._header_item.setHtml(header_html)
        self._header_item.setVisible(bool(parts))

    def _update_series_items(self) -> None:
        previous_items = self._series_items
        # Curves are reused, because some charts replace them at every step of a slider.
        spare_curves = [item for item in reversed(previous_items) if isinstance(item, pg.PlotCurveItem)]
        self._series_items = [
            item for index in range(len(self.series)) for item in self._create_items(index, spare_curves)
        ]
        for item in set(previous_items) - set(self._series_items):
            self.scene().removeItem(item)
        for z_value, item in enumerate(self._series_items):
            item.setZValue(z_value)
            if item.scene() is None:
                # Cached, the series cost nothing while only the marker or the readout moves.
                item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
                item.setParentItem(self.view_box.childGroup)

    def _create_items(self, series_index: int, spare_curves: list[pg.PlotCurveItem]) -> list[pg.GraphicsObject]:
        series = self.series[series_index]
        color = with_opacity(self._get_series_color(series_index), series.opacity)
        if isinstance(series, Bars):
            span_axis, height_axis = ("y", "x") if series.is_horizontal else ("x", "y")
            heights = np.nan_to_num(np.asarray(series.heights, float), posinf=0, neginf=0)
            edges = {
                f"{span_axis}0": np.asarray(series.start, float),
                f"{span_axis}1": np.asarray(series.stop, float),
                f"{height_axis}0": np.minimum(heights, series.base),
                f"{height_axis}1": np.maximum(heights, series.base),
            }
            return [pg.BarGraphItem(**edges, brush=color, pen=pg.mkPen(None))] if len(heights) else []
        x = self.x_scale.to_positions(series.x)
        y = self.y_scale.to_positions(series.y)
        is_finite = np.isfinite(x) & np.isfinite(y)
        items: list[pg.GraphicsObject] = []
        if isinstance(series, Curve) and is_finite.sum() > 1:
            style = Qt.PenStyle.DashLine if series.is_dashed else Qt.PenStyle.SolidLine
            pen = pg.mkPen(color, width=1.25 if series.is_dashed else series.width, style=style)
            items.append(spare_curves.pop() if spare_curves else pg.PlotCurveItem())
            items[-1].setData(x, y, pen=pen, connect="finite", antialias=True)
        if isinstance(series, Points) or series.has_markers or is_finite.sum() == 1:
            size = series.size if isinstance(series, Points) else series.marker_sizes
            outline = pg.mkPen(color.darker(160), width=0.7) if isinstance(series, Points) else None
            size = np.asarray(size)[is_finite] if np.ndim(size) else size
            items.append(
                pg.ScatterPlotItem(x[is_finite], y[is_finite], size=size, brush=color, pen=outline, antialias=True)
            )
        return items


def create_ranked_bars(
    values: ArrayLike,
    color: Color,
    describe_point: Callable[[int], str] | None = None,
    indices: ArrayLike | None = None,
) -> Bars:
    """Create a horizontal bar for each of `values`, at the positions `indices` or else at 0, 1, 2 and so on."""
    positions = np.arange(np.size(values)) if indices is None else np.asarray(indices)
    return Bars("", positions - 0.38, positions + 0.38, values, color, True, describe_point=describe_point)


def _collect_values(all_series: Sequence[Series], is_x: bool) -> FloatArray:
    """Return the values that an axis must cover."""
    parts: list[ArrayLike] = [[]]
    for series in all_series:
        if not isinstance(series, Bars):
            parts.append(series.x if is_x else series.y)
        elif series.is_horizontal == is_x:
            parts += [series.heights, [series.base]]
        else:
            parts += [series.start, series.stop]
    return np.concatenate([np.asarray(part, float) for part in parts])
