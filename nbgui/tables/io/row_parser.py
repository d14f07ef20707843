"""Fit parsed rows to the table's columns. No row is dropped, joined or shifted without a note or an error."""

import re
from collections.abc import Iterable, Iterator

from nbgui.errors import UserError
from nbgui.tables.io.cell_parser import is_number, is_word
from nbgui.tables.io.csv_parser import WHITESPACE_SEPARATOR, ParsedRow, Row, count_filled_cells, get_used_length
from nbgui.tables.io.header_detection import RowSample
from nbgui.tables.io.layout import Layout
from nbgui.tables.naming import append_remainder_count, quote_text
from nbgui.tables.read_options import ReadOptionRequiredError, ReadOptions

TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale", "合计", "合計")
STATISTIC_WORDS = ("mean", "average", "avg", "median", "min", "max", "sd", "std", "stdev", "count", "mittelwert")
MAX_SUMMARY_ROW_COUNT = 8
_COMMENT_PREFIXES = ("#", "%", "//", "```")
_RULE_PATTERN = re.compile(r"[\s|:+]*(?:[-=]{3,}[\s|:+]*)+")


class LineNote:
    """One note for all the lines that were treated alike. `template` has a placeholder for their numbers."""

    def __init__(self, template: str) -> None:
        self.line_count = 0
        self._template = template
        self._first_line_number = 0

    def add_line(self, line_number: int) -> None:
        """Record that the note applies to a line."""
        self._first_line_number = min(self._first_line_number or line_number, line_number)
        self.line_count += 1

    def __str__(self) -> str:
        return self._template.format(append_remainder_count(f"line {self._first_line_number:,}", self.line_count - 1))


class RowValidator:
    """Skips the lines that are not rows, and pads, trims or refuses the rows of the wrong length.

    With `keep_all_rows`, as for predictions, empty rows, lone names and totals are rows too.
    """

    def __init__(self, layout: Layout, sample: RowSample, options: ReadOptions, *, keep_all_rows: bool) -> None:
        self.sample = sample
        self._layout = layout
        self._options = options
        self._keep_all_rows = keep_all_rows
        self._header = [cell.strip() for cell in layout.header[: get_used_length(layout.header)]]
        self._required_length = len(self._header) or layout.column_count
        self._pending_empty_lines: list[int] = []  # since the last row; those at the end of the file need no note
        self._skipped_note = LineNote("Skipped {}: a note, total or repeated header, not a row.")
        self._empty_note = LineNote("Skipped {}: an empty row.")
        self._padded_note = LineNote("Read the last cells of {} as empty: the row stops short.")
        self._tab_note = LineNote("Read doubled tabs as one in {}.")
        self._quote_note = LineNote("Read a quote that nothing closes as a plain character in {}.")

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of irregular line so far."""
        notes = (self._skipped_note, self._empty_note, self._padded_note, self._tab_note, self._quote_note)
        return [str(note) for note in notes if note.line_count]

    def validate_rows(self, rows: Iterable[ParsedRow]) -> Iterator[ParsedRow]:
        """Yield the data rows among `rows`, each with a cell for every column."""
        column_count = self._layout.column_count
        for row in rows:
            line_number, cells, has_stray_quote = row
            if not (cells[0].strip() or get_used_length(cells)):
                if self._keep_all_rows and (len(cells) > 1 or column_count == 1):
                    yield ParsedRow(line_number, [""] * column_count)
                elif len(cells) > 1:
                    self._pending_empty_lines.append(line_number)
            elif not self._options.keep_rows and self._should_skip(cells, line_number):
                self._skipped_note.add_line(line_number)
            else:
                while self._pending_empty_lines:
                    self._empty_note.add_line(self._pending_empty_lines.pop())
                if has_stray_quote:
                    self._quote_note.add_line(line_number)
                if len(cells) == column_count:
                    yield row
                else:
                    yield ParsedRow(
                        line_number, self._trim_row(row) if len(cells) > column_count else self._pad_row(row)
                    )

    def remove_summary_rows(self, rows: list[ParsedRow]) -> list[ParsedRow]:
        """Return the last `rows` of the file without the totals at their end."""
        stop = len(rows)
        if not (self._keep_all_rows or self._options.keep_rows):
            while stop > max(0, len(rows) - MAX_SUMMARY_ROW_COUNT) and self._is_summary(rows, stop - 1):
                stop -= 1
                self._skipped_note.add_line(rows[stop].line_number)
        return rows[:stop]

    def _is_summary(self, rows: list[ParsedRow], row_index: int) -> bool:
        """Detect a row that starts with a word such as Total, unlike any other. An "average" rating is data."""
        line_number, cells, _ = rows[row_index]
        if line_number <= self._layout.data_line_index + 2:
            return False  # there is nothing to sum yet
        column_index = next(index for index, cell in enumerate(cells) if cell.strip())
        word = cells[column_index].strip(" :*").casefold()
        if word not in TOTAL_WORDS + STATISTIC_WORDS:
            return False
        if any(row.cells[column_index] == cells[column_index] for row in rows[:row_index]):
            return False
        is_sparse = count_filled_cells(cells) < self._required_length
        return word in TOTAL_WORDS or is_sparse or column_index in self.sample.numeric_columns

    def _should_skip(self, row: Row, line_number: int) -> bool:
        column_count = self._layout.column_count
        if self._is_repeated_header(row):
            return True
        is_complete = len(row) == column_count
        if column_count == 1 or (is_complete and row[-1] and row[0][:1].isdigit()):
            return False
        if self._keep_all_rows and is_complete:
            return line_number == self._layout.data_line_index + 1 and _is_horizontal_rule(row)
        return self._is_comment(row) or _is_horizontal_rule(row) or (not self._keep_all_rows and self._is_remark(row))

    def _is_repeated_header(self, row: Row) -> bool:
        last_index = len(self._header) - 1
        if not 0 <= last_index < len(row) or row[last_index].strip() != self._header[last_index]:
            return False
        return [cell.strip("\ufeff \t") for cell in row[: last_index + 1]] == self._header

    def _is_comment(self, row: Row) -> bool:
        if not row[0].startswith(_COMMENT_PREFIXES):
            return False
        is_irregular = len(row) != self._layout.column_count and not any(map(is_number, row[1:2]))
        return count_filled_cells(row) == 1 or is_irregular

    def _is_remark(self, row: Row) -> bool:
        """Detect a footer or a second title: words where a row would have several cells."""
        column_count = self._layout.column_count
        if self._layout.dialect.separator == WHITESPACE_SEPARATOR and len(row) != column_count:
            return len(self.sample.numeric_columns) > column_count / 2 and sum(map(is_number, row)) < len(row) / 3
        is_alone = len(row) == 1 or (column_count > 2 and " " in row[0].strip() and not any(row[1:]))
        if not is_alone or not is_word(row[0]):
            return False
        return not (self.sample.has_repeats(0) and self.sample.count_values(0)[row[0].casefold()] > 1)

    def _trim_row(self, row: ParsedRow) -> Row:
        cells = row.cells
        names = self._layout.names
        used_length = get_used_length(cells)
        if used_length <= len(names):
            return cells[: len(names)]
        if self._layout.dialect.separator == "\t" and count_filled_cells(cells) == len(names):
            self._tab_note.add_line(row.line_number)
            return [cell for cell in cells if cell.strip()]
        cause = (
            "A quote is never closed." if row.has_stray_quote else "Is a separator inside a cell that has no quotes?"
        )
        raise UserError(
            f"Line {row.line_number:,} has {used_length} cells, but the table has {len(names)} columns: "
            f"{quote_text(cells[used_length - 1])} stands past the last one, {quote_text(names[-1])}. {cause}"
        )

    def _pad_row(self, row: ParsedRow) -> Row:
        cells = row.cells
        names = self._layout.names
        if len(cells) < self._required_length:
            if not self._may_be_short(cells):
                raise ReadOptionRequiredError(
                    f"Line {row.line_number:,} has {len(cells)} of {self._required_length} cells: it stops before "
                    f"{quote_text(names[len(cells)])}. Is a cell missing, or the file cut short? "
                    "If only empty last cells are left off, short rows can be allowed.",
                    "short_rows",
                )
            self._padded_note.add_line(row.line_number)
        return cells + [""] * (len(names) - len(cells))

    def _may_be_short(self, row: Row) -> bool:
        is_kept_remark = len(row) == 1 and (self._options.keep_rows or (self._keep_all_rows and is_word(row[0])))
        if is_kept_remark or self._options.short_rows:
            return True
        return self._layout.allows_short_rows and self.sample.is_aligned(row)


def _is_horizontal_rule(row: Row) -> bool:
    """Detect the dashes below a header in Markdown or in a database's output."""
    return "---" in row[min(1, len(row) - 1)] and bool(_RULE_PATTERN.fullmatch("|".join(row)))
