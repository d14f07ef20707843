import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QAction, QColor, QInputDevice, QPointingDevice, QTabletEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QLabel, QWidget

from nbgui.ui.controller import Tab
from nbgui.ui.digits.canvas import Canvas
from nbgui.ui.digits.draw_controller import PLACEHOLDER_INDEX
from nbgui.ui.digits.draw_state import MAX_STROKE_POINT_COUNT, CanvasContent, Pen, Recognizer
from nbgui.ui.theme import get_colors
from tests.support.draw_page import make_oval
from tests.support.driving import LEFT, PLAIN, RIGHT, click_point, run_event_loop, send_mouse_event, wait_until
from tests.support.samples import DIGIT_STROKES, load_mnist_test, write_idx_directory

SHIFT = Qt.KeyboardModifier.ShiftModifier


def move_pen(draw_page, x, y, event_type=QEvent.Type.MouseMove):
    send_mouse_event(draw_page.canvas, event_type, QPointF(x, y) * draw_page.canvas.width())


def test_fixed_object_names(window):
    canvas = window.findChild(QWidget, "canvas")
    picker = window.findChild(QComboBox, "digit-model")
    assert canvas.width() == canvas.height() > 350
    assert [picker.itemText(index).split(":")[0] for index in range(3)] == ["Textbook", "Styles", "Edges"]
    window.findChild(QAction, "clear").trigger()
    assert window.findChild(QLabel, "prediction").text() == ""


@pytest.mark.slow
def test_prediction_is_current_on_release(draw_page):
    for digit in DIGIT_STROKES:
        draw_page.controller.clear_canvas()
        draw_page.draw_digit(digit)
        assert draw_page.prediction_text == digit


def test_first_stroke_replaces_initial_test_image(draw_page):
    test_set = load_mnist_test()
    assert (draw_page.state.prediction.image == test_set.pixels[PLACEHOLDER_INDEX]).all()
    assert draw_page.prediction_text == str(test_set.labels[PLACEHOLDER_INDEX])
    assert not draw_page.controller.undo_action.isEnabled()
    draw_page.draw_digit("1")
    assert (draw_page.prediction_text, len(draw_page.strokes)) == ("1", len(DIGIT_STROKES["1"]))
    draw_page.press_key("s")
    draw_page.draw_stroke([(0.02, 0.02), (0.1, 0.02)])
    assert len(draw_page.strokes) == 2


def test_prediction_follows_stroke_in_progress(draw_page):
    draw_page.draw_stroke([(0.2, 0.2), (0.8, 0.2)], release=False)
    wait_until(lambda: draw_page.state.content is draw_page.controller.content)
    move_pen(draw_page, 0.4, 0.9)
    wait_until(lambda: draw_page.heatmaps.marked == {7: 7})
    assert (draw_page.prediction_text, draw_page.controller.is_drawing) == ("7", True)


def test_stroke_ends_at_canvas_border(draw_page):
    draw_page.draw_stroke([(0.5, 0.2), (0.5, 1.4), (3, 1.5)])
    assert draw_page.strokes[0].points == pytest.approx(np.array([[14, 5.6], [14, 28]]), abs=0.01)


@pytest.mark.slow
def test_eraser_undo_and_redo(draw_page):
    draw_page.draw_digit("7")
    draw_page.draw_stroke([(0.2, 0.17), (0.62, 0.17)], RIGHT)
    texts = [draw_page.prediction_text]
    draw_page.undo()
    texts.append(draw_page.prediction_text)
    draw_page.redo()
    texts.append(draw_page.prediction_text)
    draw_page.press_key("e")
    draw_page.draw_stroke([(x / 20, y) for x in range(20) for y in (0, 1)])
    assert [*texts, draw_page.prediction_text] == ["1", "7", "1", ""]


def test_stylus_eraser_end_erases(draw_page):
    def drag_stylus(pointer_type):
        device = QPointingDevice(
            "stylus", 1, QInputDevice.DeviceType.Stylus, pointer_type, QInputDevice.Capability.Position, 1, 1
        )
        for event_type in (QEvent.Type.TabletPress, QEvent.Type.TabletRelease):
            event = QTabletEvent(event_type, device, QPointF(), QPointF(), 1, 0, 0, 0, 0, 0, PLAIN, LEFT, LEFT)
            QApplication.sendEvent(draw_page.canvas, event)
            assert not event.isAccepted()
            if event_type == QEvent.Type.TabletPress:
                draw_page.draw_stroke([(0.5, 0.2), (0.5, 0.8)])
        return len(draw_page.strokes)

    pointer_types = QPointingDevice.PointerType
    assert [drag_stylus(pointer_types.Pen), drag_stylus(pointer_types.Eraser)] == [1, 0]
    draw_page.draw_stroke([(0.5, 0.2), (0.5, 0.8)])
    assert len(draw_page.strokes) == 1


def test_erasing_nothing_adds_no_undo_step(draw_page):
    draw_page.draw_stroke([(0.5, 0.2), (0.5, 0.8)])
    draw_page.draw_stroke([(0.02, 0.02), (0.02, 0.3)], RIGHT)
    draw_page.undo()
    assert draw_page.controller.content.is_placeholder


def test_canvas_shortcuts_are_inactive_on_other_tabs(draw_page, window_page):
    content = draw_page.controller.content
    window_page.window.show_tab(Tab.MODEL)
    QTest.keyClick(window_page.window, "c")
    assert draw_page.controller.content is content


def test_mouse_moves_are_uncompressed_while_canvas_is_visible(window_page):
    attribute = Qt.ApplicationAttribute.AA_CompressHighFrequencyEvents
    window_page.window.show_tab(Tab.MODEL)
    QApplication.setAttribute(attribute, True)
    window_page.window.show_tab(Tab.DRAW)
    assert not QApplication.testAttribute(attribute)


@pytest.mark.slow
def test_stroke_keeps_every_point_while_recognition_blocks(draw_page, monkeypatch):
    started = threading.Event()
    released = threading.Event()
    recognize_content = Recognizer.recognize_content

    def block_worker(*arguments):
        if threading.current_thread() is not threading.main_thread():
            started.set()
            released.wait(30)
        return recognize_content(*arguments)

    draw_page.controller.clear_canvas()
    monkeypatch.setattr(Recognizer, "recognize_content", block_worker)
    points = make_oval()
    draw_page.draw_stroke(points[:10], release=False)
    wait_until(started.is_set)
    for point in points[10:]:
        move_pen(draw_page, *point)
        run_event_loop()
    assert draw_page.strokes[0].points == pytest.approx(points * 28)
    assert draw_page.prediction_text == ""
    move_pen(draw_page, *points[-1], QEvent.Type.MouseButtonRelease)
    assert draw_page.prediction_text == "0"
    released.set()
    wait_until(lambda: not draw_page.window.jobs.has_active_tasks)
    run_event_loop()
    assert draw_page.prediction_text == "0"


def test_ink_is_painted_before_it_is_recognized(draw_page, monkeypatch):
    draw_page.draw_stroke([(0.2, 0.2), (0.8, 0.2)], release=False)
    monkeypatch.setattr(draw_page.controller, "set_state", lambda state: None)
    run_event_loop()
    dirty_rects = []
    monkeypatch.setattr(Canvas, "paint_plot", lambda canvas, painter, dirty: dirty_rects.append(dirty))
    move_pen(draw_page, 0.7, 0.5)
    run_event_loop(5)
    assert any(rect.contains(QPointF(0.7, 0.5) * draw_page.canvas.width()) for rect in dirty_rects)


def test_long_stroke_continues_without_gap():
    pen = Pen(CanvasContent())
    points = make_oval(MAX_STROKE_POINT_COUNT + 5) * 28
    first, second = [pen.move_to(tuple(point)) for point in points][-1].strokes
    assert np.vstack([first.points, second.points[1:]]) == pytest.approx(points)


def test_stroke_keeps_moves_within_click_tolerance(draw_page):
    points = [(0.5, 0.2), (0.501, 0.2), (0.502, 0.202), (0.5, 0.9)]
    draw_page.draw_stroke(points)
    assert draw_page.strokes[0].points == pytest.approx(np.array(points) * 28)


def test_click_on_digit_inspects_and_shift_click_draws(draw_page):
    draw_page.draw_digit("7")
    strokes = draw_page.strokes
    draw_page.draw_stroke([(0.5, 0.5), (0.502, 0.5)])
    assert (draw_page.strokes, draw_page.current_page) == (strokes, "Calculation")
    draw_page.click_cell(1, 1, SHIFT)
    assert len(draw_page.strokes) == len(strokes) + 1


@pytest.mark.slow
def test_each_digit_of_number_is_selectable(draw_page, window_page):
    assert draw_page.canvas.get_symbol_rects() == []
    draw_page.draw_number("2027")
    assert (draw_page.prediction_text, len(draw_page.canvas.get_symbol_rects())) == ("2027", 4)
    assert draw_page.notes_text == "Character 4 of 4"
    draw_page.click_symbol(1)
    assert (draw_page.posterior_bars.top_class, draw_page.heatmaps.marked) == (0, {0: 0})
    assert (draw_page.prediction_text, draw_page.current_page) == ("2027", "Explanation")
    expected_map = draw_page.state.symbols[1].prediction.compute_evidence().pixel_map
    assert draw_page.evidence_map.values == pytest.approx(expected_map)
    click_point(draw_page.prediction_label, draw_page.prediction_label.get_character_rects()[3].center())
    assert draw_page.posterior_bars.top_class == 7
    window_page.trigger_action("Next digit")
    assert draw_page.notes_text.startswith("Character 1 of 4")


@pytest.mark.parametrize("text", ["7", "27"])
def test_canvas_fills_binarized_cells_of_each_digit(draw_page, text):
    draw_page.draw_number(text)
    image = draw_page.canvas.grab().toImage()
    background = QColor(get_colors().inset)
    for symbol in draw_page.state.symbols:
        mask = (symbol.prediction.image if len(text) > 1 else draw_page.controller.content.pixels) >= 0.5
        matrix = np.linalg.inv(symbol.normalization_matrix) if len(text) > 1 else np.eye(3)
        centers = (np.argwhere(mask)[:, ::-1] + 0.5) @ matrix[:2, :2].T + matrix[:2, 2]
        colors = [image.pixelColor(draw_page.map_cell(x, y).toPoint()) for x, y in centers]
        assert all(color.lightness() < background.lightness() - 20 for color in colors)
        assert np.mean([color.blue() > color.red() + 40 for color in colors]) > 0.4


@pytest.mark.slow
def test_disabling_normalization_scores_bare_canvas(draw_page):
    draw_page.select_model("Textbook")
    draw_page.draw_number("27")
    assert draw_page.prediction_text == "27"
    draw_page.show_page("Calculation")
    draw_page.set_value("Scale and center the drawing", False)
    assert len(draw_page.prediction_text) == 1
    assert (draw_page.state.prediction.image == draw_page.controller.content.pixels).all()


@pytest.mark.slow
def test_initial_test_image_follows_data_set(draw_page, tmp_path):
    write_idx_directory(tmp_path / "other")
    draw_page.controller.models.use_directory(tmp_path / "other")
    draw_page.wait_for_jobs()
    test_set = draw_page.state.experiment.dataset.load_test()
    expected = test_set.binarize_pixels(128)[PLACEHOLDER_INDEX % len(test_set.labels)]
    assert np.array_equal(draw_page.controller.content.image, expected)
