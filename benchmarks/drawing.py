"""The Draw tab's frame times, while a fifth digit is written beside four others with a 125 Hz mouse."""

import time
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QPointF
from PySide6.QtWidgets import QApplication

from benchmarks.timing import format_duration, print_header, print_row
from nbgui.ui.digits.draw_tab import Page
from nbgui.ui.window import MainWindow
from tests.support.driving import NONE, close_window, run_event_loop, send_mouse_event, wait_for_jobs
from tests.support.samples import make_number_strokes

MOUSE_INTERVAL_SECONDS = 0.008
WINDOW_SIZES = ((1280, 720), (1920, 1080))
NUMBERS = ("20273", "35890", "96238", "80359")


def measure_frame(send_event):
    """Return the GUI thread's CPU time for an event, with the painting and any results that follow it."""
    start_time = time.thread_time()
    send_event()
    QApplication.processEvents()
    QApplication.processEvents()
    return time.thread_time() - start_time


def measure_number(window, text):
    """Write `text`, and return the frame times of the last stroke's moves, of its release, and of hovering over it."""
    canvas = window.draw_tab.canvas
    send_event = partial(send_mouse_event, canvas)
    window.draw_controller.clear_canvas()
    strokes = make_number_strokes(text)
    move_times = []
    for stroke in strokes:
        points = [QPointF(x, y) * canvas.width() / 28 for x, y in stroke.resample_points(0.2)]
        send_event(QEvent.Type.MouseButtonPress, points[0])
        for point in points[1:]:
            if stroke is strokes[-1]:
                time.sleep(MOUSE_INTERVAL_SECONDS)
                move_times.append(measure_frame(partial(send_event, QEvent.Type.MouseMove, point)))
            else:
                send_event(QEvent.Type.MouseMove, point)
        QApplication.processEvents()
        release_time = measure_frame(partial(send_event, QEvent.Type.MouseButtonRelease, points[-1]))
    wait_for_jobs(window)
    hover_times = [measure_frame(partial(send_event, QEvent.Type.MouseMove, point, NONE)) for point in points[::4]]
    return move_times, release_time, hover_times


def run(directory):
    app = QApplication.instance() or QApplication([])
    window = MainWindow()
    window.show()
    print_header("Five digits under Edges", "Median move", "95th percentile", "Slowest", "Release", "Hover")
    for width, height in WINDOW_SIZES:
        window.resize(width, height)
        for page in (Page.EXPLANATION, Page.CALCULATION):
            window.draw_tab.show_page(page)
            run_event_loop(100)
            wait_for_jobs(window)
            move_times, release_times, hover_times = zip(
                *(measure_number(window, text) for text in NUMBERS), strict=True
            )
            times = [*np.quantile(np.concatenate(move_times), [0.5, 0.95, 1]), np.median(release_times)]
            print_row(
                f"{width}×{height}, {page.name.title()}",
                *map(format_duration, [*times, np.median(np.concatenate(hover_times))]),
            )
    close_window(window)
    app.quit()
