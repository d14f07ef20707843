"""Timers for the window: from an input to repainted panels, and the longest time for which the GUI thread is busy."""

import time

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.timing import format_duration, print_row
from tests.support.driving import wait_for_jobs


def report_frame_times(name, steps):
    """Print the median and the 95th percentile of the time from each of `steps` to the end of its repaint."""
    durations = []
    for step in steps:
        start_time = time.perf_counter()
        step()
        QApplication.processEvents()  # the input's effects
        QApplication.processEvents()  # the painting that they requested
        durations.append(time.perf_counter() - start_time)
    print_row(name, *map(format_duration, np.quantile(durations, [0.5, 0.95])))


def report_stall(window, name, operation):
    """Print the time until `operation` leaves the window idle, the longest stall, and the most CPU time in a stall."""
    timestamps = []

    def record_timestamp():
        timestamps.append((time.perf_counter(), time.thread_time()))

    timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(record_timestamp)
    record_timestamp()
    timer.start()
    operation()
    wait_for_jobs(window)
    timer.stop()
    record_timestamp()
    print_row(
        name,
        format_duration(timestamps[-1][0] - timestamps[0][0]),
        *map(format_duration, np.diff(timestamps, axis=0).max(axis=0)),
    )
