"""The bar that shows a lesson's current step, its typeset formula, and the frame around what the step is about."""

import html
import re
from collections.abc import Callable
from typing import override

from PySide6.QtCore import QEvent, QPoint, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QEnterEvent, QFocusEvent, QFont, QPainter, QPaintEvent, QPen, QRegion
from PySide6.QtWidgets import QApplication, QBoxLayout, QFrame, QLabel, QScrollArea, QSizePolicy, QWidget

from nbgui.ui.lessons.runner import EXIT_TITLE, Formula, FormulaFraction, FormulaTerm, LessonController
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import ComboBox, create_button, create_column, create_paragraph, create_row, wrap_layout

FORMULA_FONT_FAMILIES = ["STIX Two Text", "Cambria", "Times New Roman", "Liberation Serif", "DejaVu Serif"]
FORMULA_FONT_SCALE = 1.25
FRAME_WIDTH = 3
FRAME_UPDATE_INTERVAL_MS = 150
SCRIPT_PATTERN = re.compile(r"([_^])(?:\{([^}]*)\}|(\w))")
VARIABLE_PATTERN = re.compile(r"\b(?!log|exp|argmax|max|if|gray|otherwise|parent)[A-Za-z]{1,2}\b")


def typeset_formula(source: str) -> str:
    """Convert `source` to rich text. As in TeX, `_` and `^` start scripts, braces group, and variables are italic."""

    def typeset_run(text: str) -> str:
        return VARIABLE_PATTERN.sub(r"<i>\g<0></i>", text.replace("<", "&#60;").replace(" ", "\N{NO-BREAK SPACE}"))

    parts = []
    position = 0
    for match in SCRIPT_PATTERN.finditer(source):
        tag = "sub" if match[1] == "_" else "sup"
        parts += [typeset_run(source[position : match.start()]), f"<{tag}>{typeset_run(match[2] or match[3])}</{tag}>"]
        position = match.end()
    return "".join([*parts, typeset_run(source[position:])])


class TermLabel(QLabel):
    """A term of a formula. One with a description reports itself while it has the pointer or the focus."""

    def __init__(self, term: FormulaTerm, on_select: Callable[[FormulaTerm | None], object]) -> None:
        super().__init__(typeset_formula(term.source))
        self._term = term
        self._on_select = on_select
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setIndent(0)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setAccessibleName(term.source)
        if term.description:
            self.setObjectName("formula-term")
            self.setAccessibleDescription(term.description)
            self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._update_font()

    @override
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._update_font()
        super().changeEvent(event)

    @override
    def enterEvent(self, event: QEnterEvent) -> None:
        if self._term.description:
            self._on_select(self._term)

    @override
    def leaveEvent(self, event: QEvent) -> None:
        if self._term.description and not self.hasFocus():
            self._on_select(None)

    @override
    def focusInEvent(self, event: QFocusEvent) -> None:
        self._on_select(self._term)

    @override
    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._on_select(None)

    def _update_font(self) -> None:
        font = QFont(FORMULA_FONT_FAMILIES)
        font.setStyleHint(QFont.StyleHint.Serif)
        font.setPointSizeF(FORMULA_FONT_SCALE * QApplication.font().pointSizeF())
        self.setFont(font)


class TargetFrame(QWidget):
    """Outlines the visible widget that has a given object name or accessible name, and keeps it in view."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.target: QWidget | None = None
        self._target_name = ""
        self._revealed_rect = QRect()
        self._timer = QTimer(self, interval=FRAME_UPDATE_INTERVAL_MS)  # the target may be created or moved at any time
        self._timer.timeout.connect(self.follow_target)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def set_target_name(self, name: str) -> None:
        """Outline the widget named `name`, or nothing if that is empty."""
        self._target_name = name
        self._revealed_rect = QRect()
        self.target = None
        if name:
            self._timer.start()
        else:
            self._timer.stop()
        self.follow_target()

    def follow_target(self) -> None:
        """Move the outline to where the target is now."""
        if not (self.target and self.target.isVisible()):
            self.target = _find_visible_widget(self.window(), self._target_name) if self._target_name else None
        if self.target:
            self._scroll_into_view(self.target)
        rect = _get_unclipped_rect(self.target) if self.target else QRect()
        self.setVisible(not rect.isEmpty())
        rect.adjust(-FRAME_WIDTH - 1, -FRAME_WIDTH - 1, FRAME_WIDTH + 1, FRAME_WIDTH + 1)
        if self.isVisible() and rect != self.geometry():
            self.setGeometry(rect)
            inset = FRAME_WIDTH + 1  # without the mask, each repaint of the target would repaint the frame too
            self.setMask(QRegion(self.rect()) - QRegion(self.rect().adjusted(inset, inset, -inset, -inset)))
            self.raise_()

    def _scroll_into_view(self, target: QWidget) -> None:
        """Scroll to `target` whenever the layout has moved it, but leave the user's own scrolling alone."""
        scroll_area = target.parentWidget()
        while scroll_area is not None and not isinstance(scroll_area, QScrollArea):
            scroll_area = scroll_area.parentWidget()
        if scroll_area and (content := scroll_area.widget()) and content is not target:
            rect = QRect(target.mapTo(content, QPoint()), target.size())
            scroll_bar = scroll_area.verticalScrollBar()
            min_position = min(rect.y() + rect.height() - scroll_area.viewport().height(), rect.y())
            if rect != self._revealed_rect and min_position <= scroll_bar.maximum():
                self._revealed_rect = rect
                scroll_bar.setValue(min(max(scroll_bar.value(), min_position), rect.y()))

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(get_colors().accent), FRAME_WIDTH))
            inset = FRAME_WIDTH / 2
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset), 4, 4)


class LessonBar(QFrame):
    """The current step's title, formula, text and task, with the controls that move between steps."""

    def __init__(self, controller: LessonController) -> None:
        super().__init__()
        self._controller = controller
        self.target_frame = TargetFrame(controller.dialog_parent)
        self.toggle_button = create_button("Start the lesson", self._start_or_toggle)
        self._step_box = ComboBox("Step", "", controller.show_step)
        self._step_box.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self._formula_row = create_row()
        self._formula_widget: QWidget | None = None
        self._text_label = create_paragraph(tone="")
        self._text_label.setObjectName("lesson-text")
        self._task_label = create_paragraph(tone="")
        self._task_label.setObjectName("lesson-task")
        self._task_label.setTextFormat(Qt.TextFormat.RichText)
        self._previous_button = create_button("Previous", lambda: self._move_by(-1), "Alt+Left")
        self._previous_button.setShortcut("Alt+Left")
        self._next_button = create_button("Next", lambda: self._move_by(1), "Alt+Right")
        self._next_button.setShortcut("Alt+Right")
        self._next_button.setProperty("primary", True)
        buttons = (self._previous_button, self._next_button, create_button(EXIT_TITLE, controller.exit_lesson))
        header = create_row(self._step_box, None, self._formula_row, None, *buttons, spacing=6)
        for control in (
            self._step_box,
            *buttons,
        ):  # so that Next stays under the pointer, whatever the formula's height
            header.setAlignment(control, Qt.AlignmentFlag.AlignTop)
        layout = create_column(header, self._text_label, self._task_label, spacing=2)
        layout.setContentsMargins(10, 4, 8, 5)
        self.setLayout(layout)
        self.setObjectName("notice")
        self._update_view()
        controller.state_changed.connect(self._update_view)

    def _move_by(self, step_count: int) -> None:
        self._controller.show_step(self._controller.state.step_index + step_count)

    def _start_or_toggle(self) -> None:
        if self._controller.state.lesson:
            self._set_bar_visible(self.isHidden())
        else:
            self._controller.start_lesson()
            self._next_button.setFocus()

    def _set_bar_visible(self, is_visible: bool) -> None:
        step = self._controller.state.step
        title = "Start the lesson" if not step else "Hide the lesson" if is_visible else "Show the lesson"
        self.toggle_button.setText(title)
        self.toggle_button.setAccessibleName(title)
        self.setVisible(is_visible)
        self.target_frame.set_target_name(step.target if step and is_visible else "")

    def _update_view(self) -> None:
        state = self._controller.state
        self._set_bar_visible(state.step is not None)
        if not state.lesson or not state.step:
            return
        steps = state.lesson.steps
        titles = [f"{number}. {step.title}" if len(steps) > 1 else step.title for number, step in enumerate(steps, 1)]
        self._step_box.set_items(titles, state.step_index)
        self._previous_button.setEnabled(state.step_index > 0)
        self._next_button.setEnabled(state.step_index + 1 < len(steps))
        self._previous_button.setVisible(len(steps) > 1)
        self._next_button.setVisible(len(steps) > 1)
        self._text_label.setText(state.step.text)
        if self._formula_widget:
            self._formula_widget.hide()
            self._formula_widget.deleteLater()
        self._formula_widget = wrap_layout(self._create_formula_layout(state.step.formula))
        self._formula_row.addWidget(self._formula_widget)
        self._formula_widget.show()
        previous_widget: QWidget = self._step_box
        for widget in (*self._formula_widget.findChildren(TermLabel, "formula-term"), self._previous_button):
            QWidget.setTabOrder(previous_widget, widget)
            previous_widget = widget
        self._select_term(None)

    def _create_formula_layout(self, formula: Formula) -> QBoxLayout:
        layout = create_row(None, spacing=1)
        for part in formula:
            if isinstance(part, FormulaFraction):
                rule = QFrame()
                rule.setObjectName("fraction-rule")
                rule.setFixedHeight(1)
                rows = [self._create_formula_layout(terms) for terms in (part.numerator, part.denominator)]
                layout.addLayout(create_column(rows[0], rule, rows[1], spacing=1))
            else:
                term = FormulaTerm(part) if isinstance(part, str) else part
                layout.addWidget(TermLabel(term, self._select_term), alignment=Qt.AlignmentFlag.AlignVCenter)
        layout.addStretch(1)
        return layout

    def _select_term(self, term: FormulaTerm | None) -> None:
        """Point out what `term` stands for, or return to the step's own task and target if it is None."""
        step = self._controller.state.step
        if not step:
            return
        if term:
            self._task_label.setText(f"{typeset_formula(term.source)}: {html.escape(term.description)}")
            self._task_label.setFixedHeight(self._task_label.height())  # or the layout would shift under the pointer
        else:
            self._task_label.setText(f"<b>Try:</b> {html.escape(step.task)}")
            self._task_label.setMinimumHeight(0)
            self._task_label.setMaximumHeight(self.maximumHeight())
        self.target_frame.set_target_name(term.target if term and term.target else step.target)
        self._controller.highlight_term(term)


def _find_visible_widget(window: QWidget, name: str) -> QWidget | None:
    visible_widgets = filter(QWidget.isVisible, window.findChildren(QWidget))
    return next((widget for widget in visible_widgets if name in (widget.objectName(), widget.accessibleName())), None)


def _get_unclipped_rect(widget: QWidget) -> QRect:
    """Return the part of `widget` that none of its ancestors clips, in the window's coordinates."""
    window = widget.window()
    rect = window.rect()
    ancestor: QWidget | None = widget
    while ancestor is not None and ancestor is not window:
        rect &= QRect(ancestor.mapTo(window, QPoint()), ancestor.size())
        ancestor = ancestor.parentWidget()
    return rect
