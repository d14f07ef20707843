"""A table reads the same in every dialect, encoding and container."""

import csv
import gzip
import io
import re
import sys
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from nbgui.errors import UserError
from nbgui.tables.io import limits
from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.io.source import TextSource
from nbgui.tables.read_options import ReadOptionRequiredError
from tests.support.reading import get_content, join_notes, read_table, use_small_chunks
from tests.support.samples import IRIS_PATH, PENGUINS_PATH


def quote_cells(text, quote='"'):
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL, quotechar=quote).writerows(csv.reader(text.splitlines()))
    return buffer.getvalue()


def make_workbook(text):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"strings_to_numbers": True}) as workbook_file:
        sheet = workbook_file.add_worksheet()
        for index, row in enumerate([["Field notes"], [], *csv.reader(text.splitlines())]):
            sheet.write_row(index, 1, row)
    return buffer.getvalue()


VARIANTS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "pasted decimal commas": lambda text: text.replace(",", "\t").replace(".", ",").replace("\n", "\r\n"),
    "bars": lambda text: text.replace(",", "|"),
    "blanks after commas": lambda text: text.replace(",", ", "),
    "quotes": quote_cells,
    "single quotes": lambda text: quote_cells(text, "'"),
    "blanks before quotes": lambda text: quote_cells(text).replace(",", ", "),
    "quoted decimal commas": lambda text: quote_cells(text).replace(".", ","),
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "titles": lambda text: f"Survey of 2024\nExported by hand, twice\n\n{text}",
    "a footer": lambda text: f"{text}\nSource: the field station\n",
    "a code fence": lambda text: f"```csv\n{text}```\n",
    "empty rows": lambda text: text.replace("\n", "\n\n", 9) + ",,,,\n\n",
    "a trailing separator": lambda text: text.replace("\n", ",\n"),
    "a declared separator": lambda text: "sep=;\n" + text.replace(",", ";"),
    "NA for missing values": lambda text: text.replace(",,", ",NA,").replace(",,", ",?,"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "a workbook": make_workbook,
}


def get_sample_text(sample):
    text = (PENGUINS_PATH if sample == "penguins" else IRIS_PATH).read_text()
    if sample == "headerless":
        return text.split("\n", 1)[1].replace("setosa", "1").replace("versicolor", "2").replace("virginica", "3")
    return text


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sample", ["iris", "penguins", "headerless"])
def test_every_variant_reads_like_clean_file(write, variant, sample):
    clean = get_content(read_table(write(get_sample_text(sample), "clean.csv")))
    path = write(VARIANTS[variant](get_sample_text(sample)), "no suffix")
    assert get_content(read_table(path)) == clean
    with use_small_chunks(1500, 3000):
        assert get_content(read_table(path)) == clean


@pytest.mark.parametrize("variant", VARIANTS)
def test_detected_options_reproduce_dataset(write, variant):
    first = read_table(path := write(VARIANTS[variant](IRIS_PATH.read_text())))
    assert get_content(read_dataset(path, first.detected_options)) == get_content(first)


def test_whitespace_separated_and_markdown_tables(write):
    expected = {"x": [1.5, 11.5, 2.5], "kind": ["a", "b b", "a"]}
    assert get_content(read_table(write('   x   kind\n 1.5  a\n11.5\t"b b"\n 2.5 a  \n'))) == expected
    table = read_table(write("| x | kind |\n|---|:---:|\n| 1.5 | a |\n| 11.5 | b b |\n| 2.5 | a |\n"))
    assert {name: get_content(table)[name] for name in expected} == expected


@pytest.mark.parametrize("size", range(1, 6))
def test_chunk_boundary_inside_line_end(size):
    source = TextSource(io.BytesIO(b"a\r\nbcd\r\nefghi\r\nj"), None)
    assert b"".join(iter(lambda: source.read_lines(size), b"")) == b"a\nbcd\nefghi\nj\n"


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(IRIS_PATH.read_bytes()))))
    table = read_table(Path("-"))
    assert (table.path, get_content(table)) == (None, get_content(read_table(IRIS_PATH)))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(
            ("cp1252", words)
            for words in ("año niño niña", "£ yes no", "Größe schön mäßig", "café oui élevé", "preço não sim", "m² a b")
        ),
        ("cp1250", "długość mały duży"),
        ("cp1251", "рост мужской женский"),
        ("cp874", "คะแนน ผ่าน ไม่ผ่าน"),
        ("cp1255", "ציון עבר נכשל"),
        ("cp1256", "درجة ناجح راسب"),
        ("cp1257", "amžius išlaikė neišlaikė"),
        ("cp932", "長さ はい いいえ"),
        ("gbk", "密度 是 否"),
        ("cp949", "길이 예 아니오"),
        ("utf-8", "é CD4+CD8- b"),
    ],
)
def test_code_page_is_detected_and_noted(write, encoding, words):
    name, *classes = words.split()
    text = f"price {name},class\n" + "".join(f"{index * 0.37:.1f},{classes[index % 2]}\n" for index in range(20))
    table = read_table(write(text.encode(encoding)))
    assert (table.column_names[0], set(table["class"].categories)) == (f"price {name}", set(classes))
    assert ("encoding" in join_notes(table)) == (encoding != "utf-8")


def test_encoding_option_and_late_non_ascii_cell(write):
    text = "x,town\n" + "1.5,Bern\n2.5,Basel\n" * 200 + "3.5,Zürich\n"
    assert read_table(write(text.encode("cp850")), encoding="cp850")["town"].categories[-1] == "Zürich"
    with use_small_chunks():
        table = read_table(write(text.encode("cp1252")))
    assert (table["town"].categories[-1], table.detected_options.encoding) == ("Zürich", "cp1252")
    with use_small_chunks(), pytest.raises(ReadOptionRequiredError, match="utf-8"):
        read_table(write("é,town\n".encode() + text[7:].encode("cp1252")))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        (bytes(range(256)) * 9, {}, "binary"),
        ("x,y\n", {}, "no rows"),
        ("[[1, 2], [3, 4]]", {}, "JSON other than a list of records"),
        ("<html><table>", {}, "HTML"),
        (gzip.compress(IRIS_PATH.read_bytes())[:-40], {}, "cut short"),
        (b"PK\x03\x04 and no more", {}, "damaged"),
        ("\n".join([",".join(["1"] * 10_005)] * 3), {}, "10,000 columns"),
        ("x,y\n1,a\n", {"encoding": "rot13"}, "known text encoding"),
        ("x,y\n1,a\n", {"separator": "::"}, "one ASCII character"),
        ("x,y\n1,a\n", {"decimal": ";"}, "point or a comma"),
        ("x,y\n1,a\n", {"date_order": "dd"}, "date_order must be dmy, mdy or ymd, got 'dd'"),
        ("x,y\n1,a\n", {"header_rows": -1}, "header_rows must not be negative, got -1"),
        ("x,y\n1,a\n", {"skip_lines": 5}, "nothing after line 5"),
        ("x,y\n1,a\n", {"header_rows": 5}, "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and re.fullmatch(r"[\w ,]{3,20}", value) else "",
)
def test_invalid_file_or_option_is_refused_with_cause(write, data, options, message):
    with pytest.raises(UserError, match=message):
        read_table(write(data), **options)


def test_uncompressed_size_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    rows, archive_buffer = b"1,a\n2,b\n" * 50_000, io.BytesIO()
    with zipfile.ZipFile(archive_buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", rows)
    for data in (gzip.compress(rows), archive_buffer.getvalue()):
        with pytest.raises(UserError, match=r"table\.csv: .* the limit for a table"):
            read_table(write(data))


def test_gzip_file_near_limit_is_read_completely(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 20_000)
    with use_small_chunks():
        assert read_table(write(gzip.compress(b"1,a\n2,b\n" * 2000))).row_count == 4000
