"""The prediction for the canvas: the text in large type, the posteriors, and the buttons that correct them."""

from dataclasses import replace
from typing import override

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontMetricsF, QMouseEvent, QPaintEvent
from PySide6.QtWidgets import QWidget

from nbgui.digits.collections.training import is_teachable
from nbgui.formatting import format_count, format_percent
from nbgui.ui.digits.draw_controller import DrawController
from nbgui.ui.digits.draw_state import DrawState
from nbgui.ui.digits.teach_bar import TeachBar
from nbgui.ui.panels.prediction import PredictionPanel
from nbgui.ui.plots.painting import PlotPainter
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import Label, create_button, create_column, create_row, escape_mnemonics, escape_tooltip

FONT_SCALE = 4
MAX_WIDTH_FRACTION = 0.5  # of the parent's width
MIN_SINGLE_LINE_SCALE = 0.36  # text that would be smaller is wrapped
PROBABILITY_TOOLTIP = (
    "The posterior probability of the whole prediction. For strokes it also covers how they divide into characters, "
    "so it can be lower than the selected character's bar."
)
BASELINE_TITLE = "Textbook"


class PredictionLabel(Label):
    """The predicted text, shrunk rather than elided. The selected character is underlined, and a click selects one."""

    character_selected = Signal(int)  # an index that does not count spaces

    def __init__(self) -> None:
        super().__init__(scale=FONT_SCALE, bold=True)
        self.setObjectName("prediction")
        self._selected_index: int | None = None

    def set_selected_index(self, index: int | None) -> None:
        """Underline a character, or none if the text is the name of a single class."""
        self._selected_index = index
        self.update()

    def get_character_rects(self) -> list[QRectF]:
        """Return the rectangle of each character that is not a space."""
        font, lines = self._wrap_text()
        metrics = QFontMetricsF(font)
        top = (self.height() - len(lines) * metrics.height()) / 2
        return [
            QRectF(
                metrics.horizontalAdvance(line[:index]),
                top + line_index * metrics.height(),
                metrics.horizontalAdvance(character),
                metrics.height(),
            )
            for line_index, line in enumerate(lines)
            for index, character in enumerate(line)
            if character != " "
        ]

    def _wrap_text(self) -> tuple[QFont, list[str]]:
        """Return the text in as few lines as keep it legible, with the font in which they fit."""
        text = self.text()
        metrics = QFontMetricsF(self.font())
        lines = [text]
        scale = min(self.width() / max(metrics.horizontalAdvance(text), 1), 1)
        while scale < min(MIN_SINGLE_LINE_SCALE, 1 / (len(lines) + 1)) and len(lines[0]) > 1:
            length = len(lines[0]) - 1
            lines = [text[start : start + length] for start in range(0, len(text), length)]
            scale = min(self.width() / max(*map(metrics.horizontalAdvance, lines), 1), 1 / len(lines))
        font = self.font()
        font.setPointSizeF(max(font.pointSizeF() * scale, 1))
        return font, lines

    @override
    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        parent = self.parentWidget()
        max_width = int(MAX_WIDTH_FRACTION * parent.width()) if parent else 0
        return QSize(min(metrics.horizontalAdvance(self.text()) + 2, max_width), metrics.height())

    @override
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        font, lines = self._wrap_text()
        painter = PlotPainter(self)
        with painter:
            painter.setFont(font)
            flags = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignAbsolute | Qt.TextFlag.TextDontClip
            painter.drawText(self.rect(), flags, "\n".join(lines))
            for index, rect in enumerate(self.get_character_rects()):
                if index == self._selected_index:
                    thickness = max(rect.height() / 18, 2)
                    underline = rect.adjusted(1, rect.height() - 2 * thickness, -1, -thickness)
                    painter.draw_block(underline, get_colors().accent, 1)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index, rect in enumerate(self.get_character_rects()):
            if self._selected_index is not None and rect.contains(event.position()):
                self.character_selected.emit(index)


class DigitPredictionPanel(QWidget):
    """Unlike a `Panel` it is updated while hidden too, because scripts read its label."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__()
        self.setObjectName("posteriors")
        self._controller = controller
        self.label = PredictionLabel()
        self.panel = PredictionPanel(1, self.label)
        self.panel.probability_label.setToolTip(escape_tooltip(PROBABILITY_TOOLTIP))
        self.teach_bar = TeachBar(controller.collections, controller.teach_class)
        self.alternative_button = create_button(
            "Second reading", controller.select_alternative, "Use this second reading of the same strokes."
        )
        self.alternative_button.setStyleSheet("QPushButton { padding: 0 6px; }")
        self.panel.details_layout.insertLayout(3, create_row(self.alternative_button, None))
        self.setLayout(create_column((self.panel, 1), self.teach_bar, spacing=4))
        self.label.character_selected.connect(controller.select_symbol)
        self.panel.class_selected.connect(controller.set_contrast_class)
        controller.state_changed.connect(self._update_view)
        controller.collections.state_changed.connect(self._update_view)
        self._update_view()

    def _update_view(self) -> None:
        state = self._controller.state
        symbol = state.symbol
        is_number = len(state.symbols) > 1
        baseline = symbol.baseline_log_posterior if symbol else None
        text, probability = _format_headline(state)
        self.label.set_selected_index(state.selected_index if is_number else None)
        self.panel.set_data(
            state.classes,
            symbol.explanation if symbol else None,
            contrast_class=state.contrast_class,
            notes=self._list_notes(state),
            warning=_format_warning(state),
            is_unusual=bool(symbol and symbol.is_unusual),
            reference=None if baseline is None else (BASELINE_TITLE, baseline),
            text=text,
            probability=probability,
        )
        if alternative := state.recognition.alternative:
            title = f"or {alternative.text} ({format_percent(alternative.confidence)})"
            self.alternative_button.setText(escape_mnemonics(title))
        self.alternative_button.setVisible(alternative is not None)
        is_custom = self._controller.collections.state.custom is not None
        self.teach_bar.setHidden(not is_custom and state.model is not None and not is_teachable(state.model))
        self.teach_bar.set_teachable(self._controller.can_teach)

    def _list_notes(self, state: DrawState) -> list[str]:
        collections = self._controller.collections.state
        if not state.symbols:
            if collections.custom and not state.model:
                return ["Draw it, and press its key." if collections.custom.classes else "First name a class, below."]
            if state.content.is_empty:
                return ["The prediction appears as you draw."]
            return ["A speck alone is ignored."] if state.recognition.ignored_strokes else []
        notes = []
        if len(state.symbols) > 1:
            notes.append(f"Character {state.selected_index + 1} of {len(state.symbols)}")
        if speck_count := len(state.recognition.ignored_strokes) + len(state.recognition.ignored_boxes):
            notes.append(f"{format_count(speck_count, 'speck')} ignored")
        can_be_taught = self._controller.can_teach and collections.collection.labels
        if can_be_taught and (label := collections.collection.get_label(self._controller.get_teaching_image())):
            notes.append(f"Taught as {label}")
        if state.content.true_label:
            notes.append(f"True label {state.content.true_label}")
        if len(state.symbols) == 1 and (baseline := state.symbols[0].baseline_log_posterior) is not None:
            notes.append(f"{BASELINE_TITLE} predicts {state.classes[baseline.argmax()]}")
        return notes


def _format_headline(state: DrawState) -> tuple[str | None, str | None]:
    """Return the predicted text and its probability, or None where the selected symbol's explanation gives it."""
    result = state.recognition
    if not result.symbols:
        return "", ""
    if not all(symbol.explanation.is_possible for symbol in result.symbols):
        return result.text or "No class", ""
    if result.is_unusual:
        return result.text, "best guess"
    if len(result.symbols) == 1 and not (state.model and state.model.reads_numbers):
        return None, None
    return result.text, f"probability {format_percent(result.confidence)}"


def _format_warning(state: DrawState) -> str:
    if not all(symbol.explanation.is_possible for symbol in state.symbols):
        return "Impossible under every class."
    if state.recognition.is_unusual:
        return f"Unlike any {state.class_noun}." if len(state.symbols) == 1 else "A mark is unlike any digit."
    if state.experiment and state.experiment.model.is_uncalibrated:
        # A model that was just retrained does not hold the accuracy of its latest evaluation.
        return replace(state.experiment.model, accuracy=state.experiment.accuracy).calibration_warning
    return ""
