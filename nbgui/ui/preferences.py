"""The window's appearance, geometry and recent files, which persist between runs."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, Signal
from PySide6.QtGui import QActionGroup, QGuiApplication, QKeySequence

from nbgui.paths import get_resource_path
from nbgui.ui.controller import Controller, MenuSection, Tab
from nbgui.ui.jobs import JobRunner
from nbgui.ui.settings import read_setting, write_settings
from nbgui.ui.theme import THEMES, apply_theme

MAX_RECENT_FILES = 10
TEXT_SCALES = (0.8, 0.9, 1.0, 1.15, 1.3, 1.5, 1.75, 2.0)
VERSION_1_LARGE_TEXT_SCALE = 1.3  # settings version 1 had a flag, "larger"


class Preferences(Controller[None]):
    """Reads and writes the preferences, applies the theme, and owns the actions that change it."""

    appearance_changed = Signal()

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__(jobs, None)
        theme_group = QActionGroup(self)
        for name in THEMES:
            action = self.add_action(MenuSection.VIEW_THEME, f"&{name.title()} theme", partial(self.set_theme, name))
            action.setCheckable(True)
            action.setChecked(name == self.theme)
            theme_group.addAction(action)
        add_text_action = partial(self.add_action, MenuSection.VIEW_TEXT)
        add_text_action("Lar&ger text", partial(self.step_text_scale, 1), QKeySequence.StandardKey.ZoomIn, "Ctrl+=")
        add_text_action("S&maller text", partial(self.step_text_scale, -1), QKeySequence.StandardKey.ZoomOut)
        add_text_action("&Normal text", partial(self.set_text_scale, 1), "Ctrl+0")
        self._apply_appearance()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_appearance)

    @property
    def theme(self) -> str:
        """One of `THEMES`."""
        name = str(read_setting("theme"))
        return name if name in THEMES else THEMES[0]

    @property
    def text_scale(self) -> float:
        """One of `TEXT_SCALES`."""
        percent = str(read_setting("text_percent"))
        default = VERSION_1_LARGE_TEXT_SCALE if read_setting("larger") in (True, "true") else 1.0
        return next((scale for scale in TEXT_SCALES if str(round(100 * scale)) == percent), default)

    @property
    def tab(self) -> Tab:
        """The tab that was current when the window last closed."""
        stored_index = str(read_setting("tab"))
        return next((tab for tab in Tab if str(tab.value) == stored_index), Tab.DRAW)

    @property
    def geometry(self) -> QByteArray:
        """The argument for `QWidget.restoreGeometry`."""
        geometry = read_setting("geometry")
        return geometry if isinstance(geometry, QByteArray) else QByteArray()

    @property
    def recent_files(self) -> list[Path]:
        """The files that were opened last, the latest first."""
        names = read_setting("recent")
        if isinstance(names, list):
            return [Path(str(name)) for name in names]
        return [Path(str(names))] if names else []  # QSettings reads a list of one item back as that item

    def set_theme(self, name: str) -> None:
        """Store and apply the theme `name`."""
        write_settings(theme=name)
        self._apply_appearance()

    def set_text_scale(self, scale: float) -> None:
        """Store and apply one of `TEXT_SCALES`."""
        write_settings(text_percent=round(100 * scale))
        self._apply_appearance()

    def step_text_scale(self, step_count: int) -> None:
        """Move `step_count` entries along `TEXT_SCALES`, unless that is out of range."""
        index = TEXT_SCALES.index(self.text_scale) + step_count
        if 0 <= index < len(TEXT_SCALES):
            self.set_text_scale(TEXT_SCALES[index])

    def add_recent_file(self, path: Path) -> None:
        """Move `path` to the front of the recent files, unless it is a bundled example."""
        if path.parent != get_resource_path(""):
            unique_paths = dict.fromkeys([path.absolute(), *self.recent_files])
            write_settings(recent=list(map(str, unique_paths))[:MAX_RECENT_FILES])

    def store_window_state(self, geometry: QByteArray, tab: Tab) -> None:
        """Store the window's geometry and current tab."""
        write_settings(geometry=geometry, tab=int(tab))

    def _apply_appearance(self) -> None:
        apply_theme(self.theme, self.text_scale)
        self.appearance_changed.emit()
