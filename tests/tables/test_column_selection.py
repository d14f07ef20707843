import numpy as np
import pandas as pd
import pytest

from nbgui.errors import UserError
from nbgui.tables.column_selection import select_columns
from nbgui.tables.read_options import ColumnType
from nbgui.tables.spec import TableSpec
from nbgui.tables.target_detection import AmbiguousTargetError
from tests.support.reading import read_table
from tests.support.samples import IRIS_PATH, PENGUINS_PATH

ROW_COUNT = 120
RNG = np.random.default_rng(0)


def sample_choices(*choices):
    return RNG.choice(choices, ROW_COUNT)


def sample_measurements():
    return RNG.normal(size=ROW_COUNT).round(2)


def select_with(dataset, label=None, **choices):
    return select_columns(dataset, TableSpec(label=label, **choices))


def find_excluded_columns(table, first_cells):
    columns = {"a": first_cells, "b": sample_measurements(), "c": sample_choices("a", "b")}
    return select_with(table(columns, header=False), "3").excluded_columns


@pytest.fixture
def table(write):
    def build_dataset(columns, name="table.csv", header=True, **options):
        return read_table(write(pd.DataFrame(columns).to_csv(index=False, header=header), name), **options)

    return build_dataset


@pytest.mark.parametrize("position", range(5))
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("shuffled", [True, False])
def test_iris_target_is_found_in_any_position(table, position, header, shuffled):
    iris = pd.read_csv(IRIS_PATH).sample(frac=1, random_state=0) if shuffled else pd.read_csv(IRIS_PATH)
    iris.insert(position, "what", iris.pop("species"))
    dataset = table(iris, header=header)
    assert select_with(dataset).label == dataset.column_names[position]


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        (
            {
                "x": sample_measurements(),
                "area": sample_choices("town", "farm"),
                "z": sample_measurements(),
                "event": sample_choices(0, 0, 0, 1),
            },
            "event",
        ),
        (
            {
                "male": sample_choices(0, 1),
                "smoker": sample_choices(0, 1),
                "z": sample_measurements(),
                "event": sample_choices(0, 1),
            },
            "event",
        ),
        (
            {
                "x": sample_measurements(),
                "default": sample_choices(1, 2),
                "phone": sample_choices("y", "n"),
                "job": sample_choices("a", "b", "c"),
            },
            "default",
        ),
        (
            {
                "x": sample_measurements(),
                "Churn": sample_choices("y", "n"),
                "plan": sample_choices("a", "b"),
                "calls": sample_choices(*range(9)),
            },
            "Churn",
        ),
        (
            {
                "x": sample_measurements(),
                "travel class": sample_choices("eco", "top"),
                "happy": sample_choices("y", "n"),
            },
            "happy",
        ),
        ({"height": sample_measurements(), "weight": sample_measurements(), "sex": sample_choices("f", "m")}, "sex"),
        ({"x": sample_measurements(), "y": sample_measurements(), "side": sample_choices(1, 2, 3)}, "side"),
        ({"x": sample_measurements(), "spam": sample_choices("x", "")}, "spam"),
        ({"x": sample_measurements(), "class": sample_choices("1.1", "1.10")}, "class"),
    ],
)
def test_target_is_detected(table, columns, label):
    assert select_with(table(columns)).label == label


def test_file_name_is_evidence_for_target(table):
    columns = {
        "x": sample_measurements(),
        "frost": sample_choices(0, 1),
        "wind": sample_choices(0, 1),
        "z": sample_measurements(),
    }
    assert select_with(table(columns, "frost-data.csv")).label == "frost"


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        (
            {
                "u": sample_measurements(),
                "one": sample_choices("a", "b"),
                "two": sample_choices("c", "d"),
                "v": sample_measurements(),
            },
            {"one", "two"},
        ),
        (
            {
                "u": sample_measurements(),
                "loan": sample_choices(0, 1),
                "web": sample_choices(0, 1),
                "card": sample_choices(0, 1),
            },
            {"loan", "web", "card"},
        ),
        (
            {
                "u": sample_measurements(),
                "smoker": sample_choices("y", "n"),
                "sex": sample_choices("f", "m"),
                "cost": sample_measurements(),
            },
            {"smoker", "sex"},
        ),
        ({"u": sample_measurements(), "v": sample_measurements()}, set()),
    ],
)
def test_ambiguous_target_lists_candidates(table, columns, candidates):
    with pytest.raises(AmbiguousTargetError) as raised:
        select_with(table(columns))
    assert set(raised.value.candidates) == candidates
    assert all(name in str(raised.value) for name in candidates)


@pytest.mark.parametrize("label", [None, "target"])
@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (sample_measurements(), "is a measurement"),
        (RNG.integers(0, 999, ROW_COUNT), "is a measurement"),
        ("", "is empty"),
        ("a", "only one class"),
    ],
)
def test_invalid_target_is_refused_and_not_skipped(table, cells, reason, label):
    with pytest.raises(AmbiguousTargetError, match=f"“target”.* {reason}"):
        select_with(table({"flag": sample_choices(0, 1), "x": sample_measurements(), "target": cells}), label)


def test_too_many_classes_are_refused(write):
    with pytest.raises(AmbiguousTargetError, match="more than 1,000 classes"):
        select_with(read_table(write("x,class\n" + "".join(f"{index / 7},c{index % 1001}\n" for index in range(3003)))))


def test_declared_label_applies_unless_overridden(table):
    dataset = table(
        {"c#soil": sample_choices("a", "b", "c"), "x": sample_measurements(), "class": sample_choices("y", "n")}
    )
    assert select_with(dataset).label == "soil"
    assert select_with(dataset, "3").label == select_with(dataset, ignore=["soil"]).label == "class"


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("", RNG.choice(900, ROW_COUNT, replace=False), "row numbers"),
        ("Proband", np.arange(1, ROW_COUNT + 1), "row numbers"),
        ("PassengerId", RNG.integers(0, 50, ROW_COUNT), "an id"),
        ("CLIENTNUM", RNG.integers(10**5, 10**6, ROW_COUNT), "an id"),
        ("phone", RNG.integers(10**9, 10**10, ROW_COUNT), "an id"),
        ("platelet number", RNG.integers(0, 10**6, ROW_COUNT), None),
        ("userid", RNG.integers(0, 10**6, ROW_COUNT), "an id"),
        ("code", [f"F{index * 7919}" for index in range(ROW_COUNT)], "an id: few values repeat"),
        ("seen", pd.date_range("2020-01-01", periods=ROW_COUNT).strftime("%d/%m/%Y"), "dates or times"),
        ("seen", pd.date_range("2020-01-01", periods=ROW_COUNT).strftime("%A, %B %d, %Y"), "dates or times"),
        ("who", [f"Lee{index}, Mrs. Ann Mary" for index in range(ROW_COUNT)], "names or short phrases: few repeat"),
        ("who", [f"王{chr(0x4E00 + index)}明" for index in range(ROW_COUNT)], "names or short phrases: few repeat"),
        (
            "mass",
            [f"{index}.5 {('kg', 'lb')[index % 2]}" for index in range(ROW_COUNT)],
            "numbers mixed with words or other units",
        ),
        ("unit", "cm", "the same in every row"),
        ("spare", "", "empty"),
        ("NO", RNG.choice(900, ROW_COUNT, replace=False), None),
        ("lipid", RNG.choice(900, ROW_COUNT, replace=False), None),
        ("price", np.sort(RNG.integers(10**5, 10**6, ROW_COUNT)), None),
        ("number of visits", RNG.choice(900, ROW_COUNT, replace=False), None),
        ("days to date", RNG.integers(0, 900, ROW_COUNT), None),
    ],
)
def test_ids_and_dates_are_excluded_but_measurements_are_not(table, name, cells, reason):
    dataset = table(pd.DataFrame({name: cells, "x": sample_measurements(), "class": sample_choices("a", "b")}))
    assert select_with(dataset).excluded_columns == ({dataset.column_names[0]: reason} if reason else {})


def test_headerless_serial_numbers_are_excluded_but_prices_are_not(table):
    prices = RNG.integers(10**5, 10**6, ROW_COUNT)
    for first, excluded in ((prices, []), (np.sort(prices) + RNG.integers(0, 5000, ROW_COUNT), ["column 1"])):
        assert list(find_excluded_columns(table, first)) == excluded


def test_small_range_of_hours_is_feature(table):
    assert select_with(table({"hours": range(1, 11), "passed": list("nnnnynyyyy")})).features == ("hours",)


@pytest.mark.parametrize(
    "sentence",
    [
        "see you at gate {}",
        "CARD PAYMENT TO THE SHOP {}",
        "увидимся у выхода {} завтра",
        "明天在{}号门口见面吧",
        "明日は{}番の出口で会いましょう",
        "พรุ่งนี้เจอกันที่ประตู{}นะครับ",
    ],
)
def test_running_text_is_feature_in_any_script(table, sentence):
    dataset = table(
        {
            "said": [sentence.format(index) for index in range(ROW_COUNT)],
            "x": sample_measurements(),
            "class": sample_choices("a", "b"),
        }
    )
    assert (dataset["said"].type, select_with(dataset).features) == (ColumnType.TEXT, ("said", "x"))


def test_long_survey_responses_are_categories(table):
    responses = sample_choices("I do not agree with this at all", "I agree with this for the most part")
    assert table({"said": responses, "class": sample_choices("a", "b")})["said"].type is ColumnType.CATEGORY


def test_ignore_use_and_type_override_exclusion(table):
    columns = {
        "who": [f"Ann Lee{index}" for index in range(ROW_COUNT)],
        "x": sample_measurements(),
        "z": sample_measurements(),
        "class": sample_choices("a", "b"),
    }
    assert select_with(table(columns), ignore=["X"], use=["1"]).features == ("who", "z")
    assert select_with(table(columns, types={"who": ColumnType.TEXT})).features == ("who", "x", "z")
    assert select_with(table(columns), ignore=["x", "z"]).features == ("who",)
    with pytest.raises(UserError, match="no usable column"):
        select_with(table(columns), ignore=["who", "x", "z"])


def test_fully_quoted_lines_are_refused(write):
    with pytest.raises(UserError, match="only one column"):
        select_with(read_table(write("".join(f'"{line}"\n' for line in IRIS_PATH.read_text().splitlines()))))


def test_penguins_target():
    assert select_with(read_table(PENGUINS_PATH)).candidates[0] == "species"


def test_unnamed_last_column_in_series_is_ambiguous(table):
    columns = [
        sample_measurements(),
        sample_choices(1, 2),
        sample_choices(1, 2),
        sample_measurements(),
        sample_choices(1, 2),
    ]
    with pytest.raises(AmbiguousTargetError):
        select_with(table(dict(enumerate(columns)), header=False))
    assert select_with(table(dict(enumerate(columns[2:])), header=False), ignore=["1"]).label == "column 3"


def test_first_column_named_like_file_is_ambiguous_beside_outcome(table):
    columns = {
        "booking id": range(ROW_COUNT),
        "hotel": np.sort(sample_choices("city", "resort")),
        "is_canceled": sample_choices(0, 1),
        "x": sample_measurements(),
    }
    with pytest.raises(AmbiguousTargetError) as raised:
        select_with(table(columns, "hotel_bookings.csv"))
    assert raised.value.candidates == ("hotel", "is_canceled")


def test_first_of_unnamed_checklist_is_not_target(table):
    diagnoses = RNG.choice(
        [f"illness_{letter}" for letter in "abcdefghijklmnopqrstuvwx"], ROW_COUNT, p=np.arange(1, 25) / 300
    )
    dataset = table(dict(enumerate([*(sample_choices("f", "t") for _ in range(12)), diagnoses])), header=False)
    with pytest.raises(AmbiguousTargetError) as raised:
        select_with(dataset)
    assert raised.value.candidates[0] == "column 13"


def test_unnamed_ids_of_varying_length_are_excluded_but_populations_are_not(table):
    ids = [
        int(f"{84 + index // 20}{RNG.integers(10 ** (digits - 1), 10**digits)}")
        for index, digits in enumerate(sample_choices(2, 4, 5, 7))
    ]
    populations = (10 ** RNG.uniform(3, 8, ROW_COUNT)).astype(int)
    for cells, expected in ((ids, {"column 1": "an id"}), (populations, {})):
        assert find_excluded_columns(table, cells) == expected
