"""ARFF, Orange's headers and workbooks."""

import datetime
import io
import zipfile

import pytest
import xlsxwriter

from nbgui.errors import UserError
from nbgui.tables.read_options import ColumnType, ReadOptionRequiredError
from tests.support.reading import EIGHT_ROWS, get_content, get_values, join_notes, read_table, use_small_chunks

ARFF = r"""% a note
@RELATION r
@attribute 'driver\'s age' real
@attribute colour {'dark red',blue}
@attribute kind {A,a}
@data
"""
ROWS = [[float(x), colour, kind] for x, colour, kind in (line.split(",") for line in EIGHT_ROWS.splitlines())]
TABLE = [["x", "colour", "kind"], *ROWS]


@pytest.mark.parametrize(
    "data",
    [
        "0,'dark red',A\n?,blue,a\n",
        '0 "dark red" A % checked, twice\n\n% a comment\n?\tblue\ta\n',
        "0, dark red, A\n?, blue, a\n",
        "0,'dark red',A, {5}\n?,blue,a {2}\n",
        "0,'dark red',A,\n,blue,a\n",
        "{}\n{0 ?, 1 blue, 2 a}\n",
    ],
)
def test_arff_rows(write, data):
    with use_small_chunks(60):
        table = read_table(write(ARFF + data * 50))
    content = get_content(table)
    assert content.pop("weight", None) == ([5, 2] * 50 if "{5}" in data else None)
    assert content == {
        "driver's age": [0, None] * 50,
        "colour": ["dark red", "blue"] * 50,
        "kind": ["A", "a"] * 50,
    }
    assert table.declared_weight == ("weight" if "{5}" in data else None)


def test_arff_declares_types_and_the_class(write):
    attributes = ["flag numeric", "code {1,2}", "milk {t}", "area {NA,north}", "seen date", "note string", "sold {y,n}"]
    head = "@relation r\n" + "".join(f"@attribute {line}\n" for line in attributes) + "@data\n"
    rows = "0,1,t,NA,2020-01-01,'50% it\\'s\\nso',y\n1,3,?,north,2020-01-02,b,n\n"
    table = read_table(write(head + rows))
    assert (table.declared_label, list(table.declared_ignored)) == ("sold", ["seen"])
    assert (table["flag"].type, table["code"].type) == (ColumnType.NUMBER, ColumnType.CATEGORY)
    assert (table["milk"].missing_count, table["area"].missing_count, table.format_cell(0, "note")) == (
        0,
        0,
        "50% it's\nso",
    )
    assert "“code” holds “3”, which the header does not declare" in join_notes(table)
    assert read_table(write(head.replace("code", "Class") + rows)).declared_label == "Class"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,blue\n", "Line 7 has 2 values"),
        (ARFF + "{7 blue}\n", "Line 7: expected pairs"),
        (ARFF.replace("real", "relational"), "Line 3"),
        (ARFF.replace("@data", ""), "@data"),
    ],
    ids=range(4),
)
def test_invalid_arff_is_refused(write, text, message):
    with pytest.raises(UserError, match=message):
        read_table(write(text))


@pytest.mark.parametrize(
    "header",
    [
        "x,colour,kind\nc,d,d\n,meta,class\n",
        "x,colour,kind\ncontinuous,red blue,a b\n,ignore,c\n",
        "x,colour,kind\n,,\n,m,class\n",
        "C#x,mD#colour,cD#kind\n",
        "x,i#colour,c#kind\n",
    ],
)
def test_orange_headers(write, header):
    table = read_table(write((header + EIGHT_ROWS).replace(",", "\t")))
    assert (table.column_names, table.row_count, table.notes) == (("x", "colour", "kind"), 8, ())
    assert (table.declared_label, list(table.declared_ignored)) == ("kind", ["colour"])


def test_orange_types_apply_without_flags_but_not_to_similar_data(write):
    table = read_table(write("n\tkind\nd\td\n\n1\ta\n2\tb\n3\ta\n"))
    assert (table["n"].categories, table.declared_label) == (("1", "2", "3"), None)
    assert read_table(write("first,second\nc,d\nc,c\nd,t\nc,d\n")).row_count == 4
    assert read_table(write("part#,C#\n1,a\n2,b\n")).column_names == ("part#", "C#")


def make_workbook(sheets, hidden=(), merged=()):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as workbook_file:
        for name, rows in sheets.items():
            sheet = workbook_file.add_worksheet(name)
            for cells in merged:
                sheet.merge_range(cells, "")
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            if name in hidden:
                sheet.hide()
            else:
                sheet.activate()
    return buffer.getvalue()


def test_largest_visible_sheet_is_default_and_can_be_overridden(write):
    sheets = {"Lookup": TABLE + ROWS * 9, "Notes": [["x", "length"], ["kind", "type"]], "Data": TABLE, "Empty": []}
    path = write(make_workbook(sheets, hidden=["Lookup"]))
    table = read_table(path)
    assert (table.row_count, table.detected_options.sheet, table.sheet_names) == (8, "Data", tuple(sheets))
    assert "Read the sheet “Data”" in join_notes(table)
    assert read_table(path, sheet="lookup").row_count == read_table(path, sheet="1").row_count == 80
    with pytest.raises(ReadOptionRequiredError, match="no sheet “Other”"):
        read_table(path, sheet="Other")


def test_similar_sheets_require_sheet_option(write):
    with pytest.raises(ReadOptionRequiredError) as raised:
        read_table(write(make_workbook({"2023": TABLE, "2024": TABLE + ROWS})))
    assert (raised.value.option, raised.value.candidates) == ("sheet", ("2023", "2024"))


def test_merged_cells_fill_rows_and_group_names(write):
    rows = [["Top", "", "Base", "", "kind"], ["length", "width", "length", "width", ""]]
    rows += [[index + 0.5, index * 2.5, index % 3, index % 5, {0: "a", 4: "b"}.get(index, "")] for index in range(8)]
    table = read_table(write(make_workbook({"S": rows}, merged=["A1:B1", "C1:D1", "E1:E2", "E3:E6", "E7:E10"])))
    assert table.column_names == ("Top length", "Top width", "Base length", "Base width", "kind")
    assert "".join(get_values(table["kind"])) == "aaaabbbb"


def test_native_numbers_have_no_thousands_mark(write):
    rows = [["x", "y", "seen"], *([x, "0,5", datetime.date(2020, 1, 2)] for x in (1.125, 2.125, "2,5"))]
    assert get_content(read_table(write(make_workbook({"S": rows})))) == {
        "x": [1.125, 2.125, 2.5],
        "y": [0.5] * 3,
        "seen": ["2020-01-02"] * 3,
    }


def test_note_uses_sheet_row_number(write):
    table = read_table(write(make_workbook({"S": [[], [], *TABLE, ["Source: the field station"]]})))
    assert "Skipped line 12:" in join_notes(table)


def test_ods_merged_cells_fill_rows(write):
    def format_cells(x, kind):
        number = f'<table:table-cell office:value-type="float" office:value="{x}" table:number-columns-repeated="2"/>'
        span = 'office:value-type="string" table:number-rows-spanned="2"'
        merged = f"<table:table-cell {span}><text:p>{kind}</text:p></table:table-cell>"
        return number + (merged if kind else "<table:covered-table-cell/>")

    rows = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    for row in ((1.5, "a"), (2.5, ""), (3.5, "b"), (4.5, "")):
        rows += f"<table:table-row>{format_cells(*row)}</table:table-row>"
    sheets = f'<table:table table:name="Other">{rows}</table:table><table:table table:name="S">{rows}</table:table>'
    prefixes = ("office", "table", "text")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{sheets}</office:document-content>")
    table = read_table(write(buffer.getvalue()), sheet="S")
    assert (get_values(table["column 2"]), get_values(table["column 3"])) == ([1.5, 2.5, 3.5, 4.5], list("aabb"))


def test_workbook_durations_are_seconds(write):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["shift", "kind"])
        sheet.write_column(1, 0, [8.5 / 24, 17 / 24, 9 / 24], workbook.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(1, 1, "aba")
    dataset = read_table(write(buffer.getvalue()))
    assert get_values(dataset["shift"]) == [8.5 * 3600, 17 * 3600, 9 * 3600]
    assert not dataset.declared_ignored


@pytest.mark.parametrize("row_count", [1, 100])
def test_arff_strings_and_quoted_question_marks_are_values(write, row_count):
    header = "@relation r\n@attribute zip string\n@attribute mark {'?',x}\n@attribute class {y,n}\n@data\n"
    with use_small_chunks(120):
        dataset = read_table(write(header + "007,'?',y\n7,?,n\n?,x,y\n" * row_count))
    assert get_values(dataset["zip"]) == ["007", "7", None] * row_count
    assert get_values(dataset["mark"]) == ["'?'", None, "x"] * row_count


def test_arff_rows_without_weight_count_once(write):
    with use_small_chunks(60):
        dataset = read_table(write(ARFF + "1,blue,a\n" * 200 + "2,blue,A,{2.5}\n"))
    assert get_values(dataset[dataset.declared_weight]) == [1] * 200 + [2.5]
    assert list(dataset.declared_ignored) == ["weight"]
    with pytest.raises(UserError, match="Line 7: a weight must be a non-negative number, got “-1”"):
        read_table(write(ARFF + "1,blue,a,{-1}\n"))


def test_arff_date_format_gives_date_order(write):
    header = '@relation r\n@attribute day date "dd/MM/yyyy"\n@attribute class {y,n}\n@data\n'
    column = read_table(write(header + "01/02/2024,y\n03/04/2024,n\n"))["day"]
    assert list(map(column.notation.format_value, column.values)) == ["2024-02-01", "2024-04-03"]
    assert not column.ambiguous_date


def test_orange_strings_weights_and_missing_markers(write):
    header = "x\tnote\tcolor\tw\tkind\nc\tstring\td\tc\td\n\t\t\tweight\tclass\n"
    dataset = read_table(write(header + "1.5\thello\t~\t2\ta\n.\tthere\tred\t1\tb\n2.5\tyou\tblue\t3\ta\n"))
    assert (get_values(dataset["x"]), get_values(dataset["color"])) == ([1.5, None, 2.5], [None, "red", "blue"])
    assert (dataset.declared_weight, sorted(dataset.declared_ignored)) == ("w", ["note", "w"])


@pytest.mark.parametrize("name", ["C# skill", "C#skill", "c#_skill", "D#"])
def test_orange_prefix_does_not_apply_to_other_files(write, name):
    dataset = read_table(write(f"x,{name},kind\n{EIGHT_ROWS}"))
    assert (dataset.column_names[1], dataset[name].categories) == (name, ("blue", "red"))


def test_orange_prefix_applies_to_tab_files(write):
    dataset = read_table(write(f"x,i#color,kind\n{EIGHT_ROWS}".replace(",", "\t"), "table.tab"))
    assert list(dataset.declared_ignored) == ["color"]
