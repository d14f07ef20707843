"""A scatter plot of two features over the model's decision regions."""

import math
from functools import partial
from itertools import product
from typing import override

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from nbgui.bayes.arrays import IntArray
from nbgui.formatting import format_percent
from nbgui.tables.plot_data import list_plottable_features
from nbgui.tables.schema import Schema
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.plots.charts import Chart, Image, Points, resolve_color
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.feature_charts import create_chart_axis
from nbgui.ui.tables.feature_data import FeatureAxis, RegionMap, compute_region_map
from nbgui.ui.tables.page import Page
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import RegionFilter, TableState
from nbgui.ui.tables.training import FitResult
from nbgui.ui.widgets import ComboBox, Label, create_button, create_column, create_paragraph, create_row

HINT = (
    "The color is the prediction, paler where it is less certain; the other features stay as in the row. "
    "Drag the ring, click a point to load its row, or drag a rectangle to list those rows."
)
MAX_POINT_COUNT = 1500
MAX_LISTED_FEATURES = 500
JITTER = 0.3  # of the distance between two categories, so that their rows do not hide each other
LAYER_COUNT = 4
MAX_LAYERED_CLASSES = 5
MAX_SHADE_OPACITY = 0.34


class RegionsPage(TablePanel):
    """The decision regions, shaded by probability, under the training rows and the draggable input row."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._schema: Schema | None = None
        self._listed_features: list[int] = []
        self._axes: tuple[FeatureAxis, ...] = ()
        self._plotted_schema: Schema | None = None
        self._series_rows: list[IntArray] = []  # the table's row index of each point, by series
        self._region_map: AsyncResult[RegionMap] = self.create_async_result("Mapping", self._show_region_map)
        self._x_box = ComboBox("X feature", "", lambda _: self.refresh_view())
        self._y_box = ComboBox("Y feature", "", lambda _: self.refresh_view())
        self._rows_button = create_button("List the selected rows", lambda: controller.show_page(Page.ROWS))
        self._clear_button = create_button("Clear", lambda: controller.set_row_filter(None), "Clear the selection.")
        self._chart = Chart("Decision regions", HINT)
        self._chart.is_marker_draggable = True
        self._chart.is_selectable = True
        self._chart.has_grid = False
        self._chart.marker_dragged.connect(self._move_row)
        self._chart.point_clicked.connect(
            lambda series, point: controller.load_row(int(self._series_rows[series][point]))
        )
        self._chart.region_selected.connect(self._select_region)
        axes_row = create_row(Label("X"), (self._x_box, 1), Label("Y"), (self._y_box, 1))
        hint_row = create_row((create_paragraph(HINT), 1), self._rows_button, self._clear_button)
        self.setLayout(create_column(axes_row, (self._chart, 1), hint_row))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        model = state.model
        if self._schema is not model.schema and self._schema != model.schema:
            self._list_features(state)
        self._schema = model.schema
        if not self._listed_features:
            self._chart.show_placeholder("Text has no regions to draw.")
            return
        features = [self._listed_features[box.currentIndex()] for box in (self._x_box, self._y_box)]
        values = [state.input_row.get_position(index) for index in features]
        axes = tuple(map(partial(FeatureAxis.from_model, model), features, values, strict=True))
        if axes != self._axes or self._plotted_schema is not model.schema:
            self._axes = axes
            self._plotted_schema = model.schema
            self._plot_rows(state.fit)
        x, y = (
            sum(axis.limits) / 2 if math.isnan(value) else axis.to_position(value)
            for axis, value in zip(axes, values, strict=True)
        )
        self._chart.set_marker(x, y)
        other_values = {**state.input_row.values, **{axis.name: None for axis in axes}}
        task = partial(compute_region_map, model, other_values, axes)
        self._region_map.request((model, axes, other_values), task, coalesce=True)
        if not previous_state or previous_state.row_filter is not state.row_filter:
            self._show_selection(state)

    @override
    def release_data(self) -> None:
        super().release_data()
        self._plotted_schema = None

    def _list_features(self, state: TableState) -> None:
        """List the features that separate best, and choose the best two, numbers before categories."""
        model = state.model
        self._listed_features = list_plottable_features(model)[:MAX_LISTED_FEATURES]
        features = [model.schema.features[index] for index in self._listed_features]
        order = sorted(range(len(features)), key=lambda index: _rank_for_scatter(state, self._listed_features[index]))
        for box, index in zip((self._x_box, self._y_box), [*order, 0, 0], strict=False):
            box.set_items([feature.name for feature in features], index)

    def _plot_rows(self, result: FitResult) -> None:
        series = []
        self._series_rows = []
        if result.table:
            rows = result.plotted_rows[:MAX_POINT_COUNT]
            training = result.table.training
            points = np.column_stack(
                [axis.to_positions(training.samples.values[rows, axis.feature_index]) for axis in self._axes]
            )
            jitter = [JITTER if axis.levels else 0 for axis in self._axes]
            points = points + np.random.default_rng(0).uniform(-1, 1, points.shape) * jitter
            labels = _merge_classes_by_color(training.y[rows])
            size = 7 if len(rows) < 500 else 5
            # The classes are drawn in interleaved layers, or the last class would hide the others.
            layer_count = LAYER_COUNT if len(result.model.classes) <= MAX_LAYERED_CLASSES else 1
            for layer, class_index in product(range(layer_count), np.unique(labels).tolist()):
                indices = np.flatnonzero(labels == class_index)[layer::layer_count]
                x, y = points[indices].T
                self._series_rows.append(rows[indices])
                describe_point = partial(self._describe_row, rows[indices])
                name = result.model.class_titles[class_index]
                series.append(Points(name, x, y, class_index, size, opacity=0.85, describe_point=describe_point))
        self._region_map.clear()  # a pending map is of other axes
        self._chart.set_image(None)
        self._chart.set_data(series, *map(create_chart_axis, self._axes))

    def _describe_row(self, rows: IntArray, point_index: int) -> str:
        result = self.state.fit
        assert result.table
        row = int(rows[point_index])
        names = [result.model.schema.label, *(axis.name for axis in self._axes)]
        cells = ", ".join(f"{name} = {result.table.dataset[name].format_cell(row)}" for name in names)
        return f"Row {row + 1:,}: {cells}"

    def _show_region_map(self) -> None:
        if region_map := self._region_map.value:
            self._chart.set_image(Image(partial(_shade_regions, region_map), partial(self._describe_cell, region_map)))

    def _describe_cell(self, region_map: RegionMap, x: float, y: float) -> str:
        row, column = (
            int(np.interp(position, axis.limits, (0, size - 1e-9)))
            for position, axis, size in zip((y, x), reversed(self._axes), region_map.margins.shape, strict=True)
        )
        class_index = region_map.predicted_classes[row, column]
        if class_index < 0:
            return "No single prediction"
        probability = format_percent(region_map.probabilities[row, column])
        return f"{self.state.model.classes[class_index]}, probability {probability}"

    def _move_row(self, x: float, y: float) -> None:
        positions = zip(self._axes, (x, y), strict=True)
        self.table_controller.set_values(
            {axis.name: axis.to_value(self.state.model, value) for axis, value in positions}
        )

    def _select_region(self, rect: QRectF) -> None:
        ranges = (rect.left(), rect.right()), (rect.top(), rect.bottom())
        self.table_controller.set_row_filter(RegionFilter(self._axes, ranges) if self.state.fit.table else None)
        self._show_selection(self.state)

    def _show_selection(self, state: TableState) -> None:
        selection = None
        if isinstance(state.row_filter, RegionFilter) and state.row_filter.axes == self._axes:
            (left, right), (top, bottom) = state.row_filter.ranges
            selection = QRectF(left, top, right - left, bottom - top)
        self._chart.set_selection(selection)
        self._rows_button.setVisible(selection is not None)
        self._clear_button.setVisible(selection is not None)


def _merge_classes_by_color(labels: IntArray) -> IntArray:
    """Replace each class by the first one of its color, since a series for each of 1,000 classes is slow to draw."""
    classes, inverse = np.unique(labels, return_inverse=True)
    first_by_color: dict[int, int] = {}
    first_classes = [first_by_color.setdefault(resolve_color(index).rgb(), index) for index in classes.tolist()]
    return np.asarray(np.array(first_classes, int)[inverse])


def _rank_for_scatter(state: TableState, feature_index: int) -> int:
    """Return 0 for a number with many values, 1 for one with a few, and 2 for a category."""
    if state.model.schema.features[feature_index].categories:
        return 2
    if state.fit.table is None:
        return 0
    values = state.fit.table.training.samples.values[state.fit.plotted_rows[:200], feature_index]
    return int(len(np.unique(values)) < 10)


def _shade_regions(region_map: RegionMap) -> NDArray[np.uint8]:
    """Blend each cell from the background to its class's color, by the margin of its prediction."""
    class_count = int(region_map.predicted_classes.max()) + 1
    colors = np.array([resolve_color(color).getRgb() for color in [*range(class_count), "card"]])[:, :3]
    opacities = MAX_SHADE_OPACITY * region_map.margins[..., None]
    pixels = colors[-1] + opacities * (colors[region_map.predicted_classes] - colors[-1])
    return np.asarray(pixels.round(), np.uint8)
