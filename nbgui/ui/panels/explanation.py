"""Why a model predicts one class rather than another."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from nbgui.bayes.arrays import FloatArray
from nbgui.bayes.explanation import Explanation
from nbgui.ui.plots.bars import EVIDENCE_TOOLTIP, EvidenceBars
from nbgui.ui.widgets import ComboBox, ElidedLabel, create_column, create_paragraph, create_row

FIGURE_STRETCH = 69
BARS_STRETCH = 31
RUNNER_UP = "the runner-up"
IMPOSSIBLE_TEXT = "Every class is ruled out by a value that it never had in training."
ONLY_CLASS_TEXT = "There is no other class to compare it with."


class ContrastClassSelector(QWidget):
    """The question "Why 7 rather than [1]", whose list selects the contrast class."""

    class_selected = Signal(object)  # a class index, or None for the runner-up

    def __init__(self) -> None:
        super().__init__()
        self.question_label = ElidedLabel(bold=True)
        self.combo_box = ComboBox(
            "Contrast class",
            "The class to compare the predicted class with.",
            lambda index: self.class_selected.emit(index - 1 if index else None),
        )
        self.combo_box.setMinimumContentsLength(12)
        self.setLayout(create_row(self.question_label, (self.combo_box, 1)))

    def set_data(self, classes: Sequence[str], explanation: Explanation | None, contrast_class: int | None) -> None:
        """List `classes`, and select `contrast_class` unless it is the top class of `explanation`."""
        question = "Compare with"
        runner_up = RUNNER_UP
        if explanation and explanation.is_possible and len(classes) > 1:
            is_tie = explanation.is_tie
            top_name = classes[explanation.top_class]
            question = f"Compare {top_name} with" if is_tie else f"Why {top_name} rather than"
            runner_up = f"{classes[explanation.get_contrast_class()]} ({'tied' if is_tie else 'runner-up'})"
            if contrast_class == explanation.top_class:
                contrast_class = None
        self.question_label.setText(question)
        self.combo_box.set_items([RUNNER_UP, *classes], 0 if contrast_class is None else contrast_class + 1)
        self.combo_box.setItemText(0, runner_up)


class ExplanationPanel(QWidget):
    """A selector of the contrast class, a summary, and bars that add up to the log-odds."""

    contrast_class_selected = Signal(object)  # a class index, or None for the runner-up
    bar_activated = Signal(int)  # an index into the names of the bars

    def __init__(self, decimals: int, tooltip: str = "", figure: QWidget | None = None) -> None:
        """Create the panel. An optional `figure` stands beside the summary, above the bars."""
        super().__init__()
        self._decimals = decimals
        self._figure = figure
        self.selector = ContrastClassSelector()
        self.summary_label = create_paragraph(tone="") if figure else ElidedLabel(tone="muted")
        self.bars = EvidenceBars(decimals, tooltip or EVIDENCE_TOOLTIP)
        self.selector.class_selected.connect(self.contrast_class_selected)
        self.bars.bar_activated.connect(self.bar_activated)
        if figure:
            self.summary_label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
            body = create_row((figure, 17), (self.summary_label, 8))
            self._layout = create_column(self.selector, (body, FIGURE_STRETCH), (self.bars, BARS_STRETCH), spacing=6)
        else:
            self._layout = create_column(self.selector, self.summary_label, (self.bars, 1), spacing=6)
        self.setLayout(self._layout)

    def set_figure_visible(self, is_visible: bool) -> None:
        """Show the figure, or give its room to the bars."""
        if self._figure and self._figure.isHidden() == is_visible:
            self._figure.setVisible(is_visible)
            self._layout.setStretch(1, FIGURE_STRETCH if is_visible else 0)

    def set_data(
        self,
        explanation: Explanation,
        contrast_class: int | None,
        *,
        names: Sequence[str] | None = None,
        values: FloatArray | None = None,
        weights: Sequence[float | None] | None = None,
        summary: str | None = None,
        class_labels: Sequence[str] | None = None,
    ) -> None:
        """Compare the top class of `explanation` with `contrast_class`, or with the runner-up if that is None.

        Parameters
        ----------
        names, values
            Bars that sum to the log-odds, the prior or intercept first. The default is the explanation's own terms.
        weights
            For each bar, a factor that its value already includes, or None.
        summary
            A replacement for the sentence that names the strongest bars.
        class_labels
            Replacements for the names of the classes.
        """
        self.selector.set_data(class_labels or explanation.classes, explanation, contrast_class)
        if len(explanation.classes) == 1 or not explanation.is_possible:
            self.summary_label.setText(summary or "")
            self.bars.show_placeholder(ONLY_CLASS_TEXT if explanation.is_possible else IMPOSSIBLE_TEXT)
            return
        contrast_class = explanation.get_contrast_class(contrast_class)
        if names is None or values is None:
            names = ["prior", *explanation.names]
            values = np.append(*explanation.compute_log_odds(contrast_class))
        self.summary_label.setText(summary or self._summarize_bars(names, values))
        self.bars.set_data(explanation, contrast_class, names, values, weights, class_labels)

    def show_placeholder(self, text: str, classes: Sequence[str] = ()) -> None:
        """Show `text` instead of the bars."""
        self.selector.set_data(classes, None, None)
        self.summary_label.setText("")
        self.bars.show_placeholder(text or " ")

    def _summarize_bars(self, names: Sequence[str], values: FloatArray) -> str:
        rounded_values = np.round(values, self._decimals)
        if rounded_values.max() <= 0:
            return "Nothing tells these two classes apart."
        opposition = (
            f"most against: {names[int(values.argmin())]}" if rounded_values.min() < 0 else "nothing is against"
        )
        return f"Most in favor: {names[int(values.argmax())]}; {opposition}."
