"""The base class of the Table tab's panels, and the layout of its scrolling pages."""

from collections.abc import Callable, Sequence
from typing import Any, override

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QAbstractSpinBox, QBoxLayout, QComboBox, QLayout, QSizePolicy, QSlider, QWidget

from nbgui.ui.controller import Panel
from nbgui.ui.jobs import AsyncResult
from nbgui.ui.plots.figure import is_in_scrolling_page
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.state import TableState
from nbgui.ui.widgets import CollapsibleSection, create_column, create_scroll_area, wrap_layout


class _WheelGuard(QObject):
    """Leaves the wheel to a scrolling page, so that scrolling past a control cannot change the model."""

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Wheel or not isinstance(watched, QWidget) or not is_in_scrolling_page(watched):
            return False
        event.ignore()
        return True


class TablePanel(Panel[TableState | None]):
    """A panel that is created once a table is open, and whose background jobs run only while it is visible."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self.table_controller = controller
        self._wheel_guard = _WheelGuard(self)
        self._async_results: list[AsyncResult[Any]] = []

    @property
    def state(self) -> TableState:
        """The controller's current state."""
        return self.table_controller.table_state

    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        """Show `state`. `previous_state` is what was shown last, so that unchanged parts can be skipped."""
        raise NotImplementedError

    def guard_controls(self) -> None:
        """Keep the wheel from changing the panel's current controls while it is needed for scrolling."""
        for control_type in (QComboBox, QAbstractSpinBox, QSlider):
            for control in self.findChildren(control_type):
                control.installEventFilter(self._wheel_guard)

    def create_async_result[T](self, title: str, on_changed: Callable[[], object]) -> AsyncResult[T]:
        """Create a background result that is dropped, with any job for it, when the panel no longer shows it."""
        result = AsyncResult[T](self.table_controller.jobs, title)
        result.changed.connect(on_changed)
        self._async_results.append(result)
        return result

    @override
    def update_view(self, state: TableState | None, previous_state: TableState | None) -> None:
        assert state is not None
        self.show_state(state, previous_state)

    @override
    def release_data(self) -> None:
        for result in self._async_results:
            result.clear()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self.guard_controls()
        super().showEvent(event)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous() and any(result.is_pending for result in self._async_results):
            self.refresh_view()  # which releases the data of a hidden panel


def create_section_page(content: QLayout, sections: Sequence[CollapsibleSection]) -> QBoxLayout:
    """Lay out a scrolling page in which `content` takes the height that `sections` below it leave.

    A section scrolls into view when the user expands it.
    """
    layout = create_column((content, 1), *sections, spacing=6)
    layout.setContentsMargins(0, 0, 6, 0)
    scroll_area = create_scroll_area(wrap_layout(layout))
    scroll_area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    scroll_bar = scroll_area.verticalScrollBar()
    followed_sections: list[CollapsibleSection] = []  # kept in view while its content arrives, until the user scrolls

    def scroll_to_section() -> None:
        for section in followed_sections:
            if section.is_expanded:
                scroll_bar.setValue(section.y())

    def follow_section(section: CollapsibleSection) -> None:
        followed_sections[:] = [section]

    for section in sections:
        section.toggled.connect(lambda _, section=section: follow_section(section))
    scroll_bar.rangeChanged.connect(lambda: QTimer.singleShot(0, scroll_area, scroll_to_section))
    scroll_bar.actionTriggered.connect(lambda _: followed_sections.clear())
    return create_column(scroll_area)
