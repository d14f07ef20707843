"""How well the model does on rows that it has not seen, and the choice of those rows."""

from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import override

from msgspec.structs import replace as replace_fields

from nbgui.bayes.splits import MAX_REPEATS
from nbgui.ui.controller import LazyWidget
from nbgui.ui.panels.evaluation import EvaluationPanel
from nbgui.ui.tables.controller import TableController
from nbgui.ui.tables.page import Page
from nbgui.ui.tables.panels import TablePanel, create_section_page
from nbgui.ui.tables.spec_editing import ColumnRole, get_split_columns, set_split_column
from nbgui.ui.tables.state import CellFilter, TableState
from nbgui.ui.widgets import (
    CheckBox,
    CollapsibleSection,
    ComboBox,
    ElidedLabel,
    SpinBox,
    create_button,
    create_column,
    create_row,
)
lazy from nbgui.ui.tables.comparison_sections import ComparisonSection, CurveSection
lazy from nbgui.ui.tables.decision_section import DecisionSection

METHOD_TOOLTIP = (
    "Cross-validation tests every row once, with a model trained on the other folds. A holdout tests one fraction "
    "of the rows."
)
ROLE_TOOLTIPS = {
    ColumnRole.GROUP: "The column that identifies a subject, such as a patient. Each subject's rows stay in one fold.",
    ColumnRole.TIME: "A date or number column. Models then train on earlier rows, and are tested on later ones.",
    ColumnRole.WEIGHT: "The column that says how many times each row counts.",
}
COPIES_TOOLTIP = "Keep identical rows in one fold, unless they repeat by chance."
MAX_LISTED_COLUMNS = 500
DEFAULT_HOLDOUT = 0.3
MAX_FOLD_COUNT = 9999
MAX_SEED = 99_999


class SplitMethod(IntEnum):
    """How the rows to test on are chosen. The value is the index in the list."""

    CROSS_VALIDATION = 0
    HOLDOUT = 1
    TEST_FILE = 2


class SplitControls(TablePanel):
    """The controls that choose between folds, a holdout and a separate test file."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._awaits_file = False  # whether the method is a test file, but none has been chosen yet
        self._method_box = ComboBox(
            "Splits", METHOD_TOOLTIP, self._apply_method, ["Cross-validation", "Holdout", "Test file"]
        )
        self._method_box.setMinimumContentsLength(12)
        self._folds_box = SpinBox("Folds", "", 2, MAX_FOLD_COUNT, lambda folds: self._update_splits(folds=folds))
        self._folds_box.setSuffix(" folds")
        self._holdout_box = SpinBox("Held out", "", 1, 99, lambda percent: self._update_splits(holdout=percent / 100))
        self._holdout_box.setSuffix("%")
        self._repeats_box = SpinBox(
            "Repeats", "How often to split again.", 1, MAX_REPEATS, lambda count: self._update_splits(repeats=count)
        )
        self._repeats_box.setPrefix("× ")
        self._seed_box = SpinBox(
            "Seed", "Another seed gives other splits.", 0, MAX_SEED, lambda seed: self._update_splits(seed=seed)
        )
        self._seed_box.setPrefix("seed ")
        self._file_label = ElidedLabel(tone="muted")
        self._file_button = create_button("Choose file…", controller.choose_test_file)
        spin_boxes = self._folds_box, self._holdout_box, self._repeats_box, self._seed_box
        self.setLayout(create_row(self._method_box, *spin_boxes, self._file_button, (self._file_label, 1), spacing=6))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        if previous_state and previous_state.request is state.request and previous_state.fit is state.fit:
            return
        splits = state.spec.splits
        test_path = state.request.test_path
        self._awaits_file &= previous_state is None
        method = SplitMethod.CROSS_VALIDATION if splits.holdout is None else SplitMethod.HOLDOUT
        if test_path or self._awaits_file or not state.fit.table:
            method = SplitMethod.TEST_FILE
        self._method_box.set_index(method)
        self._method_box.setEnabled(state.fit.table is not None)
        self._folds_box.set_value(min(splits.folds, MAX_FOLD_COUNT))
        self._holdout_box.set_value(round(100 * (splits.holdout or 0)))
        self._repeats_box.set_value(splits.repeats)
        self._seed_box.set_value(min(splits.seed, MAX_SEED))
        self._file_label.setText(test_path.name if test_path else "")
        self._folds_box.setVisible(method is SplitMethod.CROSS_VALIDATION)
        self._holdout_box.setVisible(method is SplitMethod.HOLDOUT)
        self._repeats_box.setVisible(method is not SplitMethod.TEST_FILE and not state.spec.time)
        self._seed_box.setVisible(method is not SplitMethod.TEST_FILE)
        self._file_button.setVisible(method is SplitMethod.TEST_FILE)

    def _apply_method(self, method: int) -> None:
        self._awaits_file = method == SplitMethod.TEST_FILE
        if self._awaits_file:
            self.refresh_view()
        else:
            self._update_splits(holdout=DEFAULT_HOLDOUT if method == SplitMethod.HOLDOUT else None)

    def _update_splits(self, **changes: float | None) -> None:
        request = self.state.request.with_choices(splits=replace_fields(self.state.spec.splits, **changes))
        self.table_controller.set_request(replace(request, test_path=None))


class SplitRoleControls(TablePanel):
    """The controls that choose the group, time and weight columns, and whether copies stay in one fold."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._choices: dict[ColumnRole, list[str | bool | None]] = {}
        self._boxes = {
            role: ComboBox(f"{role.capitalize()} column", tooltip, partial(self._apply_choice, role))
            for role, tooltip in ROLE_TOOLTIPS.items()
        }
        self._copies_box = CheckBox(
            "Group copies", COPIES_TOOLTIP, lambda is_checked: controller.update_spec(group_copies=is_checked)
        )
        self.setLayout(create_row(*((box, 1) for box in self._boxes.values()), self._copies_box, spacing=6))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        table = state.fit.table
        if not table or (
            previous_state and previous_state.request is state.request and previous_state.fit is state.fit
        ):
            return
        names = [name for name in table.dataset.column_names[:MAX_LISTED_COLUMNS] if name != table.schema.label]
        for role, column_name in get_split_columns(table).items():
            choice = getattr(state.spec, role)
            titles: dict[str | bool | None, str] = {None: "none"}
            if role is not ColumnRole.TIME:
                titles = {None: f"{column_name} (guess)" if column_name and choice is None else "auto", False: "none"}
            titles |= {name: name for name in [*names, choice] if name}
            self._choices[role] = list(titles)
            items = [f"{role.capitalize()}: {title}" for title in titles.values()]
            self._boxes[role].set_items(items, self._choices[role].index(choice))
        self._copies_box.set_value(state.spec.group_copies)

    def _apply_choice(self, role: ColumnRole, index: int) -> None:
        self.table_controller.set_spec(set_split_column(self.state.spec, role, self._choices[role][index]))


class EvaluationPage(TablePanel):
    """The scores, above sections for the decision threshold, other models, and validation curves."""

    def __init__(self, controller: TableController) -> None:
        super().__init__(controller)
        self._panel = EvaluationPanel()
        self._panel.cell_selected.connect(self._list_rows)
        self._panel.class_selected.connect(self._list_rows)
        self.sections = {
            "decision": CollapsibleSection("Threshold and costs", LazyWidget(self._create_decision_section)),
            "comparison": CollapsibleSection("Compare models", LazyWidget(lambda: ComparisonSection(controller))),
            "curves": CollapsibleSection("Smoothing and learning curves", LazyWidget(lambda: CurveSection(controller))),
        }
        self._role_controls = SplitRoleControls(controller)
        content = create_column(SplitControls(controller), self._role_controls, (self._panel, 1), spacing=6)
        self.setLayout(create_section_page(content, list(self.sections.values())))

    @override
    def show_state(self, state: TableState, previous_state: TableState | None) -> None:
        evaluation = state.evaluation
        self.sections["curves"].setVisible(state.fit.table is not None)
        self._role_controls.setVisible(state.fit.table is not None)
        if evaluation is None:
            self._panel.show_placeholder(state.evaluation_error or "Evaluating…", keeps_size=not state.evaluation_error)
        elif not previous_state or previous_state.evaluation is not evaluation:
            summary = evaluation.method if evaluation.costs is None else f"{evaluation.method}, with costs"
            self._panel.set_data(evaluation, evaluation.class_names, summary, evaluation.notes)

    def _create_decision_section(self) -> DecisionSection:
        section = DecisionSection(self.table_controller)
        section.cell_selected.connect(self._list_rows)
        return section

    def _list_rows(self, *class_indices: int) -> None:
        """List the rows of a true class, or of a true and a predicted class."""
        if evaluation := self.state.evaluation:
            self.table_controller.set_row_filter(
                CellFilter(*(evaluation.class_names[index] for index in class_indices))
            )
            self.table_controller.show_page(Page.ROWS)
