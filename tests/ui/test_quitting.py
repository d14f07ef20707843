import threading
from functools import partial

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from nbgui.errors import UserError
from nbgui.ui.controller import UnsavedWork
from tests.support.driving import click_button, run_event_loop, wait_for_jobs, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def start_write(window, tmp_path):
    """Return a function that starts writing out.csv, and returns another that lets the write finish."""

    def start_blocked_write(error=None):
        event = threading.Event()

        def write_output(progress):
            while not event.wait(0.005):
                progress(0.5)
            if error:
                raise error
            (tmp_path / "out.csv").write_text("done")

        window.model_controller.write_file(tmp_path / "out.csv", write_output)
        return lambda: (event.set(), wait_for_jobs(window))

    return start_blocked_write


def test_quit_closes_only_after_every_item_is_saved(window, window_page, tmp_path, monkeypatch):
    controller = window.model_controller
    paths = [tmp_path / "<b>a", tmp_path / "missing" / "b"]

    def save_file(path, on_saved):
        controller.write_file(path, lambda _: path.touch(), on_saved)

    def list_unsaved_work():
        return [UnsavedWork(path.name, partial(save_file, path)) for path in paths if not path.exists()]

    monkeypatch.setattr(controller, "get_unsaved_work", list_unsaved_work)
    assert not window.close()
    assert window_page.question_text == "<b>a is not saved.\nb is not saved."
    window_page.respond_to_question("Cancel")
    assert (window.isVisible(), window_page.question_text) == (True, "")
    window.close()
    window_page.respond_to_question("Save the first…")
    assert window_page.question_text == "b is not saved."
    window_page.respond_to_question("Save…")
    assert (window.isVisible(), window_page.has_error) == (True, True)
    paths[1].parent.mkdir()
    window.close()
    window_page.respond_to_question("Save…")
    assert (window.isVisible(), paths[1].exists()) == (False, True)


def test_quit_waits_for_pending_write(window, window_page, start_write, tmp_path):
    finish_write = start_write()
    window.close()
    assert window_page.question_text == "out.csv is still being written."
    click_button(window, "Finish, then quit")
    run_event_loop(20)
    assert window.isVisible()
    finish_write()
    assert (window.isVisible(), (tmp_path / "out.csv").read_text()) == (False, "done")


def test_failed_write_keeps_window_open_until_quit_now(window, window_page, start_write, tmp_path):
    finish_write = start_write(UserError("The disk is full."))
    window.close()
    click_button(window, "Finish, then quit")
    finish_write()
    assert (window.isVisible(), window_page.message_text) == (True, "out.csv was not saved. The disk is full.")
    start_write()
    window.close()
    click_button(window, "Quit now")
    assert (window.isVisible(), (tmp_path / "out.csv").exists()) == (False, False)


def test_escape_does_not_cancel_write(window, start_write, tmp_path):
    finish_write = start_write()
    wait_until(window.activity_indicator.isVisible)
    QTest.keyClick(window, Qt.Key.Key_Escape)
    run_event_loop(20)
    finish_write()
    assert (tmp_path / "out.csv").read_text() == "done"
