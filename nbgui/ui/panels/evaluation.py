"""Panels that show any model's evaluation: its scores, and curves of them against a setting."""

from collections.abc import Mapping, Sequence
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QGridLayout, QWidget

from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.metrics import CalibrationCurve
from nbgui.formatting import format_percent
from nbgui.ui.panels.scores import SCORES, get_calibration_curve
from nbgui.ui.plots.charts import Axis, Chart, Color, Curve, create_percent_axis
from nbgui.ui.plots.matrices import ConfusionMatrixChart
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    Label,
    create_column,
    create_paragraph,
    create_row,
    set_optional_text,
    wrap_layout,
)

MAX_MATRIX_CLASSES = 12  # with more, the most confused pairs are listed instead
MAX_CONFUSED_PAIRS = 200
MAX_VISIBLE_CLASS_ROWS = 10
SCORES_PER_ROW = 4
MIN_CHART_LINES = 13  # the minimum height of a chart, in line heights
MIN_SIDE_BY_SIDE_LINES = 48  # the width that the list of pairs needs to stand beside the calibration chart
MIN_BIN_SIZE = 5  # the observed frequency of fewer predictions is only noise
MARKER_SIZE_RANGE = 5, 16
DIAGONAL = Curve("", [0, 1], [0, 1], "muted", is_dashed=True, is_decoration=True)
CLASS_SCORE_TOOLTIPS = {
    "Class": "",
    "Support": "The number of tested rows of this class.",
    "Precision": "Of the rows predicted as this class, the fraction that have it.",
    "Recall": "Of the rows that have this class, the fraction predicted as it. Also called sensitivity.",
    "Specificity": "Of the other classes' rows, the fraction not predicted as this class.",
    "F1": "The harmonic mean of precision and recall.",
    "AUC": "The probability that a sample of this class outscores a sample of another.",
}


class CalibrationChart(Chart):
    """Predicted probabilities against the observed frequency of the predicted event."""

    def __init__(self, name: str = "Calibration") -> None:
        super().__init__(
            name,
            "Predictions grouped by probability; a larger dot has more. A calibrated model is on the diagonal.",
        )

    def set_curves(self, curves: Sequence[tuple[str, CalibrationCurve, Color]]) -> None:
        """Show each curve with its legend name and color."""
        series = [DIAGONAL, *(_create_calibration_series(*curve) for curve in curves)]
        self.set_data(series, create_percent_axis("predicted probability"), create_percent_axis("observed frequency"))


def _create_calibration_series(name: str, curve: CalibrationCurve, color: Color) -> Curve:
    curve = curve.merge_sparse_bins(MIN_BIN_SIZE)

    def describe_bin(index: int) -> str:
        predicted = format_percent(curve.mean_probabilities[index])
        observed = curve.positive_fractions[index]
        text = f"predicted {predicted}, observed {observed:.1%} of {curve.sample_counts[index]:,.0f}"
        return f"{name}: {text}" if name else text

    sizes = np.interp(np.sqrt(curve.sample_counts / curve.sample_counts.max()), (0, 1), MARKER_SIZE_RANGE).round()
    return Curve(
        name,
        curve.mean_probabilities,
        curve.positive_fractions,
        color,
        has_markers=True,
        marker_sizes=sizes,
        width=1.5,
        opacity=0.85,
        describe_point=describe_bin,
    )


class EvaluationPanel(QWidget):
    """An evaluation's overall scores, confusion matrix, calibration and per-class scores."""

    cell_selected = Signal(int, int)  # the true class and the predicted class
    class_selected = Signal(int)

    def __init__(self, sample_noun: str = "rows") -> None:
        super().__init__()
        self._sample_noun = sample_noun
        self._confused_pairs: list[list[int]] = []
        self.accuracy_label = Label(scale=1.4, bold=True)
        self.accuracy_label.setObjectName("accuracy")
        self.summary_label = create_paragraph()
        self.summary_label.setObjectName("evaluation-summary")
        self.notes_label = create_paragraph(tone="warning")
        self.placeholder_label = create_paragraph()
        self.placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.score_labels = {score.title: ElidedLabel(bold=True, tooltip=score.tooltip) for score in SCORES}
        self.matrix = ConfusionMatrixChart()
        self.pair_table = TableView("Most confused pairs", text_column_count=2, fit_width=True)
        views = ["Most confused pairs", "Confusion matrix"]
        self.confusion_view = ComboBox("Confusion view", "", lambda _: self._update_confusion_view(), views)
        self.calibration_chart = CalibrationChart()
        self.class_table = TableView("Scores by class", fit_width=True)
        self.class_table.table_model.get_tooltip = self._get_class_tooltip
        self.class_table.fit_height(MAX_VISIBLE_CLASS_ROWS)
        self._build_layout()
        self.matrix.cell_selected.connect(self.cell_selected)
        self.pair_table.row_activated.connect(lambda index: self.cell_selected.emit(*self._confused_pairs[index]))
        self.class_table.row_activated.connect(self.class_selected)
        self.show_placeholder("")

    def set_data(
        self, evaluation: Evaluation, class_names: Sequence[str], summary: str = "", notes: Sequence[str] = ()
    ) -> None:
        """Show `evaluation`, with a `summary` of how it was obtained and `notes` that put it in doubt."""
        self.accuracy_label.setText(f"Accuracy {evaluation.accuracy:.1%}")
        self.summary_label.setText(" · ".join(filter(None, [_format_uncertainty(evaluation), summary])))
        set_optional_text(self.notes_label, " ".join(notes))
        for score in SCORES:
            value = getattr(evaluation, score.attribute)
            self.score_labels[score.title].setText(
                "none" if value is None else f"{round(value, 6):{score.number_format}}"
            )
        self.matrix.set_matrix(class_names, evaluation.confusion)
        self._list_confused_pairs(evaluation, class_names)
        self.calibration_chart.set_curves([("", get_calibration_curve(evaluation), "accent")])
        self.class_table.set_rows(_tabulate_class_scores(evaluation, class_names), ".3f", sortable=True)
        self.confusion_view.setVisible(len(class_names) > MAX_MATRIX_CLASSES)
        self._update_confusion_view()
        self.placeholder_label.hide()
        self._content.show()

    def show_placeholder(self, text: str, keeps_size: bool = False) -> None:
        """Show `text` instead of an evaluation. With `keeps_size`, the widgets around the panel do not move."""
        if self._content.isVisible() or not keeps_size:
            self.placeholder_label.setMinimumHeight(self._content.minimumSizeHint().height() if keeps_size else 0)
        self.placeholder_label.setText(text)
        self.placeholder_label.show()
        self._content.hide()

    def select_cell(self, true_class: int, predicted_class: int) -> None:
        """Outline a cell of the confusion matrix, and emit `cell_selected`."""
        self.matrix.select_cell(true_class, predicted_class)
        self.cell_selected.emit(true_class, predicted_class)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_confusion_view()

    def _build_layout(self) -> None:
        score_grid = QGridLayout()
        score_grid.setVerticalSpacing(4)
        for index, score in enumerate(SCORES):
            title = ElidedLabel(score.title, "muted", tooltip=score.tooltip)
            row, column = divmod(index, SCORES_PER_ROW)
            score_grid.addLayout(create_column(title, self.score_labels[score.title], spacing=0), row, column)
            score_grid.setColumnStretch(column, max(score_grid.columnStretch(column), len(score.title)))
        confusion = create_column(self.confusion_view, (self.matrix, 1), (self.pair_table, 1), spacing=4)
        self._chart_layout = create_row((confusion, 6), (self.calibration_chart, 5))
        headline = create_row(self.accuracy_label, (self.summary_label, 1), spacing=12)
        content = create_column(headline, score_grid, self.notes_label, (self._chart_layout, 1), self.class_table)
        self._content = wrap_layout(content)
        self.setLayout(create_column((self._content, 1), (self.placeholder_label, 1)))

    def _update_confusion_view(self) -> None:
        line_height = self.fontMetrics().height()
        has_many_classes = len(self.matrix.names) > MAX_MATRIX_CLASSES
        shows_pairs = has_many_classes and self.confusion_view.currentIndex() == 0
        is_stacked = has_many_classes and self.width() < MIN_SIDE_BY_SIDE_LINES * line_height
        self.pair_table.setVisible(shows_pairs)
        self.matrix.setVisible(not shows_pairs)
        directions = QBoxLayout.Direction
        self._chart_layout.setDirection(directions.TopToBottom if is_stacked else directions.LeftToRight)
        for widget in (self.pair_table, self.calibration_chart):
            widget.setMinimumHeight(MIN_CHART_LINES * line_height)
        matrix_lines = 1.35 * min(len(self.matrix.names), 2 * MAX_MATRIX_CLASSES) + 6
        self.matrix.setMinimumHeight(int(max(matrix_lines, MIN_CHART_LINES) * line_height))

    def _list_confused_pairs(self, evaluation: Evaluation, class_names: Sequence[str]) -> None:
        mistakes = evaluation.confusion - np.diag(evaluation.confusion.diagonal())
        pairs = np.argwhere(mistakes > 0)
        order = np.argsort(-mistakes[mistakes > 0], kind="stable")[:MAX_CONFUSED_PAIRS]
        self._confused_pairs = pairs[order].tolist()
        rows: list[list[str | float]] = [
            [class_names[true_class], class_names[predicted_class], round(mistakes[true_class, predicted_class].item())]
            for true_class, predicted_class in self._confused_pairs
        ]
        self.pair_table.set_rows(
            [["True class", "Predicted class", self._sample_noun.capitalize()], *rows], sortable=True
        )

    def _get_class_tooltip(self, row: int, column: int) -> str:
        tooltip = list(CLASS_SCORE_TOOLTIPS.values())[column].replace("rows", self._sample_noun)
        return tooltip or self.class_table.table_model.get_cell(row, column)


def _format_uncertainty(evaluation: Evaluation) -> str:
    """Format the accuracy's standard deviation over the splits, or else its confidence interval."""
    if evaluation.accuracy_sd is not None and round(evaluation.accuracy_sd, 3) > 0:
        return f"± {evaluation.accuracy_sd:.1%}"
    low, high = evaluation.accuracy_interval
    return f"95% interval {low:.1%} to {high:.1%}"


def _tabulate_class_scores(evaluation: Evaluation, class_names: Sequence[str]) -> list[list[str | float]]:
    supports = np.round(evaluation.support / evaluation.repeats).astype(int).tolist()
    scores = np.column_stack([evaluation.precision, evaluation.recall, evaluation.specificity, evaluation.f1]).tolist()
    rows: list[list[str | float]] = [list(CLASS_SCORE_TOOLTIPS)]
    for index, auc in enumerate(evaluation.class_auc):
        rows.append([class_names[index], supports[index], *scores[index], "" if auc is None else auc])
    return rows


class ValidationCurve(QWidget):
    """Held-out accuracy and log loss against a setting, or against the number of training rows."""

    value_selected = Signal(float)  # the x of a clicked point

    def __init__(self, name: str) -> None:
        """`name` completes the charts' titles, as in "Accuracy against `name`"."""
        super().__init__()
        self._x_values: list[float] = []
        self.setAccessibleName(name)
        self.accuracy_chart = Chart(f"Accuracy against {name}")
        self.log_loss_chart = Chart(f"Log loss against {name}", "Lower is better.")
        for chart in (self.accuracy_chart, self.log_loss_chart):
            chart.point_clicked.connect(lambda _, index: self.value_selected.emit(self._x_values[index]))
            chart.setMinimumHeight((MIN_CHART_LINES - 2) * chart.line_height)
        self.setLayout(create_row((self.accuracy_chart, 1), (self.log_loss_chart, 1)))

    def set_data(
        self,
        x_values: ArrayLike,
        accuracies: Mapping[str, ArrayLike],
        log_losses: Mapping[str, ArrayLike] | None,
        x_axis: Axis,
        current_value: float | None = None,
    ) -> None:
        """Show a curve for each named series, and a line at the `current_value` of the setting."""
        self._x_values = np.asarray(x_values, float).tolist()
        self.log_loss_chart.setVisible(log_losses is not None)
        for chart, values_by_name, y_axis in (
            (self.accuracy_chart, accuracies, create_percent_axis("accuracy", limits=None)),
            (self.log_loss_chart, log_losses or {}, Axis("log loss")),
        ):
            color = "accent" if len(values_by_name) == 1 else None
            curves = [Curve(name, x_values, values, color, has_markers=True) for name, values in values_by_name.items()]
            chart.set_data(curves, x_axis, y_axis)
            chart.set_marker(current_value)

    def show_placeholder(self, text: str) -> None:
        """Show `text` instead of the curves."""
        self.accuracy_chart.show_placeholder(text)
        self.log_loss_chart.show_placeholder(" ")
