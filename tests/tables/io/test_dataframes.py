import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nbgui.errors import UserError
from nbgui.tables.io.alignment import align_dataset, encode_targets
from nbgui.tables.io.dataframes import align_frame, convert_frame
from nbgui.tables.read_options import ColumnType, ReadOptions
from nbgui.tables.schema import build_schema
from tests.support.reading import get_content, read_table
from tests.support.samples import PENGUINS_PATH

FRAMES = {
    "pandas": lambda: pd.read_csv(PENGUINS_PATH),
    "nullable": lambda: pd.read_csv(PENGUINS_PATH).convert_dtypes(),
    "objects": lambda: pd.read_csv(PENGUINS_PATH).astype(object),
    "categoricals": lambda: pd.read_csv(PENGUINS_PATH, dtype={"island": "category", "sex": "category"}),
    "polars": lambda: pl.read_csv(PENGUINS_PATH),
    "polars categoricals": lambda: pl.read_csv(PENGUINS_PATH, schema_overrides={"sex": pl.Categorical}),
    "array": lambda: pd.read_csv(PENGUINS_PATH).to_numpy(),
    "lists": lambda: pd.read_csv(PENGUINS_PATH).to_numpy().tolist(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frame_converts_like_its_file(kind):
    file, frame = read_table(PENGUINS_PATH), convert_frame(FRAMES[kind]())
    assert list(get_content(frame).values()) == list(get_content(file).values())
    schema = build_schema(file, "species", file.column_names[1:])
    for matched in (align_dataset(schema, frame), align_frame(schema, FRAMES[kind]())):
        assert_array_equal(matched.to_matrix(schema.feature_names), file.to_matrix(schema.feature_names))
    assert_array_equal(encode_targets(schema, frame), file["species"].values)


def test_dtypes_are_trusted():
    frame = pd.DataFrame(
        {
            "zip": ["1001", "1002", "1001", "1001"],
            "grade": pd.Categorical([3, 1, None, 3]),
            "case": pd.Categorical(["Male", "male", "NA", "male"]),
            "member": pd.array([True, None, False, True], "boolean"),
            "flag": [0, 1, 1, 0],
            "said": ["see you at noon", "win a prize now", "call me back please", "lunch is on me"],
        }
    )
    dataset = convert_frame(frame)
    assert [column.categories for column in dataset.columns[:5]] == [
        ("1001", "1002"), ("1", "3"), ("Male", "male", "NA"), ("False", "True"), ("0", "1"),
    ]  # fmt: skip
    assert (dataset["said"].type, dataset["member"].missing_count) == (ColumnType.TEXT, 1)
    chosen = convert_frame(frame, ReadOptions(types={"zip": ColumnType.NUMBER, "flag": ColumnType.NUMBER}))
    assert chosen.to_matrix(["zip", "flag"])[1].tolist() == [1002, 1]


def test_array_is_neither_copied_nor_modified():
    X = np.array([[1.5, 2], [3.5, 4]])
    assert np.shares_memory(convert_frame(X).to_matrix(["column 1", "column 2"]), X)
    X[0, 0] = np.inf
    assert np.isnan(convert_frame(X).to_matrix(["column 1"])[0, 0]) and X[0, 0] == np.inf


def test_align_frame_applies_training_conventions():
    training = pd.DataFrame({"Region": ["NA", "EU"] * 2, "tick": ["x", None] * 2, "n": [0, 1, 2, 3], "on": [0, 1] * 2})
    schema = build_schema(convert_frame(training), "y", training.columns, classes=["a", "b"])
    rows = pd.DataFrame({"on": [True, False], "n": [1, None], "tick": [None, None], "region": ["NA", "Mars"]})
    assert_array_equal(align_frame(schema, rows).to_matrix(schema.feature_names), [[1, 0, 1, 1], [-1, 0, np.nan, 0]])
    with pytest.raises(UserError, match="needs “n”"):
        align_frame(schema, rows.drop(columns="n"))


def test_align_frame_masks_infinity_without_modifying_input():
    X = np.array([[1.5, 2.5], [3.5, 4.5]])
    schema = build_schema(convert_frame(X), "y", ["column 1", "column 2"], classes=["a", "b"])
    X[1, 0] = -np.inf
    assert_array_equal(align_frame(schema, X).to_matrix(schema.feature_names), [[1.5, 2.5], [np.nan, 4.5]])
    assert X[1, 0] == -np.inf


DAYS = [datetime.datetime(2024, 3, 2, 9, 30), datetime.datetime(2024, 4, 1, 18), None]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"day": pd.to_datetime(DAYS)}),
        pd.DataFrame({"day": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")}),
        pd.DataFrame({"day": pd.Series(DAYS, dtype=object)}),
        pd.DataFrame({"day": ["2024-03-02 09:30", "2024-04-01 18:00", None]}),
        pl.DataFrame({"day": DAYS}),
        pl.DataFrame({"day": DAYS}).with_columns(pl.col("day").dt.replace_time_zone("Asia/Tokyo")),
    ],
)
def test_datetimes_give_position_and_local_calendar_parts(frame):
    dataset = convert_frame(frame)
    schema = build_schema(dataset, "y", ["day"], classes=["a", "b"])
    assert schema.feature_groups == {"day": (0, 1, 2, 3)}
    assert [feature.categories for feature in schema.features[1:]] == [
        ("Monday", "Saturday"), ("March", "April"), ("09", "18"),
    ]  # fmt: skip
    assert schema.format_cell("day", {"day": dataset["day"].values[0]}) == "2024-03-02 09:30:00"
    assert_array_equal(
        align_frame(schema, frame).to_matrix(schema.feature_names), dataset.to_matrix(schema.feature_names)
    )


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_timedeltas_are_seconds(frame_type):
    durations = [datetime.timedelta(hours=9), datetime.timedelta(hours=20, seconds=1.5), None]
    assert get_content(convert_frame(frame_type({"x": durations}))) == {"x": [32_400, 72_001.5, None]}


def test_fractions_in_frame_match_percentages_in_training(write):
    schema = build_schema(read_table(write("rate,y\n20%,a\n60%,b\n45%,b\n")), "y", ["rate"])
    assert align_frame(schema, pd.DataFrame({"rate": [0.5, 0.25]}))["rate"].values.tolist() == [50, 25]
