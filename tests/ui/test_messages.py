import pytest
from PySide6.QtWidgets import QWidget

from nbgui.ui.controller import Message
from nbgui.ui.messages import MessageOverlay
from tests.support.driving import click_button, run_event_loop


@pytest.fixture
def overlay(app, monkeypatch):
    monkeypatch.setattr("nbgui.ui.messages.BASE_TIMEOUT_MS", 1)
    monkeypatch.setattr("nbgui.ui.messages.TIMEOUT_PER_CHARACTER_MS", 0)
    parent = QWidget()
    parent.setGeometry(100, 100, 600, 400)
    parent.show()
    yield MessageOverlay(parent)
    parent.close()


@pytest.mark.parametrize(
    ("message", "is_persistent"),
    [
        (Message("Saved."), False),
        (Message("Failed.", is_error=True), True),
        (Message("Changed.", actions={"Reload": print}), True),
        (Message("Taught.", actions={"Undo": print}, is_transient=True), False),
    ],
)
def test_only_errors_and_questions_outlast_timeout(overlay, message, is_persistent):
    overlay.show_message(message)
    assert overlay.isVisible()
    run_event_loop(20)
    run_event_loop()
    assert overlay.isVisible() == is_persistent


def test_empty_message_dismisses_only_its_senders_message(overlay):
    overlay.show_message(Message("Failed.", is_error=True), sender="digits")
    overlay.show_message(Message(), sender="tables")
    assert overlay.isVisible()
    overlay.show_message(Message(), sender="digits")
    assert not overlay.isVisible()


def test_long_message_wraps_inside_parent_and_runs_its_action(overlay):
    calls = []
    overlay.show_message(Message("word " * 60, actions={"Reload": lambda: calls.append("reload")}))
    run_event_loop()
    click_button(overlay, "Reload")
    assert overlay.parentWidget().rect().contains(overlay.geometry())
    assert overlay.height() > 4 * overlay.fontMetrics().height()
    assert calls == ["reload"]
