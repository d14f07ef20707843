"""The Digit model tab's Evaluation page: the test set, the models of this run, and the validation curves."""

from collections.abc import Callable
from functools import partial
from typing import override

import numpy as np
from PySide6.QtGui import QShowEvent

from nbgui.bayes.arrays import Array
from nbgui.digits.experiment import CUSTOM_MODEL_NAME, Experiment, HeldOutResults, ModelRecord
from nbgui.digits.model import DigitModel
from nbgui.digits.validation_curves import (
    ALPHAS,
    TRAINING_SIZES,
    ValidationCurves,
    compute_validation_curves,
    get_feature_config,
)
from nbgui.formatting import format_count, format_percent
from nbgui.progress import ProgressCallback
from nbgui.ui.controller import Callback, Panel
from nbgui.ui.digits.model_controller import DigitModelController, DigitModelState
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.panels.comparison import ModelComparisonPanel
from nbgui.ui.panels.evaluation import EvaluationPanel, ValidationCurve
from nbgui.ui.panels.scores import ModelScores, warm_evaluation
from nbgui.ui.plots.axes import Axis
from nbgui.ui.plots.gallery import ImageGallery
from nbgui.ui.widgets import (
    CollapsibleSection,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    create_scroll_area,
    wrap_layout,
)

SMOOTHING_AXIS = Axis("smoothing α", is_log=True)
SIZE_AXIS = Axis("training images", is_log=True, format_value="{:,.0f}".format)
NO_CURVES_TEXT = (
    "Curves are drawn only for a model with one template per class, independent features and no added copies of its "
    "images. Each point for this model would need a training run of its own."
)

type ExplainImage = Callable[[Array, str], object]  # puts an image with its true class on the canvas


class EvaluationPage(Panel[DigitModelState]):
    """The model's scores on the test images, beside the images of the selected cell of the confusion matrix."""

    def __init__(self, controller: DigitModelController, explain_image: ExplainImage) -> None:
        super().__init__(controller)
        self._controller = controller
        self._explain_image = explain_image
        self._results = AsyncResult[HeldOutResults](controller.jobs, "Evaluating")
        self._results.changed.connect(self.refresh_view)
        self._shown_results: HeldOutResults | None = None
        self._class_names: tuple[str, ...] = ()
        self._true_class = 0
        self.scores_panel = EvaluationPanel(sample_noun="images")
        self.scores_panel.setObjectName("digit-scores")
        self.scores_panel.cell_selected.connect(self._show_cell)
        self.scores_panel.class_selected.connect(self._show_misclassified)
        self._gallery_label = create_paragraph(tone="")
        self._gallery_label.setObjectName("gallery-caption")
        self.gallery = ImageGallery("Test images", "Click an image to explain its prediction on the Draw tab.")
        self.gallery.setObjectName("test-images")
        self.gallery.image_activated.connect(self._explain_test_image)
        self._sections = {
            "history": CollapsibleSection("Models of this run", HistoryPanel(controller), is_expanded=True),
            "test": CollapsibleSection("Test set", self.scores_panel, is_expanded=True),
            "curves": CollapsibleSection("Validation curves", CurvesPanel(controller)),
        }
        sections = [self._sections[key] for key in ("test", "history", "curves")]
        self._scroll_area = create_scroll_area(wrap_layout(create_column(*sections, None)))
        gallery_column = create_column(self._gallery_label, (self.gallery, 1), spacing=4)
        self.setLayout(create_row((self._scroll_area, 76), (gallery_column, 24), spacing=12))

    def show_section(self, key: str) -> None:
        """Expand one of "test", "history" and "curves", and collapse the others."""
        for section_key, section in self._sections.items():
            section.set_expanded(section_key == key)
        self._scroll_area.verticalScrollBar().setValue(0)

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        experiment = state.experiment
        if not experiment or not experiment.results:
            self.release_data()
            self._show_placeholder(experiment, state.evaluation_error)
            if not state.evaluation_error:
                self._controller.evaluate_model()
            return
        self._results.request(experiment.results, partial(_warm_results, experiment.results), coalesce=True)
        results = self._results.value
        if results is experiment.results and results is not self._shown_results:
            self._show_results(results, experiment.model)
        elif self._results.error or not self._shown_results:
            self._show_placeholder(experiment, self._results.error)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        if self._controller.state.evaluation_error:  # showing the page again retries
            self._controller.update_state(evaluation_error="")
        super().showEvent(event)

    @override
    def release_data(self) -> None:
        self._results.clear()
        self._shown_results = None
        self.gallery.set_data([])

    def _show_placeholder(self, experiment: Experiment | None, error: str = "") -> None:
        if experiment and not experiment.dataset:
            text = f"To evaluate this model, choose its data set, {experiment.model.dataset_name}, and open it again."
        else:
            text = error or "Evaluating…"
        self.scores_panel.show_placeholder(text)
        self._gallery_label.clear()

    def _show_results(self, results: HeldOutResults, model: DigitModel) -> None:
        self._shown_results = results
        self._class_names = model.classes
        evaluation = results.evaluation
        correct_count = np.count_nonzero(evaluation.predicted == evaluation.y)
        summary = f"{correct_count:,} of {len(evaluation.y):,} test images"
        notes = []
        if excluded_count := evaluation.ruled_out_count:
            notes.append(f"The true class has a probability of exactly 0 for {format_count(excluded_count, 'image')}.")
        self.scores_panel.set_data(evaluation, model.classes, summary, notes)
        error_counts = evaluation.confusion * (1 - np.eye(len(model.classes)))
        self.scores_panel.select_cell(*divmod(int(error_counts.argmax()), len(model.classes)))

    def _show_cell(self, true_class: int, predicted_class: int) -> None:
        self._show_images(true_class, [predicted_class], f"predicted as {self._class_names[predicted_class]}")

    def _show_misclassified(self, true_class: int) -> None:
        other_classes = [index for index in range(len(self._class_names)) if index != true_class]
        self._show_images(true_class, other_classes, "misclassified")

    def _show_images(self, true_class: int, predicted_classes: list[int], outcome: str) -> None:
        if not self._shown_results:
            return
        evaluation = self._shown_results.evaluation
        indices = np.flatnonzero((evaluation.y == true_class) & np.isin(evaluation.predicted, predicted_classes))
        probabilities = np.exp(evaluation.log_posterior[indices].max(axis=1))
        captions = [format_percent(probability, 0) for probability in probabilities]
        if len(predicted_classes) > 1:
            names = [self._class_names[predicted_class] for predicted_class in evaluation.predicted[indices]]
            captions = [f"{name}\n{caption}" for name, caption in zip(names, captions, strict=True)]
        self._true_class = true_class
        self._gallery_label.setText(
            f"{format_count(len(indices), 'image')} of {self._class_names[true_class]} {outcome}"
        )
        self.gallery.set_data(self._shown_results.images[indices], captions)

    def _explain_test_image(self, index: int) -> None:
        self._explain_image(self.gallery.images[index], self._class_names[self._true_class])


class HistoryPanel(Panel[DigitModelState]):
    """The models used in this run, with their test scores. Activating a row returns to its model."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._row_callbacks: list[Callback] = []
        self._comparison = ModelComparisonPanel("Models", accuracy_format=".2%")
        self._comparison.model_activated.connect(lambda index: self._row_callbacks[index]())
        self.setLayout(create_column(self._comparison))

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        is_custom = state.name == CUSTOM_MODEL_NAME and state.experiment
        current_plan = state.pending_plan or (state.experiment.plan if is_custom and state.experiment else None)
        rows = []
        self._row_callbacks = []
        for record in reversed(state.history.records):
            title = record.path.name if record.path else "Yours (not saved)"
            rows.append(_summarize_record(title, record, record.plan == current_plan))
            self._row_callbacks.append(partial(self._controller.select_record, record))
        for name, record in state.shipped_records:
            rows.append(_summarize_record(name.title(), record, name == state.name and not state.pending_plan))
            self._row_callbacks.append(partial(self._controller.select_model, name))
        self._comparison.set_data(rows)

    @override
    def release_data(self) -> None:
        self._row_callbacks = []


class CurvesPanel(Panel[DigitModelState]):
    """Validation scores against the smoothing and the training size. Clicking a point retrains with its value."""

    def __init__(self, controller: DigitModelController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._curves = AsyncResult[ValidationCurves](controller.jobs, "Computing curves")
        self._curves.changed.connect(self.refresh_view)
        self.smoothing_curve = ValidationCurve("smoothing")
        self.smoothing_curve.setObjectName("smoothing-curve")
        self.smoothing_curve.value_selected.connect(lambda alpha: controller.retrain_model(alpha=alpha))
        self.learning_curve = ValidationCurve("training size")
        self.learning_curve.value_selected.connect(self._train_with_size)
        self._summary_label = create_paragraph()
        self._summary_label.setObjectName("curves-summary")
        self._textbook_button = create_button("Switch to Textbook", lambda: controller.select_model("textbook"))
        header = create_row((self._summary_label, 1), self._textbook_button)
        self.setLayout(create_column(header, self.smoothing_curve, self.learning_curve))

    @override
    def update_view(self, state: DigitModelState, previous_state: DigitModelState | None) -> None:
        experiment = state.experiment
        dataset = experiment.dataset if experiment and _has_curves(experiment.model) else None
        self._textbook_button.setVisible(dataset is None)
        self.smoothing_curve.setVisible(dataset is not None)
        self.learning_curve.setVisible(dataset is not None)
        if not experiment or not dataset:
            self._curves.clear()
            has_dataset = experiment and experiment.dataset
            self._summary_label.setText(NO_CURVES_TEXT if has_dataset else "Curves need the model's data set.")
            return
        config = get_feature_config(experiment.model.config)
        self._curves.request((config, dataset), partial(compute_validation_curves, config, dataset))
        if self._curves.value:
            self._show_curves(self._curves.value, experiment.model)
        else:
            self._summary_label.clear()
            self.smoothing_curve.show_placeholder(self._curves.error or "Computing…")
            self.learning_curve.show_placeholder(" ")

    @override
    def release_data(self) -> None:
        self._curves.clear()

    def _show_curves(self, curves: ValidationCurves, model: DigitModel) -> None:
        alpha = model.config.alpha
        has_raw_posterior = model.temperature == 1  # the curves' log loss is that of the untempered posterior
        self.smoothing_curve.set_data(
            ALPHAS,
            curves.select_smoothing_curves(curves.accuracy),
            curves.select_smoothing_curves(curves.log_loss) if has_raw_posterior else None,
            SMOOTHING_AXIS,
            alpha,
        )
        self.learning_curve.set_data(
            curves.training_sizes,
            curves.select_learning_curves(curves.accuracy, alpha),
            curves.select_learning_curves(curves.log_loss, alpha) if has_raw_posterior else None,
            SIZE_AXIS,
            min(model.image_count, curves.training_sizes[-1]),
        )
        method = f"Scored on {curves.validation_count:,} held-out training images. Click a point to train with it."
        self._summary_label.setText(f"{curves.smoothing_summary} {method}")

    def _train_with_size(self, size: float) -> None:
        self._controller.retrain_model(max_images=int(size) if size in TRAINING_SIZES else None)


def _warm_results(results: HeldOutResults, progress: ProgressCallback) -> HeldOutResults:
    warm_evaluation(results.evaluation)
    return results


def _summarize_record(title: str, record: ModelRecord, is_current: bool) -> ModelScores:
    return ModelScores(
        title, record.description, record.accuracy, record.log_loss, status="not evaluated", is_current=is_current
    )


def _has_curves(model: DigitModel) -> bool:
    """Return whether `compute_validation_curves`, which counts each image once into one template, describes `model`."""
    config = model.config
    has_added_images = (config.align and config.warp_count) or model.pen_digit_count
    return config.max_components == 1 and not has_added_images and not config.has_parents
