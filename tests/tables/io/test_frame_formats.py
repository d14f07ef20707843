"""Parquet, JSON Lines, SPSS, Stata and directories of text files."""

import datetime
import gzip

import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nbgui.errors import UserError
from nbgui.tables.io import limits
from nbgui.tables.io.frame_formats import is_text_directory
from nbgui.tables.io.schema_reader import read_aligned_dataset
from nbgui.tables.read_options import ColumnType
from nbgui.tables.schema import build_schema
from tests.support.reading import get_content, get_values, join_notes, read_table, write_frame
from tests.support.samples import PENGUINS_PATH


def assert_prediction_matches_training(path, label):
    dataset = read_table(path)
    schema = build_schema(dataset, label, [name for name in dataset.column_names if name != label])
    aligned = read_aligned_dataset(schema, path)
    assert_array_equal(aligned.to_matrix(schema.feature_names), dataset.to_matrix(schema.feature_names))
    assert get_values(aligned[label]) == get_values(dataset[label])


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "sav", "dta"])
def test_format_reads_like_csv(tmp_path, suffix):
    frame = pl.read_csv(PENGUINS_PATH).rename(lambda name: name.replace(" ", "_"))
    path = write_frame(frame, tmp_path / f"table.{suffix}").rename(tmp_path / "no suffix")
    dataset = read_table(path)
    assert (dataset.name, dataset.path) == ("no suffix", path)
    assert list(get_content(dataset).values()) == list(get_content(read_table(PENGUINS_PATH)).values())
    assert_prediction_matches_training(path, "species")


def test_parquet_dtypes_hold_in_training_and_prediction(tmp_path):
    frame = pl.DataFrame(
        {
            "zip": ["007", "7", "007"],
            "member": [True, False, None],
            "day": [datetime.date(2024, 3, 1), datetime.date(2024, 4, 2), None],
            "wait": [datetime.timedelta(hours=9), datetime.timedelta(hours=20), None],
            "size": [1.125, float("nan"), 2.125],
            "kind": ["a", "b", "a"],
        }
    )
    path = write_frame(frame, tmp_path / "table.parquet")
    dataset = read_table(path)
    assert get_values(dataset["zip"]) == ["007", "7", "007"]
    assert get_values(dataset["wait"]) == [32_400, 72_000, None]
    assert dataset.declared_ignored == {"day": "dates or times"}
    assert_prediction_matches_training(path, "kind")


def test_gzipped_json_lines_with_nested_and_late_fields(write):
    lines = '{"size": {"x": 1.5}, "tags": ["a", "b"]}\n' * 200 + '{"size": {"x": 2}, "tags": ["b"], "late": "z"}\n'
    content = get_content(read_table(write(gzip.compress(lines.encode()))))
    assert {name: values[-2:] for name, values in content.items()} == {
        "size.x": [1.5, 2],
        "tags": ["a;b", "b"],
        "late": ["(blank)", "z"],
    }


@pytest.mark.parametrize("template", ["{}\n{}\n{}\n", "\ufeff[\n{},\n{},\n{}\n]"])
def test_json_numbers_may_be_strings_or_nan(write, template):
    records = [
        '{"x": "1.5", "y": NaN, "z": "NaN \\" x"}',
        '{"x": 2.5, "y": 2, "z": "b"}',
        '{"x": "n/a", "y": 3, "z": "b"}',
    ]
    assert get_content(read_table(write(template.format(*records)))) == {
        "x": [1.5, 2.5, None],
        "y": [None, 2, 3],
        "z": ['NaN " x', "b", "b"],
    }


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_become_categories_if_they_cover_the_values(tmp_path, suffix):
    frame = pl.DataFrame({"sex": [1, 2, 2, None], "scale": [1, 3, 5, 4], "twin": [1, 2, 3, 3]})
    labels = {"sex": {1: "male", 2: "female"}, "scale": {1: "never", 5: "always"}, "twin": {1: "a", 2: "a", 3: "b"}}
    path = write_frame(frame, tmp_path / f"table.{suffix}", variable_value_labels=labels)
    assert get_content(read_table(path)) == {
        "sex": ["male", "female", "female", None],
        "scale": [1, 3, 5, 4],
        "twin": ["a (1)", "a (2)", "b", "b"],
    }


def test_spss_declared_missing_values_are_missing(tmp_path):
    frame = pl.DataFrame({"age": [30.0, 99.0, 41.0], "kind": ["a", "b", "a"]})
    path = write_frame(frame, tmp_path / "table.sav", missing_ranges={"age": [99]})
    assert get_values(read_table(path)["age"]) == [30, None, 41]


def test_parquet_size_is_checked_before_reading(tmp_path, monkeypatch):
    path = write_frame(pl.DataFrame({"x": [1] * 100_000}), tmp_path / "table.parquet")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(UserError, match="the limit for a table"):
        read_table(path)


def test_invalid_json_lines_is_refused(write):
    with pytest.raises(UserError, match=r"table\.csv: This JSON Lines file is damaged"):
        read_table(write('{"x": 1}\n{"x": \n'))


@pytest.fixture
def reviews(tmp_path):
    files = {
        "good/2.txt": "Schön und größer,\r\nreally".encode("cp1252"),
        "good/10.txt": b"fine",
        "bad/1": "awful".encode("utf-16"),
        "bad/cover.png": b"\x89PNG",
        "bad/.DS_Store": b"\0\1",
        "README.md": b"About",
    }
    for name, content in files.items():
        path = tmp_path / "reviews" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "reviews"


def test_directory_has_one_row_per_text_file(reviews):
    dataset = read_table(reviews)
    assert get_content(dataset) == {
        "file": ["bad/1", "good/2.txt", "good/10.txt"],
        "text": ["awful", "Schön und größer,\nreally", "fine"],
        "class": ["bad", "good", "good"],
    }
    assert (dataset.declared_label, list(dataset.declared_ignored)) == ("class", ["file"])
    assert dataset["text"].type is ColumnType.TEXT
    assert "Skipped 2 files" in join_notes(dataset)
    assert "cp1252" in join_notes(dataset)
    assert (is_text_directory(reviews), is_text_directory(reviews / "good")) == (True, False)


def test_directory_without_classes_can_be_classified(reviews):
    schema = build_schema(read_table(reviews), "class", ["text"])
    assert get_content(read_aligned_dataset(schema, reviews / "good")) == {
        "text": ["Schön und größer,\nreally", "fine"]
    }


def test_nested_directories_are_refused(reviews):
    with pytest.raises(UserError, match="“reviews” has subdirectories, such as “bad”"):
        read_table(reviews.parent)
