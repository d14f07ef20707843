"""Mouse input and readings for charts and table views, in data coordinates."""

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_BUTTON = Qt.MouseButton.NoButton


def send_chart_event(chart, event_type, position, button, held_buttons):
    event = QMouseEvent(event_type, position, position, button, held_buttons, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(chart.viewport(), event)


def hover_value(chart, x, y):
    """Point at a position, and return the readout."""
    send_chart_event(chart, QEvent.Type.MouseMove, chart.map_to_widget(x, y), NO_BUTTON, NO_BUTTON)
    return chart.readout


def drag_values(chart, *points):
    positions = [chart.map_to_widget(x, y) for x, y in points]
    send_chart_event(chart, QEvent.Type.MouseButtonPress, positions[0], LEFT_BUTTON, LEFT_BUTTON)
    for position in positions[1:]:
        send_chart_event(chart, QEvent.Type.MouseMove, position, NO_BUTTON, LEFT_BUTTON)
    send_chart_event(chart, QEvent.Type.MouseButtonRelease, positions[-1], LEFT_BUTTON, NO_BUTTON)


def click_value(chart, x, y):
    drag_values(chart, (x, y))


def get_color_at(chart, x, y):
    return chart.grab().toImage().pixelColor(chart.map_to_widget(x, y).toPoint())


def get_tick_texts(axis_item):
    return [text for _, text in axis_item.tick_labels]


def get_table_cells(table, max_row_count=1000):
    grid = table.get_cell_grid()
    columns = range(len(grid.header))
    return [[grid.get_cell(row, column) for column in columns] for row in range(min(grid.row_count, max_row_count))]


def click_table_cell(table, row, column=0, modifiers=Qt.KeyboardModifier.NoModifier):
    index = table.model().index(row, column)
    table.scrollTo(index)
    QTest.mouseClick(table.viewport(), LEFT_BUTTON, modifiers, table.visualRect(index).center())


def click_table_header(table, title):
    header = table.horizontalHeader()
    column = [text.rstrip(" ▲▼") for text in table.get_cell_grid().header].index(title)
    table.scrollTo(table.model().index(0, column))
    position = QPointF(header.sectionViewportPosition(column) + header.sectionSize(column) / 2, 5)
    QTest.mouseClick(header.viewport(), LEFT_BUTTON, pos=position.toPoint())
