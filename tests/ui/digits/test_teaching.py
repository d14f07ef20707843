import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from nbgui.digits.collections.repository import CollectionRepository
from nbgui.ui.controller import Tab
from nbgui.ui.digits.teach_bar import assign_class_keys
from tests.support.draw_page import make_oval
from tests.support.driving import click_button
from tests.support.symbols import make_collection

PLUS = [[(0.2, 0.5), (0.8, 0.5)], [(0.5, 0.2), (0.5, 0.8)]]


def teach_strokes(draw_page, name, strokes):
    draw_page.add_class(name)
    for stroke in strokes:
        draw_page.draw_stroke(stroke)
    draw_page.add_class(name)


def paint_every_page(draw_page):
    for title in ("Explanation", "Calculation", "Drawings"):
        draw_page.show_page(title)
        draw_page.root.grab()


def count_stored_corrections():
    return len(CollectionRepository(pytest.fail).load_taught_digits().labels)


@pytest.mark.slow
def test_undo_reverts_teaching_before_stroke(draw_page):
    draw_page.controller.clear_canvas()
    draw_page.draw_digit("7")
    draw_page.press_key("1")
    assert (draw_page.prediction_text, "Taught as 1" in draw_page.notes_text) == ("1", True)
    results = []
    for step in (draw_page.undo, draw_page.undo, draw_page.redo, draw_page.redo):
        step()
        results.append((draw_page.prediction_text, count_stored_corrections()))
    assert results == [("7", 0), ("", 0), ("7", 0), ("1", 1)]


@pytest.mark.parametrize("draws_again", [False, True])
def test_correction_is_confirmed_with_undo_button(draw_page, window_page, draws_again):
    draw_page.draw_digit("7")
    draw_page.press_key("1")
    assert window_page.message_text == "Taught this drawing as “1”."
    if draws_again:
        draw_page.controller.clear_canvas()
        draw_page.draw_digit("2")
    click_button(draw_page.window.message_overlay, "Undo")
    draw_page.wait_for_jobs()
    assert (draw_page.prediction_text, count_stored_corrections()) == ("2" if draws_again else "7", 0)
    assert window_page.message_text == ""


@pytest.mark.slow
def test_only_selected_digit_of_number_is_taught(draw_page):
    draw_page.draw_number("72")
    draw_page.click_symbol(0)
    draw_page.press_key("1")
    assert (draw_page.prediction_text, draw_page.state.selected_index) == ("12", 0)


@pytest.mark.slow
def test_model_tab_undoes_teaching_but_not_strokes(draw_page, window_page):
    draw_page.draw_digit("7")
    draw_page.press_key("1")
    strokes = draw_page.strokes
    window_page.window.show_tab(Tab.MODEL)
    for _ in range(2):
        QTest.keySequence(window_page.window, "Ctrl+Z")
    window_page.window.jobs.shut_down()  # finishes the write, and cancels the tab's evaluation
    assert (count_stored_corrections(), draw_page.strokes) == (0, strokes)


def test_several_class_names_are_typed_in_a_row(draw_page):
    draw_page.press_key("n", Qt.KeyboardModifier.ControlModifier)
    assert (draw_page.current_page, draw_page.strokes) == ("Drawings", ())
    for name in ("circle", "triangle", "star"):
        for key in (*name, Qt.Key.Key_Return):
            QTest.keyClick(draw_page.window.focusWidget(), key)
    assert draw_page.get_teach_titles() == ["1  circle", "2  triangle", "3  star"]
    assert draw_page.controller.pen_action.isChecked()
    draw_page.draw_shape("ring")
    draw_page.press_key("1")
    draw_page.draw_shape("peak")
    draw_page.press_key("2")
    draw_page.draw_shape("ring", 1)
    assert draw_page.prediction_text == "circle"
    assert draw_page.collections.state.collection.class_counts == {"circle": 1, "triangle": 1}


@pytest.mark.slow
def test_name_typed_without_enter_becomes_class(draw_page, window_page):
    window_page.trigger_action("New collection")
    QTest.keyClicks(draw_page.window.focusWidget(), "ring")
    draw_page.click_cell(14, 14)
    draw_page.press_key("1")
    assert draw_page.collections.state.collection.class_counts == {"ring": 1}


@pytest.mark.slow
def test_collection_works_with_zero_one_and_two_classes(draw_page, window_page):
    window_page.trigger_action("New collection")
    paint_every_page(draw_page)
    QTest.keyClick(draw_page.heatmaps, Qt.Key.Key_Return)
    assert (draw_page.current_page, draw_page.state.model) == ("Drawings", None)
    teach_strokes(draw_page, "圓", [make_oval()])
    assert (draw_page.prediction_text, draw_page.probability_text) == ("圓", "the only class")
    paint_every_page(draw_page)
    teach_strokes(draw_page, "<b>plus", PLUS)
    assert (draw_page.prediction_text, len(draw_page.strokes)) == ("<b>plus", 2)
    paint_every_page(draw_page)
    draw_page.show_section("dependence")
    assert [row[0] for row in draw_page.get_table_cells("Counts")] == ["圓", "<b>plus"]
    assert "of 1 training image of <b>plus" in draw_page.calculation.dependence.examples_label.text()
    ring, plus = draw_page.heatmaps.images
    assert ring[14, 14] < 0.3 < 0.7 < plus[14, 14]
    draw_page.click_button("Test image")
    assert draw_page.prediction_text == draw_page.controller.content.true_label


@pytest.mark.slow
def test_click_in_collection_draws_dot_and_shift_click_inspects(draw_page, window_page):
    window_page.trigger_action("New collection")
    teach_strokes(draw_page, "i", [[(0.5, 0.5), (0.5, 0.9)], [(0.5, 0.1)]])
    symbol = draw_page.state.symbol
    x, y = symbol.normalize_points(np.array([[14, 2.8]]))[0].astype(int)
    assert symbol.prediction.image[y, x] > 0.5
    draw_page.click_cell(14, 18, Qt.KeyboardModifier.ShiftModifier)
    assert (len(draw_page.strokes), draw_page.current_page) == (2, "Calculation")
    draw_page.click_cell(3, 3)
    assert len(draw_page.strokes) == 1


@pytest.mark.slow
def test_classes_without_buttons_keep_their_keys(draw_page):
    classes = ("R&D", *(f"character {index}" for index in range(40)))
    draw_page.collections.add_collection(make_collection([], classes=classes))
    titles = draw_page.get_teach_titles()
    assert (titles[:2], len(titles)) == (["1  R&&D", "2  chara…r 0"], 9)
    draw_page.draw_shape("ring")
    draw_page.press_key("q")
    assert draw_page.collections.state.custom.class_counts == {"character 9": 1}


def test_assign_class_keys():
    expected = {"1": "1", "a": "A", "A": "Shift+A", "c": "Shift+C", "star": "2", "ж": "3"}
    assert assign_class_keys(["star", "1", "a", "A", "c", "ж"]) == expected
    keys = assign_class_keys([f"class {index}" for index in range(200)])
    assert len(set(keys.values()) - set("PECS")) == len(keys) == 32
