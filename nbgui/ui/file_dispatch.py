"""Routes what is opened, dropped or pasted to the controller that recognizes it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
lazy import zipfile

from PySide6.QtCore import QMimeData, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from nbgui.progress import ProgressCallback
from nbgui.ui.controller import Callback, Controller, FileHandler, FileProbe, MenuSection
from nbgui.ui.dialogs import choose_files, make_file_filter
from nbgui.ui.jobs import JobRunner
from nbgui.ui.preferences import Preferences
from nbgui.ui.widgets import add_menu_action, escape_mnemonics
lazy from nbgui.digits.images.loading import IMAGE_SUFFIXES, is_image_file

HEADER_SIZE = 4096
ZIP_SIGNATURE = b"PK\x03\x04"
PROBE_JOB = "probe files"


class FileDispatcher(Controller[None]):
    """Offers a file to the handlers of `controllers`, in order. The last handler must accept any file."""

    about_to_open = Signal()

    def __init__(self, jobs: JobRunner, preferences: Preferences, controllers: Sequence[Controller[Any]]) -> None:
        super().__init__(jobs, None)
        self._preferences = preferences
        self._controllers = controllers
        self._recent_menu = QMenu("Open &recent", self.dialog_parent)
        self._recent_menu.aboutToShow.connect(self._list_recent_files)
        self.add_action(MenuSection.FILE_OPEN, "&Open…", self._choose_files, QKeySequence.StandardKey.Open)
        self.register_action(MenuSection.FILE_OPEN, self._recent_menu)
        self.add_action(
            MenuSection.EDIT_COPY, "&Paste image, cells or file", self._paste_clipboard, QKeySequence.StandardKey.Paste
        )
        for controller in controllers:
            controller.file_opened.connect(preferences.add_recent_file)

    def open_files(self, paths: Sequence[Path]) -> None:
        """Open the first of `paths`, together with the others if its handler takes several files."""
        handlers = self._get_all_handlers()

        def find_handler(_: ProgressCallback) -> FileHandler:
            probe = probe_file(paths[0])
            return next(handler for handler in handlers if handler.matches(probe))

        def call_handler(handler: FileHandler) -> None:
            self.about_to_open.emit()
            if len(paths) > 1 and handler.open_files:
                handler.open_files(paths)
                return
            handler.open_file(paths[0])
            if len(paths) > 1:
                actions = {f"Open {path.name}": partial(self.open_files, [path]) for path in paths[1:]}
                text = f"{handler.name} open one at a time, so only {paths[0].name} was opened of {len(paths)} files."
                self.show_message(text, actions)

        self.jobs.submit_job(PROBE_JOB, f"Opening {paths[0].name}", find_handler, call_handler, self.show_error)

    def find_drop_handler(self, mime_data: QMimeData | None) -> Callback | None:
        """Return a callback that opens the dropped or pasted `mime_data`, or None if nothing accepts it."""
        if mime_data is None:
            return None
        if paths := [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]:
            return partial(self.open_files, paths)
        controllers = list(self._controllers)
        if mime_data.hasText() and "\t" in mime_data.text():  # a spreadsheet also offers an image of its cells
            controllers.reverse()
        for controller in controllers:
            if paste_handler := controller.get_paste_handler(mime_data):
                return partial(self._call_paste_handler, paste_handler)
        return None

    def _get_all_handlers(self) -> list[FileHandler]:
        return [handler for controller in self._controllers for handler in controller.get_file_handlers()]

    def _choose_files(self) -> None:
        handlers = [handler for handler in reversed(self._get_all_handlers()) if handler.suffixes]
        all_suffixes = dict.fromkeys(suffix for handler in handlers for suffix in handler.suffixes)
        filters = [make_file_filter("All supported files", *all_suffixes)]
        filters += [make_file_filter(handler.name, *handler.suffixes) for handler in handlers]
        if paths := choose_files(self.dialog_parent, "Open", *filters):
            self.open_files(paths)

    def _paste_clipboard(self) -> None:
        if drop_handler := self.find_drop_handler(QApplication.clipboard().mimeData()):
            drop_handler()
        else:
            self.show_error("The clipboard holds no image, file or spreadsheet cells.")

    def _call_paste_handler(self, paste_handler: Callback) -> None:
        self.about_to_open.emit()
        paste_handler()

    def _list_recent_files(self) -> None:
        self._recent_menu.clear()
        for path in self._preferences.recent_files:
            title = escape_mnemonics(f"{path.name}  ({path.parent.name})")
            add_menu_action(self._recent_menu, title, partial(self.open_files, [path]))
        if self._recent_menu.isEmpty():
            self._recent_menu.addAction("No recent files").setEnabled(False)


def probe_file(path: Path) -> FileProbe:
    """Read enough of `path` to identify its format."""
    path.stat()  # raises for a missing file or a symbolic link loop
    if not path.is_file():  # reading a pipe would consume it
        return FileProbe(path, is_directory=path.is_dir())
    with path.open("rb") as file:
        header = file.read(HEADER_SIZE)
    if header.startswith(ZIP_SIGNATURE):
        return FileProbe(path, header=header, zip_members=_list_zip_members(path))
    is_text = b"\n" in header and b"\0" not in header
    has_image_suffix = path.suffix.lower() in IMAGE_SUFFIXES  # a corrupt image gets the image reader's error
    return FileProbe(path, header=header, is_image=(has_image_suffix and not is_text) or is_image_file(path))


def _list_zip_members(path: Path) -> tuple[str, ...]:
    try:
        with zipfile.ZipFile(path) as archive:
            return tuple(archive.namelist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        return ()
