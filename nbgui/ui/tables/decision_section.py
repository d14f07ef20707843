"""One class against the rest: the threshold that trades missing it against false alarms."""

from dataclasses import dataclass
from functools import partial
from typing import override

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QGridLayout, QSlider

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.metrics import CalibrationCurve, CostCurve, ThresholdCurve
from nbgui.bayes.posterior import convert_cost_to_threshold, convert_threshold_to_cost
from nbgui.formatting import format_number, format_percent
from nbgui.progress import ProgressCallback
from nbgui.tables.dataset import sample_evenly
from nbgui.tables.training import TableEvaluation
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.panels.evaluation import DIAGONAL, MAX_MATRIX_CLASSES, MIN_CHART_LINES, CalibrationChart
from nbgui.ui.plots.charts import Axis, Chart, Curve, create_percent_axis
from nbgui.ui.plots.matrices import ConfusionMatrixChart
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.feature_data import choose_positive_class
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    Label,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    set_accessible_text,
    set_optional_text,
)

MIN_COST = 0.0001
MAX_COST = 9999.0
MAX_CURVE_POINTS = 300
COST_TOOLTIP = (
    "What missing this class costs, where missing another costs 1. It changes predictions, not probabilities."
)
COST_HINT = "Type what a false negative costs, where a false positive costs 1, or move the threshold."
THRESHOLD_TOOLTIP = (
    "The class is predicted above this probability. With more than two classes, that is its probability against "
    "any one class whose cost is 1."
)


class _CostSpinBox(QDoubleSpinBox):
    @override
    def textFromValue(self, value: float) -> str:
        return self.locale().toString(value, "g", 6)


class ThresholdChart(Chart):
    """A curve with a ring at the current decision. Dragging along it selects that point's threshold."""

    threshold_selected = Signal(float)

    def __init__(self, name: str, description: str, x_title: str, y_title: str, has_diagonal: bool = False) -> None:
        super().__init__(name, f"{description} The ring is the current decision: drag it.")
        self.is_marker_draggable = True
        self._axes = create_percent_axis(x_title), create_percent_axis(y_title)
        self._decorations = [DIAGONAL] if has_diagonal else []
        self._thresholds: FloatArray = np.zeros(0)
        self.marker_dragged.connect(self._select_threshold)

    def set_curve(self, x: FloatArray, y: FloatArray, thresholds: FloatArray, class_index: int) -> None:
        """Show the points (`x`, `y`) that predicting the class from each of `thresholds` up gives."""
        indices = sample_evenly(len(x), MAX_CURVE_POINTS)
        self._thresholds = thresholds[indices]

        def describe_point(index: int) -> str:
            values = zip(self._axes, (x[indices[index]], y[indices[index]]), strict=True)
            coordinates = ", ".join(f"{axis.title} {value:.1%}" for axis, value in values)
            return f"Threshold {format_percent(self._thresholds[index])}: {coordinates}"

        curve = Curve("", x[indices], y[indices], class_index, describe_point=describe_point)
        self.set_data([curve, *self._decorations], *self._axes)

    def _select_threshold(self, x: float, y: float) -> None:
        if point := self.find_point(self.map_to_widget(x, y)):
            _, index = point  # the rows at its threshold must be included, so aim halfway to the next
            self.threshold_selected.emit(float(self._thresholds[index : index + 2].mean()))


@dataclass(frozen=True, eq=False)
class _ClassCurves:
    class_index: int
    by_threshold: ThresholdCurve
    calibration: CalibrationCurve


def _compute_curves(evaluation: TableEvaluation, class_index: int, _progress: ProgressCallback) -> _ClassCurves:
    by_threshold = evaluation.compute_threshold_curve(class_index)
    return _ClassCurves(class_index, by_threshold, evaluation.compute_calibration_curve(class_index))


def _compute_cost_curve(
    evaluation: TableEvaluation, class_index: int, costs: dict[str, float], _progress: ProgressCallback
) -> CostCurve:
    class_costs = np.array([costs.get(name, 1) for name in evaluation.class_names], float)
    return evaluation.with_costs(class_costs).compute_cost_curve(class_index)


class DecisionSection(TablePanel):
    """The cost or threshold of one class, with the curves that help to choose it.

    A threshold is stored as the cost that implies it. The cost curve keeps the costs that the user stated, since
    its minimum would otherwise move whenever the threshold is set to it.
    """

    cell_selected = Signal(int, int)  # of the confusion matrix

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._classes: tuple[str, ...] = ()
        self._curves: AsyncResult[_ClassCurves] = self.create_async_result("Evaluating", self._show_curves)
        self._stated_costs: dict[str, float] = {}
        self._threshold_costs: dict[str, float] | None = None  # those that the last threshold was stored as
        self._cost_curve: AsyncResult[CostCurve] = self.create_async_result("Evaluating", self._show_cost_curve)
        self._class_box = ComboBox("Positive class", "The class to find.", lambda _: self.refresh_view())
        self._cost_box = _CostSpinBox(decimals=4, minimum=MIN_COST, maximum=MAX_COST)
        self._cost_box.setKeyboardTracking(False)
        set_accessible_text(self._cost_box, "False-negative cost", COST_TOOLTIP)
        self._cost_box.valueChanged.connect(self._apply_cost)
        self._slider = QSlider(Qt.Orientation.Horizontal)
        self._slider.setRange(1, 99)
        set_accessible_text(self._slider, "Threshold", THRESHOLD_TOOLTIP)
        self._slider.valueChanged.connect(lambda percent: self._apply_threshold(percent / 100))
        self._slider.sliderPressed.connect(lambda: controller.set_dragging(True))
        self._slider.sliderReleased.connect(lambda: controller.set_dragging(False))
        self._threshold_label = Label()
        self._threshold_label.setObjectName("threshold-value")
        self._rates_label = ElidedLabel(bold=True)
        self._rates_label.setObjectName("decision-rates")
        self._roc_chart = ThresholdChart(
            "ROC", "The class's rows found, against the other rows taken for it.", "false-positive rate", "recall", True
        )
        self._precision_chart = ThresholdChart(
            "Precision and recall", "How many alarms are true, as more rows are found.", "recall", "precision"
        )
        self._calibration_chart = CalibrationChart("Calibration of the class")
        self._gains_chart = ThresholdChart(
            "Gains",
            "The class's rows found, among the rows with the highest probability.",
            "rows selected",
            "recall",
            True,
        )
        self._cost_chart = Chart(
            "Total cost", "The total cost of the errors at each threshold. Drag to set the threshold."
        )
        self._cost_chart.is_marker_draggable = True
        self._cost_chart.marker_dragged.connect(lambda threshold, _: self._apply_threshold(threshold))
        self._cheapest_button = create_button("Use the cheapest threshold", self._apply_cheapest_threshold)
        self._cost_hint = create_paragraph()
        self._cost_hint.setObjectName("cost-hint")
        self._matrix = ConfusionMatrixChart()
        self._matrix.cell_selected.connect(self.cell_selected)
        self._charts = (
            self._cost_chart,
            self._gains_chart,
            self._roc_chart,
            self._precision_chart,
            self._calibration_chart,
            self._matrix,
        )
        self._grid = QGridLayout()
        for chart in self._charts:
            chart.setMinimumHeight(MIN_CHART_LINES * chart.line_height)
            chart.drag_state_changed.connect(controller.set_dragging)
            if isinstance(chart, ThresholdChart):
                chart.threshold_selected.connect(self._apply_threshold)
        class_row = create_row(
            Label("Positive class"),
            (self._class_box, 1),
            Label("False-negative cost", tooltip=COST_TOOLTIP),
            self._cost_box,
        )
        threshold_row = create_row(
            Label("Threshold", tooltip=THRESHOLD_TOOLTIP), (self._slider, 1), self._threshold_label
        )
        self.setLayout(
            create_column(
                class_row,
                threshold_row,
                create_row((self._rates_label, 1), self._cheapest_button),
                self._cost_hint,
                (self._grid, 1),
                spacing=5,
            )
        )

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if self._classes != state.model.classes:
            self._classes = state.model.classes
            self._class_box.set_items(self._classes, choose_positive_class(state.model))
            self._arrange_charts()
        if state.spec.costs != self._threshold_costs:
            self._stated_costs = state.spec.costs
            self._threshold_costs = None
        class_index = self._class_box.currentIndex()
        self._show_cost(state, class_index)
        evaluation = state.evaluation
        if evaluation is None:
            self.release_data()
            self._cheapest_button.setEnabled(False)
            self._rates_label.setText(state.evaluation_error or "Evaluating…")
            for chart in self._charts:
                chart.show_placeholder(" ")
            return
        if previous_state and previous_state.evaluation is evaluation:
            return
        recall = evaluation.recall[class_index]
        specificity = evaluation.specificity[class_index]
        precision = evaluation.precision[class_index]
        self._rates_label.setText(f"Recall {recall:.1%} · specificity {specificity:.1%} · precision {precision:.1%}")
        self._roc_chart.set_marker(1 - specificity, recall)
        self._precision_chart.set_marker(recall, precision)
        selected_fraction = evaluation.confusion[:, class_index].sum() / evaluation.support.sum()
        self._gains_chart.set_marker(selected_fraction, recall)
        if not self._matrix.isHidden():
            self._matrix.set_matrix(evaluation.class_names, evaluation.confusion)
        # Costs change no probability, so the curves outlive them.
        key = id(evaluation.log_posterior), class_index
        self._curves.request(key, partial(_compute_curves, evaluation, class_index))
        if len(self._classes) == 2:
            task = partial(_compute_cost_curve, evaluation, class_index, self._stated_costs)
            self._cost_curve.request((key, self._stated_costs), task)

    def _arrange_charts(self) -> None:
        """Fill the grid with the charts that apply. One threshold decides everything only with two classes."""
        is_binary = len(self._classes) == 2
        self._cheapest_button.setVisible(is_binary)
        is_shown = {self._cost_chart: is_binary, self._matrix: len(self._classes) <= MAX_MATRIX_CLASSES}
        shown_count = 0
        for chart in self._charts:
            self._grid.addWidget(chart, *divmod(shown_count, 2))
            chart.setVisible(is_shown.get(chart, True))
            shown_count += is_shown.get(chart, True)

    def _show_cost_curve(self) -> None:
        curve = self._cost_curve.value
        self._cheapest_button.setEnabled(curve is not None)
        if curve is None:
            self._cost_chart.show_placeholder(self._cost_curve.error)
            return
        indices = sample_evenly(len(curve.thresholds), 2 * MAX_CURVE_POINTS)
        minimum = f"minimum {format_number(curve.min_cost)} at {format_percent(curve.best_threshold)}"
        series = [
            Curve("", curve.thresholds[indices], curve.total_costs[indices], "accent"),
            Curve(minimum, [curve.best_threshold], [curve.min_cost], "warning", has_markers=True, marker_sizes=9),
        ]
        self._cost_chart.set_data(series, create_percent_axis("threshold"), Axis("total cost"))

    def _apply_cheapest_threshold(self) -> None:
        if self._cost_curve.value:
            self._apply_threshold(self._cost_curve.value.best_threshold, digit_count=12)

    def _show_curves(self) -> None:
        curves = self._curves.value
        if curves is None:
            self._roc_chart.show_placeholder(self._curves.error)
            return
        points = curves.by_threshold
        self._roc_chart.set_curve(points.false_positive_rate, points.recall, points.threshold, curves.class_index)
        self._precision_chart.set_curve(points.recall, points.precision, points.threshold, curves.class_index)
        self._gains_chart.set_curve(points.selected_fraction, points.recall, points.threshold, curves.class_index)
        self._calibration_chart.set_curves([("", curves.calibration, curves.class_index)])

    def _get_other_cost(self, class_index: int) -> float:
        """Return the cost of the class that `class_index` is weighed against."""
        return self.state.spec.costs.get(self._classes[1 - class_index], 1) if len(self._classes) == 2 else 1

    def _show_cost(self, state: TableState, class_index: int) -> None:
        cost = state.spec.costs.get(self._classes[class_index], 1)
        threshold = convert_cost_to_threshold(cost / self._get_other_cost(class_index))
        self._threshold_label.setText(f"{100 * threshold:.3g}%")
        self._cost_chart.set_marker(threshold)
        stated_cost = self._stated_costs.get(self._classes[class_index], 1)
        hint = f"This threshold is stored as a cost of {cost:.4g}. Total cost keeps your cost of {stated_cost:.4g}."
        set_optional_text(self._cost_hint, hint if len(self._classes) == 2 else "")
        if cost == stated_cost:  # replaced, not hidden, so that the charts do not move under a drag
            self._cost_hint.setText(COST_HINT)
        with QSignalBlocker(self._slider), QSignalBlocker(self._cost_box):
            if self._cost_box.value() != round(cost, self._cost_box.decimals()):
                self._cost_box.setValue(cost)
            if not self._slider.isSliderDown():
                self._slider.setValue(round(100 * threshold))

    def _apply_threshold(self, threshold: float, digit_count: int = 4) -> None:
        threshold = min(max(threshold, convert_cost_to_threshold(MAX_COST)), convert_cost_to_threshold(MIN_COST))
        cost = convert_threshold_to_cost(threshold) * self._get_other_cost(self._class_box.currentIndex())
        self._threshold_costs = self._build_costs(float(f"{min(max(cost, MIN_COST), MAX_COST):.{digit_count}g}"))
        self.table_controller.update_spec(costs=self._threshold_costs)

    def _apply_cost(self, cost: float) -> None:
        self._threshold_costs = None
        self.table_controller.update_spec(costs=self._build_costs(cost))

    def _build_costs(self, cost: float) -> dict[str, float]:
        """Return the spec's costs with that of the positive class replaced, and without those that are 1."""
        costs = self.state.spec.costs | {self._class_box.currentText(): cost}
        return {name: value for name, value in costs.items() if value != 1}
