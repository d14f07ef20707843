"""Make the manual's screenshots from the real window: `xvfb-run python docs/screenshots.py`."""

import os
import sys
import tempfile
from pathlib import Path

from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QApplication

sys.path.insert(0, str(Path(__file__).parents[1]))

lazy from nbgui.paths import get_resource_path
lazy from nbgui.ui.controller import Tab
lazy from nbgui.ui.window import MainWindow
lazy from tests.support.driving import close_window, draw_digit, run_event_loop
lazy from tests.support.pages import WindowPage

OUTPUT_DIRECTORY = Path(__file__).parent
REPAINT_DELAY_MS = 400


def main():
    QCursor.setPos(0, 0)  # over no panel, so that none shows its expand button
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    window.activateWindow()
    page = WindowPage(window)

    def save_screenshot(name):
        page.wait_for_jobs()
        run_event_loop(REPAINT_DELAY_MS)
        window.grab().save(str(OUTPUT_DIRECTORY / f"{name}.png"))

    window.preferences.set_theme("light")
    page.wait_for_jobs()
    draw_digit(window, "3")
    save_screenshot("draw")

    page.click_button("Start the lesson")
    page.select_item("Step", "6.")
    page.find_widget("P_{xy}^t").setFocus()
    save_screenshot("lesson")

    page.select_item("Step", "13.")
    page.click_button("Hide the lesson")
    window.preferences.set_theme("dark")
    save_screenshot("digit-model")

    window.preferences.set_theme("light")
    page.drop_files(get_resource_path("iris.csv"))
    page.show_tab(Tab.TABLE)
    page.show_page("Regions")
    save_screenshot("table")
    close_window(window)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings_directory:
        os.environ.update(XDG_CONFIG_HOME=settings_directory, XDG_DATA_HOME=settings_directory)
        application = QApplication(["nbgui", "-style", "Fusion"])
        main()
