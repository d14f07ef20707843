"""Labels, controls, cards and layout helpers. Every label and tooltip shows its text as plain text, never as markup."""

import html
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import override

from PySide6.QtCore import QEvent, QLineF, QObject, QRectF, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QColor,
    QCursor,
    QEnterEvent,
    QFont,
    QHideEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QSplitter,
    QTabWidget,
    QToolButton,
    QWidget,
)

from nbgui.ui.theme import get_colors

SPACING = 8
MAX_TITLE_LENGTH = 60
MAX_ELIDED_LABEL_HINT_WIDTH = 480
MIN_CARD_WIDTH = 140
EXPAND_BUTTON_SIZE = 14  # a card's side margins are as wide, so that the button covers no content
SPLITTER_SIZE_UNIT = 10_000  # larger than any screen, so that a splitter scales its sizes down in proportion

type Shortcut = str | QKeySequence.StandardKey
type LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None  # with a stretch factor; None is a spacer


def escape_tooltip(text: str) -> str:
    """Return markup that a tooltip shows as `text`, with word wrap."""
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters, ending in an ellipsis."""
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def escape_mnemonics(text: str) -> str:
    """Return `text` as the title of a button or menu item, in which "&" would mark a mnemonic."""
    return truncate_text(text, MAX_TITLE_LENGTH).replace("&", "&&")


def set_accessible_text(widget: QWidget, name: str, tooltip: str = "") -> None:
    """Set the name and description that a screen reader announces, and the tooltip."""
    widget.setAccessibleName(name)
    widget.setAccessibleDescription(tooltip)
    widget.setToolTip(escape_tooltip(tooltip))


def get_target_widgets(window: QWidget) -> list[QWidget | None]:
    """Return the candidates for a command's target: the widget under the pointer, then the one with the focus."""
    return [window.childAt(window.mapFromGlobal(QCursor.pos())), window.focusWidget()]


class Label(QLabel):
    """A plain-text label whose font follows the application's. `tone` is "", "muted" or "warning"."""

    def __init__(
        self, text: str = "", tone: str = "", *, scale: float = 1, bold: bool = False, tooltip: str = ""
    ) -> None:
        super().__init__()
        self._font_scale = scale
        self._is_bold = bold
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("tone", tone)
        self.setToolTip(escape_tooltip(tooltip))
        self._update_font()

    @override
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._update_font()
        super().changeEvent(event)

    def _update_font(self) -> None:
        if self._is_bold or self._font_scale != 1:
            font = QApplication.font()
            font.setPointSizeF(font.pointSizeF() * self._font_scale)
            font.setWeight(QFont.Weight.DemiBold if self._is_bold else QFont.Weight.Normal)
            self.setFont(font)


class ElidedLabel(Label):
    """A single line that ends in an ellipsis where it does not fit, and so never widens the window."""

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    @override
    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(min(metrics.horizontalAdvance(self.text()) + 2, MAX_ELIDED_LABEL_HINT_WIDTH), metrics.height())

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            elided_text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
            painter.drawText(self.rect(), self.alignment(), elided_text)


def create_paragraph(text: str = "", tone: str = "muted") -> Label:
    """Create a word-wrapped label that never widens the window."""
    label = Label(text, tone)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setWordWrap(True)
    return label


def set_optional_text(label: QLabel, text: str) -> None:
    """Set the text of `label`, and hide it while `text` is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def create_action(
    parent: QObject, title: str, slot: Callable[[], object], *shortcuts: Shortcut, tooltip: str = ""
) -> QAction:
    """Create an action that calls `slot`. Its tooltip names the first shortcut."""
    action = QAction(title, parent)
    sequences = []
    for shortcut in shortcuts:
        sequences += [QKeySequence(shortcut)] if isinstance(shortcut, str) else QKeySequence.keyBindings(shortcut)
    # Qt treats a sequence that is listed twice as ambiguous, and ignores it.
    action.setShortcuts(list({sequence.toString(): sequence for sequence in sequences}.values()))
    keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    action.setToolTip(escape_tooltip(f"{tooltip} ({keys})" if tooltip and keys else tooltip))
    action.triggered.connect(lambda: slot())
    return action


def add_menu_action(menu: QMenu, title: str, slot: Callable[[], object], *shortcuts: Shortcut) -> QAction:
    """Append to `menu` an action that calls `slot`."""
    action = create_action(menu, title, slot, *shortcuts)
    menu.addAction(action)
    return action


def create_button(title: str, slot: Callable[[], object], tooltip: str = "") -> QPushButton:
    """Create a push button that calls `slot`."""
    button = QPushButton(escape_mnemonics(title))
    set_accessible_text(button, title, tooltip)
    button.clicked.connect(lambda: slot())
    return button


def create_tool_button(action: QAction) -> QToolButton:
    """Create a button for `action` that shares the width of its row equally with its siblings."""
    button = QToolButton()
    button.setDefaultAction(action)
    button.setAccessibleName(action.iconText())
    button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return button


class ComboBox(QComboBox):
    """A combo box that calls `on_change` for the user's choices, and not for `set_items` or `set_index`."""

    def __init__(self, name: str, tooltip: str, on_change: Callable[[int], object], items: Sequence[str] = ()) -> None:
        super().__init__()
        self._items: tuple[str, ...] = ()
        set_accessible_text(self, name, tooltip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(7)
        self.setMaxVisibleItems(20)
        self.set_items(items, 0)
        self.currentIndexChanged.connect(on_change)

    def set_items(self, items: Sequence[str], current_index: int) -> None:
        """Replace the items, if they differ, and select one."""
        with QSignalBlocker(self):
            if tuple(items) != self._items:
                self._items = tuple(items)
                self.clear()
                self.addItems(self._items)
            self.setCurrentIndex(current_index)

    def set_index(self, current_index: int) -> None:
        """Select an item."""
        self.set_items(self._items, current_index)


class CheckBox(QCheckBox):
    """A check box that calls `on_change` for the user's changes, and not for `set_value`."""

    def __init__(self, title: str, tooltip: str, on_change: Callable[[bool], object]) -> None:
        super().__init__(title)
        set_accessible_text(self, title, tooltip)
        self.toggled.connect(on_change)

    def set_value(self, is_checked: bool) -> None:
        """Check or uncheck the box."""
        with QSignalBlocker(self):
            self.setChecked(is_checked)


class LabeledSlider(QWidget):
    """A slider over a list of values, below its name and its current value."""

    def __init__(
        self,
        name: str,
        tooltip: str,
        values: Sequence[float],
        on_change: Callable[[float], object],
        format_value: Callable[[float], str] = "{:g}".format,
    ) -> None:
        super().__init__()
        self._values = values
        self._format_value = format_value
        self._value_label = Label()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        set_accessible_text(self.slider, name, tooltip)
        self.slider.setRange(0, len(values) - 1)
        self.slider.setPageStep(max(len(values) // 10, 1))
        self.slider.valueChanged.connect(lambda index: self._value_label.setText(format_value(values[index])))
        self.slider.valueChanged.connect(lambda index: on_change(values[index]))
        header = create_row(ElidedLabel(name, tooltip=tooltip), None, self._value_label)
        self.setLayout(create_column(header, self.slider, spacing=2))

    def set_value(self, value: float) -> None:
        """Show `value` without calling `on_change`, unless the user is dragging the slider."""
        if self.slider.isSliderDown():
            return
        self._value_label.setText(self._format_value(value))
        nearest_index = min(range(len(self._values)), key=lambda index: abs(self._values[index] - value))
        with QSignalBlocker(self.slider):
            self.slider.setValue(nearest_index)


class SpinBox(QSpinBox):
    """A spin box that calls `on_change` for the user's completed edits, and not for `set_value`."""

    def __init__(self, name: str, tooltip: str, minimum: int, maximum: int, on_change: Callable[[int], object]) -> None:
        super().__init__()
        set_accessible_text(self, name, tooltip)
        self.setRange(minimum, maximum)
        self.setKeyboardTracking(False)
        self.valueChanged.connect(on_change)

    def set_value(self, value: int) -> None:
        """Show `value`. An edit in progress is kept if the value is unchanged."""
        if value != self.value():
            with QSignalBlocker(self):
                self.setValue(value)


class PageSpinBox(SpinBox):
    """A page number, which is hidden while there is only one page."""

    def __init__(self, tooltip: str, page_size: int, on_change: Callable[[], object]) -> None:
        super().__init__("Page", tooltip, 1, 1, lambda _: on_change())
        self._page_size = page_size
        self.setPrefix("page ")

    def update_page_slice(self, item_count: int) -> slice:
        """Fit the page count to `item_count`, and return the indices of the items on the current page."""
        page_count = max(math.ceil(item_count / self._page_size), 1)
        with QSignalBlocker(self):
            self.setMaximum(page_count)
        self.setSuffix(f" of {page_count:,}")
        self.setVisible(page_count > 1)
        return slice((self.value() - 1) * self._page_size, self.value() * self._page_size)


class CollapsibleSection(QWidget):
    """A heading that shows or hides `content`."""

    toggled = Signal(bool)

    def __init__(self, title: str, content: QWidget, *, is_expanded: bool = False) -> None:
        super().__init__()
        self._content = content
        self.heading = QToolButton()
        self.heading.setObjectName("section-heading")
        self.heading.setText(escape_mnemonics(title))
        self.heading.setAccessibleName(title)
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.setIconSize(QSize(10, 10))
        self.heading.clicked.connect(lambda: self.set_expanded(not self.is_expanded))
        self.setLayout(create_column(self.heading, content, spacing=2))
        self.set_expanded(is_expanded)

    @property
    def is_expanded(self) -> bool:
        """Whether the content is shown."""
        return not self._content.isHidden()

    def set_expanded(self, is_expanded: bool) -> None:
        """Show or hide the content."""
        was_expanded = self.is_expanded
        self._content.setVisible(is_expanded)
        self.heading.setArrowType(Qt.ArrowType.DownArrow if is_expanded else Qt.ArrowType.RightArrow)
        if is_expanded != was_expanded:
            self.toggled.emit(is_expanded)


class Card(QFrame):
    """The frame of a panel, which can expand to fill its tab. Its width does not depend on its content."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("card")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setMinimumWidth(MIN_CARD_WIDTH)
        self.is_expanded = False
        self._hidden_widgets: list[QWidget] = []
        self.button = _ExpandButton(self)
        self.button.clicked.connect(self.toggle_expanded)
        self._update_button(is_visible=False)

    def toggle_expanded(self) -> None:
        """Expand the card, or restore the other cards."""
        self.set_expanded(not self.is_expanded)

    def set_expanded(self, is_expanded: bool) -> None:
        """Hide or restore the tab's other cards."""
        if is_expanded == self.is_expanded:
            return
        self.is_expanded = is_expanded
        if is_expanded:
            self._hidden_widgets = self._find_other_cards()
        for widget in self._hidden_widgets:
            widget.setVisible(not is_expanded)
        self._update_button(is_visible=is_expanded)

    @override
    def enterEvent(self, event: QEnterEvent) -> None:
        self._update_button(is_visible=True)

    @override
    def leaveEvent(self, event: QEvent) -> None:
        self._update_button(is_visible=self.is_expanded)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # a minimized window keeps its layout
            self.set_expanded(False)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.button.setGeometry(self.width() - EXPAND_BUTTON_SIZE - 1, 1, EXPAND_BUTTON_SIZE, EXPAND_BUTTON_SIZE)

    def _find_other_cards(self) -> list[QWidget]:
        """Return the tab's other visible cards, or the containers that hold them."""
        other_cards: list[QWidget] = []
        child: QWidget = self
        while parent := child.parentWidget():
            for sibling in parent.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly):
                has_card = isinstance(sibling, Card) or sibling.findChild(Card)
                if has_card and sibling is not child and sibling.isVisible():
                    other_cards.append(sibling)
            child = parent
        return other_cards

    def _update_button(self, is_visible: bool) -> None:
        tooltip = "Show all panels (Esc)" if self.is_expanded else "Expand this panel (Ctrl+M)"
        set_accessible_text(self.button, "Expand panel", tooltip)
        self.button.setVisible(is_visible)
        self.button.raise_()
        self.button.update()


class _ExpandButton(QAbstractButton):
    """Two corners that point outward, or inward while the card is expanded."""

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self._card = card
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        colors = get_colors()
        offset = 1.0 if self._card.is_expanded else 3.5
        arm_length = 3.5 if self._card.is_expanded else -3.5
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colors.tint))
            painter.drawRoundedRect(self.rect(), 5, 5)
            painter.setPen(QPen(QColor(colors.accent), 1.5))
            painter.translate(QRectF(self.rect()).center())
            for _ in range(2):
                painter.drawLine(QLineF(offset, -offset, offset + arm_length, -offset))
                painter.drawLine(QLineF(offset, -offset, offset, -offset - arm_length))
                painter.rotate(180)


class LayoutBoundary(QWidget):
    """Stops the layout requests of `content`, unless its minimum size has changed.

    Each new text of a label posts such a request, and every QTabWidget that it reaches repaints all of its children.
    """

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.content = content
        self._minimum_size = QSize()
        content.setParent(self)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    @override
    def minimumSizeHint(self) -> QSize:
        return self.content.minimumSizeHint().grownBy(self.contentsMargins())

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self.content.setGeometry(self.contentsRect())

    @override
    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest and self.minimumSizeHint() != self._minimum_size:
            self._minimum_size = self.minimumSizeHint()
            self.updateGeometry()
        return super().event(event)


def find_parent_card(widget: QWidget | None) -> Card | None:
    """Return the card that is or contains `widget`."""
    while widget is not None and not isinstance(widget, Card):
        widget = widget.parentWidget()
    return widget


def create_row(*items: LayoutItem, spacing: int = SPACING) -> QBoxLayout:
    """Lay `items` out from left to right, without margins."""
    return _create_box_layout(QBoxLayout.Direction.LeftToRight, items, spacing)


def create_column(*items: LayoutItem, spacing: int = SPACING) -> QBoxLayout:
    """Lay `items` out from top to bottom, without margins."""
    return _create_box_layout(QBoxLayout.Direction.TopToBottom, items, spacing)


def create_horizontal_splitter(*panes: tuple[QWidget, int]) -> QSplitter:
    """Place widgets side by side, each with its relative width, between draggable dividers."""
    return _create_splitter(Qt.Orientation.Horizontal, panes)


def create_vertical_splitter(*panes: tuple[QWidget, int]) -> QSplitter:
    """Stack widgets, each with its relative height, between draggable dividers."""
    return _create_splitter(Qt.Orientation.Vertical, panes)


def wrap_layout(layout: QLayout) -> QWidget:
    """Create a plain widget that holds `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_card(*items: LayoutItem) -> Card:
    """Create a card with `items` in a column."""
    layout = create_column(*items)
    layout.setContentsMargins(EXPAND_BUTTON_SIZE - 2, 10, EXPAND_BUTTON_SIZE, 10)
    card = Card()
    card.setLayout(layout)
    return card


def create_scroll_area(content: QWidget) -> QScrollArea:
    """Create a transparent area that scrolls `content` vertically."""
    scroll_area = QScrollArea()
    content.setProperty("scrolls", True)
    scroll_area.setWidgetResizable(True)
    scroll_area.setWidget(content)
    scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return scroll_area


def create_tab_widget(name: str, pages: Mapping[str, QWidget]) -> QTabWidget:
    """Create a tab widget with `pages` by title."""
    tab_widget = QTabWidget()
    tab_widget.tabBar().setAccessibleName(name)
    for title, page in pages.items():
        page.setContentsMargins(0, SPACING, 0, 0)
        tab_widget.addTab(page, title)
    return tab_widget


def _create_box_layout(direction: QBoxLayout.Direction, items: Iterable[LayoutItem], spacing: int) -> QBoxLayout:
    layout = QBoxLayout(direction)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        child, stretch = item if isinstance(item, tuple) else (item, 0)
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch)
        else:
            layout.addWidget(child, stretch)
    return layout


def _create_splitter(orientation: Qt.Orientation, panes: Sequence[tuple[QWidget, int]]) -> QSplitter:
    splitter = QSplitter(orientation, childrenCollapsible=False, handleWidth=SPACING)
    for widget, _ in panes:
        splitter.addWidget(widget)
    splitter.setSizes([weight * SPLITTER_SIZE_UNIT for _, weight in panes])
    return splitter
