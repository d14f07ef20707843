"""The reasons for the prediction: a bar for each column, and the densities behind the longest bars."""

from typing import override

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout

from nbgui.bayes.classifier import ModelKind
from nbgui.bayes.explanation import Explanation
from nbgui.tables.schema import Schema
from nbgui.ui.panels.explanation import ExplanationPanel
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.feature_charts import DensityChart, rank_plottable_features
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.prediction_panel import DECIMAL_COUNT
from nbgui.ui.tables.state import TableState
from nbgui.ui.widgets import CheckBox, ElidedLabel, create_column, wrap_layout

CHARTS_PER_ROW = 2
TWO_ROW_LINES = 28  # the height from which there are two rows of charts
MIN_CHART_LINES = 10
LINES_PER_BAR = 1.4  # the height that a bar gets before the charts get any
MAX_BAR_COUNT = 20
TERMS_TOOLTIP = "Show the model's own terms, which the bars otherwise divide among the columns that they involve."
CHARTS_HINT = "The features that count most here, in the two classes."


class ExplanationPage(TablePanel):
    """Bars that add up to the log-odds of the predicted class against the contrast class."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._schema: Schema | None = None
        self._panel = ExplanationPanel(DECIMAL_COUNT)
        self._panel.contrast_class_selected.connect(controller.set_contrast_class)
        self._charts: list[DensityChart] = []
        self._chart_grid = QGridLayout()
        self._chart_area = wrap_layout(
            create_column(ElidedLabel(CHARTS_HINT, "muted"), (self._chart_grid, 1), spacing=2)
        )
        self._terms_box = CheckBox("Unfold", TERMS_TOOLTIP, lambda _: self.refresh_view())
        self.setLayout(create_column((self._panel, 100), self._terms_box, (self._chart_area, 1), spacing=4))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        model = state.model
        input_row = state.input_row
        if not previous_state or previous_state.model is not model:
            self._update_terms_box(state)
        explanation: Explanation = input_row.column_explanation
        first_name = "prior" if np.allclose(np.exp(explanation.log_prior), model.classifier.prior) else "intercept"
        weights = None
        if self._terms_box.isChecked() and not self._terms_box.isHidden():
            explanation = input_row.explanation
            first_name = "prior"
            if model.kind == ModelKind.WEIGHTED:
                weights = [None, *(term.weight for term in input_row.explanation.sources)]
        values = None
        if explanation.is_possible:
            values = np.append(*explanation.compute_log_odds(explanation.get_contrast_class(state.contrast_class)))
        self._panel.set_data(
            explanation,
            state.contrast_class,
            names=[first_name, *explanation.names],
            values=values,
            weights=weights,
            class_labels=model.class_titles,
        )
        self._show_charts(state, len(explanation.names) + 2)

    @override
    def release_data(self) -> None:
        for chart in self._charts:
            chart.release_data()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_view()

    def _update_terms_box(self, state: TableState) -> None:
        """Offer the model's own terms where they are not simply the columns. A text starts with its words shown."""
        model = state.model
        has_text = bool(model.classifier.statistics.text_features)
        if model.schema is not self._schema:
            self._schema = model.schema
            self._terms_box.set_value(has_text)
        if has_text:
            title = "Show each word"
        elif model.kind == ModelKind.WEIGHTED:
            title = "Show weights, pairs and correlations separately"
        elif model.kind == ModelKind.CORRELATED:
            title = "Show the correlations separately"
        elif model.spec.parents or any(feature.source for feature in model.schema.features):
            title = "Show the model's own terms"
        else:
            title = ""
        self._terms_box.setText(title)
        self._terms_box.setVisible(bool(title))

    def _show_charts(self, state: TableState, bar_count: int) -> None:
        explanation = state.input_row.explanation
        line_height = self.fontMetrics().height() + 2
        panel_height = int(line_height * (5 + LINES_PER_BAR * min(bar_count, MAX_BAR_COUNT)))
        features = []
        classes = []
        free_lines = (self.height() - panel_height) / line_height
        if explanation.is_possible and free_lines > MIN_CHART_LINES:
            chart_count = CHARTS_PER_ROW * (2 if free_lines > TWO_ROW_LINES else 1)
            classes = sorted([explanation.top_class, explanation.get_contrast_class(state.contrast_class)])
            features = sorted(rank_plottable_features(state)[:chart_count])  # sorted, so that they do not swap
        self._chart_area.setVisible(bool(features))
        self._panel.setMaximumHeight(max(panel_height, self.height() // 3) if features else self.maximumHeight())
        for index in range(len(self._charts), len(features)):
            self._charts.append(DensityChart(self.table_controller))
            self._chart_grid.addWidget(self._charts[index], *divmod(index, CHARTS_PER_ROW))
        for index, chart in enumerate(self._charts):
            chart.setVisible(index < len(features))
            if index < len(features):
                chart.show_feature(state, features[index], classes)
            else:
                chart.release_data()
