"""No row is dropped, joined or shifted in silence, wherever in the file it stands."""

from contextlib import nullcontext

import pytest

from nbgui.errors import UserError
from tests.support.reading import get_content, get_values, join_notes, read_table, use_small_chunks
from tests.support.samples import IRIS_PATH, PENGUINS_PATH

HEADER, *ROWS = IRIS_PATH.read_text().splitlines()


@pytest.fixture(autouse=True, params=["in the head", "in later chunks"])
def chunk_size(request):
    with use_small_chunks() if request.param == "in later chunks" else nullcontext():
        yield


def make_iris(changes, header=HEADER, rows=ROWS):
    """Iris, with the lines that `changes` numbers replaced."""
    return "".join(changes.get(line_number, line) + "\n" for line_number, line in enumerate([header, *rows], 1))


def make_iris_with_notes(changes, first=False):
    template = "{1},{0}" if first else "{0},{1}"
    notes = dict.fromkeys(range(2, 152), "fine") | changes
    return make_iris(
        {}, template.format(HEADER, "note"), [template.format(row, notes[index]) for index, row in enumerate(ROWS, 2)]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({90: "5.1,3.5,setosa"}, "Line 90 has 3 of 5 cells"),
        (dict.fromkeys([90, 91, 92], "5.1,3.5,1.4,setosa"), "Line 90 has 4 of 5 cells"),
        (dict.fromkeys([5, 6, 7], "5.1,3.5,1.4,setosa"), "Line 5 has 4 of 5 cells"),
        ({151: "5.9,3.0,5.1,1.8"}, "Line 151 has 4 of 5 cells"),
        ({90: "5,1,3.5,1.4,0.2,setosa"}, "Line 90 has 6 cells"),
        ({40: "", 90: '"5.1",3.5,1.4,0.2,setosa,more'}, "Line 90 has 6 cells"),
    ],
)
def test_row_of_wrong_length_is_refused_with_line_number(write, changes, message):
    with pytest.raises(UserError, match=message):
        read_table(write(make_iris(changes)))


def test_short_rows_require_convention_or_option(write):
    text = PENGUINS_PATH.read_text()
    trimmed_text = "".join(line.rstrip(",") + "\n" for line in text.splitlines() if line.count(",,") == 0)
    assert read_table(write(trimmed_text))["sex"].missing_count == 9
    assert "stops short" in join_notes(read_table(write(trimmed_text)))
    with pytest.raises(UserError, match="stops before “sex”"):
        read_table(write(trimmed_text), short_rows=False)
    assert read_table(write(make_iris({90: "5.1,3.5"})), short_rows=True)["species"].missing_count == 1


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("notes", [{60: '"big', 110: 'end"'}, {60: '"big', 61: 'end"'}, {140: '"big'}, {60: '5" wide'}])
def test_stray_quotes_do_not_join_rows(write, notes, first):
    table = read_table(write(make_iris_with_notes(notes, first)))
    assert table.row_count == 150
    assert {line_number: table.format_cell(line_number - 2, "note") for line_number in notes} == notes
    assert ("quote that nothing closes" in join_notes(table)) == ('"big' in notes.values())


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("note", ["two\nlines", "a, b\n" * 300 + "end", 'say "hi", then\n\ngo'])
def test_quoted_cell_spans_lines_and_chunks(write, note, first):
    table = read_table(write(make_iris_with_notes({60: '"' + note.replace('"', '""') + '"'}, first)))
    assert (table.row_count, table.format_cell(58, "note"), table.notes) == (150, note, ())


def test_inner_quotes_are_kept_and_quote_option_applies(write):
    assert read_table(write(make_iris_with_notes({60: '"Hi" she said'}))).format_cell(58, "note") == '"Hi" she said'
    assert read_table(write(make_iris_with_notes({60: r'"a \"b\", c"'}))).format_cell(58, "note") == 'a "b", c'
    assert read_table(write(make_iris_with_notes({60: '"as is"'})), quote="").format_cell(58, "note") == '"as is"'
    assert read_table(write(make_iris_with_notes({60: '"big', 62: 'end"'})), quote='"').row_count == 148


@pytest.mark.parametrize("line", [HEADER, "# checked, twice", "Second batch,,,,", "Second batch", ",,,,"])
def test_non_data_line_is_skipped_and_noted(write, line):
    table = read_table(write(make_iris({90: f"{line}\n{ROWS[88]}"})))
    assert get_content(table) == get_content(read_table(IRIS_PATH))
    assert "Skipped line 90:" in join_notes(table)


def test_repeated_header_is_skipped_in_table_of_words(write):
    rows = "sun,yes\nrain,no\n" * 100
    assert read_table(write(f"sky,play\n{rows}sky,play\n{rows}")).row_count == 400


def test_totals_are_skipped_but_average_rating_is_kept(write):
    path = write(make_iris({}) + "Total,458.6,563.7,179.9,\nMean,3.1,3.8,1.2,\n")
    assert (read_table(path).row_count, read_table(path, keep_rows=True).row_count) == (150, 152)
    assert "line 152 and 1 more" in join_notes(read_table(path))
    assert read_table(write(make_iris_with_notes({151: "average"}, first=True))).row_count == 150


def test_total_is_skipped_at_any_chunk_boundary(write):
    path = write(make_iris({}, rows=ROWS[:30]) + "Total,458.6,563.7,179.9,\n")
    for size in range(690, 790, 9):
        with use_small_chunks(size):
            assert read_table(path).row_count == 30, size


def test_overflow_cell_is_ignored_and_noted(write):
    table = read_table(write(make_iris({90: "5,1,3.5,1.4,0.2,setosa,"}, HEADER + ",,", [row + ",," for row in ROWS])))
    assert (table.row_count, list(table.declared_ignored), len(table.column_names)) == (150, ["column 6"], 6)
    assert "Row 89 has a cell past the named columns" in join_notes(table)


def test_doubled_tabs_are_one_separator(write):
    table = read_table(write(make_iris({90: ROWS[88].replace(",", ",,", 1)}).replace(",", "\t")))
    assert get_values(table["sepal width"]) == get_values(read_table(IRIS_PATH)["sepal width"])
    assert "doubled tabs" in join_notes(table)


def test_late_cell_after_trailing_separator_is_refused(write):
    with pytest.raises(UserError, match="Line 140 has 6 cells"):
        read_table(write(make_iris({140: "5,1,3.5,1.4,0.2,setosa"}, rows=[row + "," for row in ROWS])))


def test_shifted_row_is_refused_despite_short_row_convention(write):
    rows = [row + ",fine" if index % 2 else row for index, row in enumerate(ROWS)]
    with use_small_chunks(), pytest.raises(UserError, match="Line 140 has 5 of 6 cells"):
        read_table(write(make_iris({140: "5.1,3.5,1.4,setosa,fine"}, HEADER + ",note", rows)))
