"""Sections that train many models: every kind on the same splits, and curves over smoothing and training size."""

from dataclasses import dataclass, replace
from functools import partial
from typing import override

from nbgui.bayes import model_selection
from nbgui.bayes.classifier import ModelKind
from nbgui.progress import ProgressCallback, scale_progress
from nbgui.tables.model import build_engine_settings
from nbgui.tables.project import format_arguments
from nbgui.tables.references import REFERENCE_NAMES, evaluate_reference
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import TableEvaluation
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.panels.comparison import ModelComparisonPanel
from nbgui.ui.panels.evaluation import ValidationCurve
from nbgui.ui.panels.scores import ModelScores, warm_evaluation
from nbgui.ui.plots.charts import Axis
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.model_panel import ALPHAS, VAR_SMOOTHINGS, get_kind_title, list_applicable_kinds
from nbgui.ui.tables.panels import TablePanel
from nbgui.ui.tables.state import TableState
from nbgui.ui.tables.training import FitRequest, FitResult, apply_costs, evaluate_fit, fit_request
from nbgui.ui.widgets import CheckBox, ComboBox, create_column, create_paragraph, create_row

TRAINING_FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
NO_ROWS_HINT = "A saved model has no rows to train other models on."
REFERENCES_TITLE = "Add logistic regression and boosted trees"
REFERENCES_TOOLTIP = "scikit-learn's models with their default settings, on the same splits. They can take minutes."
HISTORY_HINT = "The models that you have tried for this class column, the latest first. Click one to return to it."


class ComparisonSection(TablePanel):
    """Every kind of model under the current choices, evaluated one at a time, above the history."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._kinds: list[ModelKind | str] = []  # a string is the name of a reference model
        self._subject: object = None  # the file and choices that `_evaluations` are of
        self._evaluations: dict[ModelKind | str, TableEvaluation] = {}  # under whichever costs they were made with
        self._scored_costs: dict[str, float] = {}
        self._scores: dict[ModelKind | str, ModelScores] = {}  # under `_scored_costs`
        self._pending_kind: ModelKind | str = ModelKind.AUTO
        self._next_result: AsyncResult[TableEvaluation] = self.create_async_result("Comparing", self._store_result)
        self._hint_label = create_paragraph()
        self._hint_label.setObjectName("comparison-hint")
        self._models_panel = ModelComparisonPanel("Models")
        self._models_panel.model_activated.connect(self._select_model)
        self._references_box = CheckBox(REFERENCES_TITLE, REFERENCES_TOOLTIP, lambda _: self.refresh_view())
        self._history_panel = ModelComparisonPanel("History")
        self._history_panel.model_activated.connect(
            lambda index: controller.set_request(self.state.history[index].request)
        )
        self.setLayout(
            create_column(
                self._hint_label,
                self._references_box,
                self._models_panel,
                create_paragraph(HISTORY_HINT),
                self._history_panel,
                spacing=4,
            )
        )

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if previous_state and previous_state.fit is state.fit and previous_state.history is state.history:
            return
        request = state.fit.request
        self._kinds = [*list_applicable_kinds(state.model)] if state.fit.table else []
        self._references_box.setVisible(state.fit.table is not None and request.test_path is None)
        if self._references_box.isChecked() and not self._references_box.isHidden():
            self._kinds += REFERENCE_NAMES
        self._discard_outdated_results(state)
        if state.evaluation:
            self._add_result(request.spec.model, state.evaluation)
        self._show_models(state)
        self._history_panel.set_data(
            [
                replace(record.scores, settings=_describe_choices(record.request), calibration=None, status="…")
                for record in state.history
            ]
        )
        missing_kinds = [kind for kind in self._kinds if kind not in self._scores]
        if missing_kinds and (state.evaluation or state.evaluation_error):
            kind = self._pending_kind = missing_kinds[0]
            task = partial(_evaluate_kind, state.fit, kind, self._evaluations.get(kind))
            self._next_result.request((self._subject, request.spec.costs, kind), task)

    @override
    def release_data(self) -> None:
        super().release_data()
        self._evaluations.clear()
        self._scores = {kind: scores for kind, scores in self._scores.items() if not scores.status}

    def _select_model(self, index: int) -> None:
        if isinstance(kind := self._kinds[index], ModelKind):
            self.table_controller.update_spec(model=kind)
        else:
            self.table_controller.show_message(f"{kind} is only a reference, and cannot be used here.")

    def _discard_outdated_results(self, state: TableState) -> None:
        subject = state.fit.stamp, state.fit.request.with_choices(model=ModelKind.AUTO, costs={})
        if subject != self._subject:
            self._evaluations.clear()
        if subject != self._subject or state.fit.spec.costs != self._scored_costs:
            self._next_result.clear()
            self._scores.clear()
        self._subject = subject
        self._scored_costs = state.fit.spec.costs

    def _add_result(self, kind: ModelKind | str, evaluation: TableEvaluation) -> None:
        self._evaluations[kind] = evaluation
        self._scores[kind] = ModelScores.from_evaluation("", evaluation)

    def _store_result(self) -> None:
        if evaluation := self._next_result.value:
            self._add_result(self._pending_kind, evaluation)
        else:
            error = self._next_result.error
            failed_kinds = self._kinds if error == "Cancelled." else [self._pending_kind]
            self._scores = dict.fromkeys(failed_kinds, ModelScores("", status=error)) | self._scores
        self.refresh_view()

    def _show_models(self, state: TableState) -> None:
        request = state.fit.request
        method = state.evaluation.method if state.evaluation else "the same splits"
        costs = ", with your costs" if request.spec.costs else ""
        hint = f"Each model predicts “{state.model.schema.label}” ({method}{costs}). Click one to use it."
        self._hint_label.setText(hint if state.fit.table else NO_ROWS_HINT)
        rows = []
        for kind in self._kinds:
            scores = self._scores.get(kind, ModelScores("", status="…"))
            if kind is ModelKind.AUTO:  # its curve would hide that of the model that it chose
                scores = replace(scores, calibration=None)
            title = get_kind_title(kind, state.model) if isinstance(kind, ModelKind) else kind
            rows.append(replace(scores, title=title, is_current=kind == request.spec.model))
        self._models_panel.first_color_index = len(state.model.classes) - 1
        self._models_panel.setVisible(bool(rows))
        self._models_panel.set_data(rows)


def _evaluate_kind(
    result: FitResult, kind: ModelKind | str, known_evaluation: TableEvaluation | None, progress: ProgressCallback
) -> TableEvaluation:
    if known_evaluation:
        return apply_costs(result.model, known_evaluation)
    if not isinstance(kind, ModelKind):
        assert result.table
        return warm_evaluation(evaluate_reference(kind, result.table, result.spec, progress))
    request = result.request.with_choices(model=kind)
    if request.test_path:
        return evaluate_fit(
            fit_request(request, result, scale_progress(progress, 0, 0.5)), scale_progress(progress, 0.5, 1)
        )
    return evaluate_fit(replace(result, request=request), progress)  # the splits need no model of all the rows


def _describe_choices(request: FitRequest) -> str:
    """List the choices that differ from the defaults, in the command line's words."""
    words = format_arguments(request.spec.replace_fields(label=None, model=TableSpec().model))
    if request.test_path:
        words = [*words, "--test", request.test_path.name]
    return " ".join(word.removeprefix("--") for word in words)


@dataclass(frozen=True)
class SmoothingSetting:
    """One of the two kinds of smoothing."""

    field_name: str  # of `TableSpec`
    title: str
    values: tuple[float, ...]


CATEGORY_SMOOTHING = SmoothingSetting("alpha", "category smoothing α", ALPHAS)
VARIANCE_SMOOTHING = SmoothingSetting("var_smoothing", "variance smoothing", VAR_SMOOTHINGS)

type Curves = tuple[model_selection.ValidationCurve | None, model_selection.ValidationCurve]


class CurveSection(TablePanel):
    """Held-out accuracy and log loss against the smoothing, and against the number of training rows."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._settings: list[SmoothingSetting] = []
        self._curves: AsyncResult[Curves] = self.create_async_result("Computing curves", self._show_curves)
        self._hint_label = create_paragraph()
        self._setting_box = ComboBox("Smoothing", "", lambda _: self.refresh_view())
        self._setting_box.setMinimumContentsLength(17)
        self._smoothing_curve = ValidationCurve("smoothing")
        self._smoothing_curve.value_selected.connect(self._apply_smoothing)
        self._learning_curve = ValidationCurve("training size")
        heading = create_row((self._hint_label, 1), self._setting_box)
        self.setLayout(create_column(heading, self._smoothing_curve, self._learning_curve))

    @property
    def _setting(self) -> SmoothingSetting | None:
        return self._settings[self._setting_box.currentIndex()] if self._settings else None

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if (previous_state and previous_state.fit is state.fit) or not state.fit.table:
            return
        statistics = state.model.classifier.statistics
        feature_counts = {
            CATEGORY_SMOOTHING: len(statistics.category_counts),
            VARIANCE_SMOOTHING: len(statistics.numeric_features),
        }
        self._settings = [setting for setting, count in feature_counts.items() if count]
        index = min(max(self._setting_box.currentIndex(), 0), len(self._settings) - 1)
        self._setting_box.set_items([setting.title for setting in self._settings], index)
        self._setting_box.setVisible(len(self._settings) > 1)
        self._smoothing_curve.setVisible(bool(self._settings))
        self._hint_label.setText(self._describe_curves(state))
        key = state.fit.stamp, state.fit.request.with_choices(costs={}), self._setting
        self._curves.request(key, partial(_compute_curves, state.fit, self._setting))
        if self._curves.is_pending and not (previous_state and previous_state.fit.table is state.fit.table):
            self._show_placeholder("Working…")

    def _describe_curves(self, state: TableState) -> str:
        sentences = ["On the splits, without costs. A lower log loss is better."]
        if self._setting and state.model.kind == ModelKind.WEIGHTED:
            plain_title = state.model.gaussian_model.title
            sentences.append(f"Weighted chooses its own smoothing, so the smoothing curves are {plain_title}'s.")
        elif self._setting:
            sentences.append("Click a smoothing to use it.")
        return " ".join(sentences)

    def _show_placeholder(self, text: str) -> None:
        self._smoothing_curve.show_placeholder(text)
        self._learning_curve.show_placeholder(text)

    def _show_curves(self) -> None:
        if self._curves.value is None:
            self._show_placeholder(self._curves.error)
            return
        by_smoothing, by_size = self._curves.value
        sizes = by_size.training_sizes
        self._learning_curve.set_data(sizes, {"": by_size.accuracy}, {"": by_size.log_loss}, Axis("training rows"))
        if (setting := self._setting) and by_smoothing:
            self._smoothing_curve.set_data(
                setting.values,
                {"": by_smoothing.accuracy},
                {"": by_smoothing.log_loss},
                Axis(setting.title, is_log=True),
                getattr(self.state.fit.spec, setting.field_name),
            )

    def _apply_smoothing(self, value: float) -> None:
        if setting := self._setting:
            self.table_controller.update_spec(**{setting.field_name: value})


def _compute_curves(result: FitResult, setting: SmoothingSetting | None, progress: ProgressCallback) -> Curves:
    assert result.table
    training = result.table.training
    splits = result.spec.splits
    config = build_engine_settings(result.table, result.spec)
    by_smoothing = None
    if setting:
        kind = ModelKind.GAUSSIAN if result.model.kind == ModelKind.WEIGHTED else result.model.kind
        smoothings = [replace(config.smoothing, **{setting.field_name: value}) for value in setting.values]
        by_smoothing = model_selection.compute_smoothing_curve(
            training,
            replace(config, kind=kind),
            splits,
            smoothings,
            scale_progress(progress, 0, 0.4),
            result.table.times,
        )
    by_size = model_selection.compute_learning_curve(
        training, config, splits, TRAINING_FRACTIONS, scale_progress(progress, 0.4, 1), result.table.times
    )
    return by_smoothing, by_size
