"""Low-level input events and waits, on which the page objects are built."""

import time

import numpy as np
from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QAction, QDropEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu, QMessageBox, QPushButton, QTabWidget, QWidget

from tests.support.samples import DIGIT_STROKES

LEFT = Qt.MouseButton.LeftButton
RIGHT = Qt.MouseButton.RightButton
NONE = Qt.MouseButton.NoButton
PLAIN = Qt.KeyboardModifier.NoModifier
CTRL = Qt.KeyboardModifier.ControlModifier
TIMEOUT_SECONDS = 300


def run_event_loop(milliseconds=1):
    """Process events for `milliseconds`. Unlike QTest.qWait, this lets other threads run."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"{condition} was still false after {TIMEOUT_SECONDS} seconds"
        run_event_loop(5)


def wait_for_jobs(window):
    """Return once no job is running, including any that a delivered result or a zero timer has started."""
    run_event_loop()
    while True:
        wait_until(lambda: not window.jobs.running_jobs)
        run_event_loop()
        if not window.jobs.running_jobs:
            return


def close_window(window):
    window.close_handler.force_close()
    assert not window.jobs.has_active_tasks
    delete_widget(window)


def delete_widget(widget):
    widget.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def send_mouse_event(widget, event_type, point, button=LEFT):
    changed_button = NONE if event_type == QEvent.Type.MouseMove else button
    held_buttons = NONE if event_type == QEvent.Type.MouseButtonRelease else button
    point = QPointF(point)
    event = QMouseEvent(event_type, point, widget.mapToGlobal(point), changed_button, held_buttons, PLAIN)
    QApplication.sendEvent(widget, event)


def drag_mouse(widget, points, button=LEFT, *, release=True):
    """Drag through `points`, which are fractions of the widget's size."""
    points = [QPointF(x * widget.width(), y * widget.height()) for x, y in points]
    send_mouse_event(widget, QEvent.Type.MouseButtonPress, points[0], button)
    for point in points[1:]:
        send_mouse_event(widget, QEvent.Type.MouseMove, point, button)
    if release:
        send_mouse_event(widget, QEvent.Type.MouseButtonRelease, points[-1], button)


def draw_digit(window, digit, size=0.66, left=0.17, top=0.17):
    for stroke in DIGIT_STROKES[digit]:
        drag_mouse(window.findChild(QWidget, "canvas"), np.array(stroke) * size + (left, top))


def click_point(widget, point):
    QTest.mouseClick(widget, LEFT, pos=QPointF(point).toPoint())


def click_button(parent, title):
    (button,) = [button for button in parent.findChildren(QPushButton) if button.text() == title and button.isVisible()]
    QTest.mouseClick(button, LEFT)


def list_menu_actions(menu):
    """Return the actions that a user could trigger now, in a menu or menu bar and its submenus."""
    if isinstance(menu, QMenu):
        menu.aboutToShow.emit()
    actions = []
    for action in menu.actions():
        if action.isVisible() and action.isEnabled() and action.text():
            actions += list_menu_actions(action.menu()) if action.menu() else [action]
    return actions


def trigger_action(window, title):
    """Trigger the first menu action whose title starts with `title`, or else any other such action."""
    actions = [*list_menu_actions(window.menuBar()), *filter(QAction.isVisible, window.findChildren(QAction))]
    matches = [action for action in actions if action.text().replace("&", "").startswith(title)]
    assert matches, f"no visible action starts with {title!r}"
    assert matches[0].isEnabled(), title
    matches[0].trigger()
    wait_for_jobs(window)


def type_text(editor, text):
    editor.selectAll()
    QTest.keyClick(editor, Qt.Key.Key_Delete)
    QTest.keyClicks(editor, text)


def drop_file(window, *paths):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    window.dropEvent(QDropEvent(QPoint(9, 9), Qt.DropAction.CopyAction, mime_data, LEFT, PLAIN))
    wait_for_jobs(window)


def get_grid_cells(widget):
    grid = widget.get_cell_grid()
    column_indices = range(len(grid.header))
    return [[grid.get_cell(row_index, index) for index in column_indices] for row_index in range(grid.row_count)]


def visit_pages(window, parent=None, name=""):
    """Show every page of every tab, recursively, and yield each one's name."""
    parent = parent or window
    candidates = [parent, *parent.findChildren(QTabWidget)]
    tab_widgets = [widget for widget in candidates if isinstance(widget, QTabWidget) and widget.isVisible()]
    if not tab_widgets:
        yield name
    for tab_widget in tab_widgets:
        if any(other is not tab_widget and other.isAncestorOf(tab_widget) for other in tab_widgets):
            continue
        for index in filter(tab_widget.isTabVisible, range(tab_widget.count())):
            tab_widget.setCurrentIndex(index)
            wait_for_jobs(window)
            yield from visit_pages(window, tab_widget.currentWidget(), f"{name} {tab_widget.tabText(index)}".strip())


def get_question_text(window):
    return "".join(message_box.text() for message_box in window.findChildren(QMessageBox) if message_box.isVisible())
