import pytest

from tests.support.reading import EIGHT_ROWS, get_content, join_notes, read_table

NAMES = ("x", "colour", "kind")
WORDS = "sun,weak,yes\nrain,strong,no\nfog,weak,yes\nsun,strong,yes\nrain,weak,no\nfog,strong,no\n"
FOUR_NUMBERS = "".join(
    f"{index}.5,{index * 7 % 5}.1,{index * 3 % 7}.2,{index % 4}.3,{'ab'[index % 2]}\n" for index in range(8)
)


def number_rows(rows, template):
    return "".join(template.format(index) + row + "\n" for index, row in enumerate(rows.splitlines(), 1))


@pytest.mark.parametrize(
    "header",
    [
        "x,colour,kind\n",
        "Logger 7, probe 3 deep\nsecond run\nx,colour,kind\n",
        "Trial of May,,\n,,\nx,colour,kind\n",
        "Exported,2024-05-01\nRows,8\n\nx,colour,kind\n",
        "Exported,2024-05-01,\nRows,8,\n,,\nx,colour,kind\n",
        "# made by hand, in May, at home\nx,colour,kind\n",
        "# x,colour,kind\n",
        "x,colour,kind\ncm,,\n",
        "x,colour,kind\n(cm),(name),(code)\n",
        "Measured,,Judged\nx,colour,kind\n",
        'x,colour,kind\nHow long?,Which colour?,Which kind?\n"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}",{}\n',
    ],
)
def test_titles_units_and_questions_are_skipped(write, header):
    table = read_table(write(header + EIGHT_ROWS))
    assert get_content(table) == get_content(read_table(write("x,colour,kind\n" + EIGHT_ROWS)))
    assert bool(table.notes) == (header.count("\n") > 1)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (EIGHT_ROWS, ("column 1", "column 2", "column 3"), 8),
        ("n.d.,red,a\n" * 2 + EIGHT_ROWS, ("column 1", "column 2", "column 3"), 10),
        (",,a\n" + EIGHT_ROWS, ("column 1", "column 2", "column 3"), 9),
        (WORDS, ("column 1", "column 2", "column 3"), 6),
        ("sky,wind,play\n" + WORDS, ("sky", "wind", "play"), 6),
        ("Weather, by day\nsky,wind,play\n" + WORDS, ("sky", "wind", "play"), 6),
        ('"","sky","wind","play"\n' + number_rows(WORDS, '"{}",'), ("column 1", "sky", "wind", "play"), 6),
        (
            '"sky" "wind" "play"\n' + number_rows(WORDS, '"{}",').replace(",", " "),
            ("column 1", "sky", "wind", "play"),
            6,
        ),
        ("x,colour,kind\n" + number_rows(EIGHT_ROWS, "r{},"), ("column 1", *NAMES), 8),
        ("0,1,2,3,4\n" + FOUR_NUMBERS, ("0", "1", "2", "3", "4"), 8),
        ("400,402,404,406,sample\n" + FOUR_NUMBERS, ("400", "402", "404", "406", "sample"), 8),
        ("1,2,3,4,a\n" + FOUR_NUMBERS, tuple(f"column {index}" for index in range(1, 6)), 9),
        ("8,4,one,two,three\n" + FOUR_NUMBERS, tuple(f"column {index}" for index in range(1, 6)), 8),
        ("Top,,Base,,kind\nx,y,x,y,\n" + FOUR_NUMBERS, ("Top x", "Top y", "Base x", "Base y", "kind"), 8),
        ("Sky?,Wind?,Play?\nResponse,Response,Open-Ended Response\n" + WORDS, ("Sky?", "Wind?", "Play?"), 6),
        ('Q1,Q2,Q3\nSky?,Wind?,Play?\n"{""ImportId"":1}",b,c\n' + WORDS, ("Q1", "Q2", "Q3"), 6),
        ('"x\n(cm)",colour,kind\n' + EIGHT_ROWS, ("x (cm)", "colour", "kind"), 8),
        ("x,X,x\n" + EIGHT_ROWS, ("x", "X", "x (3)"), 8),
        (
            "ham\tsee you at the station\nspam\twin a prize right now\nham\tlunch is on me\n",
            ("column 1", "column 2"),
            3,
        ),
        ("text,spam\nsee you at the station,ham\nwin a prize now,spam\nlunch is on me,ham\n", ("text", "spam"), 3),
    ],
)
def test_header_detection(write, text, names, rows):
    table = read_table(write(text))
    assert (table.column_names, table.row_count) == (names, rows)


def test_short_header_does_not_shift_columns(write):
    with pytest.raises(ValueError, match="Line 2 has 3 cells"):
        read_table(write("dose,kind\n1,5,low\n1,25,low\n2,5,high\n2,75,high\n"))


def test_header_options_override_detection(write):
    path = write("A title\nx,colour,kind\ncm,,\n" + EIGHT_ROWS)
    assert (read_table(path).detected_options.skip_lines, read_table(path).detected_options.header_rows) == (1, 2)
    assert read_table(path, header_rows=1).row_count == 9
    assert read_table(path, header=False).row_count == 10
    assert read_table(path, skip_lines=4, header=True).column_names == ("1.4", "red", "a")
    assert read_table(path, skip_lines=4).row_count == 7
    assert read_table(write("a:b\n1:x\n2:y\n"), separator=":").column_names == ("a", "b")


def test_pandas_multiindex_header_is_joined(write):
    table = read_table(
        write("part,Top,Top,Base,Base,kind\nside,x,y,x,y,\nid,,,,,\n" + number_rows(FOUR_NUMBERS, "{},"))
    )
    assert (table.column_names[1:], table.row_count) == (("Top x", "Top y", "Base x", "Base y", "kind"), 8)


@pytest.mark.parametrize("separator", "\t;|")
def test_commas_and_spaces_in_sentences_are_not_separators(write, separator):
    table = read_table(
        write("".join(f"Well, we met at gate {index}, as agreed{separator}{index % 2}\n" for index in range(20)))
    )
    assert (table.detected_options.separator, len(table.column_names), table.row_count) == (separator, 2, 20)


def test_single_unit_among_many_numeric_columns_is_skipped(write):
    assert read_table(write("a,b,c,d,kind\n,$,,,\n" + FOUR_NUMBERS)).row_count == 8


def test_duplicate_names_are_noted(write):
    assert "column 2 is now “x (2)”" in join_notes(read_table(write("x,x,kind\n" + EIGHT_ROWS)))
