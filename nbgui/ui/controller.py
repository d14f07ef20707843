"""The base classes of controllers and panels: a widget calls a controller, whose frozen state the panels draw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import override

from PySide6.QtCore import QMimeData, QObject, Signal
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from nbgui.ui.jobs import JobRunner, Task
from nbgui.ui.widgets import Shortcut, create_action, create_column

type Callback = Callable[[], object]
type MessageActions = Mapping[str, Callback]  # by button title


class Tab(IntEnum):
    """A tab of the main window. The values are stored in the settings file."""

    DRAW = 0
    MODEL = 1
    TABLE = 2


ALL_TABS = tuple(Tab)
DIGIT_TABS = (Tab.DRAW, Tab.MODEL)


class MenuSection(Enum):
    """A group of actions between two separators. The first word of a name is the menu."""

    FILE_OPEN = auto()
    FILE_SAVE = auto()
    FILE_EXPORT = auto()
    FILE_QUIT = auto()
    EDIT_UNDO = auto()
    EDIT_COPY = auto()
    EDIT_TOOLS = auto()
    VIEW_TABS = auto()
    VIEW_THEME = auto()
    VIEW_TEXT = auto()
    VIEW_LAYOUT = auto()
    EXAMPLES_LIST = auto()
    EXAMPLES_EXIT = auto()
    HELP_TOPICS = auto()


@dataclass(frozen=True)
class MenuEntry:
    """An action or submenu that exists only on `tabs`, so that two tabs can use the same title or shortcut."""

    section: MenuSection
    item: QAction | QMenu
    tabs: Sequence[Tab]
    is_enabled: Callable[[], bool] | None

    @property
    def action(self) -> QAction:
        """The action that stands for the entry in its menu."""
        return self.item.menuAction() if isinstance(self.item, QMenu) else self.item


@dataclass(frozen=True)
class Message:
    """A notification. An empty `text` dismisses the sender's previous one."""

    text: str = ""
    is_error: bool = False
    actions: MessageActions = field(default_factory=dict)
    is_transient: bool = False  # disappears after a timeout even though it has actions


@dataclass(frozen=True)
class FileProbe:
    """What is known about a file before it is opened, which identifies its format whatever its suffix."""

    path: Path
    is_directory: bool = False
    header: bytes = b""  # the first bytes
    zip_members: tuple[str, ...] = ()
    is_image: bool = False


@dataclass(frozen=True)
class FileHandler:
    """A kind of file or directory that a controller opens."""

    name: str  # in the Open dialog, such as "Images"
    suffixes: Sequence[str]  # for that dialog only
    matches: Callable[[FileProbe], bool]  # called on a worker thread
    open_file: Callable[[Path], object]
    open_files: Callable[[Sequence[Path]], object] | None = None


@dataclass(frozen=True)
class UnsavedWork:
    """Something that quitting or opening another file would lose."""

    description: str  # such as "The table that you pasted"
    save: Callable[[Callback], object]  # asks for a path, and calls its argument once the write has succeeded


class Controller[S](QObject):
    """Owns a frozen state and the actions that change it. The hooks at the end do nothing unless overridden."""

    state_changed = Signal()
    message_posted = Signal(object)  # Message
    tab_requested = Signal(object)  # Tab
    file_opened = Signal(object)  # Path, for the list of recent files

    def __init__(self, jobs: JobRunner, state: S) -> None:
        super().__init__(jobs)
        self.jobs = jobs
        self.state = state
        self.last_error = Message()
        self.menu_entries: list[MenuEntry] = []

    @property
    def dialog_parent(self) -> QWidget:
        """The main window."""
        window = self.jobs.parent()
        assert isinstance(window, QWidget)
        return window

    def set_state(self, state: S) -> None:
        """Replace the state and notify the panels."""
        self.state = state
        self.update_actions()
        self.state_changed.emit()

    def update_state(self, **changes: object) -> None:
        """Replace the fields of the state that `changes` names."""
        self.set_state(replace(self.state, **changes))  # type: ignore[type-var]

    def show_message(self, text: str = "", actions: MessageActions | None = None, *, transient: bool = False) -> None:
        """Show `text`, or dismiss this controller's last message if it is empty.

        A message with `actions` stays until it is closed, unless it is `transient`.
        """
        self.message_posted.emit(Message(text, actions=actions or {}, is_transient=transient))

    def show_error(self, text: str, actions: MessageActions | None = None) -> None:
        """Show `text` until it is closed. An empty `text`, as after a cancellation, shows nothing."""
        if text:
            self.last_error = Message(text, is_error=True, actions=actions or {})
            self.message_posted.emit(self.last_error)

    def show_tab(self, tab: Tab) -> None:
        """Ask the window to switch to `tab`."""
        self.tab_requested.emit(tab)

    def write_file(self, path: Path, task: Task[str | None], on_success: Callback | None = None) -> None:
        """Run `task`, which writes `path` and may return a note about it, and then `on_success` if it succeeded."""

        def report_success(note: str | None) -> None:
            self.show_message(f"Saved {path.name}. {note or ''}".strip())
            if on_success:
                on_success()

        def report_failure(message: str) -> None:
            is_unnamed = message and path.name not in message
            self.show_error(f"{path.name} was not saved. {message}" if is_unnamed else message)

        self.jobs.submit_job(path, f"Saving {path.name}", task, report_success, report_failure)

    def add_action(
        self,
        section: MenuSection,
        title: str,
        slot: Callback,
        *shortcuts: Shortcut,
        tabs: Sequence[Tab] = ALL_TABS,
        is_enabled: Callable[[], bool] | None = None,
    ) -> QAction:
        """Create an action for the menu bar, which is built once all controllers exist.

        `is_enabled` is evaluated by `update_actions`: after each change of state or tab, and when a menu opens.
        """
        action = create_action(self, title, slot, *shortcuts)
        self.menu_entries.append(MenuEntry(section, action, tabs, is_enabled))
        return action

    def register_action(self, section: MenuSection, item: QAction | QMenu, tabs: Sequence[Tab] = ALL_TABS) -> None:
        """Add an existing action or submenu to the menu bar."""
        self.menu_entries.append(MenuEntry(section, item, tabs, None))

    def update_actions(self) -> None:
        """Enable or disable each action that has an `is_enabled` predicate."""
        for entry in self.menu_entries:
            if entry.is_enabled:
                entry.action.setEnabled(entry.is_enabled())

    def get_file_handlers(self) -> Sequence[FileHandler]:
        """Return the kinds of file that this controller opens, in order of precedence."""
        return ()

    def get_paste_handler(self, mime_data: QMimeData) -> Callback | None:
        """Return a callback that opens the pasted or dropped image or text, if this controller accepts it."""
        return None

    def get_unsaved_work(self) -> Sequence[UnsavedWork]:
        """Return what quitting would lose, including work that a lesson has set aside."""
        return ()

    def create_snapshot(self) -> Callback:
        """Return a callback that restores the user's current work after a lesson.

        The callback may be called repeatedly. It never changes the tab or discards a model that the user trained.
        """
        return lambda: None

    def get_model_name(self) -> str:
        """Return the name of the current model, for the caption of an exported figure."""
        return ""

    def handle_window_activated(self) -> None:
        """React to the user's return from another program, which may have changed files."""


class Panel[S](QWidget):
    """Draws a controller's state while it is visible, and catches up when it is shown."""

    def __init__(self, controller: Controller[S]) -> None:
        super().__init__()
        self._state_source = controller
        self._drawn_state: S | None = None
        controller.state_changed.connect(self._synchronize_view)

    def update_view(self, state: S, previous_state: S | None) -> None:
        """Draw `state`. `previous_state` is the last one drawn, so that unchanged parts can be skipped."""
        raise NotImplementedError

    def release_data(self) -> None:
        """Drop references to tables and models, which a hidden panel must not keep in memory."""

    def refresh_view(self) -> None:
        """Draw the current state from scratch."""
        self._drawn_state = None
        self._synchronize_view()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._synchronize_view()

    def _synchronize_view(self) -> None:
        state = self._state_source.state
        if not self.isVisible():
            self._drawn_state = None
            self.release_data()
        elif self._drawn_state is not state:
            previous_state = self._drawn_state
            self._drawn_state = state
            self.update_view(state, previous_state)


class LazyWidget[W: QWidget](QWidget):
    """Creates its content when that is first shown or accessed, which keeps it out of the launch."""

    def __init__(self, factory: Callable[[], W]) -> None:
        super().__init__()
        self._factory = factory
        self._content: W | None = None
        self._layout = create_column()
        self.setLayout(self._layout)

    @property
    def has_content(self) -> bool:
        """Whether the content has been created."""
        return self._content is not None

    @property
    def content(self) -> W:
        """The wrapped widget."""
        if self._content is None:
            self._content = self._factory()
            self._layout.addWidget(self._content)
            self._content.show()
            self._layout.invalidate()
            self._layout.activate()
        return self._content

    @override
    def showEvent(self, event: QShowEvent) -> None:
        _ = self.content
