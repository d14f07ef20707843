"""Axis charts: layout, hover values, navigation, markers and export."""

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QColor, QMouseEvent, QShortcut, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from nbgui.ui.export import render_figure_file, render_image
from nbgui.ui.plots.axes import AxisScale, list_round_values
from nbgui.ui.plots.charts import Axis, Bars, Chart, Curve, Points, create_percent_axis
from nbgui.ui.plots.matrices import ConfusionMatrixChart
from nbgui.ui.theme import DARK_COLORS, apply_theme, get_class_color
from tests.support.charts import click_value, drag_values, get_color_at, get_table_cells, get_tick_texts, hover_value

pytestmark = pytest.mark.usefixtures("app")


def show_chart(chart):
    chart.resize(500, 300)
    chart.show()
    return chart


@pytest.fixture
def chart():
    chart = show_chart(Chart("Curve"))
    curves = [
        Curve("test", [0, 0.1, 1, 10], [0.8, np.nan, 0.9, 0.7], has_markers=True),
        Curve("train", [1, 10], [1, 0.95]),
    ]
    chart.set_data(curves, Axis("α", is_log=True), create_percent_axis("accuracy", limits=None))
    yield chart
    chart.deleteLater()


def test_log_axis_gives_zero_a_tick(chart):
    assert get_tick_texts(chart.x_axis_item) == ["0", "0.1", "1", "10"]
    assert "80%" in get_tick_texts(chart.y_axis_item)


def test_points_are_drawn_at_their_values(chart):
    assert get_color_at(chart, 1, 0.9).rgb() == get_class_color(0).rgb()
    assert chart.map_to_values(chart.map_to_widget(10, 0.7)) == pytest.approx((10, 0.7))
    assert chart.map_to_widget(1, 0.9).y() < chart.map_to_widget(10, 0.7).y()


def test_hover_and_click_find_the_nearest_point(chart):
    clicks = []
    chart.point_clicked.connect(lambda *indices: clicks.append(indices))
    assert hover_value(chart, 1.1, 0.89) == "test: α 1, accuracy 90%"
    click_value(chart, 9, 0.96)
    assert clicks == [(1, 1)]


def test_keyboard_steps_through_points(chart):
    clicks = []
    chart.point_clicked.connect(lambda *indices: clicks.append(indices))
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Down, Qt.Key.Key_Right, Qt.Key.Key_Return):
        QTest.keyClick(chart, key)
    assert (chart.readout, clicks) == ("train: α 10, accuracy 95%", [(1, 1)])


def test_zoom_pan_and_reset(chart):
    position = chart.map_to_widget(1, 0.9)
    default_width = chart.view_box.viewRect().width()
    no_modifier = Qt.KeyboardModifier.NoModifier
    wheel_arguments = QPoint(), QPoint(0, 240), Qt.MouseButton.NoButton, no_modifier, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(chart.viewport(), QWheelEvent(position, position, *wheel_arguments, False))
    assert chart.view_box.viewRect().width() == pytest.approx(0.64 * default_width)
    assert chart.map_to_values(position) == pytest.approx((1, 0.9))
    target = chart.map_to_widget(2, 0.85)
    drag_values(chart, (1, 0.9), (2, 0.85))
    assert chart.map_to_values(target) == pytest.approx((1, 0.9))
    buttons = Qt.MouseButton.LeftButton, Qt.MouseButton.LeftButton, no_modifier
    QApplication.sendEvent(chart.viewport(), QMouseEvent(QEvent.Type.MouseButtonDblClick, target, target, *buttons))
    assert chart.map_to_values(position) == pytest.approx((1, 0.9))
    assert chart.view_box.viewRect().width() == pytest.approx(default_width)


def test_drag_moves_the_ring_or_selects_a_rectangle():
    chart = show_chart(Chart("Scatter"))
    chart.is_marker_draggable = True
    chart.is_selectable = True
    chart.set_data([Points("a", [0, 10], [0, 10])], Axis("x"), Axis("y"))
    chart.set_marker(5, 5)
    chart.marker_dragged.connect(chart.set_marker)
    drag_values(chart, (5, 5), (7, 2))
    assert (chart.marker, chart.selection) == (pytest.approx((7, 2)), None)
    drag_values(chart, (3, 9), (1, 6))
    assert chart.selection.getCoords() == pytest.approx((1, 6, 3, 9))


def test_markup_in_labels_stays_text(tmp_path):
    chart = show_chart(Chart("<b>title</b>"))
    series = [Bars("<i>a</i>", [-0.4], [0.4], [2]), Bars("b", [0.6], [1.4], [1])]
    chart.set_data(series, Axis("<h1>x</h1>", categories=["<u>u</u>", "v"]), Axis("y"))
    assert hover_value(chart, 0, 1) == "<i>a</i>: <h1>x</h1> <u>u</u>, y 2"
    render_figure_file(chart, tmp_path / "chart.svg")()
    svg = (tmp_path / "chart.svg").read_text("utf-8")
    for text in ("&lt;b&gt;title", "&lt;i&gt;a", "&lt;h1&gt;x", "&lt;u&gt;u"):
        assert text in svg


def test_chart_follows_the_palette(chart):
    apply_theme("dark", 1)
    try:
        QApplication.processEvents()
        assert chart.grab().toImage().pixelColor(498, 298) == QColor(DARK_COLORS.card)
    finally:
        apply_theme("light", 1)


def test_cell_grid_omits_decorations():
    chart = Chart("Curve")
    chart.set_data([Curve("", [0, 1], [0, 1], is_decoration=True), Curve("a", [2], [3])], Axis("x"), Axis("y"))
    grid = chart.get_cell_grid()
    assert (grid.row_count, [grid.get_cell(0, column) for column in range(3)]) == (1, ["a", "2.0", "3.0"])


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("values", [[], [0], [5, 5], [1e-300, 1e300], [0.97, 0.99], [np.inf, 2, 3], [200, 60000]])
def test_axis_range_holds_its_values(values, is_log):
    scale = AxisScale(Axis("", is_log), np.array(values, float))
    low, high = scale.range
    assert low < high
    assert all(low <= position <= high for position in scale.to_positions([*filter(np.isfinite, values)]))


def test_round_values():
    assert list_round_values(0.3, 9.7, 5) == [2, 4, 6, 8]
    assert list_round_values(0.5, 7.5, 2) == [2, 4, 6]
    assert list_round_values(0, 2, 8, is_integer=True) == [0, 1, 2]


def test_confusion_matrix_is_shaded_by_row_and_selects_cells():
    matrix = show_chart(ConfusionMatrixChart())
    cells = []
    matrix.cell_selected.connect(lambda *cell: cells.append(cell))
    matrix.set_matrix(["a", "b"], np.array([[3, 1], [0, 100]]))
    red = matrix.compute_colors()[..., 0].astype(float)
    assert ((red - red[1, 0]) / (red[1, 1] - red[1, 0])) ** 2 == pytest.approx(
        np.array([[0.75, 0.25], [0, 1]]), abs=0.01
    )
    assert get_color_at(matrix, 0.7, -0.3).lightness() < get_color_at(matrix, 0.3, 0.7).lightness()
    assert hover_value(matrix, 1, 0) == "true a, predicted b: 1"
    click_value(matrix, 1, 0)
    QTest.keyClick(matrix, Qt.Key.Key_Down)
    QTest.keyClick(matrix, Qt.Key.Key_Return)
    assert cells == [(0, 1), (1, 1)]
    assert matrix.map_to_widget(0, 0).y() < matrix.map_to_widget(0, 1).y()


def test_matrix_exports_without_its_selection():
    matrix = show_chart(ConfusionMatrixChart())
    matrix.set_matrix(["a", "b"], np.array([[3, 1], [0, 100]]))
    unselected_image = render_image(matrix)
    matrix.select_cell(0, 1)
    assert render_image(matrix) == unselected_image
    assert list(matrix.get_cell_grid().header) == ["true \\ predicted", "a", "b"]
    assert get_table_cells(matrix) == [["a", "3", "1"], ["b", "0", "100"]]


def test_reset_key_does_not_reach_a_shortcut(chart):
    triggers = []
    QShortcut("0", chart, lambda: triggers.append("0"))
    chart.activateWindow()
    QTest.qWaitForWindowActive(chart)
    QTest.keyClick(chart, Qt.Key.Key_Plus)
    QTest.keyClick(chart, Qt.Key.Key_0)
    assert (chart.is_zoomed, triggers) == (False, [])
    QTest.keyClick(chart, Qt.Key.Key_0)
    assert triggers == ["0"]
