"""The real program on a real X server, driven from outside."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest
from PIL import ImageGrab

from tests.support.samples import PROJECT_ROOT, require_dependency

pytestmark = pytest.mark.screen

MAX_REPORT_COUNT = 600
# Runs the window, and prints the prediction and the rectangle of each visible plot ten times a second.
PROGRAM = """
import json, sys
from PySide6.QtCore import QPoint, QTimer
from PySide6.QtWidgets import QLabel
from nbgui.cli.main import main
from nbgui.ui.export import find_visible_plots
from nbgui.ui.window import MainWindow

def print_report(window):
    report = {"prediction": window.findChild(QLabel, "prediction").text()}
    for plot in find_visible_plots(window):
        left, top = plot.mapToGlobal(QPoint()).toTuple()
        report[plot.accessibleName()] = left, top, left + plot.width(), top + plot.height()
    print(json.dumps(report), flush=True)
    QTimer.singleShot(100, lambda: print_report(window))

MainWindow.showEvent = lambda window, event: QTimer.singleShot(100, lambda: print_report(window))
sys.exit(main([]))
"""


class ScreenDriver:
    def __init__(self, display):
        self.display = display
        self.environment = os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
        command = [sys.executable, "-c", PROGRAM]
        self.process = subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, text=True, cwd=PROJECT_ROOT
        )

    def run_xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def wait_until(self, condition):
        reports = map(json.loads, islice(self.process.stdout, MAX_REPORT_COUNT))
        return next(filter(condition, reports))

    def count_colors(self, rect):
        time.sleep(0.3)  # for the repaint
        pixels = np.asarray(ImageGrab.grab(rect, xdisplay=self.display)).reshape(-1, 3)
        return len(np.unique(pixels // 32, axis=0))


@pytest.fixture
def screen():
    require_dependency(shutil.which("Xvfb") and shutil.which("xdotool"), "Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        driver = ScreenDriver(f":{server.stdout.readline().strip()}")
        with driver.process:
            yield driver
            driver.process.kill()
        server.terminate()


def test_mouse_and_keyboard_drive_real_window(screen):
    left, top, right, _ = screen.wait_until(lambda report: report["prediction"] and "Heatmaps" in report)["Canvas"]
    for index, (x, y) in enumerate([(0.25, 0.2), (0.5, 0.2), (0.75, 0.2), (0.6, 0.5), (0.45, 0.85)]):
        screen.run_xdotool("mousemove", int(left + x * (right - left)), int(top + y * (right - left)))
        screen.run_xdotool(*(["sleep", 0.1] if index else ["mousedown", 1]))
    screen.run_xdotool("mouseup", 1)
    report = screen.wait_until(lambda report: report["prediction"] == "7")
    assert min(screen.count_colors(report[name]) for name in ("Posteriors", "Evidence map", "Heatmaps")) > 4

    bars_rect = report["Posteriors"]
    screen.run_xdotool("mousemove", bars_rect[0] + 20, bars_rect[1] + 40, "key", "ctrl+m")
    screen.wait_until(lambda report: "Canvas" not in report and report["Posteriors"][2] > 1200)
    screen.run_xdotool("key", "Escape")
    screen.wait_until(lambda report: "Canvas" in report and report["Posteriors"] == bars_rect)

    divider_x = bars_rect[0] - 17  # across the card's margin
    screen.run_xdotool("mousemove", divider_x, 300, "mousedown", 1, "mousemove", divider_x - 40, 300, "mouseup", 1)
    screen.wait_until(lambda report: report["Posteriors"][0] == bars_rect[0] - 40)

    screen.run_xdotool("key", "ctrl+3")
    assert screen.count_colors(screen.wait_until(lambda report: "Densities" in report)["Densities"]) > 12
    screen.run_xdotool("key", "ctrl+q")
    assert screen.process.wait(30) == 0
