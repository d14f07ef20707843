"""The longest stall at launch, on the first visit to each page, in work on digit models, and in each lesson step."""

from functools import partial

from PySide6.QtWidgets import QApplication, QTabWidget

from benchmarks.stalls import report_stall
from benchmarks.timing import print_header
from nbgui.ui.controller import Tab
from nbgui.ui.window import MainWindow
from tests.support.driving import close_window, draw_digit, run_event_loop


def measure_first_visits(window):
    for tab in Tab:
        report_stall(window, f"First visit to {window.tabs.tabText(tab)}", partial(window.show_tab, tab))
        for pages in filter(QTabWidget.isVisible, window.tabs.currentWidget().findChildren(QTabWidget)):
            for index in filter(pages.isTabVisible, range(1, pages.count())):
                report_stall(window, f"… {pages.tabText(index)}", partial(pages.setCurrentIndex, index))
            pages.setCurrentIndex(0)


def measure_operations(window, output_directory):
    models = window.model_controller
    operations = {
        "Return to Digit model": partial(window.show_tab, Tab.MODEL),
        "Save the digit model": partial(models.save_model, output_directory / "digits.npz"),
        "Switch to Textbook": partial(models.select_model, "textbook"),
        "Change its smoothing": partial(models.retrain_model, alpha=2),
        "Change its training size": partial(models.retrain_model, max_images=40_000),
        "Give it Chow-Liu trees": partial(models.retrain_model, parents="tree"),
        "Retrain it aligned, with 50 styles": partial(models.retrain_model, align=True, max_components=50),
        "Switch to Edges": partial(models.select_model, "edges"),
        "Expand a panel": window.toggle_expanded_panel,
        "Show all panels": window.show_all_panels,
        "Change the theme": partial(window.preferences.set_theme, "dark"),
        "Change the text size": partial(window.preferences.step_text_scale, 1),
    }
    for name, operation in operations.items():
        report_stall(window, name, operation)


def measure_lesson(window):
    lessons = window.lesson_controller
    report_stall(window, "Start the lesson", lessons.start_lesson)
    for index, step in enumerate(lessons.state.lesson.steps[1:], 1):
        report_stall(window, f"… {step.title}", partial(lessons.show_step, index))
    report_stall(window, "Leave the lesson", lessons.exit_lesson)


def run(output_directory):
    application = QApplication.instance() or QApplication([])
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    print_header("Work in the window", "Time", "Longest stall", "Its processor time")
    report_stall(window, "First paint, and importing pyqtgraph", partial(run_event_loop, 50))
    draw_digit(window, "7")
    measure_first_visits(window)
    measure_operations(window, output_directory)
    measure_lesson(window)
    close_window(window)
    application.processEvents()
