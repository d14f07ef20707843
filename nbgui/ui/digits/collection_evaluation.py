"""A collection's held-out accuracy and confusion matrix, and the gallery in which its drawings are edited."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import override

import numpy as np
from PySide6.QtWidgets import QMenu, QWidget

from nbgui.bayes.arrays import Array
from nbgui.digits.collections.collection import Drawing, decode_pixels, format_author
from nbgui.digits.collections.evaluation import CollectionEvaluation
from nbgui.formatting import format_count
from nbgui.ui.controller import Panel
from nbgui.ui.digits.collection_controller import CollectionController, CollectionState
from nbgui.ui.panels.evaluation import MAX_MATRIX_CLASSES, EvaluationPanel
from nbgui.ui.plots.gallery import ImageGallery
from nbgui.ui.plots.matrices import ConfusionMatrixChart
from nbgui.ui.plots.table_view import TableView
from nbgui.ui.widgets import (
    ComboBox,
    ElidedLabel,
    add_menu_action,
    create_button,
    create_column,
    create_row,
    create_scroll_area,
    escape_mnemonics,
    wrap_layout,
)

MAX_GALLERY_SIZE = 2000  # Qt lays out every item, visible or not
GALLERY_LINE_COUNT = 8
MATRIX_LINE_COUNT = 13
MAX_AUTHOR_ROW_COUNT = 8
TOO_FEW_TEXT = "An evaluation needs two classes, and two drawings of one."
METHOD_TOOLTIP = (
    "Leave-one-out classifies each drawing with the model of all the other drawings. Leave-one-author-out also "
    "removes the rest of its author's drawings, and so estimates the accuracy for a new person."
)

type ExplainImage = Callable[[Array, str], object]  # puts an image of a class on the canvas


def summarize_evaluation(result: CollectionEvaluation) -> str:
    """Return how many drawings were classified correctly, and by which method."""
    summary = f"{result.evaluation.correct_count:,} of {len(result.drawings):,}, {result.evaluation.method}"
    return f"{summary}; {result.untested_count:,} untested" if result.untested_count else summary


def fill_class_menu(menu: QMenu, collections: CollectionController, on_select: Callable[[str], object]) -> None:
    """Replace the items of `menu` with the classes of the current collection."""
    menu.clear()
    for name in collections.state.collection.classes:
        add_menu_action(menu, escape_mnemonics(name), partial(on_select, name))


class DrawingGallery(QWidget):
    """Thumbnails of drawings, with buttons that relabel or remove the selected ones."""

    def __init__(self, collections: CollectionController, explain_image: ExplainImage) -> None:
        super().__init__()
        self._collections = collections
        self._explain_image = explain_image
        self.drawings: list[Drawing] = []
        tooltip = "Click to select, with Ctrl or Shift for more. Double-click to explain a drawing."
        self.view = ImageGallery("Drawings", tooltip, is_multi_select=True)
        self.caption_label = ElidedLabel(tone="muted")
        self.move_button = create_button("Move to ▾", lambda: None, "Give the selected drawings another class.")
        self.remove_button = create_button("Remove", self._remove_selected, "Remove the selected drawings. (Del)")
        menu = QMenu(self.move_button)
        menu.aboutToShow.connect(lambda: fill_class_menu(menu, collections, self._move_selected))
        self.move_button.setMenu(menu)
        footer = create_row((self.caption_label, 1), self.move_button, self.remove_button, spacing=4)
        self.setLayout(create_column((self.view, 1), footer, spacing=6))
        self.view.image_activated.connect(self._explain_drawing)
        self.view.deletion_requested.connect(self._remove_selected)
        self.view.selectionModel().selectionChanged.connect(self._update_buttons)
        self._update_buttons()

    def set_drawings(self, drawings: Sequence[Drawing], captions: Sequence[str] = ()) -> None:
        """Show the first `MAX_GALLERY_SIZE` of `drawings`. The selection stays if they are the same as before."""
        self.caption_label.setText(f"{MAX_GALLERY_SIZE:,} shown" if len(drawings) > MAX_GALLERY_SIZE else "")
        drawings = list(drawings[:MAX_GALLERY_SIZE])
        captions = list(captions[:MAX_GALLERY_SIZE])
        if (drawings, captions) != (self.drawings, self.view.captions):
            self.drawings = drawings
            self.view.set_data(decode_pixels([drawing.pixels for drawing in drawings]), captions)
            self._update_buttons()

    def _get_selected_drawings(self) -> list[Drawing]:
        return [self.drawings[index] for index in self.view.get_selected_indices()]

    def _update_buttons(self) -> None:
        for button in (self.move_button, self.remove_button):
            button.setEnabled(self.view.selectionModel().hasSelection())

    def _move_selected(self, label: str) -> None:
        self._collections.relabel_drawings(self._get_selected_drawings(), label)

    def _remove_selected(self) -> None:
        self._collections.remove_drawings(self._get_selected_drawings())

    def _explain_drawing(self, index: int) -> None:
        self._explain_image(self.drawings[index].image, self.drawings[index].label)


class CollectionEvaluationPanel(Panel[CollectionState]):
    """The evaluation of the current collection, with each author's accuracy and the drawings of a confusion cell."""

    def __init__(
        self, collections: CollectionController, explain_image: ExplainImage, *, is_compact: bool = False
    ) -> None:
        """Create the panel. If it `is_compact`, a few classes get only the confusion matrix."""
        super().__init__(collections)
        self._collections = collections
        self._result: CollectionEvaluation | None = None
        self.method_box = ComboBox(
            "Evaluation method",
            METHOD_TOOLTIP,
            lambda index: collections.set_group_by_author(index == 1),
            ["Leave one drawing out", "Leave one author out"],
        )
        self.author_table = TableView("Accuracy by author", fit_width=True)
        self.author_table.fit_height(MAX_AUTHOR_ROW_COUNT)
        self._is_compact = is_compact
        self.matrix = ConfusionMatrixChart()
        self.scores = EvaluationPanel(sample_noun="drawings")
        self.cell_label = ElidedLabel(bold=True)
        self.gallery = DrawingGallery(collections, explain_image)
        line_height = self.fontMetrics().height()
        self.gallery.setFixedHeight(GALLERY_LINE_COUNT * line_height)
        self.matrix.setMinimumHeight(MATRIX_LINE_COUNT * line_height)
        page = create_column(
            self.method_box, self.author_table, (self.matrix, 1), (self.scores, 1), self.cell_label, self.gallery
        )
        page.setContentsMargins(0, 0, 4, 0)
        self._scroll_area = create_scroll_area(wrap_layout(page))
        self.setLayout(create_column(self._scroll_area))
        self.matrix.cell_selected.connect(self._show_cell)
        self.scores.cell_selected.connect(self._show_cell)

    @override
    def update_view(self, state: CollectionState, previous_state: CollectionState | None) -> None:
        self._collections.request_evaluation()
        self.method_box.set_index(int(state.group_by_author))
        self.method_box.setVisible(len(state.collection.author_counts) > 1)
        result = state.evaluation
        if result and result is self._result:
            return
        self._result = None
        self.cell_label.setVisible(result is not None)
        self.gallery.setVisible(result is not None)
        self.author_table.setVisible(bool(result and result.author_scores and state.group_by_author))
        is_matrix_only = self._is_compact and result is not None and len(result.classes) <= MAX_MATRIX_CLASSES
        self.matrix.setVisible(is_matrix_only)
        self.scores.setVisible(not is_matrix_only)
        if not result:
            self.scores.show_placeholder("Evaluating…" if self._collections.is_evaluating else TOO_FEW_TEXT)
            return
        if is_matrix_only:
            self.matrix.set_matrix(result.classes, result.evaluation.confusion)
        else:
            self.scores.set_data(result.evaluation, result.classes, summarize_evaluation(result))
        rows: list[list[str | float]] = [["Author", "Drawings", "Correct", "Accuracy"]]
        for score in result.author_scores:
            rows.append([format_author(score.author), score.drawing_count, score.correct_count, score.accuracy])
        self.author_table.set_rows(rows, ".1%", sortable=True)
        mistakes = result.evaluation.confusion.copy()
        np.fill_diagonal(mistakes, 0)
        cell = divmod(int(mistakes.argmax()), len(mistakes))
        (self.matrix if is_matrix_only else self.scores).select_cell(*cell)
        self._list_drawings(result, *cell)
        self._result = result

    @override
    def release_data(self) -> None:
        self._result = None

    def _show_cell(self, true_class: int, predicted_class: int) -> None:
        if self._result:
            self._list_drawings(self._result, true_class, predicted_class)
            self._scroll_area.ensureWidgetVisible(self.gallery, 0, 0)

    def _list_drawings(self, result: CollectionEvaluation, true_class: int, predicted_class: int) -> None:
        drawings = result.get_cell_drawings(true_class, predicted_class)
        count = format_count(len(drawings), "drawing")
        true_name = result.classes[true_class]
        self.cell_label.setText(f"{count} of {true_name} predicted as {result.classes[predicted_class]}")
        authors = [drawing.author for drawing in drawings]
        self.gallery.set_drawings(
            drawings, authors if len(self._collections.state.collection.author_counts) > 1 else ()
        )
