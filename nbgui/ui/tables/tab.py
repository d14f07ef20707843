"""The Table tab: the file and the model, a row with its prediction, and six pages about them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedLayout, QWidget

from nbgui.ui.controller import LazyWidget
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.fit_controller import Retry
from nbgui.ui.tables.page import Page
from nbgui.ui.widgets import (
    CollapsibleSection,
    LayoutBoundary,
    create_card,
    create_column,
    create_horizontal_splitter,
    create_paragraph,
    create_tab_widget,
    wrap_layout,
)

# These need the table engine, which a background job imports while the tab shows its placeholder.
lazy from nbgui.tables.plot_data import list_plottable_features
lazy from nbgui.tables.schema import Schema
lazy from nbgui.ui.tables.calculation_page import CalculationPage
lazy from nbgui.ui.tables.data_panel import DataPanel
lazy from nbgui.ui.tables.evaluation_page import EvaluationPage
lazy from nbgui.ui.tables.explanation_page import ExplanationPage
lazy from nbgui.ui.tables.features_page import FeaturesPage
lazy from nbgui.ui.tables.model_panel import ModelPanel
lazy from nbgui.ui.tables.prediction_panel import TablePredictionPanel
lazy from nbgui.ui.tables.question_panel import QuestionPanel
lazy from nbgui.ui.tables.read_options_dialog import ReadOptionsDialog
lazy from nbgui.ui.tables.regions_page import RegionsPage
lazy from nbgui.ui.tables.row_editor import RowEditor
lazy from nbgui.ui.tables.rows_page import RowsPage
lazy from nbgui.ui.tables.training import FitRequest

PAGE_FACTORIES: Mapping[Page, Callable[[TableController], QWidget]] = {
    # The lambdas defer each import until its page is first shown.
    Page.EXPLANATION: lambda controller: ExplanationPage(controller),
    Page.CALCULATION: lambda controller: CalculationPage(controller),
    Page.FEATURES: lambda controller: FeaturesPage(controller),
    Page.REGIONS: lambda controller: RegionsPage(controller),
    Page.EVALUATION: lambda controller: EvaluationPage(controller),
    Page.ROWS: lambda controller: RowsPage(controller),
}


class TableWorkspace(QWidget):
    """The panels and pages of an open table."""

    def __init__(self, controller: TableController) -> None:
        super().__init__()
        self._controller = controller
        self._schema: Schema | None = None
        self._prediction_panel = TablePredictionPanel(controller)
        pages: dict[str, QWidget] = {page: LazyWidget(partial(self._create_page, page)) for page in Page}
        self._tab_widget = create_tab_widget("Table pages", pages)
        self._show_page(controller.current_page)
        left_column = create_column((create_card(DataPanel(controller)), 1), create_card(ModelPanel(controller)))
        middle_column = create_column(create_card(self._prediction_panel), (create_card(RowEditor(controller)), 1))
        splitter = create_horizontal_splitter(
            (wrap_layout(left_column), 24),
            (LayoutBoundary(wrap_layout(middle_column)), 29),
            (create_card(self._tab_widget), 47),
        )
        self.setLayout(create_column(splitter))
        self._tab_widget.currentChanged.connect(lambda index: controller.show_page(list(Page)[index]))
        controller.page_requested.connect(self._show_page)
        controller.section_requested.connect(self._expand_section)
        controller.state_changed.connect(self._update_page_visibility)
        self._update_page_visibility()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._prediction_panel.fit_bars()

    def _create_page(self, page: Page) -> LayoutBoundary:
        widget = PAGE_FACTORIES[page](self._controller)
        widget.setObjectName(f"table-{page.name.lower()}")
        return LayoutBoundary(widget)

    def _show_page(self, page: Page) -> None:
        self._tab_widget.setCurrentIndex(list(Page).index(page))

    def _expand_section(self, title: str) -> None:
        for section in self.findChildren(CollapsibleSection):
            if section.heading.accessibleName() == title:
                section.set_expanded(True)

    def _update_page_visibility(self) -> None:
        model = self._controller.table_state.model
        if model.schema is not self._schema:
            self._schema = model.schema
            self._tab_widget.setTabVisible(list(Page).index(Page.REGIONS), len(list_plottable_features(model)) > 1)


class TableTab(QWidget):
    """Shows the open table, or instead a question about the file that is being opened."""

    def __init__(self, controller: TableController) -> None:
        super().__init__()
        self._controller = controller
        self._workspace: TableWorkspace | None = None
        self._question_card: QWidget | None = None
        self._placeholder = create_paragraph("Opening the table…")
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._placeholder)
        controller.state_changed.connect(self._create_workspace)
        controller.question_changed.connect(self._show_question)
        controller.read_options_requested.connect(self._show_read_options)
        self._create_workspace()
        self._show_question()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._controller.open_default_table()

    def _create_workspace(self) -> None:
        if self._workspace is None and self._controller.state is not None:
            self._workspace = TableWorkspace(self._controller)
            self._stack.addWidget(self._workspace)
            self._stack.setCurrentWidget(self._question_card or self._workspace)

    def _show_question(self) -> None:
        previous_card = self._question_card
        self._question_card = None
        if question := self._controller.question:
            self._question_card = create_card(QuestionPanel(self._controller, question))
            self._stack.addWidget(self._question_card)
        self._stack.setCurrentWidget(self._question_card or self._workspace or self._placeholder)
        if previous_card:
            self._stack.removeWidget(previous_card)
            previous_card.deleteLater()

    def _show_read_options(self, request: FitRequest, retry: Retry) -> None:
        ReadOptionsDialog(self._controller, request, retry).show()
