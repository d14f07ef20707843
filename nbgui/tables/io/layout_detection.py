"""Detect the dialect and the layout of delimited text from its first lines and the user's options."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nbgui.errors import UserError
from nbgui.formatting import format_count
from nbgui.tables.io.cell_parser import is_number
from nbgui.tables.io.csv_parser import NO_SEPARATOR, WHITESPACE_SEPARATOR, Dialect, ParsedRow, Row, get_used_length
from nbgui.tables.io.header_detection import HeaderPosition, RowSample, extract_names, find_header, pad_row_name
from nbgui.tables.io.layout import Layout, SchemaHints
from nbgui.tables.io.limits import check_column_count
from nbgui.tables.io.orange import apply_orange_header, apply_orange_prefixes, count_orange_header_rows
from nbgui.tables.naming import make_unique_names, quote_text
from nbgui.tables.read_options import SEPARATORS, ReadOptions

SAMPLE_ROW_COUNT = 200
DIALECT_SAMPLE_ROW_COUNT = 100
DIALECT_SAMPLE_LENGTH = 2**18  # characters
MIN_SHORT_ROW_COUNT = 3  # fewer short rows are errors, not a convention of the program that wrote the file
_SEPARATOR_PATTERN = re.compile(r'[;\t|"]|,(?! )')  # a comma before a space is more often punctuation
_SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=([ !#-~\t])"?[,;\t]*\n', re.IGNORECASE)  # as Excel reads it


def detect_layout(
    head: str, options: ReadOptions, hints: SchemaHints | None, *, has_orange_suffix: bool = False
) -> tuple[Layout, RowSample]:
    """Return the layout of the text that starts with `head`, and a sample of its first data rows."""
    declaration = _SEPARATOR_LINE_PATTERN.match(head)
    skipped_count = max(options.skip_lines or 0, 1 if declaration else 0)
    text = "".join(head.split("\n", skipped_count)[skipped_count:])
    dialect = _detect_dialect(
        text, options.separator or (declaration[1] if declaration else None), options.quote, hints
    )
    parsed_rows = _sample_stripped_rows(dialect, text, skipped_count + 1)
    rows = [row.cells for row in parsed_rows]
    column_count = _find_usual_length(rows)
    check_column_count(column_count - 1)
    sample = RowSample([row for row in rows if len(row) == column_count], column_count)

    orange_row_count = count_orange_header_rows(parsed_rows) if options.header is not False else 0
    position = HeaderPosition(0, orange_row_count) if orange_row_count else find_header(rows, sample, hints)
    position = _apply_header_options(position, options)
    data_index = min(position.row_index + position.row_count, len(rows))
    header = _build_header(rows[position.row_index : data_index], sample, hints)
    column_count = len(header) or column_count
    check_column_count(column_count)
    names, name_notes = make_unique_names(header, column_count)
    data_rows = rows[data_index:]
    complete_rows = [row for row in data_rows if len(row) >= get_used_length(header or row)]
    sample = RowSample([row[:column_count] + [""] * (column_count - len(row)) for row in complete_rows], column_count)
    if data_rows and not header:
        data_line_index = parsed_rows[data_index].line_number - 1
    else:
        data_line_index = _get_last_line_number(parsed_rows[data_index - 1])
    layout = Layout(
        dialect,
        names,
        tuple(header),
        skipped_line_count=parsed_rows[position.row_index].line_number - 1,
        header_row_count=position.row_count,
        data_line_index=data_line_index,
        line_cell_count=_find_usual_length(data_rows) if data_rows else column_count,
        allows_short_rows=_omits_empty_cells(data_rows, sample, header),
        declares_separator=bool(declaration),
        notes=(*_describe_skipped_rows(parsed_rows, position, is_orange=bool(orange_row_count)), *name_notes),
    )
    if header and orange_row_count:
        layout = apply_orange_header(layout, parsed_rows[:orange_row_count])
    elif header:
        layout = apply_orange_prefixes(layout, has_orange_suffix=has_orange_suffix)
    return (layout if options.short_rows is None else replace(layout, allows_short_rows=options.short_rows)), sample


def _detect_dialect(text: str, separator: str | None, quote: str | None, hints: SchemaHints | None) -> Dialect:
    """Detect whichever of `separator` and `quote` is None."""
    text = text[: text.find("\n", DIALECT_SAMPLE_LENGTH) + 1] or text
    if quote is None:
        quote = _detect_quote(text)
    if separator is not None:
        return Dialect(separator, "" if quote == separator else quote)
    if hints is not None and _is_single_column(text, hints):
        return Dialect(NO_SEPARATOR, quote)
    dialects = [Dialect(candidate, quote) for candidate in SEPARATORS if candidate in text or candidate == ","]
    return max(dialects, key=lambda dialect: _score_dialect(text, dialect))


def _detect_quote(text: str) -> str:
    """Choose single quotes only if they enclose whole cells in most lines."""
    if text.count("'") <= 4 * text.count('"'):
        return '"'
    lines = text.split("\n", DIALECT_SAMPLE_ROW_COUNT)[:-1]
    quoted_count = sum(bool(re.search(r"(^|[,;\t| ])'[^']*'($|[,;\t|]| ['\d])", line)) for line in lines)
    return "'" if quoted_count >= len(lines) / 2 else '"'


def _is_single_column(text: str, hints: SchemaHints) -> bool:
    """For a model of one input column, commas and spaces may belong to the cells, as in `1,125` or a message."""
    lines = [line.strip() for line in text.split("\n", DIALECT_SAMPLE_ROW_COUNT)[:-1] if line.strip()]
    if len(hints.input_names) != 1 or not lines:
        return False
    if hints.is_header([lines[0].strip("\"'")]):
        has_row_names = len(lines) > 1 and all(re.match(r'"[^"]*" \S', line) for line in lines[1:])  # as R writes them
        return not has_row_names
    if hints.is_text:
        cells = (cell.strip('" ') for line in lines for cell in re.split(r"[,;\t|]", line))
        return not any(hints.is_header([cell]) or hints.is_known_value(cell) for cell in cells if cell not in lines)
    return hints.has_commas and all(map(is_number, lines))


def _score_dialect(text: str, dialect: Dialect) -> float:
    """Score how well `dialect` gives rows of equal length whose cells hold no other separator."""
    rows = [row.cells for row in dialect.sample_rows(text, DIALECT_SAMPLE_ROW_COUNT)]
    if not rows or (column_count := _find_usual_length(rows)) < 2:
        return 0.1 if dialect.separator == "," else 0.0
    cells = [cell for row in rows[-10:] for cell in row[:50]]
    clean_fraction = sum(not _SEPARATOR_PATTERN.search(cell) or is_number(cell) for cell in cells) / len(cells)
    regular_fraction = sum(column_count in (len(row), get_used_length(row)) for row in rows) / len(rows)
    if dialect.separator == WHITESPACE_SEPARATOR:  # any text has spaces, so they must score better than the others
        return 0.9 * regular_fraction * (0.3 + clean_fraction) if regular_fraction > 0.5 or len(rows) == 2 else 0.0
    split_fraction = sum(len(row) > 1 for row in rows) / len(rows)
    return (regular_fraction + split_fraction) / 2 * (0.3 + clean_fraction)


def _find_usual_length(rows: Sequence[Row]) -> int:
    """Return the commonest row length, weighted so that many short title lines do not outvote a few rows."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda length: (counts[length] * min(length, 4) ** 2, length))


def _sample_stripped_rows(dialect: Dialect, text: str, line_number: int) -> list[ParsedRow]:
    rows = dialect.sample_rows(text, SAMPLE_ROW_COUNT, line_number)
    if not rows:
        raise UserError(
            "The file is empty." if line_number == 1 else f"There is nothing after line {line_number - 1:,}."
        )
    return [row._replace(cells=[cell.strip(" \t\xa0") for cell in row.cells]) for row in rows]


def _apply_header_options(position: HeaderPosition, options: ReadOptions) -> HeaderPosition:
    row_index = position.row_index if options.skip_lines is None else 0
    row_count = position.row_count if row_index == position.row_index else min(position.row_count, 1)
    if options.header_rows is not None:
        row_count = options.header_rows
    if options.header is not None:
        row_count = max(row_count, 1) if options.header else 0
    return HeaderPosition(row_index, row_count)


def _build_header(header_rows: Sequence[Row], sample: RowSample, hints: SchemaHints | None) -> Row:
    if not header_rows:
        return []
    has_input_names = hints is not None and set(hints.input_names) <= set(header_rows[0])
    names = header_rows[0] if has_input_names else extract_names(header_rows)
    if names[0].startswith("# ") and len(names[0].split()) == 2:  # as NumPy's savetxt writes it
        names = [names[0].removeprefix("# "), *names[1:]]
    return pad_row_name(names, sample)


def _get_last_line_number(row: ParsedRow) -> int:
    return row.line_number + "".join(row.cells).count("\n")


def _omits_empty_cells(rows: Sequence[Row], sample: RowSample, header: Row) -> bool:
    """Return whether short rows lack only empty last cells: no row ends in one, and a shift would be detected."""
    column_count = get_used_length(header) or sample.column_count
    short_rows = [row for row in rows if 1 < len(row) < column_count]
    is_convention = len(short_rows) >= MIN_SHORT_ROW_COUNT or len(short_rows) > len(rows) / 2
    return (
        is_convention
        and all(row[-1] for row in rows)
        and column_count - 1 not in sample.numeric_columns
        and all(map(sample.is_aligned, short_rows))
    )


def _describe_skipped_rows(rows: Sequence[ParsedRow], position: HeaderPosition, *, is_orange: bool) -> list[str]:
    notes = []
    if position.row_index:
        titles = format_count(position.row_index, "title line")
        notes.append(f"Skipped {titles} above the table, from {quote_text(rows[0].cells[0])}.")
    if position.row_count > 1 and not is_orange:
        header_rows = rows[position.row_index : position.row_index + position.row_count]
        notes.append(f"Read lines {header_rows[0].line_number:,} to {header_rows[-1].line_number:,} as the header.")
    return notes
