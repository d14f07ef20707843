"""The data and geometry of the charts that `templates/macros.html` draws, and those that both reports share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.explanation import Explanation, round_preserving_sum
from nbgui.formatting import CLASS_COLORS, format_fixed, format_number, format_percent

MAX_TICK_INTERVALS = 5
MAX_PLOTTED_CLASSES = 10
LOG_ODDS_DECIMALS = 2


@dataclass(frozen=True)
class Axis:
    """A linear axis from `minimum` to `maximum`."""

    title: str
    minimum: float = 0.0
    maximum: float = 1.0
    format_tick: Callable[[float], str] = format_number

    @property
    def ticks(self) -> list[float]:
        """The multiples of a round step that lie on the axis."""
        min_step = (self.maximum - self.minimum) / MAX_TICK_INTERVALS
        power = 10.0 ** float(np.floor(np.log10(min_step)))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= min_step)
        multiples = np.arange(np.ceil(self.minimum / step), np.floor(self.maximum / step + 1e-9) + 1)
        return [float(multiple) * step for multiple in multiples]

    def scale_values(self, values: Array | float, start: float, end: float) -> Array:
        """Map `values` to pixel coordinates from `start` to `end`, clipping those that are off the axis."""
        fractions = np.clip((values - self.minimum) / (self.maximum - self.minimum), 0, 1)
        return np.asarray(start + fractions * (end - start), float).round(1)


@dataclass(frozen=True, eq=False)
class Series:
    """A line through the points (`x`, `y`) or, with `radii`, a dot at each."""

    x: Array
    y: Array
    color: str
    radii: Array | None = None


@dataclass(frozen=True, eq=False)
class LineChart:
    """Series on two axes. The class constants are the size and the edges of the plot area, in pixels."""

    width: ClassVar = 316
    height: ClassVar = 250
    left: ClassVar = 68
    right: ClassVar = 298
    top: ClassVar = 8
    bottom: ClassVar = 210

    title: str
    series: Sequence[Series]
    x_axis: Axis
    y_axis: Axis
    has_diagonal: bool = False

    def scale_x(self, values: Array | float) -> Array:
        """Convert x values to pixels."""
        return self.x_axis.scale_values(values, self.left, self.right)

    def scale_y(self, values: Array | float) -> Array:
        """Convert y values to pixels."""
        return self.y_axis.scale_values(values, self.bottom, self.top)

    def scale_points(self, series: Series) -> list[tuple[float, float]]:
        """Convert the points of `series` to pixels."""
        return list(zip(self.scale_x(series.x).tolist(), self.scale_y(series.y).tolist(), strict=True))


@dataclass(frozen=True)
class Bar:
    """A horizontal bar, with `name` on its left and `text` on its right. A negative `value` points left."""

    name: str
    value: float
    text: str
    color: str


@dataclass(frozen=True, eq=False)
class BarChart:
    """Horizontal bars. The value `maximum`, by default the largest finite one, fills the plot area."""

    width: ClassVar = 490
    row_height: ClassVar = 24
    left: ClassVar = 236
    right: ClassVar = 430

    title: str
    bars: Sequence[Bar]
    maximum: float | None = None

    @property
    def height(self) -> int:
        """The height in pixels."""
        return len(self.bars) * self.row_height

    def scale_x(self, value: float) -> float:
        """Convert a bar's value to pixels."""
        return float(self._axis.scale_values(value, self.left, self.right))

    @cached_property
    def _axis(self) -> Axis:
        values = np.array([bar.value for bar in self.bars])
        limit = self.maximum or float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
        values = np.clip(values, -limit, limit)
        minimum = float(values.min(initial=0))
        maximum = self.maximum or float(values.max(initial=0))
        return Axis("", minimum, maximum if maximum > minimum else 1)


@dataclass(frozen=True, eq=False)
class ChartGroup:
    """Charts side by side, above one legend of (name, color) pairs and one note."""

    charts: Sequence[LineChart | BarChart]
    legend: Sequence[tuple[str, str]] = ()
    note: str = ""


def get_class_color(class_index: int) -> str:
    """Return the color that the class has in every chart."""
    return CLASS_COLORS[class_index % len(CLASS_COLORS)]


def build_legend(names: Sequence[str], class_indices: Iterable[int]) -> list[tuple[str, str]]:
    """Pair the name of each of `class_indices` with its color."""
    return [(names[index], get_class_color(index)) for index in class_indices]


def make_percent_axis(title: str) -> Axis:
    """Create an axis from 0% to 100%."""
    return Axis(title, format_tick="{:.0%}".format)


def select_frequent_classes(class_totals: Array) -> list[int]:
    """Return the ascending indices of up to `MAX_PLOTTED_CLASSES` most frequent classes that have rows."""
    indices = np.argsort(-class_totals, kind="stable")[:MAX_PLOTTED_CLASSES]
    return sorted(index for index in indices.tolist() if class_totals[index])


def build_evaluation_charts(class_names: Sequence[str], evaluation: Evaluation) -> ChartGroup:
    """Chart the ROC, precision-recall and calibration curves of each class against the rest."""
    class_indices = [
        index for index in select_frequent_classes(evaluation.support) if evaluation.class_auc[index] is not None
    ]
    roc_series = []
    precision_series = []
    calibration_series = []
    for index in class_indices:
        color = get_class_color(index)
        curve = evaluation.compute_threshold_curve(index)
        roc_series.append(Series(curve.false_positive_rate, curve.recall, color))
        precision_series.append(Series(curve.recall, curve.precision, color))
        bins = evaluation.compute_calibration_curve(index)
        radii = 2 + 7 * np.sqrt(bins.sample_counts / bins.sample_counts.sum())
        calibration_series.append(Series(bins.mean_probabilities, bins.positive_fractions, color, radii))
    recall_axis = make_percent_axis("recall")
    probability_axis = make_percent_axis("predicted probability")
    frequency_axis = make_percent_axis("observed frequency")
    charts = [
        LineChart("ROC", roc_series, make_percent_axis("false positive rate"), recall_axis, has_diagonal=True),
        LineChart("Precision and recall", precision_series, recall_axis, make_percent_axis("precision")),
        LineChart("Calibration", calibration_series, probability_axis, frequency_axis, has_diagonal=True),
    ]
    note = "Each curve is one class against the rest. In the calibration chart, a larger dot stands for more rows."
    return ChartGroup(charts, build_legend(class_names, class_indices), note)


def build_posterior_chart(explanation: Explanation) -> BarChart:
    """Chart the probabilities of the most probable classes, in class order."""
    probabilities = np.exp(explanation.log_posterior)
    bars = [
        Bar(
            explanation.classes[index],
            probabilities[index],
            format_percent(probabilities[index]),
            get_class_color(index),
        )
        for index in sorted(explanation.ranking[:MAX_PLOTTED_CLASSES])
    ]
    return BarChart("P(y | x)", bars, maximum=1)


def build_log_odds_chart(
    explanation: Explanation, contrast_class: int, names: Sequence[str], log_odds: FloatArray
) -> BarChart:
    """Chart the parts of the top class's log-odds against `contrast_class`, rounded so that they sum to the total."""
    top_class = explanation.top_class
    total = explanation.compute_displayed_log_odds(contrast_class, LOG_ODDS_DECIMALS)
    bars = []
    for name, value in zip(names, round_preserving_sum(log_odds, total, LOG_ODDS_DECIMALS).tolist(), strict=True):
        color = get_class_color(top_class if value >= 0 else contrast_class)
        bars.append(Bar(name, value, format_fixed(value, LOG_ODDS_DECIMALS, "+"), color))
    comparison = f"{explanation.classes[top_class]} against {explanation.classes[contrast_class]}"
    return BarChart(f"Log-odds of {comparison}, which sum to {format_fixed(total, LOG_ODDS_DECIMALS, '+')}", bars)
