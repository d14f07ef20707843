"""The Draw tab: the canvas, the prediction and its explanation, above the strip of heatmaps."""

from collections.abc import Callable
from enum import IntEnum
from typing import override

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QStackedLayout, QWidget

from nbgui.ui.controller import LazyWidget, Panel
from nbgui.ui.digits.canvas import Canvas, SquareContainer
from nbgui.ui.digits.draw_controller import DrawController
from nbgui.ui.digits.draw_prediction import DigitPredictionPanel
from nbgui.ui.digits.draw_state import DrawState
from nbgui.ui.widgets import (
    LayoutBoundary,
    create_card,
    create_column,
    create_horizontal_splitter,
    create_row,
    create_tab_widget,
    create_tool_button,
    create_vertical_splitter,
)
lazy from nbgui.ui.digits.collection_page import CollectionPage
lazy from nbgui.ui.digits.draw_calculation import DigitCalculationPanel
lazy from nbgui.ui.digits.draw_explanation import DigitExplanationPanel
lazy from nbgui.ui.digits.draw_templates import TemplateStrip
lazy from nbgui.ui.digits.image_view import ImagePanel

TOOL_PADDING = 3  # in characters; the buttons divide their row by the lengths of their titles


class Page(IntEnum):
    """A page of the Draw tab's right-hand card."""

    EXPLANATION = 0
    CALCULATION = 1
    DRAWINGS = 2


class DeferredWidget[W: QWidget](LazyWidget[W]):
    """Creates its content just after it is first painted, so that the window appears before pyqtgraph is imported."""

    def __init__(self, factory: Callable[[], W]) -> None:
        super().__init__(factory)
        self._is_scheduled = False

    @override
    def showEvent(self, event: QShowEvent) -> None:
        pass

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            QTimer.singleShot(0, self, lambda: self.content)


class InputPanel(Panel[DrawState]):
    """The tools above the canvas, or above an opened image."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__(controller)
        self.canvas = Canvas(controller)
        self.image_panel = LazyWidget(lambda: ImagePanel(controller))
        actions = (
            controller.pen_action,
            controller.eraser_action,
            controller.undo_action,
            controller.redo_action,
            controller.clear_action,
            controller.test_image_action,
        )
        buttons = [(create_tool_button(action), len(action.iconText()) + TOOL_PADDING) for action in actions]
        self._stack = QStackedLayout()
        self.setLayout(create_column(create_row(*buttons, spacing=4), (self._stack, 1), spacing=6))
        self._stack.addWidget(SquareContainer(self.canvas))
        self._stack.addWidget(self.image_panel)

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        self._stack.setCurrentIndex(1 if state.content.source_image else 0)


class DrawTab(QWidget):
    """The window's first screen. Each page is imported and built only when it is first shown."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__()
        self._controller = controller
        self.input_panel = InputPanel(controller)
        self.canvas = self.input_panel.canvas
        self.prediction_panel = DigitPredictionPanel(controller)
        self.strip = DeferredWidget(lambda: TemplateStrip(controller))
        self.explanation_page = DeferredWidget(lambda: DigitExplanationPanel(controller))
        self.calculation_page = LazyWidget(lambda: DigitCalculationPanel(controller))
        self.drawings_page = LazyWidget(lambda: CollectionPage(controller.collections, controller.explain_image))
        pages = (self.explanation_page, self.calculation_page, self.drawings_page)
        self.pages = create_tab_widget("Pages", {page.name.title(): LayoutBoundary(pages[page]) for page in Page})
        top_row = create_horizontal_splitter(
            (create_card(self.input_panel), 34),
            (create_card(LayoutBoundary(self.prediction_panel)), 31),
            (create_card(self.pages), 35),
        )
        strip_card = create_card(LayoutBoundary(self.strip))
        self.setLayout(create_column(create_vertical_splitter((top_row, 72), (strip_card, 28))))
        self.pages.currentChanged.connect(lambda page: controller.set_focus_highlighted(page == Page.CALCULATION))
        controller.focus_requested.connect(self._show_counts)
        controller.explanation_requested.connect(lambda: self.show_page(Page.EXPLANATION))
        controller.collections.drawings_requested.connect(lambda: self.show_page(Page.DRAWINGS))

    def show_page(self, page: Page) -> None:
        """Switch the right-hand card to `page`."""
        self.pages.setCurrentIndex(page)

    def show_calculation_section(self, key: str) -> None:
        """Show the Calculation page, scrolled to the section `key`."""
        self.show_page(Page.CALCULATION)
        self.calculation_page.content.panel.show_section(key)

    def _show_counts(self) -> None:
        self.show_calculation_section("counts")

    def _set_canvas_visible(self, is_visible: bool) -> None:
        self._controller.is_canvas_visible = is_visible
        self._controller.update_actions()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._set_canvas_visible(True)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        self._set_canvas_visible(False)
