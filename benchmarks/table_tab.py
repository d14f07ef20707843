"""The Table tab at the limits of rows, columns and classes: its longest stalls, and the time for each frame."""

from functools import partial

import numpy as np
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QSlider

from benchmarks.stalls import report_frame_times, report_stall
from benchmarks.timing import make_table, print_header
from nbgui.paths import get_resource_path
from nbgui.tables.read_options import DEFAULT_READ_OPTIONS
from nbgui.ui.controller import Tab
from nbgui.ui.tables.page import Page
from nbgui.ui.window import MainWindow
from tests.support.charts import LEFT_BUTTON, NO_BUTTON, send_chart_event
from tests.support.driving import close_window, wait_for_jobs
from tests.support.samples import IRIS_PATH
from tests.support.table_page import TablePage

SHAPES = {  # rows, numeric columns, classes
    "1,000,000 × 20": (1_000_000, 20, 5),
    "300 × 9,999": (300, 9999, 3),
    "10,000 × 20, 1,000 classes": (10_000, 20, 1000),
}
STALL_COLUMNS = "Takes", "Longest stall", "Most computed in one"
FRAME_COLUMNS = "Median", "95th percentile"


def measure_marker_drag(page):
    """Drag the ring across the decision regions."""
    page.show_page(Page.REGIONS)
    chart = page.get_chart("Decision regions")
    start = chart.map_to_widget(*chart.marker)
    rect = chart.plot_rect
    positions = [rect.topLeft() + (rect.bottomRight() - rect.topLeft()) * step for step in np.linspace(0.05, 0.95, 50)]
    send_chart_event(chart, QEvent.Type.MouseButtonPress, start, LEFT_BUTTON, LEFT_BUTTON)
    move = partial(send_chart_event, chart, QEvent.Type.MouseMove)
    report_frame_times(
        "Dragged marker, Regions", (partial(move, position, NO_BUTTON, LEFT_BUTTON) for position in positions)
    )
    send_chart_event(chart, QEvent.Type.MouseButtonRelease, positions[-1], LEFT_BUTTON, NO_BUTTON)


def measure_table(page, name, path, label=None):
    """Open a table, and time every page, the sliders, and classifying the same file."""
    window = page.window
    controller = page.controller
    print_header(name, *STALL_COLUMNS)
    report_stall(window, "Open and evaluate", lambda: window.open_file(path))
    if question := controller.question:
        request = question.request.with_choices(label=label or "label")
        report_stall(window, "Choose the class column", lambda: question.retry(request))
    assert page.state.request.path == path
    for page_name in Page:
        report_stall(window, f"Show {page_name}", partial(controller.show_page, page_name))
    report_stall(window, "Sort the rows", lambda: page.click_header("Rows", page.get_header("Rows")[3]))
    report_stall(window, "Classify a file", lambda: controller.classify_file(path, DEFAULT_READ_OPTIONS))
    report_stall(window, "Sort the classified rows", lambda: page.click_header("Rows", page.get_header("Rows")[2]))
    report_stall(window, "Search the classified rows", lambda: page.type_value("Search rows", "7"))
    controller.close_classified_file()
    report_stall(window, "Show the threshold", lambda: page.expand_section(Page.EVALUATION, "Threshold and costs"))
    report_stall(window, "Move the threshold", lambda: page.move_slider("Threshold", 20))
    page.click_button("Threshold and costs")
    print_header(name, *FRAME_COLUMNS)
    slider = next(slider for slider in page.find_widget("table-row-editor").findChildren(QSlider) if slider.isVisible())
    for page_name in (Page.EXPLANATION, Page.CALCULATION, Page.FEATURES, Page.REGIONS):
        page.show_page(page_name)
        report_frame_times(f"Slider step, {page_name}", (partial(slider.setValue, value) for value in range(0, 200, 4)))
    measure_marker_drag(page)
    page.show_page(Page.EXPLANATION)


def run(directory, shapes=SHAPES):
    app = QApplication.instance() or QApplication([])
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    wait_for_jobs(window)
    print_header("The Table tab", *STALL_COLUMNS)
    report_stall(window, "First visit", lambda: window.show_tab(Tab.TABLE))
    page = TablePage(window)
    report_stall(window, "Open the messages", lambda: window.open_file(get_resource_path("messages.csv")))
    print_header("Messages", *FRAME_COLUMNS)
    editor = page.find_widget(page.state.model.feature_names[0], QPlainTextEdit)
    report_frame_times("A typed letter", (partial(editor.insertPlainText, letter) for letter in "Claim a prize " * 6))
    measure_table(page, "Iris", IRIS_PATH)
    for index, (name, shape) in enumerate(shapes.items()):
        measure_table(page, name, make_table(directory / f"table-{index}.csv", *shape))
    close_window(window)
    app.quit()
