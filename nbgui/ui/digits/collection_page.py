"""The Drawings page: the current collection's classes, authors and drawings, and how well its model does on them."""

from enum import Enum
from typing import override

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QLineEdit, QMenu, QStackedWidget, QTreeWidget, QTreeWidgetItem, QWidget

from nbgui.digits.collections.collection import MAX_NAME_LENGTH, Collection, format_author
from nbgui.ui.controller import LazyWidget, Panel
from nbgui.ui.digits.collection_controller import CollectionController, CollectionState
from nbgui.ui.digits.collection_evaluation import (
    MAX_GALLERY_SIZE,
    METHOD_TOOLTIP,
    TOO_FEW_TEXT,
    CollectionEvaluationPanel,
    DrawingGallery,
    ExplainImage,
    fill_class_menu,
    summarize_evaluation,
)
from nbgui.ui.digits.collection_settings import PresetComboBox
from nbgui.ui.digits.teach_bar import assign_class_keys
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    add_menu_action,
    create_button,
    create_column,
    create_horizontal_splitter,
    create_paragraph,
    create_row,
    escape_tooltip,
    set_accessible_text,
    set_optional_text,
    wrap_layout,
)

ROW_PADDING = 8
TAUGHT_DIGITS_HINT = (
    "When a prediction is wrong, press the key of the right digit, and the drawing is kept here.\n\n"
    "To teach symbols of your own, choose New collection in the Model list."
)
NEW_COLLECTION_HINT = (
    "Name a class, draw it, and press its key: the model learns at once.\n\n"
    "To pool other people's drawings, choose Collection, then Merge."
)


class Group(Enum):
    """The rows of the class list that are not classes."""

    ALL = "All"
    SUSPECTS = "Mislabeled?"


class ClassList(QWidget):
    """A collection's classes with their counts, and a menu that renames, merges or deletes one."""

    selection_changed = Signal()

    def __init__(self, collections: CollectionController) -> None:
        super().__init__()
        self._collections = collections
        self._collection_key = ""
        self._rows: list[Group | str] = []
        self.tree = QTreeWidget(columnCount=2)
        set_accessible_text(self.tree, "Classes", "Each class and its number of drawings. Double-click to rename.")
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setUniformRowHeights(True)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setMinimumSectionSize(0)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.menu_button = create_button("Class ▾", lambda: None, "Rename, merge or delete the selected class.")
        menu = QMenu(self.menu_button)
        self._rename_action = add_menu_action(menu, "Rename", self._start_renaming)
        merge_menu = menu.addMenu("Merge into")
        merge_menu.aboutToShow.connect(lambda: fill_class_menu(merge_menu, collections, self._merge_class))
        add_menu_action(menu, "Delete", self._delete_class)
        self.menu_button.setMenu(menu)
        self.setLayout(create_column((self.tree, 1), self.menu_button, spacing=6))
        self.tree.currentItemChanged.connect(self._handle_selection)
        self.tree.itemDoubleClicked.connect(self._start_renaming)
        # Queued, because renaming rebuilds the rows while the editor is still closing.
        self.tree.itemChanged.connect(self._finish_renaming, Qt.ConnectionType.QueuedConnection)

    @property
    def selection(self) -> Group | str:
        """The selected group or class."""
        index = self.tree.currentIndex().row()
        return self._rows[index] if 0 <= index < len(self._rows) else Group.ALL

    def select_row(self, row: Group | str) -> None:
        """Select a group or class, or the first row if there is no such class."""
        self.tree.setCurrentIndex(self.tree.model().index(self._rows.index(row) if row in self._rows else 0, 0))

    def set_collection(self, collection: Collection, suspect_count: int) -> None:
        """List the classes of `collection`, keeping the selection if it is the same collection."""
        counts: dict[Group | str, int] = {Group.ALL: len(collection.labels), Group.SUSPECTS: suspect_count}
        counts |= {name: collection.class_counts[name] for name in collection.classes}
        with QSignalBlocker(self.tree):
            if (collection.key, list(counts)) != (self._collection_key, self._rows):
                selection = self.selection if collection.key == self._collection_key else Group.ALL
                self._collection_key = collection.key
                self._rows = list(counts)
                keys = assign_class_keys(collection.classes)
                height = self.fontMetrics().height() + ROW_PADDING
                self.tree.clear()
                self.tree.addTopLevelItems([_create_item(row, keys, height) for row in self._rows])
                self.select_row(selection)
            for index, count in enumerate(counts.values()):
                if item := self.tree.topLevelItem(index):
                    item.setText(1, f"{count:,}")
        self.tree.setColumnWidth(1, self.fontMetrics().horizontalAdvance(f"{len(collection.labels):,}") + 10)
        self._rename_action.setEnabled(not collection.is_taught_digits)
        self.menu_button.setEnabled(isinstance(self.selection, str))

    def _handle_selection(self) -> None:
        self.menu_button.setEnabled(isinstance(self.selection, str))
        self.selection_changed.emit()

    def _start_renaming(self) -> None:
        if isinstance(self.selection, str) and self._rename_action.isEnabled():
            self.tree.edit(self.tree.currentIndex().siblingAtColumn(0))

    def _finish_renaming(self, item: QTreeWidgetItem) -> None:
        old_name = self._rows[self.tree.indexOfTopLevelItem(item)]
        new_name = item.text(0)
        if isinstance(old_name, str) and new_name != old_name:
            with QSignalBlocker(self.tree):
                item.setText(0, old_name)  # until the controller has accepted the new name
            self._collections.rename_class(old_name, new_name)
            self.select_row(old_name if old_name in self._rows else new_name.strip())

    def _merge_class(self, new_name: str) -> None:
        if isinstance(old_name := self.selection, str):
            self._collections.rename_class(old_name, new_name)
            self.select_row(new_name)

    def _delete_class(self) -> None:
        if isinstance(label := self.selection, str):
            self._collections.delete_class(label)


def _create_item(row: Group | str, keys: dict[str, str], height: int) -> QTreeWidgetItem:
    item = QTreeWidgetItem([row if isinstance(row, str) else row.value, ""])
    item.setSizeHint(0, QSize(0, height))
    item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    if isinstance(row, str):
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        item.setToolTip(0, escape_tooltip(f"{row} (key {keys[row]})" if row in keys else row))
    else:
        font = item.font(0)
        font.setItalic(True)
        item.setFont(0, font)
    return item


class CollectionPage(Panel[CollectionState]):
    """The name and accuracy of the current collection, above its drawings or its evaluation."""

    def __init__(self, collections: CollectionController, explain_image: ExplainImage) -> None:
        super().__init__(collections)
        self.setObjectName("drawings")
        self._collections = collections
        self._authors: list[str] = []
        self._selected_author: str | None = None
        self.name_edit = QLineEdit(maxLength=MAX_NAME_LENGTH)
        set_accessible_text(self.name_edit, "Collection name", "Type to rename the collection.")
        self.preset_box = PresetComboBox(collections)
        self.menu_button = create_button("Collection ▾", lambda: None, "Merge, export, start or delete a collection.")
        menu = QMenu(self)
        add_menu_action(menu, "Merge zips…", collections.ask_to_merge_zips)
        add_menu_action(menu, "Merge a directory…", collections.ask_to_merge_directory)
        self._export_action = add_menu_action(menu, "Export…", collections.ask_to_export)
        menu.addSeparator()
        add_menu_action(menu, "New collection", collections.create_collection)
        add_menu_action(menu, "Delete this collection…", collections.ask_to_delete)
        self.menu_button.setMenu(menu)

        self.accuracy_label = ElidedLabel(bold=True, tooltip=METHOD_TOOLTIP)
        self.summary_label = ElidedLabel(tone="muted", tooltip=METHOD_TOOLTIP)
        self.evaluation_button = create_button(
            "Evaluation", self._update_stack, "Show the confusion matrix instead of the drawings."
        )
        self.evaluation_button.setCheckable(True)
        self._score_row = wrap_layout(create_row(self.accuracy_label, (self.summary_label, 1), self.evaluation_button))

        self.hint_label = create_paragraph()
        self.hint_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.class_list = ClassList(collections)
        self.author_box = ComboBox("Author", "Show only the drawings of one author.", self._select_author)
        self.gallery = DrawingGallery(collections, explain_image)
        gallery_column = create_column(self.author_box, (self.gallery, 1), spacing=4)
        self._browser = create_horizontal_splitter((self.class_list, 38), (wrap_layout(gallery_column), 62))
        self.evaluation_panel = LazyWidget(
            lambda: CollectionEvaluationPanel(collections, explain_image, is_compact=True)
        )
        self._stack = QStackedWidget()
        for widget in (self.hint_label, self._browser, self.evaluation_panel):
            self._stack.addWidget(widget)
        header = create_row((self.name_edit, 1), self.preset_box, self.menu_button, spacing=4)
        self.setLayout(create_column(header, self._score_row, (self._stack, 1), spacing=6))
        self.name_edit.editingFinished.connect(self._rename_collection)
        self.class_list.selection_changed.connect(self._update_gallery)

    @override
    def update_view(self, state: CollectionState, previous_state: CollectionState | None) -> None:
        collection = state.collection
        result = state.evaluation
        self._collections.request_evaluation()
        if not self.name_edit.isModified():
            self.name_edit.setText(collection.name)
        self.name_edit.setEnabled(state.custom is not None)
        self.preset_box.setVisible(state.custom is not None)
        self._export_action.setEnabled(bool(collection.labels))
        self.hint_label.setText(NEW_COLLECTION_HINT if state.custom else TAUGHT_DIGITS_HINT)
        set_optional_text(self.accuracy_label, f"{result.evaluation.accuracy:.1%}" if result else "")
        is_pending = self._collections.is_evaluating and len(collection.class_counts) > 1
        status = "Evaluating…" if is_pending else TOO_FEW_TEXT
        self.summary_label.setText(summarize_evaluation(result) if result else status)
        self.evaluation_button.setVisible(result is not None or self.evaluation_button.isChecked())
        self._score_row.setVisible(bool(collection.labels))
        self.class_list.set_collection(collection, len(result.suspects) if result else 0)
        self._update_authors(collection)
        self._update_gallery()
        self._update_stack()

    def _update_authors(self, collection: Collection) -> None:
        counts = collection.author_counts
        self._authors = sorted(counts, key=str.casefold)
        if self._selected_author not in counts:
            self._selected_author = None
        titles = ["All authors", *(f"{format_author(author)} ({counts[author]:,})" for author in self._authors)]
        self.author_box.set_items(titles, [None, *self._authors].index(self._selected_author))
        self.author_box.setVisible(len(self._authors) > 1)

    def _select_author(self, index: int) -> None:
        self._selected_author = self._authors[index - 1] if index else None
        self._update_gallery()

    def _update_stack(self) -> None:
        state = self._collections.state
        self.evaluation_button.setText("Back to drawings" if self.evaluation_button.isChecked() else "Evaluation")
        if not state.collection.labels and not (state.custom and state.custom.classes):
            self._stack.setCurrentWidget(self.hint_label)
        elif self.evaluation_button.isChecked() and state.collection.labels:
            self._stack.setCurrentWidget(self.evaluation_panel)
        else:
            self._stack.setCurrentWidget(self._browser)

    def _update_gallery(self) -> None:
        state = self._collections.state
        selection = self.class_list.selection
        author = self._selected_author
        if selection is Group.SUSPECTS:
            suspects = state.evaluation.suspects if state.evaluation else []
            suspects = [(drawing, label) for drawing, label in suspects if author in (None, drawing.author)]
            drawings = [drawing for drawing, _ in suspects]
            captions = [[f"is in {drawing.label}", f"looks like {label}"] for drawing, label in suspects]
        else:
            label = selection if isinstance(selection, str) else None
            drawings = state.collection.get_newest_drawings(MAX_GALLERY_SIZE + 1, label, author)
            captions = [[] if label else [drawing.label] for drawing in drawings]
        if author is None and len(self._authors) > 1:
            captions = [[*lines, drawing.author] for lines, drawing in zip(captions, drawings, strict=True)]
        self.gallery.set_drawings(drawings, ["\n".join(lines) for lines in captions] if any(captions) else ())

    def _rename_collection(self) -> None:
        if self.name_edit.isModified():
            self.name_edit.setModified(False)
            self._collections.rename_collection(self.name_edit.text())
            self.refresh_view()
        self.name_edit.clearFocus()
