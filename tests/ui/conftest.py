import gc
import sys

import pytest
lazy from PySide6.QtWidgets import QApplication, QFileDialog, QWidget

from tests.support.samples import require_dependency
lazy from nbgui.ui.jobs import JobRunner
lazy from nbgui.ui.theme import apply_theme
lazy from nbgui.ui.window import MainWindow
lazy from tests.support.draw_page import DrawPage
lazy from tests.support.driving import close_window, delete_widget, wait_for_jobs
lazy from tests.support.model_page import ModelPage
lazy from tests.support.pages import WindowPage
lazy from tests.support.table_page import TablePage


def pytest_pycollect_makemodule():
    try:
        _ = QApplication
    except ImportError as error:
        require_dependency(False, f"Qt's system libraries: {error}")


@pytest.fixture(scope="session")
def app():
    return QApplication.instance() or QApplication([])


@pytest.fixture
def slot_errors(monkeypatch):
    """Fail the test if a slot has raised an exception, which Qt would only print."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda error_type, error, traceback: errors.append(error))
    yield errors
    if errors:
        raise errors[0]


@pytest.fixture
def jobs(app, slot_errors):
    """A job runner without a main window, for testing a controller or panel on its own."""
    parent = QWidget()
    runner = JobRunner(parent)
    yield runner
    runner.shut_down()
    delete_widget(parent)


@pytest.fixture
def window(app, slot_errors):
    main_window = MainWindow()
    main_window.resize(1280, 720)
    main_window.show()
    main_window.activateWindow()
    wait_for_jobs(main_window)
    yield main_window
    close_window(main_window)


@pytest.fixture
def window_page(window):
    return WindowPage(window)


@pytest.fixture
def draw_page(window):
    return DrawPage(window)


@pytest.fixture
def model_page(window):
    return ModelPage(window)


@pytest.fixture
def table_page(window):
    return TablePage(window)


@pytest.fixture
def queue_dialog_paths(monkeypatch):
    """Return a function that makes the next file dialogs return its arguments, in turn. None cancels a save dialog."""
    paths = []

    def run_save_dialog(_):
        return paths[0] is not None or bool(paths.pop(0))

    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(paths.pop(0)), ""))
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(paths.pop(0))], ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(paths.pop(0)))
    monkeypatch.setattr(QFileDialog, "exec", run_save_dialog)
    monkeypatch.setattr(QFileDialog, "selectedFiles", lambda _: [str(paths.pop(0))])
    return lambda *new_paths: paths.extend(new_paths)


@pytest.fixture(autouse=True)
def reset_appearance():
    """Keep a test's theme and text size, which are global, from reaching the next test."""
    yield
    if QApplication.instance():
        apply_theme("light", 1)


@pytest.fixture(autouse=True)
def collect_garbage():
    """Free the previous test's objects, and exempt the survivors from later collections, which keeps those short.

    A `JobRunner` turns automatic collection off for the whole process.
    """
    gc.collect()
    gc.freeze()
