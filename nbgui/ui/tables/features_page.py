"""What the model has learned about each feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

import numpy as np
from PySide6.QtCore import Qt

from nbgui.bayes.likelihoods.text import TextLikelihood
from nbgui.progress import ProgressCallback
from nbgui.tables.contributions import ColumnEffect, compute_effect, compute_importances, get_column_names
from nbgui.tables.read_options import ColumnType
from nbgui.tables.schema import Schema
from nbgui.tables.summaries import TableRows, tabulate_parameters
from nbgui.ui.controller import LazyWidget
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.plots.charts import Axis, Chart, create_percent_axis, create_ranked_bars
from nbgui.ui.plots.matrices import MatrixChart
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.effect_charts import plot_class_rates, plot_log_odds
from nbgui.ui.tables.feature_charts import DensityChart
from nbgui.ui.tables.feature_data import Correlations, FeatureAxis, choose_positive_class, compute_correlations
from nbgui.ui.tables.panels import TablePanel, create_section_page
from nbgui.ui.tables.state import TableState
from nbgui.ui.tables.training import FitResult
from nbgui.ui.widgets import CollapsibleSection, ComboBox, Label, create_column, create_paragraph, create_row

MAX_LISTED_FEATURES = 500
MAX_IMPORTANCE_BARS = 10
WORD_COUNT = 20
MIN_CHART_LINES = 12
IMPORTANCE_DESCRIPTION = "Each column's mean absolute contribution to the scores. Click one to see its effect."
MAX_PARAMETER_ROWS = 14
SEPARATION_COLUMN = 2
SEPARATION_TOOLTIP = "Separation is the fraction of a feature's variation that the class explains, from 0 to 1."
CORRELATION_HINT = "How two features vary together within a class. Naive Bayes assumes 0."


class ParameterSection(TablePanel):
    """Every learned parameter, from the feature that separates best down."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._rows: AsyncResult[TableRows] = self.create_async_result("Summarizing", self._show_rows)
        self._table = TableView("Parameters", text_column_count=2)
        self._table.fit_height(MAX_PARAMETER_ROWS)
        self._table.table_model.get_tooltip = self._get_tooltip
        self.setLayout(create_column(self._table))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        self._rows.request(state.model, lambda _: tabulate_parameters(state.model))

    def _show_rows(self) -> None:
        if self._rows.value:
            self._table.set_rows(self._rows.value)

    def _get_tooltip(self, row: int, column: int) -> str:
        return SEPARATION_TOOLTIP if column == SEPARATION_COLUMN else self._table.table_model.get_cell(row, column)


class CorrelationSection(TablePanel):
    """The correlations within classes, which naive Bayes ignores."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._correlations: AsyncResult[Correlations | None] = self.create_async_result(
            "Correlating", self._show_matrix
        )
        self._class_box = ComboBox("Class of the correlations", "", lambda _: self._show_matrix())
        self._matrix = MatrixChart("Correlations", CORRELATION_HINT)
        self._matrix.set_title("")
        self._matrix.setMinimumHeight(22 * self._matrix.line_height)
        class_row = create_row(Label("Within"), (self._class_box, 1))
        self.setLayout(create_column(create_paragraph(CORRELATION_HINT), class_row, self._matrix, spacing=4))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if not previous_state or previous_state.model.classes != state.model.classes:
            index = min(max(self._class_box.currentIndex(), 0), len(state.model.classes))
            self._class_box.set_items(["all classes, pooled", *state.model.classes], index)
        self._correlations.request(state.fit.table or state.model, partial(compute_correlations, state.fit))

    def _show_matrix(self) -> None:
        if correlations := self._correlations.value:
            matrices = [correlations.pooled, *correlations.by_class]
            self._matrix.set_matrix(correlations.feature_names, matrices[self._class_box.currentIndex()])
        else:
            self._matrix.show_placeholder(self._correlations.error or "This saved model holds no correlations.")


@dataclass(frozen=True, eq=False)
class _ColumnDetails:
    column_name: str
    class_index: int
    effect: ColumnEffect | None = None
    top_words: Sequence[tuple[str, float]] = ()


def _rank_columns(result: FitResult, _progress: ProgressCallback) -> dict[str, float]:
    """Return each column's importance, the highest first."""
    table = result.table
    if table is None:
        importances = compute_importances(result.model)
    else:
        importances = compute_importances(result.model, table.dataset, weights=table.training.weights)
    names = get_column_names(result.model)
    return {names[index]: float(importances[index]) for index in np.argsort(-importances, kind="stable")}


def _compute_details(result: FitResult, name: str, class_index: int, _progress: ProgressCallback) -> _ColumnDetails:
    likelihood = result.model.classifier.get_likelihood(result.model.schema.feature_groups[name][0])
    if isinstance(likelihood, TextLikelihood):
        return _ColumnDetails(name, class_index, top_words=likelihood.find_top_words(class_index, WORD_COUNT))
    if result.table is None:
        return _ColumnDetails(name, class_index, compute_effect(result.model, name, class_index))
    training = result.table.training
    effect = compute_effect(result.model, name, class_index, result.table.dataset, training.y, training.weights)
    return _ColumnDetails(name, class_index, effect)


class FeaturesPage(TablePanel):
    """The columns by importance, and the chosen one's effect, class rate and densities, or its strongest words."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._schema: Schema | None = None
        self._column_name: str | None = None
        self._importances: AsyncResult[dict[str, float]] = self.create_async_result("Ranking", self._show_importances)
        self._details: AsyncResult[_ColumnDetails] = self.create_async_result("Computing effects", self._show_details)
        self._column_box = ComboBox("Feature", "", self._select_column)
        self._class_box = ComboBox("Class of the effect", "", lambda _: self.refresh_view())
        self._importance_chart = Chart("Importance", IMPORTANCE_DESCRIPTION)
        self._importance_chart.setCursor(Qt.CursorShape.PointingHandCursor)
        self._importance_chart.point_clicked.connect(lambda _, index: self._select_column(index))
        self._effect_chart = Chart("Effect", "The column's mean contribution to the log-odds of the class, by value.")
        self._rate_chart = Chart("Observed rate", "How often the rows with each value have the class.")
        self._density_chart = DensityChart(controller)
        self._correlation_section = CollapsibleSection(
            "Correlations", LazyWidget(lambda: CorrelationSection(controller))
        )
        content = create_column(
            self._importance_chart,
            create_row(Label("Feature"), (self._column_box, 1), Label("Class"), (self._class_box, 1)),
            (create_row((self._effect_chart, 1), (self._rate_chart, 1)), 1),
            (self._density_chart, 1),
            spacing=6,
        )
        sections = [
            CollapsibleSection("Parameters", LazyWidget(lambda: ParameterSection(controller))),
            self._correlation_section,
        ]
        self.setLayout(create_section_page(content, sections))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        model = state.model
        if model.schema is not self._schema and model.schema != self._schema:
            self._reset_choices(state)
        self._schema = model.schema
        self._importances.request(model, partial(_rank_columns, state.fit), coalesce=True)
        names = list(self._importances.value or ())
        if not names:
            return
        if self._column_name not in names:
            self._column_name = names[0]
        column_index = names.index(self._column_name)
        self._column_box.set_items(names[: max(MAX_LISTED_FEATURES, column_index + 1)], column_index)
        self._importance_chart.set_marker(y=column_index if column_index < MAX_IMPORTANCE_BARS else None)
        class_index = self._class_box.currentIndex() - 1
        if class_index < 0:
            class_index = state.input_row.explanation.top_class
        task = partial(_compute_details, state.fit, self._column_name, class_index)
        self._details.request((model, self._column_name, class_index), task)
        feature_index = model.schema.feature_groups[self._column_name][0]
        feature = model.schema.features[feature_index]
        has_density = feature.type is not ColumnType.TEXT and not feature.notation.delimiter
        self._density_chart.setVisible(has_density)
        if has_density:
            self._density_chart.show_feature(state, feature_index)
        self._mark_value(state)

    @override
    def release_data(self) -> None:
        super().release_data()
        self._density_chart.release_data()

    def _reset_choices(self, state: TableState) -> None:
        model = state.model
        statistics = model.classifier.statistics
        self._importances.clear()
        self._details.clear()
        self._column_name = state.input_row.edited_feature
        follows_prediction = len(model.classes) > 2 or statistics.text_features
        class_index = 0 if follows_prediction else 1 + choose_positive_class(model)
        self._class_box.set_items(["the predicted class", *model.classes], class_index)
        self._correlation_section.setVisible(len(statistics.numeric_features) > 1)
        for chart in (self._importance_chart, self._effect_chart, self._rate_chart, self._density_chart):
            chart.show_placeholder(" ")
        self._density_chart.release_data()
        self._density_chart.setMinimumHeight(MIN_CHART_LINES * self._density_chart.line_height)

    def _select_column(self, index: int) -> None:
        self._column_name = list(self._importances.value or ())[index]
        self.refresh_view()

    def _show_importances(self) -> None:
        chart = self._importance_chart
        if self._importances.value is None:
            chart.show_placeholder(self._importances.error)
            return
        names = list(self._importances.value)[:MAX_IMPORTANCE_BARS]
        values = [self._importances.value[name] for name in names]
        column_count = len(self._importances.value)
        bars = create_ranked_bars(values, "accent", lambda index: f"{names[index]}: {values[index]:.1%}")
        chart.set_title(
            "Importance" if len(names) == column_count else f"Importance: the top {len(names)} of {column_count:,}"
        )
        x_axis = create_percent_axis("fraction of the mean absolute contribution", (0, 1.04 * max(values) or 1))
        chart.set_data([bars], x_axis, Axis("", categories=names))
        chart.setFixedHeight((len(names) + 4) * chart.line_height)
        chart.setVisible(column_count > 1)
        self.refresh_view()

    def _show_details(self) -> None:
        details = self._details.value
        effect = details.effect if details else None
        self._rate_chart.setVisible(effect is not None and effect.class_rates is not None)
        if details is None or not (effect or details.top_words):
            self._effect_chart.show_placeholder(self._details.error or "This column has no values.")
            return
        model = self.state.model
        class_label = model.class_titles[details.class_index]
        bar_count = len(effect.levels or ()) if effect else len(details.top_words)
        self._effect_chart.setMinimumHeight(max(MIN_CHART_LINES, bar_count + 5) * self._effect_chart.line_height)
        if effect is None:
            words, log_odds = zip(*details.top_words, strict=True)
            self._effect_chart.set_title(f"Strongest words for {class_label}")
            bars = create_ranked_bars(log_odds, details.class_index)
            self._effect_chart.set_data([bars], Axis("log-odds"), Axis("", categories=words))
        else:
            feature_axis = FeatureAxis.from_model(model, model.schema.feature_groups[details.column_name][0])
            x_axis = Axis(details.column_name, format_value=feature_axis.format_position)
            self._effect_chart.set_title(f"Effect on {class_label}")
            plot_log_odds(self._effect_chart, effect, x_axis, details.class_index)
            if effect.class_rates is not None:
                class_totals = model.classifier.statistics.class_totals
                overall_rate = float(class_totals[details.class_index] / class_totals.sum())
                self._rate_chart.set_title(f"Observed rate of {class_label}")
                plot_class_rates(self._rate_chart, effect, x_axis, details.class_index, overall_rate)
        self._mark_value(self.state)

    def _mark_value(self, state: TableState) -> None:
        """Mark the input row's value in the charts of the effect and the rate."""
        details = self._details.value
        x = None
        y = None
        if details and details.effect:
            value = state.input_row.values.get(details.column_name)
            levels = details.effect.levels
            if levels is None and isinstance(value, float | int):
                x = value
            elif levels and value in levels:
                y = levels.index(value)
        self._effect_chart.set_marker(x, y)
        self._rate_chart.set_marker(x, y)
