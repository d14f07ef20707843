import shutil
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication, QCheckBox, QWidget

from nbgui.paths import USER_DIRECTORIES
from nbgui.ui.controller import Tab
from nbgui.ui.preferences import Preferences
from nbgui.ui.settings import MAX_REMEMBERED_FILES, SettingsStore, read_setting
from nbgui.ui.theme import DARK_COLORS, apply_theme, get_colors
from nbgui.ui.widgets import find_parent_card
from nbgui.ui.window import MainWindow
from tests.support.driving import close_window


@pytest.fixture
def settings_path(app):
    USER_DIRECTORIES.user_config_path.mkdir(parents=True, exist_ok=True)
    return USER_DIRECTORIES.user_config_path / "settings.ini"


@pytest.mark.slow
def test_next_window_restores_theme_tab_and_size(window, window_page):
    window.resize(790, 590)
    window_page.trigger_action("Dark theme")
    window_page.trigger_action("Digit model")
    window.close()
    apply_theme("light", 1)
    next_window = MainWindow()
    assert (next_window.current_tab, get_colors(), next_window.height()) == (Tab.MODEL, DARK_COLORS, window.height())
    close_window(next_window)


def test_version_1_file_loads_and_survives_upgrade(settings_path, jobs):
    shutil.copy(Path(__file__).parent / "released" / "settings.ini", settings_path)
    settings_path.write_text(settings_path.read_text().replace("tab=0", "tab=1\nrecent=/data/a.csv\nfolder=/data"))
    preferences = Preferences(jobs)
    assert preferences.text_scale == 1.3
    preferences.step_text_scale(-1)
    assert (preferences.text_scale, "version=2" in settings_path.read_text()) == (1.15, True)
    assert (get_colors(), preferences.tab) == (DARK_COLORS, Tab.MODEL)
    assert (preferences.recent_files, read_setting("folder")) == ([Path("/data/a.csv")], "/data")
    widget = QWidget()
    assert (widget.restoreGeometry(preferences.geometry), widget.height()) == (True, 760)


def test_newer_file_is_not_modified(settings_path, jobs):
    content = "[General]\ntheme=dark\nversion=99\n"
    settings_path.write_text(content)
    preferences = Preferences(jobs)
    assert preferences.theme == "system"
    preferences.set_theme("light")
    SettingsStore().store_value("model", "styles")
    assert (preferences.theme, SettingsStore().load_value("model", str)) == ("light", "styles")
    assert settings_path.read_text() == content


def test_invalid_values_fall_back_to_defaults(settings_path, jobs):
    settings_path.write_text(
        "[General]\ntheme=7\ntab=9\ntext_percent=x\ngeometry=no\nversion=1,2\n[remembered]\nkey={\n"
    )
    preferences = Preferences(jobs)
    assert (preferences.theme, preferences.tab, preferences.text_scale) == ("system", Tab.DRAW, 1)
    assert SettingsStore().load_value("key", str) is None


def test_file_values_evict_oldest_file(settings_path, tmp_path):
    store = SettingsStore()
    paths = [tmp_path / f"é, {index}.csv" for index in range(MAX_REMEMBERED_FILES + 1)]
    for index, path in enumerate(paths):
        store.store_file_value(path, "choices", {"label, or": [index]})
    values = [store.load_file_value(path, "choices", dict[str, list[int]]) for path in paths[:2]]
    assert values == [None, {"label, or": [1]}]
    assert store.load_file_value(paths[1], "choices", int) is None


@pytest.mark.slow
def test_hidden_and_unbuilt_tabs_take_new_appearance(window, window_page):
    canvas = window_page.find_widget("canvas")
    point_size = QApplication.font().pointSizeF()
    window_page.show_tab(Tab.TABLE)
    window.preferences.set_theme("dark")
    window.preferences.set_text_scale(1.5)
    window_page.show_tab(Tab.DRAW)
    assert window.menuBar().font() == QApplication.font()
    assert find_parent_card(canvas).grab().toImage().pixelColor(5, 20).name() == DARK_COLORS.card
    window_page.show_tab(Tab.MODEL)
    for widget in (canvas, *filter(QWidget.isEnabled, window.model_tab.findChildren(QCheckBox))):
        assert widget.font().pointSizeF() == pytest.approx(1.5 * point_size)
        assert widget.palette().windowText().color().name() == DARK_COLORS.text
