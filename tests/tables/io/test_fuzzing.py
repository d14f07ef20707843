"""Corrupt files give a table or a UserError, and the polars parser agrees with the row parser."""

import csv
import gzip
import io
import random
from unittest import mock

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nbgui.errors import UserError
from nbgui.tables.column_selection import select_columns
from nbgui.tables.io import reader
from nbgui.tables.prediction import predict_file
from nbgui.tables.read_options import ColumnType
from tests.support.fuzzing import FUZZ_ROUND_COUNT, corrupt_bytes, corrupt_zip_member, find_unexpected_errors
from tests.support.reading import EIGHT_ROWS, get_content, get_values, read_table, use_small_chunks, write_frame
from tests.support.samples import IRIS_PATH, PENGUINS_PATH
from tests.support.tables import fit_test_model

PENGUINS_SUBSET = "\n".join(PENGUINS_PATH.read_text().splitlines()[::6]) + "\n"
ATTRIBUTES = "@relation r\n@attribute x real\n@attribute 'c c' {red,blue}\n@attribute k {a,b}\n@data\n"
RESPONSES = ["Bus;Car", "Car", "Tram;Bus", "Bus", "Car;Tram", "Tram"]
TEXTS = {
    "commas": PENGUINS_SUBSET,
    "semicolons": PENGUINS_SUBSET.replace(",", ";").replace(".", ","),
    "quotes": "text,n,kind\n"
    + "".join(f'"see you, ""{index}"" at the gate",{index} kg,{"ab"[index % 2]}\n' for index in range(40)),
    "blanks": "Title\nx colour kind\ncm - -\n" + EIGHT_ROWS.replace(",", "  ") * 8,
    "values": "day,lap,modes,rate,amount,kind\n"
    + "".join(
        f"{index % 28 + 1}/03/2024 9:{index + 10},{index + 5}:30,{RESPONSES[index % 6]},"
        f"{index}%,{index}.5K,{'ab'[index % 2]}\n"
        for index in range(40)
    ),
    "tiny": "x,y\n1,a\n2,b\n",
    "arff": ATTRIBUTES + EIGHT_ROWS * 8 + "{0 1, 2 b} {2}\n",
    "orange": "x\tc\tk\nc\td\td\n\tmeta\tclass\n" + EIGHT_ROWS.replace(",", "\t") * 8,
}


def read_and_select(path):
    with use_small_chunks(300, 300):
        select_columns(read_table(path))


@pytest.mark.parametrize("kind", TEXTS)
def test_corrupt_text_raises_only_user_errors(tmp_path, kind):
    assert find_unexpected_errors(tmp_path / "table", TEXTS[kind].encode(), read_and_select) == {}


def test_corrupt_archive_raises_only_user_errors(tmp_path):
    workbook_bytes = io.BytesIO()
    with xlsxwriter.Workbook(workbook_bytes, {"strings_to_numbers": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("C1:C2", "")
        for index, line in enumerate(EIGHT_ROWS.splitlines()):
            sheet.write_row(index, 0, line.split(","))
    assert (
        find_unexpected_errors(tmp_path / "table", workbook_bytes.getvalue(), read_and_select, corrupt_zip_member) == {}
    )
    assert find_unexpected_errors(tmp_path / "table", workbook_bytes.getvalue(), read_and_select) == {}
    assert find_unexpected_errors(tmp_path / "table", gzip.compress(IRIS_PATH.read_bytes()), read_and_select) == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["commas", "semicolons", "quotes", "values"])
def test_corrupt_prediction_input_raises_only_user_errors(write, tmp_path, kind):
    model = fit_test_model(
        write(TEXTS[kind]),
        model="gaussian",
        label="species" if kind in ("commas", "semicolons") else "kind",
        use=("day",) * (kind == "values"),
    )

    def predict_rows(path):
        with use_small_chunks(300, 600):
            predict_file(model, path, tmp_path / "out.csv")

    assert find_unexpected_errors(tmp_path / "rows", TEXTS[kind].encode(), predict_rows) == {}


def read_or_describe_error(path):
    try:
        with use_small_chunks(300, 300):
            table = read_table(path)
    except UserError as error:
        return str(error)
    return get_content(table), [note for note in table.notes if note.startswith("Skipped")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["commas", "semicolons", "quotes", "arff"])
def test_polars_parser_agrees_with_row_parser(write, kind):
    for seed in range(FUZZ_ROUND_COUNT):
        text = TEXTS[kind].encode()
        path = write(text[:400] + corrupt_bytes(text[400:], random.Random(seed)).replace(b"\xff", b""))
        fast_result = read_or_describe_error(path)
        with mock.patch.object(reader, "parse_regular_chunk", return_value=None):
            assert fast_result == read_or_describe_error(path), seed


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(",;\t"), st.lists(st.text('ab ,;\t"\n#', max_size=5), min_size=40, max_size=40))
def test_csv_writer_output_is_read_back(write, separator, suffixes):
    cells = [f"w{suffix}" for suffix in suffixes]
    rows = [(index + 0.5, cell, "ab"[index % 2]) for index, cell in enumerate(cells)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("x", "note", "kind"), *rows])
    with use_small_chunks(400, 100):
        dataset = read_table(write(buffer.getvalue()), types={"note": ColumnType.TEXT})
    assert get_values(dataset["note"]) == cells


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "sav", "dta"])
def test_corrupt_frame_format_raises_only_user_errors(tmp_path, suffix):
    content = write_frame(
        pl.read_csv(IRIS_PATH)[::5].rename(lambda name: name.replace(" ", "_")), tmp_path / f"valid.{suffix}"
    ).read_bytes()
    assert find_unexpected_errors(tmp_path / "table", content, read_and_select) == {}
