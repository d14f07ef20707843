"""Steps through a lesson, and keeps the user's work to return to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtWidgets import QMenu

from nbgui.ui.controller import Callback, Controller, MenuSection, Tab
from nbgui.ui.jobs import JobRunner
from nbgui.ui.settings import SettingsStore
from nbgui.ui.widgets import add_menu_action

EXIT_TITLE = "Back to my work"


@dataclass(frozen=True)
class FormulaTerm:
    """A run of symbols in a formula."""

    source: str  # in the notation of `typeset_formula`
    description: str = ""  # what the symbols stand for; a term without one is not interactive
    target: str = ""  # the name of the widget that shows that
    highlight: Callable[[bool], object] | None = None  # marks or unmarks the pixels that they stand for


@dataclass(frozen=True)
class FormulaFraction:
    """A stacked fraction in a formula."""

    numerator: Formula
    denominator: Formula


type Formula = Sequence[FormulaTerm | FormulaFraction | str]  # a string is a term without a description


@dataclass(frozen=True)
class LessonStep:
    """One screen of a lesson. `set_up` assumes nothing about the window, because steps can be visited in any order."""

    title: str
    set_up: Callback
    text: str
    task: str = ""  # the one thing to try
    target: str = ""  # the name of the widget to frame
    formula: Formula = ()


@dataclass(frozen=True)
class Lesson:
    """A sequence of steps, or a data set with a single step."""

    title: str  # in the menu, with a mnemonic
    steps: Sequence[LessonStep]
    is_data_set: bool = False


@dataclass(frozen=True)
class LessonState:
    """The current step, if a lesson is running."""

    lesson: Lesson | None = None
    step_index: int = 0

    @property
    def step(self) -> LessonStep | None:
        """The current step."""
        return self.lesson.steps[self.step_index] if self.lesson else None


class LessonController(Controller[LessonState]):
    """Runs the lessons that `create_lessons` returns, and restores `controllers` and the tab afterward."""

    def __init__(
        self,
        jobs: JobRunner,
        settings: SettingsStore,
        controllers: Sequence[Controller[Any]],
        get_current_tab: Callable[[], Tab],
        create_lessons: Callable[[], Sequence[Lesson]],
    ) -> None:
        super().__init__(jobs, LessonState())
        self._settings = settings
        self._controllers = controllers
        self._get_current_tab = get_current_tab
        self._create_lessons = create_lessons
        self._snapshots: list[Callback] = []
        self._original_tab = Tab.DRAW
        self._highlighted_term: FormulaTerm | None = None
        for title, is_data_set in (("&Lessons", False), ("&Data", True)):
            menu = QMenu(title, self.dialog_parent)
            menu.aboutToShow.connect(partial(self._populate_menu, menu, is_data_set))
            self.register_action(MenuSection.EXAMPLES_LIST, menu)
        self.add_action(MenuSection.EXAMPLES_EXIT, f"&{EXIT_TITLE}", self.exit_lesson, is_enabled=self._is_running)

    def start_lesson(self, lesson: Lesson | None = None) -> None:
        """Show the first step of `lesson`, by default the first one. It inherits no other lesson's settings."""
        self._settings.is_paused = True
        if self._is_running():
            self._restore_snapshots()
        else:
            self._original_tab = self._get_current_tab()
            self._snapshots = [controller.create_snapshot() for controller in self._controllers]
        self.state = LessonState(lesson or self._create_lessons()[0])
        self.show_step(0)

    def show_step(self, step_index: int) -> None:
        """Set the window up for a step of the current lesson."""
        self.update_state(step_index=step_index)
        assert self.state.step
        self.state.step.set_up()

    def highlight_term(self, term: FormulaTerm | None) -> None:
        """Mark the pixels that `term` stands for, in place of those of the previous term."""
        if self._highlighted_term and self._highlighted_term.highlight:
            self._highlighted_term.highlight(False)
        self._highlighted_term = term
        if term and term.highlight:
            term.highlight(True)

    def exit_lesson(self) -> None:
        """Restore the user's work, if a lesson is running."""
        if not self._is_running():
            return
        self.set_state(LessonState())
        self._restore_snapshots()
        self._snapshots = []
        self.show_tab(self._original_tab)
        self._settings.is_paused = False

    def _is_running(self) -> bool:
        return self.state.lesson is not None

    def _restore_snapshots(self) -> None:
        for restore in self._snapshots:
            restore()

    def _populate_menu(self, menu: QMenu, is_data_set: bool) -> None:
        """List the lessons when `menu` first opens, which keeps them out of the launch."""
        if menu.isEmpty():
            for lesson in self._create_lessons():
                if lesson.is_data_set == is_data_set:
                    add_menu_action(menu, lesson.title, partial(self.start_lesson, lesson))
