import numpy as np
import pytest

from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.tables.column_selection import AmbiguousRoleError
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate
from tests.support.tables import prepare_columns

SUBJECT_COUNT = 40
SUBJECTS = np.repeat(np.arange(SUBJECT_COUNT), 6)
VISITS = np.tile(np.arange(1, 7), SUBJECT_COUNT)


def make_repeated_measurements(seed=0):
    """Return features that identify the subject, and a class that is a coin toss for each subject."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(SUBJECT_COUNT, 4))[SUBJECTS] + 0.05 * rng.normal(size=(len(SUBJECTS), 4))
    columns = {f"x{index}": values[:, index].round(3) for index in range(4)}
    return columns | {"class": rng.choice(["ill", "well"], SUBJECT_COUNT)[SUBJECTS]}


def make_independent_rows(probabilities):
    rng = np.random.default_rng(0)
    return {
        "x": rng.normal(size=len(SUBJECTS)).round(3),
        "class": np.where(rng.random(len(SUBJECTS)) < probabilities, "a", "b"),
    }


def format_codes(pattern):
    return [pattern.format(subject=subject, visit=visit) for subject, visit in zip(SUBJECTS, VISITS, strict=True)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_id", 5000 + 37 * SUBJECTS),
        ("Speaker ID", format_codes("v{subject}")),
        ("subject", SUBJECTS + 1),
        ("CustomerNo", format_codes("K{subject}")),
        ("userid", format_codes("u{subject}")),
        ("sample id", format_codes("T{subject}")),
        ("name", format_codes("Ann Lee{subject}")),
        ("recording", format_codes("S{subject:02}_{visit}")),
        ("file", format_codes("study_B_S{subject:02}_take_{visit}.wav")),
    ],
)
def test_subject_rows_stay_in_one_fold(write, name, cells):
    table = prepare_columns(write, {name: cells} | make_repeated_measurements())
    evaluation = evaluate(table, TableSpec(model="gaussian"))
    assert (table.group_column, table.schema.feature_names) == (name, ("x0", "x1", "x2", "x3"))
    assert len(set(zip(SUBJECTS[evaluation.rows], evaluation.split_indices, strict=True))) == SUBJECT_COUNT
    assert f"“{name}” identifies 40 subjects" in evaluation.notes[0]


def test_no_group_restores_row_level_splits(write):
    columns = {"patient_id": SUBJECTS + 100} | make_repeated_measurements()
    spec = TableSpec(model="kernel", splits=Splits(folds=5))
    grouped, ungrouped = (evaluate(prepare_columns(write, columns, group=group), spec) for group in (None, False))
    assert grouped.accuracy < 0.6 < 0.75 < ungrouped.accuracy


def test_ignored_subject_column_still_groups(write):
    table = prepare_columns(write, {"patient_id": SUBJECTS} | make_repeated_measurements(), ignore=("patient_id",))
    assert table.training.groups.tolist() == SUBJECTS.tolist()


def test_missing_subject_is_separate_group(write):
    cells = ["", "", *format_codes("P{subject}")[2:]]
    groups = prepare_columns(write, make_repeated_measurements() | {"patient id": cells}).training.groups
    assert len(set(groups[:6])) == 3


@pytest.mark.parametrize("cells", [format_codes("Q{subject}"), np.random.default_rng(0).permutation(900)[SUBJECTS]])
def test_unnamed_subject_column_is_asked_about(write, cells):
    columns = {"tag": cells} | make_repeated_measurements()
    with pytest.raises(AmbiguousRoleError) as raised:
        prepare_columns(write, columns)
    assert (raised.value.field, raised.value.candidates) == ("group", ("tag",))
    assert len(set(prepare_columns(write, columns, group="TAG").training.groups)) == SUBJECT_COUNT
    assert "tag" in prepare_columns(write, columns, group=False).schema.feature_names


@pytest.mark.parametrize("name", ["route", "route id", "customer type"])
def test_predictive_category_is_not_a_group(write, name):
    columns = {name: format_codes("R{subject}")} | make_independent_rows(np.where(SUBJECTS % 2, 0.9, 0.1))
    table = prepare_columns(write, columns)
    assert (table.training.groups, table.schema.feature_names) == (None, (name, "x"))


def test_unique_id_with_unrelated_prefix_is_not_a_group(write):
    columns = {"order": format_codes("{subject}-{visit}")} | make_independent_rows(0.5)
    assert prepare_columns(write, columns).group_column is None
    assert len(set(prepare_columns(write, columns, group="order").training.groups)) == SUBJECT_COUNT


def test_id_of_class_is_not_a_group(write):
    columns = make_repeated_measurements() | {"speaker id": SUBJECTS, "class": format_codes("voice {subject}")}
    assert prepare_columns(write, columns).group_column is None


@pytest.mark.parametrize(
    ("group", "message"), [("class", "both the class and the group"), ("site", "at least 2 values")]
)
def test_invalid_group_column_is_refused(write, group, message):
    with pytest.raises(UserError, match=message):
        prepare_columns(write, make_repeated_measurements() | {"site": ["A"] * len(SUBJECTS)}, group=group)


@pytest.mark.parametrize(
    ("name", "levels", "is_group"),
    [
        ("device", ["phone", "tablet", "laptop", "watch"], False),
        ("subject", ["art", "maths", "music", "history"], False),
        ("Family", [1, 2, 3, 4], False),
        ("subject", [1, 2, 3, 4], True),
        ("mouse id", ["m1", "m2", "m3", "m4"], True),
    ],
)
def test_few_levels_with_similar_rows_are_subjects_only_by_name(write, name, levels, is_group):
    columns = make_independent_rows(0.5)
    columns |= {name: np.array(levels)[SUBJECTS % 4], "x": (columns["x"] + 5 * (SUBJECTS % 4)).round(3)}
    assert prepare_columns(write, columns).group_column == (name if is_group else None)


def test_copied_rows_do_not_make_a_measurement_a_subject(write):
    columns = make_independent_rows(0.5) | {"height": np.random.default_rng(1).permutation(900)[: len(SUBJECTS)]}
    table = prepare_columns(write, {name: cells[SUBJECTS] for name, cells in columns.items()})
    assert (table.group_column, len(set(table.training.groups))) == (None, SUBJECT_COUNT)
