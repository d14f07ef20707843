"""The chart of one feature's distribution in each class."""

import math
from collections.abc import Sequence

import numpy as np

from nbgui.formatting import format_percent
from nbgui.ui.plots.charts import Axis, Bars, Chart, Curve, Series, create_percent_axis
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.feature_data import FeatureAxis, compute_histogram
from nbgui.ui.tables.state import TableState
from nbgui.ui.tables.training import FitResult

MAX_CLASS_COUNT = 10  # with more classes, only the most probable few are drawn
TOP_CLASS_COUNT = 4
CURVE_POINT_COUNT = 160
BAR_GROUP_WIDTH = 0.8  # of the distance between two categories, for all classes' bars
HISTOGRAM_OPACITY = 0.28


def create_chart_axis(feature_axis: FeatureAxis, title: str | None = None) -> Axis:
    """Describe a feature's axis to a chart."""
    title = feature_axis.name if title is None else title
    return Axis(title, False, feature_axis.limits, feature_axis.format_position, feature_axis.labels or None)


def rank_plottable_features(state: TableState) -> list[int]:
    """Return a feature for each column that is not text, from the largest contribution to the input row down."""
    explanation = state.input_row.column_explanation
    _, log_odds = explanation.compute_log_odds(explanation.get_contrast_class(state.contrast_class))
    features = np.array([indices[0] for indices in state.model.schema.feature_groups.values()])
    ranking = features[np.argsort(-np.abs(log_odds), kind="stable")].tolist()
    text_features = state.model.classifier.statistics.text_features
    return [index for index in ranking if index not in text_features]


class DensityChart(Chart):
    """Each class's density over its histogram, or its category probabilities, with the input row's value marked.

    Dragging in the chart changes that value.
    """

    def __init__(self, controller: TableController, name: str = "Densities") -> None:
        super().__init__(
            name, "Lines are the model's p(value | class), and shading is the data. Drag to set the value."
        )
        self.is_marker_draggable = True
        self._controller = controller
        self._content_key: tuple[FitResult, FeatureAxis, Sequence[int]] | None = None
        self.marker_dragged.connect(self._set_value)

    def release_data(self) -> None:
        """Drop the reference to the table."""
        self._content_key = None

    def show_feature(self, state: TableState, feature_index: int, class_indices: Sequence[int] = ()) -> None:
        """Show a feature for `class_indices`, or by default for all classes or the most probable few."""
        if self._is_dragging_marker and self._content_key and self._content_key[0] is state.fit:
            # The drag changes which features are strongest, but must keep editing the one that it started on.
            feature_index = self._content_key[1].feature_index
        class_count = len(state.model.classes)
        if not class_indices and class_count > MAX_CLASS_COUNT:
            class_indices = sorted(state.input_row.explanation.ranking[:TOP_CLASS_COUNT])
        value = state.input_row.get_position(feature_index)
        axis = FeatureAxis.from_model(state.model, feature_index, value, self._get_max_level_count())
        content_key = state.fit, axis, class_indices or range(class_count)
        if content_key != self._content_key:
            self._content_key = content_key
            (self._plot_categories if axis.levels else self._plot_densities)(*content_key)
        position = None if math.isnan(value) else axis.to_position(value)
        if axis.levels:
            self.set_marker(y=position)
        else:
            self.set_marker(x=position)

    def _get_max_level_count(self) -> int:
        return int(np.clip(self.height() // self.line_height - 5, 3, 15))

    def _set_value(self, x: float, y: float) -> None:
        if self._content_key:
            result, axis, _ = self._content_key
            self._controller.set_values({axis.name: axis.to_value(result.model, y if axis.levels else x)})

    def _plot_categories(self, result: FitResult, axis: FeatureAxis, class_indices: Sequence[int]) -> None:
        model = result.model
        categories = np.arange(len(model.schema.features[axis.feature_index].categories), dtype=float)
        likelihood = model.classifier.get_likelihood(axis.feature_index)
        probabilities = axis.sum_levels(likelihood.compute_density(axis.feature_index, categories).T)
        bar_width = BAR_GROUP_WIDTH / len(class_indices)
        group_starts = np.arange(len(axis.labels)) - BAR_GROUP_WIDTH / 2
        series = []
        for offset, class_index in enumerate(class_indices):
            name = model.class_titles[class_index]
            heights = probabilities[class_index]

            def describe_bar(index: int, name: str = name, heights: np.ndarray = heights) -> str:
                return f"P({axis.labels[index]} | {name}) = {format_percent(heights[index])}"

            starts = group_starts + offset * bar_width
            series.append(
                Bars(name, starts, starts + bar_width, heights, class_index, True, describe_point=describe_bar)
            )
        x_axis = create_percent_axis("P(value | class)", _get_height_limits(series))
        self.set_title(axis.name)
        self.set_data(series, x_axis, create_chart_axis(axis, ""))

    def _plot_densities(self, result: FitResult, axis: FeatureAxis, class_indices: Sequence[int]) -> None:
        model = result.model
        x = np.linspace(*axis.limits, CURVE_POINT_COUNT)
        densities = model.classifier.get_likelihood(axis.feature_index).compute_density(axis.feature_index, x).T
        series: list[Series] = []
        if result.table:
            edges, heights = compute_histogram(result, axis, class_indices)
            series += [
                Bars("", edges[:-1], edges[1:], class_heights, index, opacity=HISTOGRAM_OPACITY, is_decoration=True)
                for index, class_heights in zip(class_indices, heights, strict=True)
            ]
        series += [Curve(model.class_titles[index], x, densities[index], index) for index in class_indices]
        self.set_title(axis.name)
        self.set_data(series, create_chart_axis(axis), Axis("density", limits=_get_height_limits(series)))


def _get_height_limits(all_series: Sequence[Series]) -> tuple[float, float]:
    maximum = max(
        float(np.asarray(series.heights if isinstance(series, Bars) else series.y).max()) for series in all_series
    )
    return 0, 1.05 * maximum or 1
