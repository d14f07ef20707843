"""The kind of model and its accuracy, with its priors and smoothing folded away."""

from typing import override

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox

from nbgui.bayes.classifier import ModelKind
from nbgui.tables.model import TableModel
from nbgui.tables.spec import TableSpec
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.widgets import (
    CollapsibleSection,
    ComboBox,
    ElidedLabel,
    Label,
    LabeledSlider,
    create_column,
    create_paragraph,
    create_row,
    escape_tooltip,
    set_accessible_text,
    set_optional_text,
    truncate_text,
    wrap_layout,
)

KIND_TOOLTIP = (
    "Gaussian gives each number a normal density in each class, and Kernel a smoothed histogram. Correlated also "
    "learns how the numbers vary together. Weighted learns how much each column, and some pairs, should count. "
    "Auto keeps Gaussian unless Weighted is clearly better."
)
PRIOR_CHOICES = ("observed", "equal", "custom")
ALPHAS = (0, 0.01, 0.03, 0.1, 0.3, 0.5, 1, 2, 5, 10, 30, 100)
VAR_SMOOTHINGS = (0, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10)
MAX_WARNING_LENGTH = 160  # the Evaluation page has the whole text


def get_kind_title(kind: ModelKind, model: TableModel) -> str:
    """Return the name of `kind` for the table of `model`: without numbers, the plain model is not Gaussian."""
    if kind is ModelKind.GAUSSIAN and not len(model.classifier.statistics.numeric_features):
        return model.gaussian_model.title
    return kind.title()


def list_applicable_kinds(model: TableModel) -> list[ModelKind]:
    """List the kinds that differ on the table of `model`. Kernel and Correlated need numbers."""
    if len(model.classifier.statistics.numeric_features):
        return list(ModelKind)
    numeric_kinds = {ModelKind.KERNEL, ModelKind.CORRELATED} - {model.spec.model}
    return [kind for kind in ModelKind if kind not in numeric_kinds]


class ModelPanel(TablePanel):
    """The controls for the model's kind, priors and smoothing, with the held-out accuracy and its warnings."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.setObjectName("table-model")
        self._kinds: list[ModelKind] = []
        self._kind_box = ComboBox("Model", KIND_TOOLTIP, lambda index: controller.update_spec(model=self._kinds[index]))
        self._reason_label = create_paragraph()
        self._reason_label.setObjectName("model-reason")
        self._warning_label = create_paragraph(tone="warning")
        self._warning_label.setObjectName("model-warning")
        self._accuracy_label = ElidedLabel()
        self._accuracy_label.setObjectName("model-accuracy")
        self._priors_box = ComboBox(
            "Priors", "How probable each class is before the row is seen.", self._apply_priors, PRIOR_CHOICES
        )
        self._prior_class_box = ComboBox("Class to weigh", "", lambda _: self.refresh_view())
        self._prior_weight_box = QDoubleSpinBox(maximum=9999)
        self._prior_weight_box.setKeyboardTracking(False)
        set_accessible_text(self._prior_weight_box, "Prior weight", "A class's prior is its fraction of all weights.")
        self._prior_weight_box.valueChanged.connect(self._apply_prior_weight)
        self._custom_priors = wrap_layout(create_row((self._prior_class_box, 1), self._prior_weight_box))
        self._alpha_slider = LabeledSlider(
            "Category smoothing α",
            "Imaginary rows of each category in each class, so that none is impossible.",
            ALPHAS,
            lambda alpha: controller.update_spec(alpha=alpha),
        )
        self._variance_slider = LabeledSlider(
            "Variance smoothing",
            "Widens every density by this fraction of the column's variance within classes.",
            VAR_SMOOTHINGS,
            lambda fraction: controller.update_spec(var_smoothing=fraction),
        )
        for labeled_slider in (self._alpha_slider, self._variance_slider):
            labeled_slider.slider.sliderPressed.connect(lambda: controller.set_dragging(True))
            labeled_slider.slider.sliderReleased.connect(lambda: controller.set_dragging(False))
        priors_row = create_row(Label("Priors"), (self._priors_box, 1))
        settings = create_column(priors_row, self._custom_priors, self._alpha_slider, self._variance_slider, spacing=6)
        self._settings_section = CollapsibleSection("Priors and smoothing", wrap_layout(settings))
        heading = create_row(Label("Model", bold=True), (self._kind_box, 1))
        labels = self._reason_label, self._accuracy_label, self._warning_label
        self.setLayout(create_column(heading, *labels, self._settings_section, spacing=4))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        self.setEnabled(not state.is_loading)
        is_new_fit = not previous_state or previous_state.fit is not state.fit
        if not previous_state or is_new_fit or previous_state.request is not state.request:
            self._show_kind(state.model, state.spec)
            self._show_settings(state.model, state.spec)
            self._kind_box.setEnabled(state.fit.table is not None)
        if evaluation := state.evaluation:
            costs = "" if evaluation.costs is None else ", with costs"
            self._accuracy_label.setText(f"Accuracy {evaluation.accuracy:.1%}, {evaluation.method}{costs}")
        else:
            self._accuracy_label.setText("Not evaluated" if state.evaluation_error else "Evaluating…")
        self._accuracy_label.setToolTip(escape_tooltip(state.evaluation_error or self._accuracy_label.text()))
        # Warnings stay while the same table is evaluated again, so that nothing moves under a dragged slider.
        if (
            evaluation
            or state.evaluation_error
            or not previous_state
            or previous_state.fit.table is not state.fit.table
        ):
            self._show_warnings(state)

    def _show_warnings(self, state: TableState) -> None:
        warnings = list(state.evaluation.notes) if state.evaluation else []
        if state.evaluation_error and (state.fit.table or state.request.test_path):
            warnings = [state.evaluation_error]
        first_sentences = " ".join(f"{warning.partition('. ')[0].removesuffix('.')}." for warning in warnings)
        set_optional_text(self._warning_label, truncate_text(first_sentences, MAX_WARNING_LENGTH))
        self._warning_label.setToolTip(escape_tooltip(" ".join(warnings)))

    def _show_kind(self, model: TableModel, spec: TableSpec) -> None:
        self._kinds = list(dict.fromkeys([*list_applicable_kinds(model), spec.model]))
        titles = [get_kind_title(kind, model) for kind in self._kinds]
        if model.spec.model == ModelKind.AUTO:
            titles[self._kinds.index(ModelKind.AUTO)] = f"Auto: {model.title}"
        self._kind_box.set_items(titles, self._kinds.index(spec.model))
        # Auto's reason ends in a list of figures, which only the tooltip has room for.
        reasons = [f"{note.partition(': log loss')[0].removesuffix('.')}." for note in model.notes]
        set_optional_text(self._reason_label, " ".join(reasons))
        self._reason_label.setToolTip(escape_tooltip(" ".join(model.notes)))

    def _show_settings(self, model: TableModel, spec: TableSpec) -> None:
        statistics = model.classifier.statistics
        self._alpha_slider.set_value(spec.alpha)
        self._alpha_slider.setVisible(bool(statistics.category_counts))
        self._variance_slider.set_value(spec.var_smoothing)
        self._variance_slider.setVisible(len(statistics.numeric_features) > 0)
        self._priors_box.set_index(PRIOR_CHOICES.index(spec.priors if isinstance(spec.priors, str) else "custom"))
        self._custom_priors.setVisible(isinstance(spec.priors, dict))
        if isinstance(spec.priors, dict):
            class_index = min(max(self._prior_class_box.currentIndex(), 0), len(model.classes) - 1)
            self._prior_class_box.set_items(model.classes, class_index)
            with QSignalBlocker(self._prior_weight_box):
                self._prior_weight_box.setValue(spec.priors.get(model.classes[class_index], 0))
        default_spec = TableSpec()
        if any(getattr(spec, name) != getattr(default_spec, name) for name in ("priors", "alpha", "var_smoothing")):
            self._settings_section.set_expanded(True)

    def _apply_priors(self, index: int) -> None:
        model = self.state.model
        percentages = dict(zip(model.classes, (100 * model.classifier.prior).tolist(), strict=True))
        choice = PRIOR_CHOICES[index]
        self.table_controller.update_spec(priors=percentages if choice == "custom" else choice)

    def _apply_prior_weight(self, weight: float) -> None:
        weights = self.state.spec.priors
        if not isinstance(weights, dict):
            return
        weights = weights | {self._prior_class_box.currentText(): weight}
        if any(weights.values()):
            self.table_controller.update_spec(priors=weights)
        else:
            self.table_controller.show_error("At least one class needs a prior above 0.")
            self.refresh_view()
