"""The main window, which creates the controllers and tabs and connects them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, override

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtGui import QCloseEvent, QContextMenuEvent, QDragEnterEvent, QDropEvent, QIcon, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QBoxLayout, QDialog, QMainWindow, QMenu, QMessageBox, QTabWidget

from nbgui.bayes.arrays import Array
from nbgui.paths import get_resource_path
from nbgui.ui.controller import Controller, LazyWidget, MenuSection, Tab
from nbgui.ui.dialogs import ask_question, confirm_discard
from nbgui.ui.digits.collection_controller import CollectionController
from nbgui.ui.digits.draw_controller import DrawController
from nbgui.ui.digits.draw_tab import DrawTab
from nbgui.ui.digits.model_controller import DigitModelController
from nbgui.ui.digits.model_picker import ModelPicker
from nbgui.ui.export import ExportController
from nbgui.ui.file_dispatch import FileDispatcher
from nbgui.ui.jobs import JobRunner
from nbgui.ui.lessons.bar import LessonBar
from nbgui.ui.lessons.runner import Lesson, LessonController
from nbgui.ui.menus import MenuBar
from nbgui.ui.messages import ActivityIndicator, MessageOverlay
from nbgui.ui.preferences import Preferences
from nbgui.ui.settings import SettingsStore
from nbgui.ui.tables.controller import TableController
from nbgui.ui.theme import apply_stylesheet
from nbgui.ui.widgets import (
    SPACING,
    Card,
    Label,
    add_menu_action,
    create_column,
    create_row,
    find_parent_card,
    get_target_widgets,
    wrap_layout,
)
lazy from nbgui.ui.digits.model_tab import DigitModelTab
lazy from nbgui.ui.help import show_about, show_help
lazy from nbgui.ui.lessons.context import LessonContext
lazy from nbgui.ui.lessons.examples import create_lessons
lazy from nbgui.ui.tables.tab import TableTab

TAB_TITLES = {Tab.DRAW: "Draw", Tab.MODEL: "Digit model", Tab.TABLE: "Table (CSV)"}
DEFAULT_SIZE = QSize(1280, 760)
TITLE_BAR_SIZE = QSize(0, 30)


class MainWindow(QMainWindow):
    """Three tabs and their frame. What the first prediction does not need is imported on first use."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs = JobRunner(self)
        self.settings = SettingsStore()
        self.preferences = Preferences(self.jobs)
        self.tabs = QTabWidget()
        self.message_overlay = MessageOverlay(self)

        # The digit model loads in the background from here on, while the rest is created.
        self.collection_controller = CollectionController(self.jobs)
        self.model_controller = DigitModelController(self.jobs, self.settings, self.collection_controller)
        self.draw_controller = DrawController(self.jobs, self.model_controller)
        self.table_controller = TableController(self.jobs, self.settings)
        self.model_controller.get_canvas_images = self._get_canvas_images
        # In the order in which they are offered a file. The table controller takes what no other recognizes.
        self.document_controllers: list[Controller[Any]] = [
            self.collection_controller,
            self.model_controller,
            self.draw_controller,
            self.table_controller,
        ]
        self.draw_tab = DrawTab(self.draw_controller)
        self.model_tab = LazyWidget(lambda: DigitModelTab(self.model_controller, self.draw_controller.explain_image))
        self.table_tab = LazyWidget(lambda: TableTab(self.table_controller))

        self.file_dispatcher = FileDispatcher(self.jobs, self.preferences, self.document_controllers)
        self.export_controller = ExportController(self.jobs, self._get_model_name)
        self.lesson_controller = LessonController(
            self.jobs, self.settings, self.document_controllers, lambda: self.current_tab, self._create_lessons
        )
        self.close_handler = CloseHandler(self, self.jobs, self.document_controllers)
        self.lesson_bar = LessonBar(self.lesson_controller)
        self.activity_indicator = ActivityIndicator(self.jobs)
        self.model_picker = ModelPicker(self.model_controller)
        self._model_row = wrap_layout(create_row(Label("Model", "muted"), self.model_picker))
        self._page_layouts: list[QBoxLayout] = []

        controllers: list[Controller[Any]] = [self.file_dispatcher, self.export_controller, *self.document_controllers]
        controllers += [self.preferences, self.lesson_controller, self._create_window_actions()]
        self.menu_bar = MenuBar(controllers)
        self._create_layout()
        self._connect_controllers(controllers)
        self.tabs.setCurrentIndex(self.preferences.tab)
        self._handle_tab_change()

    @property
    def current_tab(self) -> Tab:
        """The visible tab."""
        return Tab(self.tabs.currentIndex())

    def show_tab(self, tab: Tab) -> None:
        """Switch to `tab`."""
        self.tabs.setCurrentIndex(tab)

    def open_file(self, path: Path) -> None:
        """Open a file or directory in the tab that recognizes it."""
        self.file_dispatcher.open_files([path])

    def toggle_expanded_panel(self) -> None:
        """Expand the panel under the pointer, or else the focused or first one. If one is expanded, show all."""
        if not self.show_all_panels():
            cards = [*map(find_parent_card, get_target_widgets(self)), *self.findChildren(Card)]
            if card := next((card for card in cards if card and card.isVisible()), None):
                card.set_expanded(True)

    def show_all_panels(self) -> bool:
        """Restore the layout, and return whether a panel was expanded."""
        expanded_cards = [card for card in self.findChildren(Card) if card.is_expanded]
        for card in expanded_cards:
            card.set_expanded(False)
        return bool(expanded_cards)

    def toggle_full_screen(self) -> None:
        """Enter or leave full-screen mode."""
        self.setWindowState(self.windowState() ^ Qt.WindowState.WindowFullScreen)

    @override
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(self.file_dispatcher.find_drop_handler(event.mimeData()) is not None)

    @override
    def dropEvent(self, event: QDropEvent) -> None:
        if drop_handler := self.file_dispatcher.find_drop_handler(event.mimeData()):
            event.acceptProposedAction()
            drop_handler()

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Esc undoes one thing at a time. It never stops a file from being written."""
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif self.show_all_panels():
            return
        elif self.activity_indicator.isVisible() and not self.jobs.pending_writes:
            self.activity_indicator.cancel_job()
        elif self.message_overlay.isVisible():
            self.message_overlay.dismiss_message()
        elif self.isFullScreen():
            self.toggle_full_screen()

    @override
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        widget = self.childAt(event.pos())
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.export_controller.add_export_actions(menu, widget)
        if card := find_parent_card(widget):
            menu.addSeparator()
            add_menu_action(menu, "Show &all panels" if card.is_expanded else "E&xpand panel", card.toggle_expanded)
        if menu.isEmpty():
            menu.deleteLater()
        else:
            menu.popup(event.globalPos())

    @override
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            for controller in self.document_controllers:
                controller.handle_window_activated()
        super().changeEvent(event)

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.close_handler.confirm_close():
            event.ignore()
            return
        self.preferences.store_window_state(self.saveGeometry(), self.current_tab)
        self.hide()
        self.jobs.shut_down()
        super().closeEvent(event)

    def _create_window_actions(self) -> Controller[None]:
        keys = QKeySequence.StandardKey
        controller = Controller(self.jobs, None)
        add_action = controller.add_action
        add_action(MenuSection.FILE_QUIT, "&Quit", self.close, "Ctrl+Q", keys.Quit)
        for tab, title in TAB_TITLES.items():
            add_action(MenuSection.VIEW_TABS, title, partial(self.show_tab, tab), f"Ctrl+{tab + 1}")
        # Ctrl+M is Minimize on macOS.
        add_action(MenuSection.VIEW_LAYOUT, "E&xpand panel", self.toggle_expanded_panel, "Ctrl+M", "Ctrl+Shift+M")
        add_action(MenuSection.VIEW_LAYOUT, "&Full screen", self.toggle_full_screen, "F11", keys.FullScreen)
        add_action(MenuSection.HELP_TOPICS, "&Help and shortcuts", self._show_help, "F1", keys.HelpContents)
        add_action(MenuSection.HELP_TOPICS, "&About nbgui", lambda: show_about(self))
        return controller

    def _create_layout(self) -> None:
        self.setWindowTitle("nbgui")
        self.setWindowIcon(QIcon(str(get_resource_path("icon.png"))))
        self.setAcceptDrops(True)
        self.setMenuBar(self.menu_bar)
        self.tabs.setObjectName("tabs")
        self.tabs.setDocumentMode(True)
        self.tabs.tabBar().setAccessibleName("Tabs")
        for title, page in zip(TAB_TITLES.values(), (self.draw_tab, self.model_tab, self.table_tab), strict=True):
            page_layout = create_column((page, 1))
            page_layout.setContentsMargins(SPACING, 6, SPACING, SPACING)
            self._page_layouts.append(page_layout)
            self.tabs.addTab(wrap_layout(page_layout), title)
        corner_layout = create_row(None, self.activity_indicator, self._model_row, self.lesson_bar.toggle_button)
        corner_layout.setContentsMargins(0, 2, SPACING, 0)
        self.tabs.setCornerWidget(wrap_layout(corner_layout))
        self.setCentralWidget(self.tabs)
        if not self.restoreGeometry(self.preferences.geometry):
            self.resize((self.screen().availableSize() - TITLE_BAR_SIZE).boundedTo(DEFAULT_SIZE))

    def _connect_controllers(self, controllers: Sequence[Controller[Any]]) -> None:
        for controller in controllers:
            controller.message_posted.connect(partial(self.message_overlay.show_message, sender=controller))
            controller.tab_requested.connect(self.show_tab)
            self.message_overlay.show_message(controller.last_error, controller)  # from its constructor
        self.file_dispatcher.about_to_open.connect(self._prepare_for_file)
        self.lesson_controller.state_changed.connect(self.show_all_panels)
        self.preferences.appearance_changed.connect(self._apply_stylesheets)
        self.tabs.currentChanged.connect(self._handle_tab_change)

    def _create_lessons(self) -> Sequence[Lesson]:
        return create_lessons(LessonContext(self.draw_controller, self.draw_tab, self.model_tab, self.table_controller))

    def _get_model_name(self) -> str:
        return (self.table_controller if self.current_tab is Tab.TABLE else self.model_controller).get_model_name()

    def _get_canvas_images(self) -> list[Array]:
        return [symbol.prediction.image for symbol in self.draw_controller.state.symbols]

    def _show_help(self) -> None:
        show_help(self, self.menu_bar, TAB_TITLES)

    def _prepare_for_file(self) -> None:
        """End any lesson, because leaving it later would replace the file that the user is opening."""
        self.lesson_controller.exit_lesson()
        self.show_all_panels()
        self.message_overlay.dismiss_message()

    def _handle_tab_change(self) -> None:
        tab = self.current_tab
        self.menu_bar.set_tab(tab)
        self._model_row.setVisible(tab != Tab.TABLE)
        self._page_layouts[tab].insertWidget(0, self.lesson_bar)
        self._apply_stylesheets()

    def _apply_stylesheets(self) -> None:
        frame_widgets = (self.tabs.tabBar(), self.tabs.cornerWidget(), self.message_overlay)
        # An empty tab is styled in advance, so that its content need not be restyled as soon as it is created.
        empty_pages = [tab.parentWidget() for tab in (self.model_tab, self.table_tab) if not tab.has_content]
        pages = (self.tabs.currentWidget(), *filter(None, empty_pages))
        for widget in (*frame_widgets, *pages, *self.findChildren(QDialog)):
            apply_stylesheet(widget)
        self.message_overlay.update_placement()


class CloseHandler(QObject):
    """Asks before closing `window` would lose unsaved work or a file that is being written."""

    def __init__(self, window: QMainWindow, jobs: JobRunner, controllers: Sequence[Controller[Any]]) -> None:
        super().__init__(window)
        self._window = window
        self._jobs = jobs
        self._controllers = controllers
        self._is_confirmed = False
        self._is_waiting_for_writes = False
        jobs.jobs_changed.connect(self._close_if_written)
        jobs.write_failed.connect(self._stop_waiting)

    def confirm_close(self) -> bool:
        """Return whether the window may close now. If not, ask a question whose response may close it later."""
        if self._is_confirmed:
            return True
        pending_writes = self._jobs.pending_writes
        unsaved_work = [item for controller in self._controllers for item in controller.get_unsaved_work()]
        if not pending_writes and not unsaved_work:
            return True
        if any(message_box.isVisible() for message_box in self._window.findChildren(QMessageBox)):
            return False
        self._stop_waiting()
        if pending_writes:
            lines = [f"{path.name} is still being written." for path in pending_writes]
            lines += [f"{item.description} is not saved." for item in unsaved_work]
            actions = {"Finish, then quit": self._wait_for_writes, "Quit now": self.force_close}
            ask_question(self._window, "\n".join(lines), actions)
        else:
            # Work may change while a save is running, so the window checks again before it closes.
            confirm_discard(
                self._window, unsaved_work, self._wait_for_writes, ("Quit without saving", self.force_close)
            )
        return False

    def force_close(self) -> None:
        """Close the window without asking."""
        self._is_confirmed = True
        self._window.close()

    def _wait_for_writes(self) -> None:
        self._is_waiting_for_writes = True
        self._close_if_written()

    def _stop_waiting(self) -> None:
        self._is_waiting_for_writes = False

    def _close_if_written(self) -> None:
        if self._is_waiting_for_writes and not self._jobs.pending_writes:
            self._stop_waiting()
            self._window.close()
