"""A second table's cells mean what the training table's did, in a file, a data frame or a dataset."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal

from nbgui.errors import UserError
from nbgui.tables.dataset import UNSEEN
from nbgui.tables.io.alignment import align_dataset, convert_cell
from nbgui.tables.io.dataframes import align_frame
from nbgui.tables.io.schema_reader import open_schema_reader, read_aligned_dataset
from nbgui.tables.read_options import ReadOptionRequiredError, ReadOptions
from nbgui.tables.schema import build_schema
from tests.support.reading import get_values, read_table, use_small_chunks

PERCENTAGES = ["27%", "64%", "30%", "53%"]
RESPONSES = ["Bus;Car", "Car", "Tram;Bus", "Bus", "Car;Tram", "Tram"]


@pytest.fixture
def write_cells(write):
    def write_column(cells):
        return write("v\tkind\n" + "".join(f"{cell}\t{'ab'[index % 2]}\n" for index, cell in enumerate(cells)))

    return write_column


@pytest.fixture
def infer_schema(write_cells):
    return lambda cells: build_schema(read_table(write_cells(cells)), "kind", ["v"])


def read_chunks(schema, path, **options):
    """Return the values and the invalid cells' mask, as prediction reads them."""
    with (
        use_small_chunks(60, 60),
        open_schema_reader(schema, path, ReadOptions(**options), keep_all_rows=True) as table,
    ):
        results = [table.convert_features(frame) for frame in table.reader.iter_frames()]
    return np.vstack([dataset.block.T for dataset, _ in results]), np.vstack([mask for _, mask in results])


@pytest.mark.parametrize(
    ("training_cells", "cells", "expected"),
    [
        (PERCENTAGES, ["60%", "0.6", "0.2"], [60, 60, 20]),
        (PERCENTAGES, ["0.6", "0", "1"], [60, 0, 100]),
        (PERCENTAGES, ["60", "0.6"], [60, 0.6]),
        (["0.4%", "1.2%", "0.9%"], ["0.8", "1.1"], [0.8, 1.1]),
        (["0.27", "0.64", "0.3"], ["60%", "0.2"], [0.6, 0.2]),
        (["0.7", "0.9", "0.8"], ["60%", "95%"], [0.6, 0.95]),
        (["27", "64", "30"], ["60%", "20%"], [60, 20]),
        (["900K", "6.1M", "42K"], ["2.5M", "70000", "3k"], [2.5e6, 7e4, 3e3]),
        (["900000", "6100000", "42000"], ["2.5M", "70K"], [2.5e6, 7e4]),
        (["1.5", "1.8", "1.6"], ["1.7m", "1.9m"], [1.7, 1.9]),
        (["500 g", "750 g", "900 g"], ["1.5 kg", "2 kg"], [1500, 2000]),
        (["10.5", "20.5", "30.5"], ["10.5 DR", "20 CR"], [-10.5, 20]),
        (["25:23", "40:00", "31:10"], ["12:30", "1:02:10"], [750, 3730]),
        (["25:23", "40:00", "31:10"], ["25:23:00", "40:00:00"], [1523, 2400]),
        (["25:23", "40:00", "31:10"], ["0:25:00", "0:40:00"], [1500, 2400]),
        (["27:30:00", "8:00:05", "9:10:00"], ["8:30", "30:00"], [30_600, 108_000]),
    ],
)
def test_values_are_converted_to_training_scale(infer_schema, write_cells, training_cells, cells, expected):
    schema = infer_schema(training_cells)
    path = write_cells(cells)
    assert_allclose(read_aligned_dataset(schema, path)["v"].values, expected)
    assert_allclose(align_frame(schema, pl.DataFrame({"v": cells}))["v"].values, expected)
    assert_allclose(align_dataset(schema, read_table(path))["v"].values, expected)


def test_number_that_fits_both_scales_is_refused(infer_schema, write_cells):
    schema = infer_schema(["5%", "12%", "9%"])
    with pytest.raises(UserError, match=r"In “v”, “0\.9” could mean 90% or 0\.9%"):
        read_aligned_dataset(schema, write_cells(["0.9"]))


def test_scale_of_first_chunk_holds_for_later_chunks(infer_schema, write_cells):
    values, _ = read_chunks(infer_schema(PERCENTAGES), write_cells(["0.5"] * 30 + ["0.001"] * 30 + ["7%"]))
    assert_allclose(values[:, 0], [50] * 30 + [0.1] * 30 + [7])


def test_late_percentage_is_converted_to_fraction(infer_schema, write_cells):
    values, _ = read_chunks(infer_schema(["0.27", "0.64", "0.3"]), write_cells(["0.5"] * 40 + ["70%"]))
    assert_allclose(values[-2:, 0], [0.5, 0.7])


def test_date_order_comes_from_file_then_from_training(infer_schema, write_cells):
    schema = infer_schema(["25/12/2023", "01/03/2024"])

    def read_first_date(cells, **options):
        values, _ = read_chunks(schema, write_cells(cells), **options)
        return schema.format_cell("v", {"v": values[0, 0]})

    assert read_first_date(["01/02/2024"]) == "2024-02-01"
    assert read_first_date(["01/02/2024", "12/25/2024"]) == "2024-01-02"
    assert read_first_date(["01/02/2024"], date_order="mdy") == "2024-01-02"
    with pytest.raises(ReadOptionRequiredError, match="the day or the month first"):
        read_first_date(["01/02/2024"] * 30 + ["12/25/2024"])


def test_ambiguous_date_is_refused_after_training_on_iso_dates(infer_schema, write_cells):
    schema = infer_schema(["2023-12-25", "2024-03-01"])
    with pytest.raises(ReadOptionRequiredError, match="“01/02/2024” could have"):
        read_chunks(schema, write_cells(["01/02/2024"]))


def test_calendar_parts_use_training_categories(infer_schema, write_cells):
    schema = infer_schema(["2023-12-25", "2024-03-01"])
    values, is_invalid = read_chunks(schema, write_cells(["2024-12-06", "2024-07-01", "soon", "NA"]))
    assert_array_equal(values[:, 1:], [[1, 1], [0, UNSEEN], [np.nan] * 2, [np.nan] * 2])
    assert is_invalid[:, 0].tolist() == [False, False, True, False]


def test_unknown_option_is_flagged(infer_schema, write_cells):
    schema = infer_schema(RESPONSES)
    values, is_invalid = read_chunks(schema, write_cells(["tram; BUS", "Car;Canoe", ""]))
    assert values.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]
    assert is_invalid.any(axis=1).tolist() == [False, True, False]


def test_single_column_file_is_not_split_at_delimiter(infer_schema, write):
    values, _ = read_chunks(infer_schema(RESPONSES), write("v\nBus;Car\nTram;Car\n"))
    assert values.tolist() == [[1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("training_cells", "text", "expected"),
    [
        (RESPONSES, "Bus;Tram", {"v (Bus)": "yes", "v (Car)": "no", "v (Tram)": "yes"}),
        (["25:23", "40:00"], "31:05", {"v": 1865}),
        (["25:23", "40:00"], "", {"v": None}),
    ],
)
def test_convert_cell_inverts_format_cell(infer_schema, training_cells, text, expected):
    schema = infer_schema(training_cells)
    assert convert_cell(schema, "v", text) == expected
    assert schema.format_cell("v", expected) == text


def test_columns_cast_together_keep_separate_notations(write):
    schema = build_schema(read_table(write("a;b;c;d;y\n1,5;1100,5;3;4,5;p\n2,5;1200,5;4;5,5;q\n")), "y", list("abcd"))
    dataset = read_aligned_dataset(schema, write("a;b;c;d\n1,5;1.125;3;oops\n2,5;1.250;inf;7\n"))
    expected = [[1.5, 2.5], [1125, 1250], [3, None], [None, 7]]
    assert [get_values(column) for column in dataset.columns] == expected


def test_invalid_cell_is_noted_with_its_row_after_plain_chunks(infer_schema, write_cells):
    schema = infer_schema(["1.5", "2.5", "3.5"])
    path = write_cells(["1.5"] * 40 + ["oops"])
    with use_small_chunks(60, 60), open_schema_reader(schema, path, ReadOptions(), keep_all_rows=True) as table:
        for frame in table.reader.iter_frames():
            table.convert_features(frame)
    assert table.notes == ["In row 41 of “v”, “oops” is no usable number, and counts as missing."]


def test_comparison_signs_distinguish_column_names(write):
    schema = build_schema(read_table(write("age<50,y\n1.5,a\n2.5,b\n")), "y", ["age<50"])
    with pytest.raises(UserError, match="needs “age<50”"):
        read_aligned_dataset(schema, write("age>50,y\n1.5,a\n"))


def test_test_file_supplies_weight_column(infer_schema, write):
    schema = replace(infer_schema(["1.5", "2.5", "3.5"]), weight="freq")
    dataset = read_aligned_dataset(schema, write("Freq,v,kind\n1,1.5,a\n0,2.5,b\n1,3.5,b\n"))
    assert (dataset.declared_weight, get_values(dataset["freq"])) == ("freq", [1, 0, 1])
    assert read_aligned_dataset(schema, write("v,kind\n1.5,a\n")).declared_weight is None
