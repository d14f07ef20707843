"""NBGUI_MONKEY sets the number of actions, and NBGUI_SEED the seed. With `-s`, a long run prints its memory."""

import gc
import os
import sys
import traceback
from pathlib import Path

import pytest
from PySide6.QtCore import QObject

from tests.support.driving import run_event_loop, wait_for_jobs
from tests.support.monkey import Monkey

ACTION_COUNT = int(os.environ.get("NBGUI_MONKEY", "100"))
SEED = int(os.environ.get("NBGUI_SEED", "0"))
MEMORY_REPORT_INTERVAL = 500


def reset_window(window):
    """End any lesson and training, so that memory is always measured in the same state."""
    window.lesson_controller.exit_lesson()
    window.resize(1280, 720)
    window.model_controller.select_model("edges")
    wait_for_jobs(window)


def measure_resident_mebibytes():
    run_event_loop(1000)
    gc.collect()
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGE_SIZE") // 2**20


@pytest.mark.slow
def test_random_actions_raise_no_exception(window, tmp_path, monkeypatch):
    monkey = Monkey(window, tmp_path, SEED, monkeypatch)
    reports_by_location = {}

    def record_exception(error_type, error, error_traceback):
        location = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error_traceback)][-1:]
        report = "".join(traceback.format_exception(error_type, error, error_traceback))
        reports_by_location.setdefault(tuple(location), f"After {monkey.last_action}:\n{report}")

    monkeypatch.setattr(sys, "excepthook", record_exception)
    for action_number in range(1, ACTION_COUNT + 1):
        monkey.perform_action()
        if action_number % MEMORY_REPORT_INTERVAL == 0 and sys.platform == "linux":
            reset_window(window)
            object_count = len(window.findChildren(QObject))
            print(f"{action_number} actions: {measure_resident_mebibytes()} MiB, {object_count} Qt objects")
    reset_window(window)
    assert not reports_by_location, "\n".join(reports_by_location.values())
    assert window.model_controller.state.experiment.name == "edges"
