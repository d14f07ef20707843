"""The prediction for the input row."""

from typing import override

from nbgui.bayes.classifier import ModelKind
from nbgui.tables.model import RowExplanation
from nbgui.tables.naming import format_names
from nbgui.ui.panels.prediction import PredictionPanel, format_prediction
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.widgets import ElidedLabel, create_button, create_column, create_row, wrap_layout

DECIMAL_COUNT = 2
MAX_BAR_COUNT = 10
MAX_BAR_SCALE = 1.5  # times the height that the bars need
USUAL_HEIGHT_FRACTION = 0.16  # of the window's height
MAX_HEIGHT_FRACTION = 0.3
IMPOSSIBLE_WARNING = "Impossible under every class: raise the category smoothing."


class TablePredictionPanel(TablePanel):
    """The predicted class and all posteriors, above plain naive Bayes' prediction if the model is another."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.setObjectName("table-prediction")
        self._panel = PredictionPanel(DECIMAL_COUNT)
        self._panel.class_selected.connect(controller.set_contrast_class)
        self._plain_label = ElidedLabel(tone="muted", tooltip="The prediction of plain naive Bayes for the same row.")
        self._plain_label.setObjectName("plain-prediction")
        self._plain_button = create_button(
            "Use it",
            lambda: controller.update_spec(model=ModelKind.GAUSSIAN, kernel=()),
            "Change to plain naive Bayes.",
        )
        self._plain_row = wrap_layout(create_row((self._plain_label, 1), self._plain_button))
        self.setLayout(create_column(self._panel, self._plain_row, spacing=4))

    def fit_bars(self) -> None:
        """Let the bars grow with the window, but leave most of a short one to the row's controls."""
        needed_height = self._panel.bars.get_preferred_height(min(len(self.state.model.classes), MAX_BAR_COUNT))
        window_height = self.window().height()
        height = max(needed_height, min(MAX_BAR_SCALE * needed_height, USUAL_HEIGHT_FRACTION * window_height))
        self._panel.bars.setFixedHeight(int(min(height, MAX_HEIGHT_FRACTION * window_height)))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        model = state.model
        input_row = state.input_row
        if not previous_state or previous_state.model is not model:
            self.fit_bars()
            self._plain_row.setVisible(input_row.differs_from_plain)
            self._plain_button.setVisible(state.fit.table is not None)
        explanation = input_row.explanation
        self._panel.set_data(
            model.classes,
            explanation,
            predicted_class=None if model.costs is None else explanation.predicted,
            contrast_class=state.contrast_class,
            subject=f"{model.schema.label} =" if model.class_titles[0] != model.classes[0] else "",
            warning=" ".join(_list_warnings(explanation)),
        )
        if input_row.differs_from_plain:
            plain_explanation = input_row.plain_explanation
            name, probability = format_prediction(
                plain_explanation, None if model.costs is None else plain_explanation.predicted
            )
            self._plain_label.setText(f"{model.gaussian_model.title}: {name}, {probability or 'impossible'}")


def _list_warnings(explanation: RowExplanation) -> list[str]:
    if not explanation.is_possible:
        return [IMPOSSIBLE_WARNING]
    warnings = []
    if explanation.predicted != explanation.top_class:
        top_name = explanation.classes[explanation.top_class]
        predicted_name = explanation.classes[explanation.predicted]
        warnings.append(f"“{top_name}” is more probable, but missing “{predicted_name}” costs more.")
    if explanation.unusual:
        warnings.append(f"Unlike the training data, in {format_names(explanation.unusual, 4)}.")
    return warnings
