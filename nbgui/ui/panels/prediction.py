"""A prediction in large type, with its probability and every class's posterior."""

import math
from collections.abc import Sequence
from typing import override

from PySide6.QtCore import QRectF, Signal
from PySide6.QtGui import QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QLabel, QWidget

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.explanation import Explanation
from nbgui.formatting import format_percent
from nbgui.ui.plots.bars import PosteriorBars
from nbgui.ui.plots.painting import PlotPainter
from nbgui.ui.widgets import ElidedLabel, create_column, create_paragraph, create_row, set_optional_text

PROBABILITY_TOOLTIP = "The posterior probability P(y | x) of the prediction."
MAX_NAMED_TIE_COUNT = 3
HEADING_SPACING = 12
MIN_HEADLINE_SCALE = 0.45


def format_prediction(explanation: Explanation, predicted_class: int | None = None) -> tuple[str, str]:
    """Return the name of the predicted class and a phrase with its probability.

    `predicted_class` defaults to the most probable class. A tie names every class in it.
    """
    if not explanation.is_possible:
        return "No class", ""
    class_index = explanation.top_class if predicted_class is None else predicted_class
    if len(explanation.classes) == 1:
        return explanation.classes[0], "the only class"
    probability = format_percent(math.exp(explanation.log_posterior[class_index]))
    tied_classes = explanation.tied_classes
    if len(tied_classes) == 1 or class_index not in tied_classes:
        return explanation.classes[class_index], f"probability {probability}"
    name = f"{len(tied_classes):,} classes"
    if len(tied_classes) <= MAX_NAMED_TIE_COUNT:
        name = " or ".join(explanation.classes[index] for index in tied_classes)
    return name, f"tie, {probability} each"


class _Headline(ElidedLabel):
    """A label that shrinks its text before it elides it."""

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        font = self.font()
        scale = self.width() / (self.fontMetrics().horizontalAdvance(self.text()) + 2)
        if scale < 1:
            font.setPointSizeF(font.pointSizeF() * max(0.95 * scale, MIN_HEADLINE_SCALE))
        painter = PlotPainter(self)
        with painter:
            painter.setFont(font)
            painter.draw_text(QRectF(self.rect()), self.text(), bold=True)


class PredictionPanel(QWidget):
    """A headline with the predicted class and its probability, above the posterior bars."""

    class_selected = Signal(int)

    def __init__(self, decimals: int, headline: QLabel | None = None) -> None:
        """Create the panel, with log-posteriors to `decimals` digits and optionally a custom `headline` label."""
        super().__init__()
        self.headline = headline or _Headline(scale=2.2, bold=True)
        self.headline.setAccessibleDescription("The model's prediction")
        self.subject_label = ElidedLabel(tone="muted", scale=1.2)
        self.probability_label = ElidedLabel(scale=1.25, bold=True, tooltip=PROBABILITY_TOOLTIP)
        self.notes_label = ElidedLabel(tone="muted")
        self.warning_label = create_paragraph(tone="warning")
        self.bars = PosteriorBars(decimals)
        self.bars.class_selected.connect(self.class_selected)
        self.details_layout = create_column(None, self.probability_label, self.notes_label, None, spacing=0)
        self._can_wrap = headline is None  # a custom headline is expected to shrink
        self._heading = create_row(
            create_row(self.subject_label, self.headline), (self.details_layout, 1), spacing=HEADING_SPACING
        )
        self.setLayout(create_column(self._heading, self.warning_label, (self.bars, 1), spacing=4))
        self.set_data((), None)

    def set_data(
        self,
        classes: Sequence[str],
        explanation: Explanation | None,
        *,
        predicted_class: int | None = None,
        contrast_class: int | None = None,
        subject: str = "",
        notes: Sequence[str] = (),
        warning: str = "",
        is_unusual: bool = False,
        reference: tuple[str, FloatArray] | None = None,
        text: str | None = None,
        probability: str | None = None,
    ) -> None:
        """Show the prediction of `explanation`, or empty bars for `classes` if it is None.

        Parameters
        ----------
        predicted_class
            The decision, where costs make it differ from the most probable class.
        contrast_class
            The class to mark for comparison; the runner-up by default.
        subject
            Text before the headline, such as the name of the target column.
        is_unusual, reference
            See `PosteriorBars.set_data`.
        text, probability
            Replacements for the two results of `format_prediction`.
        """
        default_text, default_probability = format_prediction(explanation, predicted_class) if explanation else ("", "")
        self.headline.setText(default_text if text is None else text)
        set_optional_text(self.subject_label, subject)
        set_optional_text(self.probability_label, default_probability if probability is None else probability)
        set_optional_text(self.notes_label, " · ".join(notes))
        set_optional_text(self.warning_label, warning)
        if explanation and len(classes) > 1:
            contrast_class = explanation.get_contrast_class(contrast_class)
        self.bars.set_data(classes, explanation, contrast_class, is_unusual, reference)
        self._wrap_heading()

    def _wrap_heading(self) -> None:
        """Put the probability under the headline if the two do not fit side by side."""
        labels = (self.subject_label, self.headline, self.probability_label)
        width = sum(label.sizeHint().width() + HEADING_SPACING for label in labels if label.text())
        is_wrapped = self._can_wrap and width > self.width()
        direction = QBoxLayout.Direction.TopToBottom if is_wrapped else QBoxLayout.Direction.LeftToRight
        if direction != self._heading.direction():
            self._heading.setDirection(direction)
            self._heading.setSpacing(0 if is_wrapped else HEADING_SPACING)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._wrap_heading()
