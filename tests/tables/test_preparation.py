import itertools

import numpy as np
import pytest

from nbgui.bayes.splits import Splits
from nbgui.errors import UserError
from nbgui.tables.column_selection import AmbiguousRoleError
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import evaluate, evaluate_on, fit
from tests.support.tables import prepare_columns

CELLS = np.array(list(itertools.product(["east", "west", "north"], ["young", "old"], ["no", "yes"])))
FREQUENCIES = np.array([40, 5, 30, 0, 8, 50, 11, 45, 20, 21, 33, 9])
CONTINGENCY_TABLE = {"site": CELLS[:, 0], "band": CELLS[:, 1], "class": CELLS[:, 2], "Freq": FREQUENCIES}
DAYS = np.random.default_rng(0).permutation(400)
DATES = np.datetime64("2023-01-01") + DAYS.astype("timedelta64[D]")


def make_signal(sign):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=len(DAYS))
    return {
        "x": (rng.normal(size=len(y)) + 1.5 * sign * (2 * y - 1)).round(3),
        "z": rng.normal(size=len(y)).round(3),
        "class": y,
    }


@pytest.mark.parametrize("model", ["gaussian", "weighted"])
def test_frequency_column_equals_repeated_rows(write, model):
    spec = TableSpec(model=model)
    weighted = prepare_columns(write, CONTINGENCY_TABLE)
    repeated = prepare_columns(
        write, {name: np.repeat(CONTINGENCY_TABLE[name], FREQUENCIES) for name in ("site", "band", "class")}
    )
    assert (weighted.weight_column, weighted.schema.feature_names) == ("Freq", ("site", "band"))
    assert weighted.class_sizes == repeated.class_sizes == {"no": 142, "yes": 130}
    assert 3 not in weighted.training.rows  # its weight is 0
    row = {"site": "east", "band": "old"}
    actual, expected = (np.exp(fit(table, spec).explain(row).log_posterior) for table in (weighted, repeated))
    assert actual == pytest.approx(expected, abs=1e-4)
    actual, expected = (evaluate(table, spec) for table in (weighted, repeated))
    assert actual.support.tolist() == expected.support.tolist()
    assert actual.log_loss == pytest.approx(expected.log_loss, abs=0.02)


def test_test_file_is_weighted(write):
    table = prepare_columns(write, CONTINGENCY_TABLE)
    evaluation = evaluate_on(fit(table), table.dataset.path)
    assert evaluation.support.tolist() == [142, 130]


def test_no_weight_keeps_frequency_as_feature(write):
    table = prepare_columns(write, CONTINGENCY_TABLE, weight=False)
    assert (table.training.weights, table.schema.feature_names) == (None, ("site", "band", "Freq"))


def test_doubtful_frequency_column_is_asked_about(write):
    columns = dict(CONTINGENCY_TABLE)
    columns["patient count"] = columns.pop("Freq")
    with pytest.raises(AmbiguousRoleError) as raised:
        prepare_columns(write, columns)
    assert (raised.value.field, raised.value.candidates) == ("weight", ("patient count",))


def test_count_beside_measurements_is_feature(write):
    table = prepare_columns(write, make_signal(1) | {"count": DAYS % 30})
    assert (table.weight_column, table.schema.feature_names) == (None, ("x", "z", "count"))


def test_weighted_measurements_are_never_in_both_parts_of_a_split(write):
    evaluation = evaluate(prepare_columns(write, make_signal(1) | {"w": 1 + DAYS % 5}, weight="w"))
    assert sorted(evaluation.rows.tolist()) == list(range(400))
    assert evaluation.support.sum() == 1200


@pytest.mark.parametrize(
    ("cell", "message"), [("-1", "got -1 in row 3"), ("", "got a missing value in row 3")], ids=["negative", "missing"]
)
def test_invalid_weight_is_refused(write, cell, message):
    with pytest.raises(UserError, match=message):
        prepare_columns(write, CONTINGENCY_TABLE | {"Freq": [1, 2, cell, *range(9)]}, weight="Freq")


@pytest.mark.parametrize("field", ["weight", "time"])
def test_text_column_is_refused_as_weight_or_time(write, field):
    with pytest.raises(UserError, match=f"{field} column “site” must hold .*numbers, got “east”"):
        prepare_columns(write, CONTINGENCY_TABLE, **{field: "site"})


@pytest.mark.parametrize("times", [DATES, DAYS + 2000])
def test_time_holdout_tests_latest_rows(write, times):
    table = prepare_columns(write, {"seen": times} | make_signal(np.where(DAYS < 360, 1, -1)), time="seen")
    evaluation = evaluate(table, TableSpec(model="gaussian", splits=Splits(holdout=0.1)))
    assert sorted(DAYS[evaluation.rows].tolist()) == list(range(360, 400))
    assert evaluation.accuracy < 0.2
    assert table.schema.feature_names == ("x", "z")


def test_rows_without_time_are_reported(write):
    table = prepare_columns(write, {"seen": ["", "", *DATES[2:]]} | make_signal(1), time="seen")
    assert evaluate(table).notes[0] == "The evaluation leaves out 2 of the 400 rows: no time in “seen”."


@pytest.mark.parametrize(
    ("name", "sign", "is_reported"),
    [
        ("seen", np.where(DAYS < 360, 1, -1), True),
        ("seen", 1, False),
        ("birth date", np.where(DAYS < 360, 1, -1), False),
    ],
)
def test_drift_is_reported_by_default(write, name, sign, is_reported):
    notes = evaluate(prepare_columns(write, {name: DATES} | make_signal(sign))).notes
    assert ["--time" in note and "“seen”" in note for note in notes] == ([True] if is_reported else [])


@pytest.mark.parametrize(
    ("names", "sibling_names"),
    [
        (["tree_ash", "tree_elm", "tree_oak"], ["tree_ash", "tree_elm"]),
        ([None, "tree=elm", "tree=oak"], ["tree=elm"]),
        (["ash", "elm", "oak"], ["ash", "elm"]),
        ([None, "elm", "oak"], []),
    ],
)
def test_one_hot_siblings_are_excluded(write, names, sibling_names):
    columns = {"x": make_signal(1)["x"]} | {name: 1 * (index == DAYS % 3) for index, name in enumerate(names) if name}
    table = prepare_columns(write, columns | {"tree_old": DAYS % 2}, label=names[-1])
    assert list(table.excluded_columns) == sibling_names
    assert all(f"“{name}”" in table.notes[-1] for name in sibling_names)


def test_time_split_says_that_subjects_recur(write):
    table = prepare_columns(write, {"patient id": DAYS % 40, "seen": DATES} | make_signal(1), time="seen")
    assert table.schema.feature_names == ("x", "z")
    assert "future rows of the same subjects" in evaluate(table, TableSpec(model="gaussian")).notes[0]
