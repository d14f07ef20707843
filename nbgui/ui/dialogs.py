"""File choosers, questions, and modeless dialogs."""

import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QFileDialog, QMessageBox, QPlainTextEdit, QWidget

from nbgui import __version__
from nbgui.ui.controller import Callback, MessageActions, UnsavedWork
from nbgui.ui.settings import read_setting, write_settings
from nbgui.ui.theme import apply_stylesheet
from nbgui.ui.widgets import LayoutItem, create_button, create_column, create_paragraph, create_row, escape_mnemonics

DIRECTORY_KEY = "folder"  # in the settings file
MAX_LISTED_ITEM_COUNT = 5


def make_file_filter(name: str, *suffixes: str) -> str:
    """Return a filter for a file dialog, such as "Tables (*.csv *.tsv)"."""
    return f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def choose_file(parent: QWidget, title: str, *filters: str) -> Path | None:
    """Ask for an existing file. Return None if the user cancels."""
    name, _ = QFileDialog.getOpenFileName(parent, title, _get_last_directory(), _join_filters(filters))
    return _remember_path(name)


def choose_files(parent: QWidget, title: str, *filters: str) -> list[Path]:
    """Ask for any number of existing files."""
    names, _ = QFileDialog.getOpenFileNames(parent, title, _get_last_directory(), _join_filters(filters))
    if names:
        _remember_path(names[0])
    return [Path(name) for name in names]


def choose_directory(parent: QWidget, title: str) -> Path | None:
    """Ask for an existing directory. Return None if the user cancels."""
    return _remember_path(QFileDialog.getExistingDirectory(parent, title, _get_last_directory()))


def choose_save_path(parent: QWidget, title: str, suggested_name: str) -> Path | None:
    """Ask for a path to write. The suffix of `suggested_name` is added before the dialog asks about overwriting."""
    suffix = Path(suggested_name).suffix
    dialog = QFileDialog(parent, title, _get_last_directory(), make_file_filter(suffix[1:].upper(), suffix))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(suggested_name)
    name = dialog.selectedFiles()[0] if dialog.exec() else ""
    dialog.deleteLater()
    return _remember_path(name)


def _join_filters(filters: Sequence[str]) -> str:
    return ";;".join([*filters, "All files (*)"])


def _get_last_directory() -> str:
    return str(read_setting(DIRECTORY_KEY) or Path.cwd())


def _remember_path(name: str) -> Path | None:
    if not name:
        return None
    write_settings(**{DIRECTORY_KEY: str(Path(name).parent)})
    return Path(name)


def ask_question(parent: QWidget, question: str, actions: MessageActions) -> None:
    """Open a message box and return at once. The first of `actions` is the default, and Cancel is added."""
    message_box = QMessageBox(QMessageBox.Icon.Warning, "nbgui", question, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    buttons = [message_box.addButton(escape_mnemonics(title), QMessageBox.ButtonRole.AcceptRole) for title in actions]
    message_box.setDefaultButton(buttons[0])
    message_box.addButton(QMessageBox.StandardButton.Cancel)
    callbacks: dict[object, Callback] = dict(zip(buttons, actions.values(), strict=True))
    message_box.finished.connect(lambda _: callbacks.get(message_box.clickedButton(), lambda: None)())
    apply_stylesheet(message_box)
    message_box.open()


def confirm_discard(
    parent: QWidget,
    unsaved_work: Sequence[UnsavedWork],
    proceed: Callback,
    discard_action: tuple[str, Callback] | None = None,
) -> None:
    """Call `proceed` once each item of `unsaved_work` has been saved or the user has chosen to discard it.

    Save writes the first item, and asks about the others only after that write has succeeded.
    `discard_action` is a title and a callback that replace Discard.
    """
    if not unsaved_work:
        proceed()
        return
    lines = [f"{item.description} is not saved." for item in unsaved_work[:MAX_LISTED_ITEM_COUNT]]
    if len(unsaved_work) > MAX_LISTED_ITEM_COUNT:
        lines.append(f"Unsaved items that are not listed: {len(unsaved_work) - MAX_LISTED_ITEM_COUNT}.")
    confirm_remaining = partial(confirm_discard, parent, unsaved_work[1:], proceed, discard_action)
    save_title = "Save…" if len(unsaved_work) == 1 else "Save the first…"
    discard_title, discard = discard_action or ("Discard", proceed)
    actions: MessageActions = {save_title: partial(unsaved_work[0].save, confirm_remaining), discard_title: discard}
    ask_question(parent, "\n".join(lines), actions)


def show_dialog(
    parent: QWidget | None, title: str, *items: LayoutItem, extra_buttons: Sequence[QWidget] = ()
) -> QDialog:
    """Show `items` in a modeless dialog, with `extra_buttons` beside its Close button."""
    dialog = QDialog(parent)
    button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    button_box.rejected.connect(dialog.reject)
    layout = create_column(*items, create_row(*extra_buttons, button_box))
    layout.setContentsMargins(14, 14, 14, 14)
    dialog.setLayout(layout)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.resize(660, 480)
    apply_stylesheet(dialog)
    dialog.show()
    return dialog


def report_exception(
    window: QWidget, error_type: type[BaseException], error: BaseException, error_traceback: TracebackType | None
) -> None:
    """Show an unhandled exception, which Qt would only print. Further exceptions join the open report."""
    text = f"nbgui {__version__}\n{''.join(traceback.format_exception(error_type, error, error_traceback))}"
    traceback.print_exception(error_type, error, error_traceback)
    if open_report := window.findChild(QPlainTextEdit, "crash"):
        if text not in open_report.toPlainText():
            open_report.appendPlainText(text)
        return
    details = QPlainTextEdit(text, readOnly=True)
    details.setObjectName("crash")
    details.setAccessibleName("Details")
    copy_button = create_button("Copy details", lambda: QApplication.clipboard().setText(details.toPlainText()))
    summary = create_paragraph("That failed because of a bug in nbgui. Your work is still in the window.", "")
    show_dialog(window, "Unexpected error", summary, (details, 1), extra_buttons=[copy_button])
