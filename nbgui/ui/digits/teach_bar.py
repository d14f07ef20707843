"""A button and a key for each class, which teach the drawing as that class."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QLineEdit, QToolButton, QWidget

from nbgui.digits.collections.collection import MAX_NAME_LENGTH, normalize_name
from nbgui.ui.digits.collection_controller import CollectionController
from nbgui.ui.widgets import (
    Label,
    create_action,
    create_column,
    create_row,
    create_tool_button,
    escape_mnemonics,
    set_accessible_text,
)

TOOL_KEYS = "PECS"  # the canvas's pen, eraser, clear and test image
SPARE_KEYS = "1234567890QWRTYUIOADFGHJKLZXVBNM"  # in keyboard order
DIGIT_TOOLTIP = "Teach the model this drawing as a style of your own."
NAME_TOOLTIP = "Type a new class's name and press Enter. The name of an existing class teaches it the drawing."
ROW_CHARACTER_COUNT = 39  # that fit across the bar
KEY_CHARACTER_COUNT = 4  # that a button needs besides the name
MIN_SHOWN_NAME_LENGTH = 9
KEPT_SUFFIX_LENGTH = 3  # long names often differ only at their ends
MAX_ROW_COUNT = 3  # further classes have their keys, and the name box


def assign_class_keys(classes: Sequence[str]) -> dict[str, str]:
    """Give a class named by one letter or digit that key, and the others spare keys while those last."""
    keys: dict[str, str] = {}
    for name in classes:
        if len(name) == 1 and name.isascii() and name.isalnum():
            key = f"Shift+{name.upper()}" if name.isupper() or name.upper() in TOOL_KEYS else name.upper()
            if key not in keys.values():
                keys[name] = key
    spare_keys = (key for key in SPARE_KEYS if key not in keys.values())
    return keys | dict(zip((name for name in classes if name not in keys), spare_keys, strict=False))


class TeachBar(QWidget):
    """The classes of the current collection as buttons, and for a custom collection a box that names new ones."""

    def __init__(self, collections: CollectionController, teach_class: Callable[[str], object]) -> None:
        super().__init__()
        self._collections = collections
        self._teach_class = teach_class
        self._actions: list[QAction] = []
        self._content_key: tuple[str, tuple[str, ...]] | None = None
        self._is_teachable = False
        self.buttons: list[QToolButton] = []
        self._prompt_label = Label("Correct to ", "muted", tooltip=DIGIT_TOOLTIP)
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        self.name_edit = QLineEdit(maxLength=MAX_NAME_LENGTH, placeholderText="Name a new class, and press Enter")
        self.name_edit.setObjectName("new-class")
        set_accessible_text(self.name_edit, "New class", NAME_TOOLTIP)
        self.name_edit.returnPressed.connect(self._submit_name)
        self.name_edit.editingFinished.connect(self._keep_typed_name)
        buttons = create_row(self._prompt_label, (self._grid, 1), spacing=2)
        self.setLayout(create_column(buttons, self.name_edit, spacing=4))
        collections.state_changed.connect(self._update_view)
        self._update_view()

    def set_teachable(self, is_teachable: bool) -> None:
        """Enable the buttons and keys if the canvas holds a symbol that the model can be taught."""
        if is_teachable != self._is_teachable:
            self._is_teachable = is_teachable
            for action in self._actions:
                action.setEnabled(is_teachable)

    def _update_view(self) -> None:
        collection = self._collections.state.collection
        if self._content_key == (collection.key, collection.classes):
            return
        self._content_key = collection.key, collection.classes
        is_custom = not collection.is_taught_digits
        self._prompt_label.setVisible(not is_custom)
        self.name_edit.setVisible(is_custom)
        self._remove_buttons()
        self._create_buttons(collection.classes, is_custom)
        if not collection.classes:
            self.name_edit.setFocus()

    def _remove_buttons(self) -> None:
        for button in self.buttons:
            self._grid.removeWidget(button)
            button.hide()
            button.deleteLater()
        for action in self._actions:
            self.removeAction(action)
            action.setShortcuts([])
            action.deleteLater()
        for column in range(self._grid.columnCount()):
            self._grid.setColumnStretch(column, 0)
        self.buttons = []
        self._actions = []

    def _create_buttons(self, classes: tuple[str, ...], is_custom: bool) -> None:
        keys = assign_class_keys(classes)
        if not keys:
            return
        max_length = max(ROW_CHARACTER_COUNT // len(keys) - KEY_CHARACTER_COUNT, MIN_SHOWN_NAME_LENGTH)
        titles = {name: _format_title(name, keys[name], max_length) for name in classes if name in keys}
        for name, title in titles.items():
            tooltip = f"Teach this drawing as “{name}”." if is_custom else DIGIT_TOOLTIP
            slot = partial(self._teach_class, name)
            action = create_action(self, escape_mnemonics(title), slot, keys[name], tooltip=tooltip)
            action.setIconText(action.text())  # or Qt would drop an ellipsis
            action.setEnabled(self._is_teachable)
            action.setAutoRepeat(False)
            self.addAction(action)
            self._actions.append(action)
        max_column_count = ROW_CHARACTER_COUNT // (max(map(len, titles.values())) + 1)
        row_count = min(math.ceil(len(titles) / max_column_count), MAX_ROW_COUNT)
        column_count = min(math.ceil(len(titles) / row_count), max_column_count)
        self.buttons = [create_tool_button(action) for action in self._actions[: row_count * column_count]]
        for index, button in enumerate(self.buttons):
            self._grid.addWidget(button, *divmod(index, column_count))
            self._grid.setColumnStretch(index % column_count, 1)

    def _submit_name(self) -> None:
        """Add or teach the typed class. The box keeps the focus, so that several names can be typed in a row."""
        name = normalize_name(self.name_edit.text())
        self.name_edit.clear()
        if name in self._collections.state.collection.classes:
            self._teach_class(name)
        elif name:
            self._collections.add_class(name)
        else:
            self.name_edit.clearFocus()

    def _keep_typed_name(self) -> None:
        """Add a class whose name was typed without Enter, once the user goes on to draw."""
        if self.isActiveWindow() and (name := normalize_name(self.name_edit.text())):
            self.name_edit.clear()
            self._collections.add_class(name)


def _format_title(name: str, key: str, max_length: int) -> str:
    """Return the name of a class, after its key unless the two are the same."""
    if key.removeprefix("Shift+") == name.upper():
        return name if name.isupper() or not key.startswith("Shift+") else f"⇧{name}"
    if len(name) > max_length:
        name = f"{name[: max_length - KEPT_SUFFIX_LENGTH - 1]}…{name[-KEPT_SUFFIX_LENGTH:]}"
    return f"{key}  {name}"
