"""A scrolling gallery of small grayscale images, rendered only as they come into view."""

from collections.abc import Sequence
from typing import override

from PySide6.QtCore import QAbstractListModel, QEvent, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap, QResizeEvent
from PySide6.QtWidgets import QFrame, QListView, QWidget

from nbgui.bayes.arrays import Array
from nbgui.ui.plots.colormaps import INK_COLORMAP
from nbgui.ui.widgets import escape_tooltip, set_accessible_text

THUMBNAIL_SIZE = 56
CAPTION_MARGIN = 8
MAX_CAPTION_WIDTH = 116
SPACING = 6
DELETE_KEYS = (Qt.Key.Key_Delete, Qt.Key.Key_Backspace)
ACTIVATION_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class _ThumbnailModel(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.images: Sequence[Array] | Array = ()
        self.captions: Sequence[str] = ()
        self.item_size = QSize()

    @override
    def rowCount(self, parent: QModelIndex | QPersistentModelIndex | None = None) -> int:
        return len(self.images)

    @override
    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.DecorationRole:
            image = INK_COLORMAP.create_image(self.images[index.row()])
            return QIcon(QPixmap.fromImage(image.scaled(THUMBNAIL_SIZE, THUMBNAIL_SIZE)))
        if role == Qt.ItemDataRole.SizeHintRole:
            return self.item_size
        if role == Qt.ItemDataRole.DisplayRole and self.captions:
            return self.captions[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole and self.captions:
            return escape_tooltip(self.captions[index.row()])
        return None


class ImageGallery(QListView):
    """Thumbnails with captions of one or more lines.

    Enter activates the current image. So does a click, or a double click if the gallery `is_multi_select`.
    """

    image_activated = Signal(int)
    deletion_requested = Signal()  # Delete or Backspace, with images selected in a multi-select gallery

    def __init__(self, name: str, tooltip: str = "", *, is_multi_select: bool = False) -> None:
        super().__init__()
        self._is_multi_select = is_multi_select
        self._min_item_width = THUMBNAIL_SIZE
        self._model = _ThumbnailModel(self)
        set_accessible_text(self, name, tooltip)
        self.setModel(self._model)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        self.setUniformItemSizes(True)
        if is_multi_select:
            self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        activation_signal = self.doubleClicked if is_multi_select else self.clicked
        activation_signal.connect(lambda index: self.image_activated.emit(index.row()))

    @property
    def images(self) -> Sequence[Array] | Array:
        """The images shown."""
        return self._model.images

    @property
    def captions(self) -> Sequence[str]:
        """The captions shown."""
        return self._model.captions

    def set_data(self, images: Sequence[Array] | Array, captions: Sequence[str] = ()) -> None:
        """Show square `images` with values from 0 to 1, and clear the selection."""
        self._model.beginResetModel()
        self._model.images = images
        self._model.captions = captions
        self._update_item_size()
        self._model.endResetModel()

    def get_selected_indices(self) -> list[int]:
        """Return the indices of the selected images, in ascending order."""
        return sorted(index.row() for index in self.selectionModel().selectedIndexes())

    def _update_item_size(self) -> None:
        metrics = self.fontMetrics()
        caption_lines = [caption.split("\n") for caption in set(self.captions)]
        text_width = max((metrics.horizontalAdvance(line) for lines in caption_lines for line in lines), default=0)
        self._min_item_width = max(min(text_width + CAPTION_MARGIN, MAX_CAPTION_WIDTH), THUMBNAIL_SIZE) + 4
        height = THUMBNAIL_SIZE + 4 + metrics.height() * max(map(len, caption_lines), default=0)
        self._model.item_size = QSize(self._min_item_width, height)
        self._update_grid_size()

    def _update_grid_size(self) -> None:
        """Spread the columns over the width, less that of a scroll bar."""
        width = self.contentsRect().width() - self.verticalScrollBar().sizeHint().width() - 2
        column_width = max(width // max(width // self._min_item_width, 1), self._min_item_width)
        self.setGridSize(QSize(column_width, self._model.item_size.height() + SPACING))

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_grid_size()
        super().resizeEvent(event)

    @override
    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FontChange:
            self._update_item_size()
        is_deletion = isinstance(event, QKeyEvent) and event.key() in DELETE_KEYS
        if is_deletion and self._is_multi_select and self.selectionModel().hasSelection():
            if event.type() == QEvent.Type.KeyPress:
                self.deletion_requested.emit()
            event.accept()  # as a ShortcutOverride, this keeps the key from clearing the canvas
            return True
        return super().event(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ACTIVATION_KEYS and self.currentIndex().isValid():
            self.image_activated.emit(self.currentIndex().row())
        else:
            super().keyPressEvent(event)
