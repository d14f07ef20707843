import sys
from functools import partial

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QApplication,
    QComboBox,
    QLineEdit,
    QMainWindow,
    QPlainTextEdit,
    QWidget,
)

from nbgui.ui.controller import Controller, LazyWidget, MenuSection, Tab
from nbgui.ui.dialogs import report_exception
from nbgui.ui.menus import MenuBar
from nbgui.ui.widgets import Card, find_parent_card
from tests.support.driving import CTRL, draw_digit, get_grid_cells, list_menu_actions, run_event_loop, visit_pages


def list_visible_cards(window):
    return [card for card in window.findChildren(Card) if card.isVisible()]


@pytest.mark.slow
def test_every_page_fits_and_every_control_is_named_and_focusable(window):
    window.preferences.set_text_scale(1.3)
    for page_name in visit_pages(window):
        assert window.minimumSizeHint().width() <= 1280, page_name
        assert window.minimumSizeHint().height() <= 690, page_name
        for lazy_widget in filter(QWidget.isVisible, window.findChildren(LazyWidget)):
            assert lazy_widget.content.size() == lazy_widget.contentsRect().size()
        for widget in window.findChildren(QWidget):
            is_control = isinstance(widget, QAbstractButton | QAbstractSlider | QComboBox | QLineEdit)
            is_internal = widget.objectName().startswith(("qt_", "Scroll")) or widget.inherits("QScrollBar")
            if is_control and widget.isVisible() and not is_internal:
                assert widget.accessibleName(), (page_name, widget)
                assert widget.focusPolicy() & Qt.FocusPolicy.TabFocus, (page_name, widget)


@pytest.mark.slow
@pytest.mark.parametrize("tab", Tab)
def test_every_panel_expands_and_shortcuts_are_unique(window, window_page, tab):
    window_page.show_tab(tab)
    geometries = {card: card.geometry() for card in list_visible_cards(window)}
    for card in geometries:
        card.button.click()
        run_event_loop()
        assert list_visible_cards(window) == [card]
        assert card.width() > 0.95 * window.width()
        assert card.height() > 0.85 * window.height()
        assert not card.button.geometry().intersects(card.layout().contentsRect())
        window_page.press_key(Qt.Key.Key_Escape)
        assert {card: card.geometry() for card in list_visible_cards(window)} == geometries
    keys = [key.toString() for action in set(list_menu_actions(window.menuBar())) for key in action.shortcuts()]
    assert [key for key in keys if keys.count(key) > 1] == []


@pytest.mark.slow
def test_keys_expand_panel_scale_text_and_toggle_full_screen(window, window_page):
    canvas = window_page.find_widget("canvas")
    card_count = len(list_visible_cards(window))
    point_size = QApplication.font().pointSizeF()
    QCursor.setPos(canvas.mapToGlobal(canvas.rect().center()))
    window_page.press_key(Qt.Key.Key_M, CTRL)
    assert list_visible_cards(window) == [find_parent_card(canvas)]
    window_page.press_key(Qt.Key.Key_M, CTRL)
    assert len(list_visible_cards(window)) == card_count
    scales = []
    for key in (Qt.Key.Key_Plus, Qt.Key.Key_0, Qt.Key.Key_Minus, Qt.Key.Key_Minus, Qt.Key.Key_Minus):
        window_page.press_key(key, CTRL)
        scales.append(canvas.font().pointSizeF() / point_size)
    assert scales == pytest.approx([1.15, 1, 0.9, 0.8, 0.8])
    window_page.press_key(Qt.Key.Key_F11)
    assert window.isFullScreen()
    window_page.press_key(Qt.Key.Key_Escape)
    assert not window.isFullScreen()


@pytest.mark.slow
def test_message_does_not_shift_layout_and_escape_closes_it(window, window_page):
    geometries = [card.geometry() for card in list_visible_cards(window)]
    window.model_controller.show_error("Failed.")
    run_event_loop()
    assert window.message_overlay.isVisible()
    assert [card.geometry() for card in list_visible_cards(window)] == geometries
    window_page.press_key(Qt.Key.Key_Escape)
    assert not window.message_overlay.isVisible()


@pytest.mark.slow
def test_unexpected_error_is_reported_and_drawing_survives(window, window_page, monkeypatch):
    draw_digit(window, "3")
    monkeypatch.setattr(sys, "excepthook", partial(report_exception, window))
    window.jobs.submit_job("key", "Dividing", lambda _: 1 / 0, print, print)
    window_page.wait_for_jobs()
    window_page.click_button("Copy details")
    assert QApplication.clipboard().text() == window.findChild(QPlainTextEdit, "crash").toPlainText()
    assert "ZeroDivisionError" in QApplication.clipboard().text()
    assert window_page.prediction_text == "3"


@pytest.mark.slow
def test_help_lists_shortcuts_and_about_credits_data(window_page):
    window_page.press_key(Qt.Key.Key_F1)
    window_page.show_page("Shortcuts")
    rows = {keys: (title, tabs) for keys, title, tabs in get_grid_cells(window_page.find_widget("Shortcuts"))}
    assert (rows["F11"], rows["P"], rows["Ctrl+L"][1]) == (("Full screen", ""), ("Pen", "Draw"), "Table (CSV)")
    window_page.trigger_action("About")
    assert "LeCun" in window_page.find_widget("Credits").toPlainText()


@pytest.mark.parametrize(
    ("tab", "is_enabled", "is_available"), [(Tab.MODEL, True, True), (Tab.MODEL, False, False), (Tab.DRAW, True, False)]
)
def test_action_works_only_on_its_tabs_while_enabled(jobs, tab, is_enabled, is_available):
    calls = []
    controller = Controller(jobs, not is_enabled)
    action = controller.add_action(
        MenuSection.FILE_SAVE,
        "Act",
        lambda: calls.append("called"),
        "Ctrl+J",
        tabs=[Tab.MODEL],
        is_enabled=lambda: controller.state,
    )
    window = QMainWindow()
    window.setMenuBar(MenuBar([controller]))
    window.menuBar().set_tab(tab)
    window.show()
    window.activateWindow()
    run_event_loop()
    controller.set_state(is_enabled)
    QTest.keyClick(window, Qt.Key.Key_J, CTRL)
    assert (bool(calls), action in list_menu_actions(window.menuBar())) == (is_available, is_available)
    window.close()
